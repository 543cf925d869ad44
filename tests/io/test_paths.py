import random
import unicodedata
from pathlib import Path

from gazebio.io.manifest import Recording
from gazebio.io.paths import build_output_stems


def test_colliding_stems_get_their_directory_or_file_type():
    recordings = [Recording(Path(name), name) for name in ("x/a.mp4", "y/a.mp4", "b.mp4", "B.avi")]
    assert list(map(str, build_output_stems(recordings))) == ["x_a", "y_a", "b_mp4", "B_avi"]


def test_stems_are_unique_and_inside_the_output_directory():
    rng = random.Random(0)
    names = ["a", "A", "a_2", "a_mp4", "x_a", "a.partial", "a_partial", "é", "e\N{COMBINING ACUTE ACCENT}"]

    def draw_recording():
        name = rng.choice(["", "x/", "X/", "../"]) + rng.choice(names) + rng.choice([".mp4", ".avi"])
        return Recording(Path(name), name, root_directory=rng.choice([None, Path()]))

    for _ in range(300):
        stems = build_output_stems([draw_recording() for _ in range(8)])
        track_names = [f"{stem}{suffix}" for stem in stems for suffix in ("", ".partial")]
        assert len({unicodedata.normalize("NFC", name).lower() for name in track_names}) == 16
        assert not any(stem.is_absolute() or ".." in stem.parts for stem in stems)
