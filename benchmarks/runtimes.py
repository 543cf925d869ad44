"""The speed of the backbones in PyTorch and OpenVINO, and the effect of int8: python benchmarks/runtimes.py DATA

DATA contains `videos/`. Needs an idle machine, and `pip install --no-deps openvino`, which omits its telemetry.
"""

import sys
import time
import timeit
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
lazy import openvino

from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.clnf import CLNF
from gazebio.models.conv_block import ConvBlock
from gazebio.models.devices import select_fast_dtype
from gazebio.tracking.batching import MAX_BATCH_FRAMES
from gazebio.tracking.inference_model import load_inference_model
from gazebio.tracking.recording import track_video
from gazebio.tracking.settings import TrackingSettings

SETTINGS = TrackingSettings(device="cpu", precision="float32")
#: OpenVINO's name for each dtype. Without native bfloat16 both keys are float32, and only the second entry remains.
PRECISION_NAMES = {select_fast_dtype(torch.device("cpu")): "bf16", torch.float32: "f32"}
CROPS_PER_FRAME = {"face": 1, "eye": 2}
CALIBRATION_CLIPS = ("webcam_small.mp4", "glasses_blinks.mp4", "portrait_720p.mp4", "webcam_1080p.mp4")
TEST_CLIPS = ("interview.mp4", "phone_rotated.mp4")
ROUND_COUNT = 9
CALLS_PER_ROUND = 3


class FakeQuantizedConv(torch.nn.Module):
    """`conv` with int8 weights and uint8 inputs, simulated in float32. The first batch calibrates the input scale."""

    def __init__(self, conv):
        super().__init__()
        self.conv = conv
        self.input_scale = None
        self.weight_scales = conv.weight.abs().amax((1, 2, 3)) / 127

    def forward(self, features):
        self.input_scale = self.input_scale or float(np.percentile(features, 99.99)) / 255
        zero_points = torch.zeros(len(self.weight_scales), dtype=torch.int32)
        weight = torch.fake_quantize_per_channel_affine(self.conv.weight, self.weight_scales, zero_points, 0, -128, 127)
        features = torch.fake_quantize_per_tensor_affine(features, self.input_scale, 0, 0, 255)  # follows a ReLU
        return torch.conv2d(features, weight, self.conv.bias, self.conv.stride, self.conv.padding)


def record_backbone_inputs(backbone, video_directory):
    """Return an evenly spaced subset of the crops that `backbone` receives while `CALIBRATION_CLIPS` are tracked."""
    batches = []
    with backbone.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0].float())):
        for clip in CALIBRATION_CLIPS:
            track_video(video_directory / clip, SETTINGS, end_s=5)
    crops = torch.cat(batches)
    stride = max(len(crops) // (2 * MAX_BATCH_FRAMES), 1)
    return crops[::stride].clone()


def load_backbone(kind, dtype=torch.float32):
    return CLNF.load(WEIGHTS_DIRECTORY / f"{kind}.safetensors", kind).freeze(dtype).trunk


def quantize_backbone(kind, calibration_crops):
    """Return the backbone with every convolution except the stem's fake-quantized."""
    backbone = load_backbone(kind)
    for module in list(backbone.modules()):
        if isinstance(module, ConvBlock) and module is not backbone.stem:
            module.allows_im2col = False
            module.conv = FakeQuantizedConv(module.conv)
    backbone(calibration_crops)
    return backbone


def create_runtimes(kind, crops, quantized_backbone, compile_times_s):
    """Return by name each runtime's function for batches shaped like `crops`, and extend `compile_times_s`."""

    def compile_with_openvino(backbone, precision):
        start_s = time.process_time()
        graph = openvino.convert_model(torch.export.export(backbone, (crops,)))
        graph.reshape(crops.shape)
        config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
        compiled_model = openvino.compile_model(graph, "CPU", config)
        compile_times_s.append(time.process_time() - start_s)
        return lambda batch: compiled_model(batch.numpy())

    runtimes = {}
    for dtype, precision in PRECISION_NAMES.items():
        runtimes[f"gazebio, {precision}"] = load_backbone(kind, dtype)
        runtimes[f"OpenVINO, {precision}"] = compile_with_openvino(load_backbone(kind), precision)
    runtimes["OpenVINO, int8"] = compile_with_openvino(quantized_backbone, "f32")
    return runtimes


@torch.inference_mode()
def measure_call_times_s(runtimes, crops):
    """Return each runtime's median CPU time per call. Runs are interleaved, so load changes affect all equally."""
    measure = partial(timeit.timeit, timer=time.process_time, number=CALLS_PER_ROUND)
    rounds_s = [[measure(partial(runtime, crops)) for runtime in runtimes.values()] for _ in range(ROUND_COUNT)]
    return dict(zip(runtimes, np.median(rounds_s, 0) / CALLS_PER_ROUND, strict=True))


def track_test_clips_deg(video_directory):
    return np.concatenate([track_video(video_directory / clip, SETTINGS).gaze_deg for clip in TEST_CLIPS])


def main():
    video_directory = Path(sys.argv[1], "videos")
    sys.modules["openvino_telemetry"] = None  # if it is installed, importing openvino sends usage data
    torch.set_num_threads(1)
    reference_deg = track_test_clips_deg(video_directory)
    compile_times_s = []
    for kind, crops_per_frame in CROPS_PER_FRAME.items():
        backbone = getattr(load_inference_model(SETTINGS).model, kind).trunk
        calibration_crops = record_backbone_inputs(backbone, video_directory)
        quantized_backbone = quantize_backbone(kind, calibration_crops)
        for frame_count in (1, MAX_BATCH_FRAMES):
            crops = calibration_crops[: crops_per_frame * frame_count]
            runtimes = create_runtimes(kind, crops, quantized_backbone, compile_times_s)
            for name, time_s in measure_call_times_s(runtimes, crops).items():
                frame_time_ms = 1000 * time_s / frame_count
                print(f"{kind:5}{frame_count:3} frames/batch  {name:18}{frame_time_ms:.2f} ms/frame", flush=True)
        with patch.object(backbone, "forward", quantized_backbone.forward):
            differences_deg = np.linalg.norm(track_test_clips_deg(video_directory) - reference_deg, axis=1)
        print(f"Mean gaze difference with only the {kind} backbone in int8: {np.nanmean(differences_deg):.2f} deg")
    print(
        f"Export and compilation: {compile_times_s[0]:.1f} s for the first, median {np.median(compile_times_s):.1f} s"
    )


if __name__ == "__main__":
    main()
