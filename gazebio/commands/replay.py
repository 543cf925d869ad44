"""`gazebio overlay --stimulus`: gaze replayed on the moving stimulus."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gazebio.analysis.settings import ReplaySettings, Screen
from gazebio.analysis.trial_gaze import TrialGaze
from gazebio.analysis.validity import LID_COLUMNS
from gazebio.io.labels import normalize_label
from gazebio.io.manifest import Recording
from gazebio.io.paths import Paths, append_suffix
from gazebio.io.results import RecordingResult
from gazebio.io.tracks import POSE_COLUMNS
from gazebio.io.video import count_frames, read_frames, read_timeline_s
from gazebio.io.video_writer import write_mp4
from gazebio.report.replay import ScreenFrames, render_heatmap_frames, render_path_frames
from gazebio.report.screen_image import render_background
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings
from gazebio.study.stimuli import build_stimulus_stems, find_stimulus_file
from gazebio.study.tracks import convert_to_trial_time

_REPLAY_SUFFIX = ".replay.mp4"
_POOLED_SUFFIX = ".pooled.mp4"
#: The frame rate of the replay on an image, and the nominal rate of a video whose header has none.
_DEFAULT_RATE_HZ = 30
_DECODER_THREAD_COUNT = 2


def write_replays(
    paths: Paths,
    output: str | Path,
    stimulus: str | Path,
    screen: Screen = Screen(),
    settings: ReplaySettings = ReplaySettings(),
    *,
    targets: str | Path | None = None,
    fit_on: str | Path | None = None,
    sources: SourceSettings = SourceSettings(),
) -> list[RecordingResult[Path]]:
    """Write each recording's `<stem>.replay.mp4`, and `<stimulus>.pooled.mp4` for each stimulus with several.

    `stimulus` is a video, an image, or a directory with one such file per stimulus label; it starts with the trial.
    `targets` and `fit_on` are as in `map_to_screen`. Returns the path of each recording's replay, followed by those of
    the pooled replays, whose `recording` is the stimulus file.
    """
    runner = AnalysisRunner(paths, output, sources, screen, targets, fit_on, extra_inputs=[stimulus])
    runner.screen.require_dimensions()
    find_stimulus = cache(partial(find_stimulus_file, Path(stimulus)))
    if not Path(stimulus).is_dir():
        next(read_frames(Path(stimulus)))  # an invalid stimulus fails once, before any tracking
    labels: dict[str, str] = {}
    trials_by_label: dict[str, list[TrialGaze]] = defaultdict(list)

    def write_replay(path: Path, label: str, end_s: float, render: Callable[[ScreenFrames], ScreenFrames]) -> Path:
        stimulus_path = find_stimulus(label)
        frames = _read_screen_frames(stimulus_path, end_s, runner.screen, settings)
        write_mp4(path, render(frames), _estimate_rate_hz(stimulus_path))
        return path

    def replay_recording(item: AnalysisInput) -> Path | None:
        label = labels.setdefault(normalize_label(item.recording.stimulus), item.recording.stimulus)
        find_stimulus(label)
        track, end_s = convert_to_trial_time(item.recording, item.track)
        gaze = TrialGaze.from_track(track, end_s, runner.screen, settings.blur_deg)
        trials_by_label[label].append(gaze)
        if settings.show == "pooled":
            return None
        render = partial(render_path_frames, gaze=gaze, screen=runner.screen, settings=settings)
        return write_replay(append_suffix(item.output_stem, _REPLAY_SUFFIX), label, gaze.end_s, render)

    def replay_pool(label: str, stem: Path) -> Path:
        trials = trials_by_label[label]
        gaze = TrialGaze.merge(trials)
        render = partial(
            render_heatmap_frames, gaze=gaze, trial_count=len(trials), screen=runner.screen, settings=settings
        )
        relative_path = append_suffix(stem, _POOLED_SUFFIX)
        with runner.lock_outputs(relative_path):
            return write_replay(runner.output_directory / relative_path, label, gaze.end_s, render)

    suffixes = [] if settings.show == "pooled" else [_REPLAY_SUFFIX]
    results: list[RecordingResult] = runner.map_recordings(replay_recording, (*POSE_COLUMNS, *LID_COLUMNS), suffixes)
    min_trial_count = {"both": 2, "pooled": 1, "each": math.inf}[settings.show]
    pooled_labels = [label for label, trials in trials_by_label.items() if len(trials) >= min_trial_count]
    for label, stem in zip(pooled_labels, build_stimulus_stems(pooled_labels), strict=True):
        stimulus_path = find_stimulus(label)
        recording = Recording(stimulus_path, str(stimulus_path), stimulus=label)
        results.append(RecordingResult.capture(recording, replay_pool, label, stem))
    return results


def _read_screen_frames(
    path: Path, end_s: float, screen: Screen, settings: ReplaySettings
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the time and the image of the screen for each frame of the stimulus before `end_s`, and at least one.

    A single image is repeated until `end_s`.
    """
    end_s -= 1e-3  # rounding must not add a frame at the end
    with closing(read_frames(path, thread_count=_DECODER_THREAD_COUNT, colour=True)) as frames:
        first_frames = list(islice(frames, 2))
        if len(first_frames) == 1:
            image = render_background(first_frames[0].rgb, screen, settings.box_px)
            for index in range(max(math.ceil(end_s * _DEFAULT_RATE_HZ), 1)):
                yield index / _DEFAULT_RATE_HZ, image.copy()
            return
        for frame in chain(first_frames, frames):
            time_s = frame.timestamp_s - first_frames[0].timestamp_s
            if time_s > max(end_s, 0):
                return
            yield time_s, render_background(frame.rgb, screen, settings.box_px)


def _estimate_rate_hz(path: Path) -> float:
    """Return the nominal frame rate of the replay on the stimulus `path`."""
    frame_count = count_frames(path) or 0
    timeline_s = read_timeline_s(path) if frame_count > 1 else None
    return frame_count / timeline_s[1] if timeline_s else _DEFAULT_RATE_HZ
