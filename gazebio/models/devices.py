"""Selection of devices and of floating-point precision."""

import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import torch

from gazebio.errors import InputError


def resolve_devices(name: str) -> list[torch.device]:
    """Return the devices for the setting `device=name`. "auto" and "cuda" select every usable GPU.

    Without a usable GPU, "auto" selects the CPU, and "cuda" or "cuda:N" raises `InputError`.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"device={name}: choose auto, cpu, cuda or one GPU such as cuda:0.")
    gpus = [] if name == "cpu" else [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    errors = {gpu: _probe_gpu(gpu) for gpu in gpus if name in ("auto", "cuda", str(gpu))}
    if usable_gpus := [gpu for gpu, error in errors.items() if not error]:
        return usable_gpus
    cause = next(iter(errors.values()), f"PyTorch detects {len(gpus)} CUDA devices")
    if name.startswith("cuda"):
        raise InputError(f"device={name}: {cause}; use device=auto or device=cpu.")
    if errors:
        warnings.warn(f"Running on the CPU, because {cause}.", stacklevel=1)
    return [torch.device("cpu")]


def _probe_gpu(gpu: torch.device) -> str:
    """Run one operation on `gpu`, and return the error message, or "" on success.

    `torch.cuda.device_count` also counts GPUs that the driver or this build of torch does not support.
    """
    try:
        torch.ones(1, device=gpu).add_(1).item()
    except (RuntimeError, AssertionError) as error:
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        return f"PyTorch cannot use {gpu} ({first_line})"
    return ""


@cache
def select_fast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, else float32, which is much faster than emulated bfloat16."""
    has_bfloat16 = False
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
    elif device.type == "cpu":
        # ONEDNN_MAX_CPU_ISA can disable instructions that the CPU has, so oneDNN is queried too, by a private operator.
        with suppress(AttributeError, RuntimeError):
            has_instructions = torch.cpu.get_capabilities().get("avx512_bf16", False)
            has_bfloat16 = has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if has_bfloat16 else torch.float32


@contextmanager
def disable_tf32(device: torch.device) -> Iterator[None]:
    """Make float32 convolutions and matrix products on a CUDA `device` use IEEE precision, not TF32's 10 bits."""
    torch_backends: Any = torch.backends
    backends = (torch_backends.cudnn.conv, torch_backends.cuda.matmul) if device.type == "cuda" else ()
    previous_precisions = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
    finally:
        for backend, precision in zip(backends, previous_precisions, strict=True):
            backend.fp32_precision = precision


def disable_autocast(tensor: torch.Tensor) -> AbstractContextManager[object]:
    """Return a context without mixed precision on `tensor`'s device. Half precision is too coarse for coordinates."""
    device_type = tensor.device.type
    is_enabled = torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)
    return torch.autocast(device_type, enabled=False) if is_enabled else nullcontext()


def is_host_tensor(tensor: torch.Tensor) -> bool:
    """Return whether reading `tensor`'s values is free: it is on the CPU, and no graph is being captured."""
    return tensor.is_cpu and not torch.compiler.is_compiling() and not torch.jit.is_tracing()
