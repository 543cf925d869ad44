import json
from contextlib import contextmanager
from itertools import product

import numpy as np
import pytest

from gazebio.training.data.label_errors import collect_label_errors
from gazebio.training.data.readers.coco import read_coco_boxes, read_coco_keypoints
from tests.training.synthetic_datasets import IMAGE_SIZE, render_face, write_coco, write_image


@contextmanager
def edit_json(path):
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document, indent=1))


def test_cvat_export_with_occluded_and_unlabelled_keypoints(tmp_path):
    with edit_json(write_coco(tmp_path, 4)) as document:
        document["annotations"][0]["keypoints"][2::3] = [1, 0] + [2] * 66
        document["images"][1]["file_name"] = r"p0\face1.png"
        document["annotations"][2]["attributes"] = {"person": "007"}

    samples = list(read_coco_keypoints(tmp_path))

    expected_points = render_face(0)[1]
    expected_points[1] = np.nan
    np.testing.assert_allclose(samples[0].points, expected_points, atol=0.01)
    assert [sample.subject for sample in samples] == ["p0", "p0", "007", "p1"]
    assert samples[1].image_path == tmp_path / "images/default/p0/face1.png"


@pytest.mark.parametrize(
    ("file_names", "expected_subjects"),
    [
        (["clip/000000.png", "clip/000030.png"], ["clip", "clip"]),
        (["a/000000_person-Zo%C3%AB.png", "b/000000_person-Zo%C3%AB.png"], ["Zoë", "Zoë"]),
        (["photos/ann.png", "photos/bob.png"], ["photos/ann.png", "photos/bob.png"]),
    ],
)
def test_subjects_are_inferred_from_file_names(tmp_path, file_names, expected_subjects):
    with edit_json(write_coco(tmp_path, 2)) as document:
        for seed, (image, file_name) in enumerate(zip(document["images"], file_names, strict=True)):
            write_image(tmp_path / "images/default" / file_name, render_face(seed)[0])
            image["file_name"] = file_name
    assert [sample.subject for sample in read_coco_keypoints(tmp_path)] == expected_subjects


@pytest.mark.parametrize("reader", [read_coco_keypoints, read_coco_boxes])
@pytest.mark.parametrize("section", ["images", "categories", "annotations"])
def test_value_of_any_type_is_read_or_reported(tmp_path, reader, section):
    path = write_coco(tmp_path, 2)
    original_text = path.read_text()
    for key, value in product(json.loads(original_text)[section][0], [None, "x", 1.5, [], [[1]], {"a": 1}]):
        document = json.loads(original_text)
        document[section][0][key] = value
        path.write_text(json.dumps(document))
        with collect_label_errors() as label_errors:
            assert list(reader(tmp_path)) or label_errors


def test_lexicographically_sorted_keypoints_are_reordered(tmp_path):
    with edit_json(write_coco(tmp_path, 1)) as document:
        names = document["categories"][0]["keypoints"]
        keypoints = np.reshape(document["annotations"][0]["keypoints"], (-1, 3))
        document["annotations"][0]["keypoints"] = keypoints[np.argsort(names)].ravel().tolist()
        names.sort()
    [sample] = read_coco_keypoints(tmp_path)
    np.testing.assert_allclose(sample.points, render_face(0)[1], atol=0.01)


def test_invalid_annotations_are_reported_by_line(tmp_path):
    path = write_coco(tmp_path, 5)
    with edit_json(path) as document:
        document["annotations"][0]["keypoints"].pop()
        document["annotations"][1]["image_id"] = 99
        document["images"][2] |= {"width": IMAGE_SIZE[1], "height": IMAGE_SIZE[0]}
        document["images"][3]["file_name"] = "missing.png"

    with collect_label_errors() as label_errors:
        assert len(list(read_coco_keypoints(tmp_path))) == 1

    line_numbers = [number for number, line in enumerate(path.read_text().splitlines(), 1) if '"image_id"' in line]
    causes = ["203 keypoint values", "image_id 99", "labelled at 140x120", '"missing.png" does not exist']
    for message, line_number, cause in zip(label_errors, line_numbers[:4], causes, strict=True):
        assert message.startswith(f"{path}, line {line_number}, ")
        assert cause in message


def test_boxes_keep_faces_ignore_crowds_and_drop_images_with_invalid_boxes(tmp_path):
    with edit_json(write_coco(tmp_path, 4)) as document:
        document["categories"].append({"id": 2, "name": "chair"})
        face, crowd, chair, zero_width_face = document["annotations"]
        face["bbox"] = [10, 20, 30, 40]
        crowd["iscrowd"] = 1
        chair["category_id"] = 2
        zero_width_face["bbox"] = [1, 1, 0, 5]

    with collect_label_errors() as label_errors:
        samples = list(read_coco_boxes(tmp_path))

    assert [(len(sample.boxes), len(sample.ignored_boxes)) for sample in samples] == [(1, 0), (0, 1), (0, 0)]
    assert samples[0].boxes.tolist() == [[9.5, 19.5, 39.5, 59.5]]
    [message] = label_errors
    assert "annotation 4" in message
