"""The demo: a simulated study is rendered, tracked, enrolled and identified through the public functions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gazebio.commands.enrollment import enroll
from gazebio.commands.inference import infer
from gazebio.commands.matching import Match, identify
from gazebio.demo.recordings import SESSIONS, write_simulated_study
from gazebio.io.files import write_text
from gazebio.io.manifest import read_manifest
from gazebio.io.outputs import OutputGuard, find_directory_conflict
from gazebio.io.tables import write_table
from gazebio.io.tracks import read_track

#: This file also marks a directory as the demo's, which a later demo may replace.
_README_NAME = "SIMULATED.txt"
_README_TEXT = """\
A simulated study, made by `gazebio demo`. Nobody was recorded: every video is one public-domain portrait whose eyes
are rendered with a simulated viewer's gaze. Real subjects are far harder to identify.

videos/          the recordings, with the manifests enroll.csv and probe.csv
drawn/           the ground-truth gaze that was rendered
tracks/          the tracked gaze, with the same two manifests
viewers.gallery  the enrolled viewers
matches.csv      the top-ranked subject of each probe
"""


@dataclass(frozen=True)
class DemoResult:
    """The probes' matches, and the correlation of tracked with true gaze (horizontal, vertical) over all videos."""

    matches: list[Match]
    correlation: tuple[float, float]

    @property
    def identified(self) -> int:
        """The number of probes whose top-ranked subject is correct."""
        return sum(match.match == match.recording.subject for match in self.matches)


def run_demo(output: str | Path, *, seconds: float = 20, seed: int = 0, progress: bool = False) -> DemoResult:
    """Run the demo with videos of `seconds` in the directory `output`, which is new, empty or an earlier demo's."""
    directory = Path(output)
    OutputGuard(remedy="choose a new directory with -o").require_replaceable(directory, _find_demo_conflict)
    write_text(directory / _README_NAME, _README_TEXT)
    gallery_path = directory / "viewers.gallery"
    gallery_path.unlink(missing_ok=True)

    write_simulated_study(directory, seconds=seconds, seed=seed, show_progress=progress)
    _track_study(directory / "videos", directory / "tracks", progress)
    enroll(directory / "tracks" / "enroll.csv", gallery_path)
    matches = identify(directory / "tracks" / "probe.csv", gallery_path)
    rows = [
        {"path": match.path, "subject": match.recording.subject, "match": match.match, "score": match.score}
        for match in matches
    ]
    write_table(directory / "matches.csv", rows)

    true_deg, tracked_deg = read_true_and_tracked_gaze_deg(directory)
    horizontal, vertical = (float(np.corrcoef(true_deg[:, axis], tracked_deg[:, axis])[0, 1]) for axis in (0, 1))
    return DemoResult(matches, (horizontal, vertical))


def read_true_and_tracked_gaze_deg(directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the tracked gaze (N, 2) of the demo in `directory`, in all frames that have both."""
    names = sorted(path.name for path in (directory / "drawn").glob("*.csv"))
    true_deg = np.concatenate([read_track(directory / "drawn" / name, ()).gaze_deg for name in names])
    tracked_deg = np.concatenate([read_track(directory / "tracks" / name, ()).gaze_deg for name in names])
    valid_mask = np.isfinite(true_deg + tracked_deg).all(axis=1)
    return true_deg[valid_mask], tracked_deg[valid_mask]


def _find_demo_conflict(directory: Path) -> str | None:
    return None if (directory / _README_NAME).exists() else find_directory_conflict(directory)


def _track_study(video_directory: Path, track_directory: Path, show_progress: bool) -> None:
    """Track every video, and write a manifest of tracks for each manifest of videos."""
    for result in infer(video_directory, track_directory, progress=show_progress):
        result.unwrap()  # the demo needs every track
    for manifest_stem in SESSIONS:
        videos = read_manifest(video_directory / f"{manifest_stem}.csv")
        rows = [
            {"path": f"{video.path.stem}.csv", "subject": video.subject, "session": video.session} for video in videos
        ]
        write_table(track_directory / f"{manifest_stem}.csv", rows)
