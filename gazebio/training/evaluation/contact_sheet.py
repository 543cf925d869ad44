"""The contact sheet of the worst predictions, and the drawing of its tiles."""

from itertools import batched

import cv2
import numpy as np

from gazebio.geometry.crop_transforms import map_points_to_crop
from gazebio.training.data.image_cache import ImageCache
from gazebio.training.data.samples import ImageSample
from gazebio.training.evaluation.predictions import Predictions

COLUMN_COUNT = 6
ROW_COUNT = 4
TILE_SIZE_PX = 256
LINE_HEIGHT_PX = 20
MAX_CAPTION_LENGTH = 32
# Distinct with every common kind of color blindness.
LABEL_COLOR = (60, 190, 255)
PREDICTION_COLOR = (255, 150, 0)
_WHITE = (255, 255, 255)


class Tile:
    """A square RGB `image` of a sample, `width_px` crop pixels wide, on which shapes in image pixels are drawn."""

    def __init__(self, sample: ImageSample, crop_transform: np.ndarray, width_px: float) -> None:
        scale = width_px / TILE_SIZE_PX
        self.transform = crop_transform * (scale, scale, 1)
        [crop] = ImageCache(0).warp_crops([sample], self.transform[None], (TILE_SIZE_PX, TILE_SIZE_PX))
        self.image = cv2.cvtColor(crop.byte().numpy(), cv2.COLOR_GRAY2RGB)

    def draw_points(self, points_px: np.ndarray, color: tuple[int, int, int]) -> None:
        for point in self._map_to_tile(points_px):
            cv2.circle(self.image, point, 2, color, cv2.FILLED, cv2.LINE_AA)

    def draw_boxes(self, boxes_px: np.ndarray, color: tuple[int, int, int]) -> None:
        for box_px in boxes_px:
            top_left, bottom_right = self._map_to_tile(box_px.reshape(2, 2))
            cv2.rectangle(self.image, top_left, bottom_right, color, 2)

    def draw_gaze(self, gaze: np.ndarray, color: tuple[int, int, int]) -> None:
        """Draw the unit vector `gaze` (3,), in the image's axes, from the tile's center."""
        center_px = self.transform[:, 2]
        tip_px = center_px + gaze[:2] * np.linalg.norm(self.transform[:, 0]) * 0.75 * TILE_SIZE_PX
        if np.isfinite(tip_px).all():
            tail, tip = self._map_to_tile(np.stack([center_px, tip_px]))
            cv2.arrowedLine(self.image, tail, tip, color, 2, cv2.LINE_AA)

    def _map_to_tile(self, points_px: np.ndarray) -> list[list[int]]:
        """Return the finite `points_px` (n, 2) in tile pixels."""
        finite_points_px = points_px[np.isfinite(points_px).all(1)]
        tile_points = map_points_to_crop(finite_points_px, self.transform) + (TILE_SIZE_PX - 1) / 2
        return tile_points.round().astype(int).tolist()


def draw_contact_sheet(predictions: Predictions) -> np.ndarray:
    """Return an RGB image of the worst predictions, each above its error and the end of its image's path."""
    cells = []
    for index, caption in predictions.rank_worst()[: COLUMN_COUNT * ROW_COUNT]:
        path_text = predictions.samples[index].image_path.as_posix()[-MAX_CAPTION_LENGTH:]
        cells.append(np.vstack([predictions.draw_tile(index), _draw_text(caption), _draw_text(path_text)]))

    title = "Worst predictions" if cells else "No errors"
    legend = [_draw_text(title), _draw_text("Label", LABEL_COLOR), _draw_text("Prediction", PREDICTION_COLOR)]
    rows = [np.hstack(row) for row in (legend, *batched(cells, COLUMN_COUNT, strict=False))]
    width_px = max(row.shape[1] for row in rows)
    return np.vstack([np.pad(row, ((0, 0), (0, width_px - row.shape[1]), (0, 0))) for row in rows])


def _draw_text(text: str, color: tuple[int, int, int] = _WHITE) -> np.ndarray:
    line = np.zeros((LINE_HEIGHT_PX, TILE_SIZE_PX, 3), np.uint8)
    return cv2.putText(line, text, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.42, color, 1, cv2.LINE_AA)
