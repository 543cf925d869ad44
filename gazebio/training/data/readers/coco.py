"""COCO JSON, as CVAT or Roboflow export it. Its test split is `*_test.json`, or in a `test/` directory."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise, takewhile
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel

from gazebio.errors import InputError
from gazebio.io.images import IMAGE_SUFFIXES, read_image_size
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files, read_label_text
from gazebio.training.data.readers.layout import (
    find_video_name,
    get_original_stem,
    get_photo_name,
    infer_directory_subjects,
    is_in_test_directory,
    is_in_test_split,
)
from gazebio.training.data.samples import ImageSample

type CocoId = int | str

# A blank file matches too, so that a failed export is reported as invalid JSON and not skipped.
_COCO_CONTENT_PATTERN = re.compile(r'"annotations"|"file_name"|\A\s*\Z')
_VIDEO_FRAME_PATTERN = re.compile(r"(frame_?)?\d{6,7}")


class _CocoImage(BaseModel):
    id: CocoId
    file_name: str
    width: float | None = None
    height: float | None = None
    person: CocoId | None = None


class _CocoCategory(BaseModel):
    id: CocoId
    name: CocoId = ""
    keypoints: list[CocoId] | None = None


class _CocoAnnotation(BaseModel):
    image_id: CocoId
    category_id: CocoId | None = None
    keypoints: list[float | None] | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None
    attributes: dict[str, Any] | None = None


class _CocoDocument(BaseModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory] = []
    annotations: list[dict[str, Any]]  # Validated one at a time, so that an invalid one does not reject the file.


def read_coco_keypoints(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield one sample per annotation. Occluded keypoints (visibility 1) are kept; those with visibility 0 are NaN."""
    for coco_file in _load_coco_files(root, test):
        for location, raw_annotation in coco_file.select_annotations("keypoints"):
            with report_label_errors(location):
                annotation = _CocoAnnotation.model_validate(raw_annotation)
                keypoints = coco_file.parse_keypoints(annotation)
                labelled_mask = keypoints[:, 2:] > 0
                if not labelled_mask.any():
                    continue
                image = coco_file.get_image(annotation)
                if coco_file.is_test_image(image) != test:
                    continue
                yield ImageSample(
                    coco_file.resolve_image_path(image),
                    subject=coco_file.infer_subject(image, annotation.attributes),
                    points=np.where(labelled_mask, keypoints[:, :2], np.nan),
                    label_location=location,
                )


def read_coco_boxes(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield one sample per image. Crowd boxes are ignored regions, and everything outside a box is background."""
    for coco_file in _load_coco_files(root, test):
        rows_by_image_id = _group_boxes_by_image(coco_file)
        for image_id, image in coco_file.images.items():
            if image_id not in rows_by_image_id or coco_file.is_test_image(image) != test:
                continue
            location = f"{coco_file.path}, image {image_id}"
            with report_label_errors(location):
                rows = np.array(rows_by_image_id[image_id], float).reshape(-1, 5)
                boxes = rows[:, :4] - 0.5
                crowd_mask = rows[:, 4] > 0
                yield ImageSample(
                    coco_file.resolve_image_path(image),
                    subject=coco_file.infer_subject(image),
                    boxes=boxes[~crowd_mask],
                    ignored_boxes=boxes[crowd_mask],
                    is_exhaustive=True,
                    label_location=location,
                )


class _CocoFile:
    """One parsed annotation file. IDs are compared as strings, because tools write both 1 and "1"."""

    def __init__(
        self, path: Path, text: str, image_paths_by_name: Mapping[str, Sequence[Path]], *, is_test_file: bool
    ) -> None:
        try:
            document = _CocoDocument.model_validate(json.loads(text))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
        self.path = path
        self.is_test_file = is_test_file
        self.directory_subjects: Mapping[PurePath, str] = {}
        self.image_paths_by_name = image_paths_by_name
        self.images = {str(image.id): image for image in document.images}
        self.categories = {str(category.id): category for category in document.categories}
        self.annotations = document.annotations

        line_numbers = _find_annotation_line_numbers(text)
        if len(line_numbers) == len(self.annotations):
            self.annotation_locations = [f"{path}, line {line_number}" for line_number in line_numbers]
        else:
            self.annotation_locations = [str(path)] * len(self.annotations)

    def select_annotations(self, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the location and content of each annotation that has `key`.

        If these annotations have several categories, only categories with "face" in their name are selected.
        """
        candidates = [
            (location, annotation)
            for location, annotation in zip(self.annotation_locations, self.annotations, strict=True)
            if annotation.get(key)
        ]
        category_ids = (str(annotation.get("category_id")) for _, annotation in candidates)
        names = {category_id: str(self._get_category(category_id).name or category_id) for category_id in category_ids}
        selected_ids = {category_id for category_id, name in names.items() if len(names) == 1 or "face" in name.lower()}
        with report_label_errors(self.path):
            if names and not selected_ids:
                raise ValueError(f'no category ({", ".join(names.values())}) is named "face"; export only one category')

        for location, annotation in candidates:
            if str(annotation.get("category_id")) in selected_ids:
                yield f"{location}, annotation {annotation.get('id')}", annotation

    def parse_keypoints(self, annotation: _CocoAnnotation) -> np.ndarray:
        """Return the rows (points, 3) of x, y and visibility.

        Keypoints with numeric names are sorted numerically, because a tool may have sorted them as strings.
        """
        values = np.array(annotation.keypoints, float)
        if len(values) % 3:
            raise ValueError(f"{values.size} keypoint values do not form triples of x, y and visibility")
        keypoints = values.reshape(-1, 3)
        names = [str(name) for name in self._get_category(annotation.category_id).keypoints or ()]
        if names and len(names) != len(keypoints):
            raise ValueError(f"{len(keypoints)} keypoints, but the category names {len(names)}")
        if names and all(name.isdecimal() for name in names):
            return keypoints[np.argsort([int(name) for name in names])]
        return keypoints

    def get_image(self, annotation: _CocoAnnotation) -> _CocoImage:
        image = self.images.get(str(annotation.image_id))
        if image is None:
            raise ValueError(f'image_id {annotation.image_id!r} is not listed under "images"')
        return image

    def infer_subject(self, image: _CocoImage, attributes: Mapping[str, Any] | None = None) -> str:
        """Return the subject of an image, by the first rule that applies.

        1. A `person` attribute, or `_person-NAME` in the file name. CVAT drops unknown keys but keeps file names.
        2. The subject that the image's directory implies, in its `file_name` or else on disk.
        3. The video, if the image is a numbered frame.
        4. The photo, of which the image may be an augmented copy.
        """
        image_name = PureWindowsPath(image.file_name)
        stem = get_original_stem(image_name)
        explicit_subject = (attributes or {}).get("person") or image.person or unquote(stem.partition("_person-")[2])
        if explicit_subject:
            return str(explicit_subject)
        for directory in (image_name.parent, self._find_image_file(image.file_name).parent):
            if directory in self.directory_subjects:
                return self.directory_subjects[directory]
        if not _VIDEO_FRAME_PATTERN.fullmatch(stem):
            return find_video_name(image_name) or get_photo_name(image_name)
        if stem != image_name.stem:
            return str(self.path.parent.parent)  # Roboflow spreads one video over train/ and valid/
        return image_name.parent.as_posix() if image_name.parent.name else str(self.path)

    def list_image_directories(self) -> set[Path]:
        """Return the directories on disk that contain the images. A missing image is reported when it is read."""
        directories = set()
        for image in self.images.values():
            with suppress(ValueError):
                directories.add(self._find_image_file(image.file_name).parent)
        return directories

    def is_test_image(self, image: _CocoImage) -> bool:
        return self.is_test_file or is_in_test_directory(PureWindowsPath(image.file_name))

    def resolve_image_path(self, image: _CocoImage) -> Path:
        """Return the file of `image`, after checking that it has the size at which it was labelled."""
        path = self._find_image_file(image.file_name)
        width, height = read_image_size(path)
        labelled_width = int(image.width or width)
        labelled_height = int(image.height or height)
        if (labelled_width, labelled_height) != (width, height):
            raise ValueError(
                f"labelled at {labelled_width}x{labelled_height}, but {path} is {width}x{height} after EXIF rotation; "
                "restore the original image, or label this one"
            )
        return path

    def _find_image_file(self, file_name: str) -> Path:
        """Return the best match for `file_name`; tools use `images/`, `images/<subset>/` or the JSON's directory."""
        image_name = PureWindowsPath(file_name)
        candidates = self.image_paths_by_name.get(image_name.name, ())
        if not candidates:
            raise ValueError(f'image "{file_name}" does not exist under data.root')
        direct_path = self.path.parent / image_name.as_posix()
        if direct_path in candidates:
            return direct_path

        subset_name = self.path.stem.rpartition("_")[2]

        def score_match(path: Path) -> tuple[int, int, bool]:
            suffix_length = _count_common_prefix(path.parts[::-1], image_name.parts[::-1])
            prefix_length = _count_common_prefix(path.parts, self.path.parts)
            return suffix_length, prefix_length, subset_name in path.parts

        best_path, *other_paths = sorted(candidates, key=score_match, reverse=True)
        if other_paths and score_match(best_path) == score_match(other_paths[0]):
            raise ValueError(f'image "{file_name}" is ambiguous: it matches both {best_path} and {other_paths[0]}')
        return best_path

    def _get_category(self, category_id: CocoId | None) -> _CocoCategory:
        return self.categories.get(str(category_id), _CocoCategory(id=0))


def _load_coco_files(root: Path, test: bool) -> list[_CocoFile]:
    """Return the COCO files below `root` that may list images of the test split if `test`, and else other images."""
    paths = find_files(root, "*.*")
    image_paths_by_name = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            image_paths_by_name[path.name].append(path)

    coco_files = []
    for path in paths:
        is_test_file = is_in_test_split(path.relative_to(root))
        if path.suffix.lower() != ".json" or (is_test_file and not test):
            continue
        with report_label_errors(path):
            text = read_label_text(path)
            if _COCO_CONTENT_PATTERN.search(text):
                coco_files.append(_CocoFile(path, text, image_paths_by_name, is_test_file=is_test_file))

    # A dataset may have one file for each subject, so directories are compared across all files.
    images = [image for coco_file in coco_files for image in coco_file.images.values()]
    directory_subjects = infer_directory_subjects(PureWindowsPath(image.file_name).parent for image in images)
    directory_subjects |= infer_directory_subjects([*file.list_image_directories() for file in coco_files])
    for coco_file in coco_files:
        coco_file.directory_subjects = directory_subjects
    return [file for file in coco_files if not test or any(map(file.is_test_image, file.images.values()))]


def _group_boxes_by_image(coco_file: _CocoFile) -> dict[str, list[list[float]]]:
    """Return the rows of left, top, right, bottom and iscrowd for each image ID.

    An image with an invalid box is omitted, since that face would otherwise be trained as background.
    """
    rows_by_image_id: dict[str, list[list[float]]] = {image_id: [] for image_id in coco_file.images}
    for location, raw_annotation in coco_file.select_annotations("bbox"):
        with report_label_errors(location):
            # The image is removed here, and restored only if the annotation is valid.
            rows = rows_by_image_id.pop(str(raw_annotation.get("image_id")), None)
            annotation = _CocoAnnotation.model_validate(raw_annotation)
            image = coco_file.get_image(annotation)
            bbox = annotation.bbox or []
            if len(bbox) != 4 or not np.isfinite(bbox).all() or min(bbox[2:]) <= 0:
                raise ValueError(f"bbox {raw_annotation['bbox']} must be x, y and a positive width and height")
            if rows is not None:
                x, y, width, height = bbox
                rows.append([x, y, x + width, y + height, annotation.iscrowd or 0])
                rows_by_image_id[str(image.id)] = rows
    return rows_by_image_id


def _find_annotation_line_numbers(text: str) -> list[int]:
    """Return the line of each "image_id" key. The JSON parser keeps no positions, but every annotation has one."""
    offsets = [0, *(match.start() for match in re.finditer(r'"image_id"\s*:', text))]
    newline_counts = (text.count("\n", start, end) for start, end in pairwise(offsets))
    return [1 + newline_count for newline_count in accumulate(newline_counts)]


def _count_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the number of leading items that are equal in both sequences."""
    return len(list(takewhile(bool, map(str.__eq__, first, second, strict=False))))
