"""`gazebio overlay`: a copy of each recording with its landmarks, head pose and gaze drawn in."""

import math
from pathlib import Path

from gazebio.io.images import write_png
from gazebio.io.paths import Paths, append_suffix
from gazebio.io.results import RecordingResult
from gazebio.io.video_writer import write_mp4
from gazebio.report.overlay import render_overlay_frames
from gazebio.signals.sampling import estimate_sampling_rate_hz
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings
from gazebio.study.source_video import find_source_video, read_track_frames

#: The frame rate of an overlay whose track has no two distinct timestamps.
_FALLBACK_RATE_HZ = 30


def write_overlays(
    paths: Paths, output: str | Path, *, video: str | Path | None = None, sources: SourceSettings = SourceSettings()
) -> list[RecordingResult[Path]]:
    """Write `<stem>.overlay.mp4`, or `.png` for a single image, in the directory `output`, and return the paths.

    `video` overrides the source video of a track.
    """
    runner = AnalysisRunner(paths, output, sources, extra_inputs=[video])

    def write_overlay(item: AnalysisInput) -> Path:
        track = item.track
        source_path = find_source_video(item.recording, track, Path(video) if video else None)
        frames = render_overlay_frames(track, read_track_frames(track, source_path))
        is_image = len(track) == 1
        path = append_suffix(item.output_stem, ".overlay.png" if is_image else ".overlay.mp4")
        with runner.output_guard.lock_outputs([path], [item.recording.path]):
            if is_image:
                _, image = next(frames)
                write_png(path, image)
            else:
                rate_hz = estimate_sampling_rate_hz(track.timestamp_s)
                write_mp4(path, frames, _FALLBACK_RATE_HZ if math.isnan(rate_hz) else rate_hz)
        return path

    return runner.map_recordings(write_overlay)
