"""Operations that accept both NumPy arrays and tensors, so that each formula is written once.

Training uses tensors, for gradients. Tracking uses NumPy: on the few numbers of one face the cost of an operation is
its dispatch overhead, which is several times lower in NumPy than in torch.
"""

from typing import Any

import numpy as np
lazy import torch
lazy from torch import Tensor

type Array = np.ndarray | Tensor


def get_namespace(values: Array) -> Any:
    """Return the module that operates on `values`, `numpy` or `torch`. Callers name it `xp`, as the array API does."""
    return np if isinstance(values, (np.ndarray, np.generic)) else torch


def cast_like(values: Array, reference: Array) -> Any:
    """Return `values` with the array type, dtype and device of `reference`. Conversion to NumPy drops the gradient."""
    if get_namespace(reference) is torch:
        return torch.as_tensor(values, dtype=reference.dtype, device=reference.device)
    return np.asarray(values if get_namespace(values) is np else values.numpy(force=True), reference.dtype)


def create_identity_matrix(size: int, reference: Array) -> Any:
    """Return the identity matrix (size, size) with the array type, dtype and device of `reference`."""
    return get_namespace(reference).eye(size, dtype=reference.dtype, device=reference.device)


def concat_last_axis(*arrays: Array) -> Any:
    """Concatenate `arrays`, whose other dimensions must be equal, along their last axis."""
    return get_namespace(arrays[0]).concat(arrays, axis=-1)


def append_component(vectors: Array, value: float) -> Any:
    """Return `vectors` (..., n) extended to (..., n + 1) with the constant `value`."""
    return concat_last_axis(vectors, get_namespace(vectors).full_like(vectors[..., :1], value))


def select_by_mask(mask: Array, values: Array, fallback: Array | float) -> Any:
    """Return `values` where `mask`, which has their leading dimensions, is True, and `fallback` elsewhere."""
    trailing_shape = (1,) * (values.ndim - mask.ndim)
    return get_namespace(values).where(mask.reshape(*mask.shape, *trailing_shape), values, fallback)


def dot(first: Array, second: Array) -> Any:
    """Return the dot products (..., 1) of the vectors `first` and `second` (..., n), with broadcasting."""
    products = np.vecdot(first, second) if get_namespace(first) is np else (first * second).sum(-1)
    return products[..., None]


def compute_norm(vectors: Array) -> Any:
    """Return the Euclidean norms (..., 1) of `vectors` (..., n).

    The norm of a zero vector is 1e-12, so that division by it and its gradient are finite.
    """
    return (dot(vectors, vectors) + 1e-24) ** 0.5


def normalize_vector(vectors: Array) -> Any:
    """Return `vectors` (..., n) scaled to unit length. A zero vector stays zero."""
    return vectors / compute_norm(vectors)


def compute_centroid(points: Array, indices: slice | list[int] = slice(None)) -> Any:
    """Return the mean (..., d) of the `points` (..., n, d) at `indices`."""
    selected_points = points[..., indices, :]
    return selected_points.sum(-2) / selected_points.shape[-2]


def sigmoid(logits: Array) -> Any:
    """Return the logistic function of `logits`, computed with tanh so that it cannot overflow."""
    return 0.5 + 0.5 * get_namespace(logits).tanh(logits / 2)


def solve_linear_system(matrix: Array, right_hand_side: Array) -> Any:
    """Return X (..., n, k) such that `matrix` (..., n, n) @ X = `right_hand_side` (..., n, k).

    For a singular matrix NumPy raises `LinAlgError`. Tensors are not checked, as that would synchronize the GPU.
    """
    if get_namespace(matrix) is np:
        return np.linalg.solve(matrix, right_hand_side)
    return torch.linalg.solve_ex(matrix, right_hand_side).result
