import numpy as np

from gazebio.training.data.label_errors import collect_label_errors
from gazebio.training.data.readers.wider import read_wider
from tests.training.synthetic_datasets import write_image


def test_reads_valid_flagged_and_empty_records_and_reports_wrong_count(tmp_path):
    for name in "abc":
        write_image(tmp_path / f"WIDER_train/images/0--Parade/{name}.jpg", np.zeros((50, 50), np.uint8))
    (tmp_path / "wider_face_train_bbx_gt.txt").write_text(
        "0--Parade/a.jpg\n2\n1 2 10 20 0 0 0 0 0 0 \n5 5 9 9 0 0 0 1 0 0 \n"
        "0--Parade/b.jpg\n3\n1 2 10 20 0 0 0 0 0 0 \n"
        "0--Parade/c.jpg\n0\n0 0 0 0 0 0 0 0 0 0 \n\n"
    )

    with collect_label_errors() as label_errors:
        face_photo, empty_photo = read_wider(tmp_path)

    assert face_photo.boxes.tolist() == [[0.5, 1.5, 10.5, 21.5]]
    assert len(face_photo.ignored_boxes) == 1
    assert len(empty_photo.boxes) == len(empty_photo.ignored_boxes) == 0
    [message] = label_errors
    assert "line 5: the face count is 3" in message
