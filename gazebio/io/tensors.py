"""The file format of models and galleries: safetensors, with the kind, format version and settings as metadata."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from gazebio.errors import InputError
from gazebio.io.files import BEST_JOB_LINK, write_atomically

FORMAT_VERSION = 1
MAX_HEADER_BYTES = 64 * 2**20
#: The pretrained weights that are installed with the package.
WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"


def resolve_weights_path(path: str | Path | None, kind: str) -> Path:
    """Return the weights file of this `kind` that `path` names: itself, or the one in a run's or sweep's directory.

    None selects the shipped file.
    """
    path = Path(path or WEIGHTS_DIRECTORY)
    if not path.is_dir():
        return path
    for directory in (path, path / BEST_JOB_LINK):
        weights_path = directory / f"{kind}.safetensors"
        if weights_path.is_file():
            return weights_path
    raise InputError(
        f"{path}: the directory contains no {kind}.safetensors; "
        f"name a weights file, or a finished run or sweep that trained the {kind} model."
    )


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], settings: Mapping[str, Any], *, private: bool = False
) -> None:
    """Write `tensors` and JSON-serializable `settings` atomically. Only its owner can read a `private` file."""
    # A single key, because safetensors writes several in random order, which would make the file's hash vary.
    metadata = {"gazebio": json.dumps({"kind": kind, "version": FORMAT_VERSION, "settings": settings})}
    cpu_tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with write_atomically(path, private=private) as temporary_path:
        temporary_path.write_bytes(safetensors.torch.save(cpu_tensors, metadata))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and settings of a file that `save_tensors` wrote with the same `kind`."""
    if not path.is_file():
        raise InputError(f"{path}: no such {kind} file.")
    invalid_file_message = f"{path}: not a gazebio {kind} file, or damaged"
    with path.open("rb") as stream:
        header_bytes = int.from_bytes(stream.read(8), "little")
    if header_bytes > MAX_HEADER_BYTES:
        raise InputError(f"{invalid_file_message} (its header exceeds the limit of {MAX_HEADER_BYTES // 2**20} MiB).")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["gazebio"])
            stored_kind = header["kind"]
            is_newer = header["version"] > FORMAT_VERSION
            settings = header["settings"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{invalid_file_message}.") from error
    if is_newer:
        raise InputError(f"{path}: format version {header['version']} is newer than this gazebio; upgrade gazebio.")
    if stored_kind != kind:
        raise InputError(f'{path}: the file is of kind "{stored_kind}", but "{kind}" is required.')
    return tensors, settings


def compute_file_hash(path: Path) -> str:
    """Return the SHA-256 hex digest of a file, by which tracks, galleries and training runs identify a model."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
