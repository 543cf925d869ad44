"""Hard negative mining: regions of face-free photos that the models mistake for faces.

Almost all random crops of such photos are easy negatives.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gazebio.geometry.crop_transforms import estimate_face_transform
from gazebio.geometry.crops import ImageBatch
from gazebio.io.images import read_image
from gazebio.models.face_search import SearchConfig, detect_face_boxes, fit_faces
from gazebio.models.settings import Weights
from gazebio.tracking.inference_model import load_inference_model
from gazebio.tracking.settings import TrackingSettings
from gazebio.training.data.samples import ImageSample

DETECTOR_INPUT_PX = 480
MIN_DETECTION_SCORE = 0.02
MAX_BOXES_PER_PHOTO = 16
MIN_FIT_CONFIDENCE = 0.02
FIT_ITERATION_COUNT = 2


def mine_hard_negatives(face_weights_path: Path, photos: Iterable[ImageSample]) -> Iterator[ImageSample]:
    """Yield background samples at the shipped detector's false positives, cropped as the face model would crop them.

    Each detection gives up to one sample per fit iteration, if its confidence is at least `MIN_FIT_CONFIDENCE`.
    """
    model = load_inference_model(TrackingSettings(Weights(face=face_weights_path), device="cpu")).model
    for photo in photos:
        image = ImageBatch.from_array(read_image(photo.image_path)[None])
        boxes = detect_face_boxes(model.detector, image, SearchConfig(DETECTOR_INPUT_PX), MIN_DETECTION_SCORE)[0]
        boxes = boxes[:MAX_BOXES_PER_PHOTO]
        if not len(boxes):
            continue
        repeated_image = image[np.zeros(len(boxes), int)]
        crop_transforms = estimate_face_transform(boxes, model.face.size)
        for _ in range(FIT_ITERATION_COUNT):
            fits = fit_faces(model.face, repeated_image, crop_transforms)
            for crop_transform in crop_transforms[fits.confidence >= MIN_FIT_CONFIDENCE]:
                yield replace(photo, crop_transform=crop_transform, is_present=False)
            crop_transforms = fits.crop_transforms
