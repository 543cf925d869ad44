"""Time and memory of whole commands, compared with MediaPipe and with decoding alone. Needs ffmpeg and an idle machine.

python benchmarks/speed.py DATA --mediapipe-python PYTHON [--only NAME ...]

DATA contains `videos/`, and DATA/../peers/ contains `mediapipe_track.py`. PYTHON is an interpreter that has MediaPipe.
Without --only, the benchmarks of DEFAULT_BENCHMARKS run.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

FRAME_COUNT = 580  # of the standard recording: 20 s at 29 fps
STUDY_RECORDING_COUNT = 51
PING_PONG_FILTER = "split=3[a][b][c];[b]reverse[r];[a][r][c]concat=n=3,setpts=N/29/TB"
MPEG4_OPTIONS = ["-c:v", "mpeg4", "-b:v", "7900k", "-qmin", "1"]
H264_OPTIONS = ["-c:v", "libx264", "-preset", "fast", "-b:v", "8M"]

# Decoding and tracking alternate, so that drift in the machine's speed affects both equally. The first pair warms up.
PER_FRAME_SCRIPT = """
import av, gazebio, numpy, sys, tempfile, time, timeit

def decode_video():
    with av.open(sys.argv[1]) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass

def track_video():
    with tempfile.TemporaryDirectory() as directory:
        gazebio.infer(sys.argv[1], directory)

functions = decode_video, track_video
cpu_s = [[timeit.timeit(function, timer=time.process_time, number=1) for function in functions] for _ in range(10)]
decoding_ms, total_ms = 1000 * numpy.array(cpu_s[1:]).T / int(sys.argv[2])
median, lower, upper = numpy.percentile(total_ms - decoding_ms, [50, 25, 75])
print(f"decoding {numpy.median(decoding_ms):.2f} ms per frame, tracking +{median:.2f} (IQR {lower:.2f}-{upper:.2f})")
"""
# It follows one of LATENCY_SETUPS, which defines `process_frame`.
LATENCY_SCRIPT = """
import cv2, numpy, sys, time

capture = cv2.VideoCapture(sys.argv[1])
latencies_ms = []
while (bgr := capture.read()[1]) is not None:
    rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    start_s = time.perf_counter()
    process_frame(rgb)
    latencies_ms.append(1000 * (time.perf_counter() - start_s))
warm_ms = latencies_ms[10:]
print(f"mean {numpy.mean(warm_ms):.2f} ms, 99th percentile {numpy.percentile(warm_ms, 99):.1f} ms")
"""
LATENCY_SETUPS = {
    "LiveTracker": """
import gazebio
tracker = gazebio.LiveTracker()
process_frame = lambda frame: tracker.update(frame, len(latencies_ms) / 29)
""",
    "MediaPipe": """
import mediapipe
process_frame = mediapipe.solutions.face_mesh.FaceMesh(refine_landmarks=True).process
""",
}
GAZE_MODEL_SCRIPT = """
import av, gazebio, itertools, numpy, sys, timeit, torch

with av.open(sys.argv[1]) as container:
    images = [frame.to_ndarray(format="rgb24") for frame in itertools.islice(container.decode(video=0), 32)]
frames = torch.from_numpy(numpy.stack(images)).permute(0, 3, 1, 2)
model = gazebio.GazeModel()
with torch.inference_mode():
    times_s = timeit.repeat(lambda: model(frames), number=1, repeat=6)[1:]
print(f"{1000 * numpy.median(times_s) / len(frames):.1f} ms per frame")
"""


class ResourceUsage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # of the largest process


def measure_commands(*commands: list) -> ResourceUsage:
    """Run `commands` concurrently, and return their combined usage. Exits if one fails."""
    start_s = time.perf_counter()
    processes = [subprocess.Popen(args, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for args in commands]
    usages = []
    for command, process in zip(commands, processes, strict=True):
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Command failed: {command}")
        usages.append(usage)
    wall_s = time.perf_counter() - start_s
    cpu_s = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return ResourceUsage(wall_s, cpu_s, max(usage.ru_maxrss for usage in usages) / 1024)


def build_gazebio_command(*arguments: object) -> list:
    return [sys.executable, "-m", "gazebio", *map(str, arguments)]


def pin_to_one_core(command: list) -> list:
    return ["taskset", "-c", str(min(os.sched_getaffinity(0))), *command]


def run_script_on_one_core(python: str, script: str, *arguments: object) -> str:
    """Run the source code `script`, and return its output."""
    command = pin_to_one_core([python, "-c", script, *map(str, arguments)])
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()


@dataclass(frozen=True)
class Workspace:
    """Creates the benchmarks' input files and commands in `scratch_directory`."""

    data_directory: Path
    scratch_directory: Path
    mediapipe_python: str

    def get_video_path(self, name: str) -> Path:
        return self.data_directory / "videos" / name

    def build_infer_command(self, paths: list[Path], *overrides: str) -> list:
        return build_gazebio_command("infer", *paths, "-o", tempfile.mkdtemp(dir=self.scratch_directory), *overrides)

    def build_mediapipe_command(self, paths: list[Path]) -> list:
        script_path = self.data_directory / ".." / "peers" / "mediapipe_track.py"
        return [self.mediapipe_python, script_path, *paths, "-o", self.scratch_directory / "mediapipe"]

    def run_ffmpeg(self, output_name: str, *arguments: str | Path) -> Path:
        """Return the file `output_name`, creating it with ffmpeg's `arguments` unless it exists."""
        path = self.scratch_directory / output_name
        if not path.exists():
            subprocess.run(["ffmpeg", "-v", "error", *arguments, path], check=True)
        return path

    def encode_recording(self, size: str = "1280:720", codec_options: list[str] = MPEG4_OPTIONS) -> Path:
        """Return the standard recording: FRAME_COUNT frames of a viewer who sits still."""
        name = f"{size.replace(':', 'x')}_{codec_options[1]}.mp4"
        source = ["-i", self.get_video_path("webcam_1080p.mp4"), "-an"]
        filters = ["-filter_complex", f"scale={size},{PING_PONG_FILTER}"]
        return self.run_ffmpeg(name, *source, *filters, "-r", "29", "-frames:v", str(FRAME_COUNT), *codec_options)

    def loop_recording(self, count: int) -> Path:
        """Return the standard recording, repeated `count` times."""
        arguments = ["-stream_loop", str(count - 1), "-i", self.encode_recording(), "-c", "copy"]
        return self.run_ffmpeg(f"loop_{count}.mp4", *arguments)

    def link_copies(self, path: Path, count: int) -> list[Path]:
        """Return `count` hard links to `path`, in a new directory."""
        directory = Path(tempfile.mkdtemp(dir=self.scratch_directory))
        for index in range(count):
            os.link(path, directory / f"{index}{path.suffix}")
        return sorted(directory.iterdir())


def measure_per_frame(workspace: Workspace) -> None:
    """CPU time per frame, excluding start-up."""
    recordings = {
        "720p MPEG-4": workspace.encode_recording(),
        "720p H.264": workspace.encode_recording(codec_options=H264_OPTIONS),
        "1080p H.264": workspace.encode_recording("1920:1080", H264_OPTIONS),
    }
    for name, path in recordings.items():
        print(f"{name}: {run_script_on_one_core(sys.executable, PER_FRAME_SCRIPT, path, FRAME_COUNT)}", flush=True)


def compare_throughput(workspace: Workspace, paths: list[Path]) -> None:
    """Print the time for `paths`, of gazebio and of one MediaPipe process per core."""
    core_count = len(os.sched_getaffinity(0))
    gazebio_s = measure_commands(workspace.build_infer_command(paths)).wall_s
    mediapipe_commands = [workspace.build_mediapipe_command(paths[index::core_count]) for index in range(core_count)]
    mediapipe_s = measure_commands(*mediapipe_commands).wall_s
    times = f"gazebio {gazebio_s:.1f} s, MediaPipe {mediapipe_s:.1f} s, {mediapipe_s / gazebio_s:.2f}x"
    print(f"{len(paths)} recordings: {times}", flush=True)


def measure_gaze_model(workspace: Workspace) -> None:
    """`GazeModel` on batches of 32 RGB frames at 720p, with its detector."""
    command = [sys.executable, "-c", GAZE_MODEL_SCRIPT, workspace.encode_recording()]
    for cores, arguments in (("all cores", command), ("one core", pin_to_one_core(command))):
        print(f"GazeModel on {cores}: {subprocess.check_output(arguments, text=True).strip()}", flush=True)


def measure_images(workspace: Workspace) -> None:
    image = workspace.run_ffmpeg("image.jpg", "-i", workspace.encode_recording(), "-frames:v", "1")
    usage = measure_commands(workspace.build_infer_command([workspace.link_copies(image, 1000)[0].parent]))
    print(f"1,000 images at 720p: {usage.wall_s:.1f} s, peak {usage.peak_mb:.0f} MB", flush=True)


def measure_static_study(workspace: Workspace) -> None:
    compare_throughput(workspace, workspace.link_copies(workspace.encode_recording(), STUDY_RECORDING_COUNT))


def measure_talking_study(workspace: Workspace) -> None:
    """H.264 recordings of the same length in which the viewer talks and moves, which need more keyframes."""
    source = ["-stream_loop", "1", "-i", workspace.get_video_path("interview.mp4"), "-an"]
    filters = ["-filter_complex", f"pad=1280:720:-1:-1,{PING_PONG_FILTER}", "-r", "29", "-frames:v", str(FRAME_COUNT)]
    path = workspace.run_ffmpeg("talking.mp4", *source, *filters, "-c:v", "libx264", "-preset", "veryfast")
    compare_throughput(workspace, workspace.link_copies(path, 24))


def measure_live_latency(workspace: Workspace) -> None:
    """Latency for one frame at a time on one core, excluding decoding."""
    interpreters = {"LiveTracker": sys.executable, "MediaPipe": workspace.mediapipe_python}
    for _ in range(2):
        for name, python in interpreters.items():
            output = run_script_on_one_core(python, LATENCY_SETUPS[name] + LATENCY_SCRIPT, workspace.encode_recording())
            print(f"{name}: {output}", flush=True)


def measure_cold_start(workspace: Workspace) -> None:
    paths = [workspace.encode_recording()]
    gazebio_s = min(measure_commands(workspace.build_infer_command(paths)).wall_s for _ in range(2))
    mediapipe_s = min(measure_commands(workspace.build_mediapipe_command(paths)).wall_s for _ in range(2))
    print(f"One recording, cold start: gazebio {gazebio_s:.2f} s, MediaPipe {mediapipe_s:.2f} s")


def measure_memory(workspace: Workspace) -> None:
    for name, path in (("20 s", workspace.encode_recording()), ("1 hour", workspace.loop_recording(180))):
        usage = measure_commands(workspace.build_infer_command([path]))
        print(f"{name}: peak {usage.peak_mb:.0f} MB, {usage.wall_s:.1f} s on {usage.cpu_s / usage.wall_s:.1f} cores")


def measure_long_recording(workspace: Workspace) -> None:
    paths = [workspace.loop_recording(30)]
    one_core_s = measure_commands(pin_to_one_core(workspace.build_infer_command(paths))).wall_s
    all_cores_s = measure_commands(workspace.build_infer_command(paths)).wall_s
    print(f"10 minutes: {one_core_s:.1f} s on 1 core, {all_cores_s:.1f} s on {len(os.sched_getaffinity(0))}")


def measure_other_inputs(workspace: Workspace) -> None:
    recording = workspace.encode_recording()
    scale_to_4k = ["-vf", "scale=3840:2160", "-frames:v", "145"]
    recording_4k = workspace.run_ffmpeg("4k.mp4", "-i", recording, *scale_to_4k, *MPEG4_OPTIONS)
    no_face = Path(shutil.copy(workspace.get_video_path("browser_no_face.webm"), workspace.scratch_directory))
    commands = {
        "--help": build_gazebio_command("--help"),
        "400x300, 1,337 frames": workspace.build_infer_command([workspace.get_video_path("webcam_small.mp4")]),
        "4K, 145 frames": workspace.build_infer_command([recording_4k]),
        "no face, 1,850 frames": workspace.build_infer_command(workspace.link_copies(no_face, 10)),
        "Parquet, 580 frames": workspace.build_infer_command([recording], "format=parquet"),
        "float32, 580 frames": workspace.build_infer_command([recording], "precision=float32"),
        "overlay, 580 frames": build_gazebio_command(
            "overlay", recording, "-o", workspace.scratch_directory / "overlay"
        ),
    }
    for name, command in commands.items():
        usage = measure_commands(command)
        print(f"{name:28}{usage.wall_s:7.2f} s{usage.peak_mb:7.0f} MB", flush=True)


DEFAULT_BENCHMARKS = {
    "gaze_model": measure_gaze_model,
    "live": measure_live_latency,
    "talking": measure_talking_study,
    "study": measure_static_study,
    "images": measure_images,
    "cold_start": measure_cold_start,
}
BENCHMARKS = DEFAULT_BENCHMARKS | {
    "per_frame": measure_per_frame,
    "memory": measure_memory,
    "long_recording": measure_long_recording,
    "other_inputs": measure_other_inputs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mediapipe-python", required=True)
    parser.add_argument("--only", action="append", choices=BENCHMARKS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        workspace = Workspace(args.data, Path(scratch_directory), args.mediapipe_python)
        for name in args.only or DEFAULT_BENCHMARKS:
            BENCHMARKS[name](workspace)


if __name__ == "__main__":
    main()
