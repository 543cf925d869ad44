"""A contact sheet of training crops with their labels, for visual inspection."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from gazebio.training.data.batches import CropBatch
from gazebio.training.data.datamodules.images import ImageDataModule
from gazebio.training.data.datamodules.landmarks import LandmarkDataModule
from gazebio.training.data.image_augmentation import CustomAugmentation, augment_crops
from gazebio.training.data.samples import ImageSample

COLUMN_COUNT = 8
TILE_WIDTH_PX = 192
AUGMENTED_ROW_COUNT = 2
_BLUE = (60, 190, 255)
_YELLOW = (255, 215, 0)
_RED = (255, 80, 60)
_WHITE = (255, 255, 255)


def draw_sample_sheet(
    datamodule: ImageDataModule,
    samples_by_source: Sequence[Sequence[ImageSample]],
    augmentation: Mapping[str, float | CustomAugmentation],
) -> np.ndarray:
    """Return an RGB image with one plain and two augmented rows per source, and a legend of the landmark indices."""
    rng = np.random.default_rng(0)
    rows = []
    for config_key, samples in zip(datamodule.source_keys, samples_by_source, strict=True):
        if not samples:
            continue
        indices = np.linspace(0, len(samples) - 1, COLUMN_COUNT).round().astype(int)
        row_samples = [samples[index] for index in indices]
        dataset = datamodule.build_dataset([row_samples], None)
        rows.append(_draw_title(f"{config_key}: as labelled"))
        rows.append(_draw_row(dataset.build_batch(row_samples, None)))
        rows.append(_draw_title("augmented"))
        for _ in range(AUGMENTED_ROW_COUNT):
            batch = dataset.build_batch(row_samples, rng)
            rows.append(_draw_row(batch | {"crops": augment_crops(batch["crops"], augmentation)}))

    landmark_samples = [sample for samples in samples_by_source for sample in samples if sample.points is not None]
    if isinstance(datamodule, LandmarkDataModule) and landmark_samples:
        rows.append(_draw_title("landmark indices"))
        rows.append(_draw_legend(datamodule, landmark_samples))
    return np.vstack(rows)


def draw_prediction_sheet(labels: CropBatch, predictions: CropBatch) -> np.ndarray:
    """Return an RGB image of the first crops of a batch, with their `labels` above and their `predictions` below."""
    rows = []
    for title, batch in (("labelled", labels), ("predicted", predictions)):
        rows += [_draw_title(title), _draw_row(batch)]
    return np.vstack(rows)


def _draw_title(text: str) -> np.ndarray:
    banner = np.zeros((28, COLUMN_COUNT * TILE_WIDTH_PX, 3), np.uint8)
    return cv2.putText(banner, text, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, _WHITE, 1, cv2.LINE_AA)


def _draw_row(batch: CropBatch) -> np.ndarray:
    crop_count = min(len(batch["crops"]), COLUMN_COUNT)
    row = np.hstack([_draw_tile(batch, index, TILE_WIDTH_PX) for index in range(crop_count)])
    return np.pad(row, ((0, 0), (0, (COLUMN_COUNT - crop_count) * TILE_WIDTH_PX), (0, 0)))


def _draw_legend(datamodule: ImageDataModule, samples: Sequence[ImageSample]) -> np.ndarray:
    """Return an enlarged crop of the sample with the most labelled points, each annotated with its index."""
    sample = max(samples, key=lambda sample: np.isfinite(np.asarray(sample.points)).sum())
    batch = datamodule.build_dataset([[sample]], None).build_batch([sample], None)
    tile = _draw_tile(batch, 0, (COLUMN_COUNT - 2) * TILE_WIDTH_PX, show_indices=True)
    return np.pad(tile, ((0, 0), (TILE_WIDTH_PX, TILE_WIDTH_PX), (0, 0)))


def _draw_tile(batch: CropBatch, index: int, width_px: int, *, show_indices: bool = False) -> np.ndarray:
    """Return crop `index` of `batch` with its boxes, landmarks and gaze.

    The first half of the landmarks is blue and the second half yellow, which makes a wrong order visible.
    """
    item = {name: values[index].numpy() for name, values in batch.items()}  # type: ignore[index]
    zoom = width_px / item["crops"].shape[1]
    tile = cv2.cvtColor(cv2.resize(item["crops"].astype(np.uint8), None, fx=zoom, fy=zoom), cv2.COLOR_GRAY2RGB)
    tile_center = (np.array(tile.shape[1::-1]) - 1) / 2

    def map_to_tile(crop_point: np.ndarray) -> list[int]:
        return (zoom * crop_point + tile_center).round().astype(int).tolist()

    if "boxes" in item:
        for box in item["boxes"][item["is_face"]]:
            cv2.rectangle(tile, map_to_tile(box[:2]), map_to_tile(box[2:]), _YELLOW)

    points = item.get("points", ())
    for point_index, point in enumerate(points):
        if not np.isfinite(point).all():
            continue
        color = _BLUE if 2 * point_index < len(points) else _YELLOW
        position = map_to_tile(point)
        cv2.circle(tile, position, 3 if show_indices else 1, color, cv2.FILLED, cv2.LINE_AA)
        if show_indices:
            cv2.putText(tile, f" {point_index}", position, cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)

    if "gaze" in item and np.isfinite(item["gaze"]).all():
        arrow_tip = item["gaze"][:2] * width_px / zoom / 2
        cv2.arrowedLine(tile, map_to_tile(np.zeros(2)), map_to_tile(arrow_tip), _RED, 2, cv2.LINE_AA)
    return tile
