"""The fraction of the time between saccades that is classified as smooth pursuit, with and without a moving target.

python benchmarks/pursuit.py DATA [--tracks DIRECTORY]

DATA contains `videos/` and `tracks/`. DIRECTORY has CSV tracks of the pursuit videos, which are otherwise tracked.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from gazebio import Reader, Track, detect_events, read_track, track_video
from gazebio.analysis.events import select_events

RECORDING_COUNT = 20
#: Recordings without a moving target: the table, and its `device`.
CONTROLS = (("paired", "lab"), ("paired", "camera"), ("webgazer", None))


def compute_pursuit_fraction(tracks: Iterable[Track]) -> float:
    events = [event for track in tracks for event in select_events(detect_events(track), "fixation", "pursuit")]
    pursuit_s = sum(event.duration_s for event in select_events(events, "pursuit"))
    return pursuit_s / sum(event.duration_s for event in events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tracks", type=Path)
    args = parser.parse_args()
    for path in sorted(args.data.glob("videos/pursuit_*.mp4")):
        track = read_track(args.tracks / f"{path.stem}.csv") if args.tracks else track_video(path)
        print(f"{path.stem}: {compute_pursuit_fraction([track]):.0%}")
    for table, device in CONTROLS:
        tracks = [
            entry.unwrap()
            for entry in Reader().list_recordings(args.data / "tracks" / f"{table}.parquet")
            if entry.recording.extra["split"] == "train" and entry.recording.extra.get("device") == device
        ]
        print(f"{table} {device or ''}: {compute_pursuit_fraction(tracks[:: len(tracks) // RECORDING_COUNT]):.0%}")


if __name__ == "__main__":
    main()
