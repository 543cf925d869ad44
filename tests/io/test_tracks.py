import json
import random
import tracemalloc

import numpy as np
import pytest

from gazebio.errors import InputError, TruncatedVideoError
from gazebio.io import numeric_table
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import read_track
from tests.analysis.tracks import read_columns


def make_random_chunk(rng, row_count):
    indices = np.arange(row_count)
    chunk = {"frame": indices + 1, "timestamp": indices / 30, "success": np.ones(row_count, int)}
    for name in ("gaze_angle_x", "gaze_angle_y", "x_0", "y_0", "openness_0"):
        values = rng.normal(0, 10.0 ** rng.integers(-3, 4), row_count).astype(np.float32)
        chunk[name] = np.where(rng.random(row_count) < 0.2, np.float32("nan"), values)
    return chunk


def list_file_names(directory):
    return sorted(file.name for file in directory.iterdir())


@pytest.mark.parametrize(
    ("track_format", "pixel_tolerance", "default_tolerance"), [("csv", 5.01e-4, 5.01e-7), ("parquet", 0, 0)]
)
def test_track_round_trips_with_any_chunking(tmp_path, track_format, pixel_tolerance, default_tolerance):
    rng = np.random.default_rng(0)
    path = tmp_path / f"take.1.{track_format}"
    for row_count in (1, 7, 128, 129, 700, 9000):
        expected = make_random_chunk(rng, row_count)
        chunk_indices = np.split(np.arange(row_count), np.sort(rng.integers(0, row_count, 5)))
        chunks = [{name: values[indices] for name, values in expected.items()} for indices in chunk_indices]
        write_track(path, iter(chunks), {"source": path})

        track = read_track(path)
        arrow_columns = read_columns(path)
        assert list(arrow_columns) == list(track.columns) == list(expected)
        assert track.meta == {"kind": "gazebio", "format_version": 1, "format": track_format, "source": str(path)}
        for name, values in expected.items():
            tolerance = pixel_tolerance if name in ("x_0", "y_0") else default_tolerance
            np.testing.assert_allclose(track.columns[name], values.astype(float), atol=tolerance, rtol=0)
            np.testing.assert_allclose(arrow_columns[name].astype(float), values.astype(float), atol=tolerance, rtol=0)
    assert set(read_track(path, ["x_0", "absent"]).columns) == set(expected) - {"y_0", "openness_0"}


def test_write_memory_is_independent_of_length(tmp_path):
    chunk = make_random_chunk(np.random.default_rng(0), 32)

    def measure_peak_bytes(chunk_count):
        tracemalloc.start()
        write_track(tmp_path / "a.csv", (dict(chunk) for _ in range(chunk_count)), {})
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    baseline_bytes = measure_peak_bytes(20)
    assert measure_peak_bytes(400) < 1.5 * baseline_bytes


def test_only_a_truncated_video_leaves_a_partial_track(tmp_path):
    chunk = make_random_chunk(np.random.default_rng(0), 5)
    path = tmp_path / "a.csv"
    metadata = {}

    def yield_then_raise(error):
        yield chunk
        metadata["frames"] = 5
        raise error

    write_track(path, [chunk], {})
    with pytest.raises(InputError):
        write_track(path, yield_then_raise(InputError("invalid")), {})
    assert list_file_names(tmp_path) == ["a.csv", "a.json"]

    with pytest.raises(TruncatedVideoError):
        write_track(path, yield_then_raise(TruncatedVideoError("truncated")), metadata)
    assert list_file_names(tmp_path) == ["a.csv", "a.json", "a.partial.csv", "a.partial.json"]
    partial_track = read_track(tmp_path / "a.partial.csv")
    assert (len(partial_track), partial_track.meta["partial"], partial_track.meta["frames"]) == (5, "truncated", 5)

    write_track(path, [chunk], {})
    assert list_file_names(tmp_path) == ["a.csv", "a.json"]


def test_newer_sidecar_is_rejected_and_third_party_json_is_ignored(tmp_path):
    path = write_track(tmp_path / "a.csv", [make_random_chunk(np.random.default_rng(0), 5)], {"format_version": 99})
    with pytest.raises(InputError, match="newer"):
        read_track(path)
    (tmp_path / "a.json").write_text(json.dumps(["another tool"]))
    assert len(read_track(path)) == 5


def test_plain_track_is_independent_of_csv_dialect(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "a.csv"
    rows = [["0", "1.5", "-2.25", "a b"], ["0.04", "", "NaN", ""], ["0.08", "1.234", "7", "c"]]
    for _ in range(150):
        delimiter = rng.choice(",;\t")
        newline = rng.choice(["\n", "\r\n", "\r"])
        padding = rng.choice(["", " "])
        decimal_separator = "." if delimiter == "," else rng.choice(".,")
        header = map(rng.choice([str, str.upper]), ["timestamp", "x_deg", rng.choice(["y_deg", "y deg"]), "note"])
        lines = [(delimiter + padding).join(row).replace(".", decimal_separator) for row in [header, *rows]]
        lines.insert(rng.randint(0, 4), rng.choice(["", delimiter * 3]))
        title_lines = rng.choice([[], ["Export", ""], ["", ""]])
        path.write_bytes(newline.join(title_lines + lines).encode(rng.choice(["utf-8", "utf-8-sig"])))

        track = read_track(path)
        np.testing.assert_allclose(track.gaze_deg, [[1.5, -2.25], [np.nan, np.nan], [1.234, 7]])
        np.testing.assert_array_equal(track.stack_columns(["timestamp", "success"]), [[0, 1], [0.04, 0], [0.08, 1]])
    assert list(read_track(path, start_s=0.04, end_s=0.08).columns["frame"]) == [2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no rows"),
        ("0,1,2\n0.1,left,2", 'line 3: "left" in column "x_deg"'),
        ("0,1,2\n\n,1,2", 'line 4: "" in column "timestamp"'),
        ("0,1,2\n33,1,2\n67,1,2", "probably not in seconds"),
        ("9,1,2\n9.1,1,2\n0,1,2", "timestamp decreases from 9.1 to 0"),
    ],
)
def test_invalid_track_is_rejected_with_the_reason(tmp_path, rows, message):
    (tmp_path / "a.csv").write_text(f"timestamp,x_deg,y_deg\n{rows}")
    with pytest.raises(InputError, match=message):
        read_track(tmp_path / "a.csv")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_oversized_track_is_rejected(tmp_path, monkeypatch, suffix):
    path = write_track(tmp_path / f"a{suffix}", [make_random_chunk(np.random.default_rng(1), 20)], {})
    monkeypatch.setattr(numeric_table, "MAX_CELLS", 99)
    with pytest.raises(InputError, match="exceeds the limit of 99 numbers"):
        read_track(path)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_corrupt_track_loads_or_raises_input_error(tmp_path, suffix):
    rng = np.random.default_rng(1)
    path = write_track(tmp_path / f"a{suffix}", [make_random_chunk(rng, 20)], {})
    original = np.frombuffer(path.read_bytes(), np.uint8)
    error_count = 0
    for _ in range(200):
        corrupted = original.copy()
        corrupted[rng.integers(len(original), size=3)] = rng.choice(list(b'",;\n\0-e9\xff'), 3)
        path.write_bytes(corrupted.tobytes())
        try:
            assert np.all(np.diff(read_track(path).timestamp_s) >= 0)
        except InputError as error:
            assert str(error).startswith(str(path))
            error_count += 1
    assert error_count > 20
