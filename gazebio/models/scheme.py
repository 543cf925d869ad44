"""Landmark schemes: the 68 face points of iBUG, the 98 of WFLW, and the 28 eye points of OpenFace."""

from collections.abc import Sequence
from dataclasses import dataclass

from gazebio.geometry.arrays import Array
from gazebio.geometry.crop_transforms import ImageSize, compute_face_transform, compute_segment_angle_rad
from gazebio.io.tracks import IRIS as IRIS
from gazebio.io.tracks import LIDS as LIDS


@dataclass(frozen=True)
class LandmarkScheme:
    """The roles of the points in a set of landmarks. The field names are keys in weights files.

    Attributes:
        mirror: For each point, the index that it has after a horizontal flip.
        corners: The indices of the eye corners from the image's left to its right: four for a face, two for an eye.
        head: The correspondences for head pose, as pairs of a point's index and its index in the 68-point 3D head.
    """

    mirror: Sequence[int]
    corners: Sequence[int]
    head: Sequence[Sequence[int]] = ()

    def __len__(self) -> int:
        return len(self.mirror)

    def get_outer_corners(self, points: Array) -> Array:
        """Return the outermost eye corners (..., 2, 2) of `points` (..., n, 2). Their distance normalizes the NME."""
        return points[..., [self.corners[0], self.corners[-1]], :]

    def compute_crop_transform(self, points_px: Array, crop_size: ImageSize) -> Array:
        """Return the transforms (..., 2, 3) of crops that enclose `points_px` (..., n, 2) with the eyes horizontal."""
        roll_rad = compute_segment_angle_rad(self.get_outer_corners(points_px))
        return compute_face_transform(points_px, roll_rad, crop_size)


def _reverse_ranges(point_count: int, *ranges: tuple[int, int]) -> tuple[int, ...]:
    """Return the permutation of `point_count` indices that reverses each inclusive range (first, last)."""
    permutation = list(range(point_count))
    for first, last in ranges:
        permutation[first : last + 1] = range(last, first - 1, -1)
    return tuple(permutation)


# The points for head pose. The rest of the jaw outline slides as the head rotates, and the inner brows and the lower
# lip move with expression.
_RIGID_INDICES = (0, 16, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 39, 42, 45, 48, 51, 54, 8, 17, 26)

_FACE_MIRROR = _reverse_ranges(68, (0, 16), (17, 26), (31, 35), (48, 54), (55, 59), (60, 64), (65, 67))
_FACE_EYES_MIRROR = (45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40)
FACE_68 = LandmarkScheme(
    mirror=(*_FACE_MIRROR[:36], *_FACE_EYES_MIRROR, *_FACE_MIRROR[48:]),
    corners=(36, 39, 42, 45),
    head=tuple((index, index) for index in _RIGID_INDICES),
)

#: For each point of `FACE_68`, the index of the corresponding WFLW point.
WFLW_INDICES_OF_68 = (
    *range(0, 33, 2),
    *range(33, 38),
    *range(42, 47),
    *range(51, 60),
    *(index for index in range(60, 76) if index % 4 != 2),
    *range(76, 96),
)
#: The points of `FACE_68` that WFLW defines identically. It places its eyelid points differently.
WFLW_SHARED_INDICES = (*range(36), *FACE_68.corners, *range(48, 68))
_WFLW_MIRROR = _reverse_ranges(98, (0, 32), (55, 59), (76, 82), (83, 87), (88, 92), (93, 95), (96, 97))
_WFLW_BROWS_MIRROR = (46, 45, 44, 43, 42, 50, 49, 48, 47, 37, 36, 35, 34, 33, 41, 40, 39, 38)
_WFLW_EYES_MIRROR = (72, 71, 70, 69, 68, 75, 74, 73, 64, 63, 62, 61, 60, 67, 66, 65)
WFLW_98 = LandmarkScheme(
    mirror=(*_WFLW_MIRROR[:33], *_WFLW_BROWS_MIRROR, *_WFLW_MIRROR[51:60], *_WFLW_EYES_MIRROR, *_WFLW_MIRROR[76:]),
    corners=(60, 64, 68, 72),
    head=tuple((WFLW_INDICES_OF_68[index], index) for index in _RIGID_INDICES),
)

PUPIL = slice(LIDS.stop, 28)
EYE_28 = LandmarkScheme(
    mirror=_reverse_ranges(28, (0, 4), (5, 7), (8, 14), (15, 19), (20, 22), (23, 27)),
    corners=(8, 14),
)
