"""Check a GPU: agreement with the CPU's tracks, speed against the CPU, decoders, and mixed-precision training.

    python benchmarks/gpu.py [device=cuda:1]
    python benchmarks/gpu.py device=cpu frames=60 rounds=1 steps=10 samples=200

The videos and labels are synthetic, so no dataset is needed. The exit status is 1 if a check fails.
"""

import os
import runpy
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import torch
from av.codec.hwaccel import HWAccel
from speed import build_gazebio_command, measure_commands
from training_speed import measure_training

import gazebio
from gazebio.cli.arguments import CommandParser
from gazebio.config.settings import load_settings
from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import render_frames
from gazebio.demo.viewers import FRAME_RATE_HZ, VIEWERS, simulate_gaze
from gazebio.io.video import read_frames
from gazebio.models.devices import resolve_devices, select_fast_dtype

CORE_COUNT = os.process_cpu_count()
#: For each `precision`, the maximum mean difference from the CPU in gaze (degrees) and in landmarks (pixels).
TOLERANCES = {"float32": (0.1, 0.1), "auto": (0.5, 0.5)}
MAX_VALIDITY_MISMATCH = 0.02  # the fraction of frames that have gaze in only one of the two tracks
MAX_AUTO_TIME_RATIO = 1.1  # of device=auto to device=cpu; the excess over 1 allows for timing noise
LIVE_FRAME_COUNT = 200
BATCH_SIZE = 32
TARGET_FPS = 10_000
TARGET_FRACTION_OF_DECODING = 0.8
SYNTHETIC_DATASETS_PATH = Path(__file__).parents[1] / "tests/training/synthetic_datasets.py"


@dataclass(frozen=True)
class GpuCheckSettings:
    device: str = "cuda:0"
    frames: int = 600  # per video
    rounds: int = 6  # timed videos per core
    steps: int = 100  # training steps per model
    samples: int = 2000  # per synthetic dataset


def write_synthetic_video(path: Path, frame_count: int) -> None:
    """Write 720p H.264 at a webcam's bit rate, with sensor noise so that decoding costs as much as for real video."""
    rng = np.random.default_rng(0)
    gaze_deg, closure = simulate_gaze(VIEWERS["skimmer"], frame_count / FRAME_RATE_HZ, rng)
    noise_frames = rng.integers(0, 8, (7, 720, 1280, 3), np.uint8)
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", FRAME_RATE_HZ, {"preset": "veryfast"}, width=1280, height=720)
        stream.codec_context.bit_rate = 8_000_000
        for index, frame in enumerate(render_frames(PortraitRenderer(), gaze_deg, closure, rng)):
            rgb = cv2.copyMakeBorder(cv2.resize(frame, (704, 640)), 40, 40, 288, 288, cv2.BORDER_REPLICATE)
            noisy_rgb = cv2.add(rgb, noise_frames[index % len(noise_frames)])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy_rgb, format="rgb24")))
        container.mux(stream.encode())


def check_agreement_with_cpu(video_path: Path, settings: gazebio.TrackingSettings) -> bool:
    """Return whether the track at each precision is within `TOLERANCES` of the CPU's float32 track."""
    reference = gazebio.track_video(video_path, replace(settings, device="cpu", precision="float32"))
    results = []
    for precision, (tolerance_deg, tolerance_px) in TOLERANCES.items():
        track = gazebio.track_video(video_path, replace(settings, precision=precision))
        differences_deg = np.linalg.norm(track.gaze_deg - reference.gaze_deg, axis=-1)
        mean_difference_deg = np.nanmean(differences_deg)
        mean_difference_px = np.nanmean(np.linalg.norm(track.landmarks_px() - reference.landmarks_px(), axis=-1))
        mismatch = np.mean(np.isnan(track.gaze_deg[:, 0]) != np.isnan(reference.gaze_deg[:, 0]))
        is_close = mean_difference_deg <= tolerance_deg and mean_difference_px <= tolerance_px
        passed = is_close and mismatch <= MAX_VALIDITY_MISMATCH
        print(
            f"precision={precision}, difference from CPU float32: gaze {mean_difference_deg:.3f} deg "
            f"(max {np.nanmax(differences_deg):.2f}), landmarks {mean_difference_px:.3f} px, "
            f"validity {mismatch:.1%} of frames: {'ok' if passed else 'FAILED'}"
        )
        results.append(passed)
    return all(results)


def count_decoded_frames(video_path: Path) -> int:
    return sum(1 for _ in read_frames(video_path))


def measure_inference_s(video_paths: list[Path], settings: gazebio.TrackingSettings) -> float:
    output_directory = video_paths[0].parent / f"tracks{len(video_paths)}"
    start_s = time.perf_counter()
    results = gazebio.infer(video_paths, output_directory, settings)
    elapsed_s = time.perf_counter() - start_s
    if errors := [result.error for result in results if result.error]:
        sys.exit(errors[0])
    return elapsed_s


def report_throughput(video_path: Path, settings: gazebio.TrackingSettings, round_count: int) -> None:
    """Print the frame rates of tracking and of decoding alone, both without start-up time."""
    video_paths = [video_path.with_stem(f"copy{index}") for index in range(CORE_COUNT * (1 + round_count))]
    for path in video_paths:
        path.hardlink_to(video_path)
    warm_up_paths, timed_paths = video_paths[:CORE_COUNT], video_paths[CORE_COUNT:]

    with ProcessPoolExecutor(CORE_COUNT) as pool:
        list(pool.map(count_decoded_frames, warm_up_paths))
        start_s = time.perf_counter()
        frame_count = sum(pool.map(count_decoded_frames, timed_paths))
        decoding_fps = frame_count / (time.perf_counter() - start_s)

    warm_up_s = measure_inference_s(warm_up_paths, settings)
    tracking_fps = frame_count / (measure_inference_s(video_paths, settings) - warm_up_s)
    print(
        f"Tracking 720p: {tracking_fps:.0f} frames/s, {tracking_fps / decoding_fps:.0%} of the {decoding_fps:.0f} "
        f"frames/s of {CORE_COUNT} decoders. Target on an H100: {TARGET_FPS} or {TARGET_FRACTION_OF_DECODING:.0%}."
    )


def measure_command_s(video_paths: list[Path], device: str) -> float:
    """Return the time of `gazebio infer` in a new process, which includes the start of CUDA and of the workers."""
    output_directory = tempfile.mkdtemp(dir=video_paths[0].parent)
    return measure_commands(
        build_gazebio_command("infer", *video_paths, "-o", output_directory, f"device={device}")
    ).wall_s


def read_rgb_frames(video_path: Path, frame_count: int) -> list[np.ndarray]:
    return [frame.rgb for frame in islice(read_frames(video_path, colour=True), frame_count)]


def measure_live_s(frames: list[np.ndarray], device: str) -> float:
    """Return `LiveTracker`'s time for `frames`, after a pass that warms it up."""
    tracker = gazebio.LiveTracker(gazebio.TrackingSettings(device=device))
    return min(timeit.repeat(lambda: [tracker.update(frame, 0) for frame in frames], number=1, repeat=3)[1:])


def check_auto_device(video_path: Path, device: torch.device) -> bool:
    """Return whether `device=auto` is at least as fast as `device=cpu`, for one recording, a study and live frames."""
    study_paths = [video_path.with_stem(f"study{index}") for index in range(3 * CORE_COUNT)]
    for path in study_paths:
        path.hardlink_to(video_path)
    frames = read_rgb_frames(video_path, LIVE_FRAME_COUNT)
    timers = {
        "One recording": partial(measure_command_s, [video_path]),
        f"A study of {len(study_paths)} recordings": partial(measure_command_s, study_paths),
        f"LiveTracker, {len(frames)} frames": partial(measure_live_s, frames),
    }
    results = []
    for name, measure_s in timers.items():
        auto_s, cpu_s = measure_s("auto"), measure_s("cpu")
        passed = device.type == "cpu" or auto_s <= MAX_AUTO_TIME_RATIO * cpu_s
        print(f"{name}: device=auto {auto_s:.2f} s, device=cpu {cpu_s:.2f} s: {'ok' if passed else 'FAILED'}")
        results.append(passed)
    if device.type == "cuda":
        print(f"LiveTracker with device={device}: {measure_live_s(frames, str(device)):.2f} s")
    return all(results)


@torch.inference_mode()
def report_gaze_model(video_path: Path, device: torch.device) -> None:
    """Print `GazeModel`'s frame rate with its detector, including the transfers to and from `device`."""
    frames = torch.from_numpy(np.stack(read_rgb_frames(video_path, BATCH_SIZE))).permute(0, 3, 1, 2)
    model = gazebio.GazeModel().to(device)
    times_s = timeit.repeat(lambda: model(frames.to(device)).gaze_deg.cpu(), number=1, repeat=4)
    print(f"GazeModel, batches of {len(frames)} at 720p: {len(frames) / np.median(times_s[1:]):.0f} frames/s")


def measure_decoding(video_path: Path, hwaccel: HWAccel | None) -> str:
    """Return the frame rate and CPU time of one decoder, whose frames arrive in host memory."""
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    with av.open(video_path, hwaccel=hwaccel) as container:
        container.streams.video[0].codec_context.thread_count = 1
        frame_count = sum(1 for _ in container.decode(video=0))
    fps = frame_count / (time.perf_counter() - start_s)
    return f"{fps:.0f} frames/s, {1000 * (time.process_time() - start_cpu_s) / frame_count:.2f} CPU ms per frame"


def report_hardware_decoding(video_path: Path, device: torch.device) -> None:
    print(f"One software decoder: {measure_decoding(video_path, None)}")
    try:
        hwaccel = HWAccel("cuda", str(device.index or 0), allow_software_fallback=False)
        print(f"One NVDEC decoder through PyAV: {measure_decoding(video_path, hwaccel)}")
    except (av.FFmpegError, RuntimeError, ValueError) as error:
        print(f"NVDEC through PyAV is unavailable: {error}")


def check_training(directory: Path, device: torch.device, step_count: int, sample_count: int) -> bool:
    """Return whether the loss of each of the three vision models decreases in mixed-precision training."""
    synthetic_datasets = runpy.run_path(str(SYNTHETIC_DATASETS_PATH))
    synthetic_datasets["write_coco"](directory / "faces", sample_count)
    synthetic_datasets["write_syntheseyes"](directory / "eyes", sample_count)
    data_overrides = {
        "detector": [f"data.root={directory / 'faces'}", "data.sources.scenes.format=coco_boxes"],
        "face": [f"data.root={directory / 'faces'}", "data.sources.faces.format=coco"],
        "eye": [f"data.root={directory / 'eyes'}"],
    }
    trainer_overrides = ["trainer.enable_progress_bar=false"]
    if device.type == "cuda":
        precision = "bf16-mixed" if select_fast_dtype(device) == torch.bfloat16 else "16-mixed"
        trainer_overrides += [f"trainer.devices=[{device.index}]", f"trainer.precision={precision}"]
    else:
        trainer_overrides += ["trainer.accelerator=cpu", "trainer.precision=bf16-mixed"]
    results = []
    for experiment, overrides in data_overrides.items():
        first_loss, last_loss = measure_training(
            experiment, [*overrides, *trainer_overrides], step_count, time.perf_counter
        )
        passed = last_loss < first_loss
        print(f"  Loss: {first_loss:.3g} at the start, {last_loss:.3g} at the end: {'ok' if passed else 'FAILED'}")
        results.append(passed)
    return all(results)


def main() -> int:
    args = CommandParser("gpu", __doc__, settings=GpuCheckSettings).parse_command_line(sys.argv[1:])
    settings = load_settings(GpuCheckSettings, args.overrides)
    start_s = time.perf_counter()
    device = resolve_devices(settings.device)[0]
    tracking_settings = gazebio.TrackingSettings(device=str(device))
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{device_name} with {CORE_COUNT} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as temporary_directory:
        video_path = Path(temporary_directory, "synthetic.mp4")
        write_synthetic_video(video_path, settings.frames)
        tracking_passed = check_agreement_with_cpu(video_path, tracking_settings)
        report_throughput(video_path, tracking_settings, settings.rounds)
        report_gaze_model(video_path, device)
        report_hardware_decoding(video_path, device)
        auto_passed = check_auto_device(video_path, device)
        training_passed = check_training(Path(temporary_directory), device, settings.steps, settings.samples)
    passed = tracking_passed and auto_passed and training_passed
    print(f"{'All checks passed' if passed else 'A check FAILED'} in {time.perf_counter() - start_s:.0f} s.")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except gazebio.InputError as error:
        sys.exit(str(error))
