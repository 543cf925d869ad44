import gzip

from gazebio import Reader
from tests.io.importers.test_third_party import assert_expected_events, get_gaze_px, load_preset


def test_gzipped_file_is_found_in_a_directory_and_a_truncated_one_fails(tmp_path):
    samples = ["{}\t{}\t{}\t900".format(time_ms, *get_gaze_px(time_ms)) for time_ms in range(0, 3000, 2)]
    content = gzip.compress("\n".join(["START\t0\tLEFT\tSAMPLES", *samples, "END\t3000"]).encode())
    (tmp_path / "a.asc.gz").write_bytes(content)
    (tmp_path / "b.asc.gz").write_bytes(content[:-100])
    reader = Reader(table=load_preset("eyelink"))
    complete, truncated = reader.load_tracks(reader.list_recordings(tmp_path))
    assert_expected_events(complete.unwrap(), has_blink=False)
    assert "b.asc.gz: cannot be read" in truncated.error
