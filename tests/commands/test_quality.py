from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import pytest

from gazebio.commands.quality import describe_result_concerns, report_quality
from gazebio.io.tables import read_table, write_table
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import NO_FACE_MESSAGE
from tests.analysis.tracks import make_track

#: A name with spreadsheet formula, HTML and URL syntax.
UNSAFE_NAME = "=1+1 <img src=x> #'ë"


def parse_html(path):
    """Return the (name, attributes) of each start tag, and the text nodes."""
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(path.read_text(encoding="utf-8"))
    return tags, texts


def test_recordings_are_ranked_by_severity_and_names_are_escaped(tmp_path):
    rng = np.random.default_rng(0)
    clean_deg, noisy_deg, incomplete_deg = (rng.normal(0, noise_deg, (600, 2)) for noise_deg in (0.2, 2, 0.2))
    clean_deg[100:104] = np.nan
    incomplete_deg[150:] = np.nan
    tracks = {
        UNSAFE_NAME: make_track(clean_deg, openness_0=np.isfinite(clean_deg[:, 0]).astype(float)),
        "noisy": make_track(noisy_deg),
        "incomplete": make_track(incomplete_deg),
        "image": make_track(np.full((1, 2), np.nan)),
    }
    for name, track in tracks.items():
        write_track(tmp_path / f"{name}.csv", [track.columns], {})
    write_table(tmp_path / "m.csv", [{"path": f"{name}.csv", "subject": "<script>"} for name in [*tracks, "missing"]])

    _, _, incomplete, noisy, clean = report_quality(tmp_path / "m.csv", tmp_path / "out")

    expected_paths = [f"{name}.csv" for name in ("missing", "image", "incomplete", "noisy", UNSAFE_NAME)]
    assert [row.cells["path"] for row in read_table(tmp_path / "out/quality.csv").rows] == expected_paths
    assert describe_result_concerns(incomplete) == "no gaze in 75% of frames; a gap of 15.0 s"
    assert describe_result_concerns(clean) == ""
    assert noisy.value.noise_deg == pytest.approx(2 * 2**0.5, rel=0.1)
    assert clean.value.blinks_per_minute == pytest.approx(3, rel=0.01)

    tags, texts = parse_html(tmp_path / "out/quality.html")
    image_paths = [tmp_path / "out" / unquote(attributes["src"]) for name, attributes in tags if name == "img"]
    assert [path.is_file() for path in image_paths] == [True] * 4
    assert f"{UNSAFE_NAME}.csv" in texts
    assert "script" not in dict(tags)


def test_identity_changes_and_a_missing_face_are_reported(tmp_path):
    tracks = {
        "changing": make_track(np.zeros((90, 2)), person=np.repeat([1, np.nan, 1, 2, 2, 3], 15)),
        "faceless": make_track(np.full((90, 2), np.nan), eyes_mm=[np.nan] * 3, success=np.zeros(90, int)),
    }
    paths = [write_track(tmp_path / f"{name}.csv", [track.columns], {}) for name, track in tracks.items()]
    faceless, changing = report_quality(paths, tmp_path / "out")
    assert describe_result_concerns(faceless) == NO_FACE_MESSAGE
    assert describe_result_concerns(changing) == "the person changes 2 times"
