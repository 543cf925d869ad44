"""The demo's portrait as a dataset in MPIIGaze's layout."""

import numpy as np

from gazebio.demo.portrait import EYE_SOCKETS, PortraitRenderer
from tests.training.synthetic_datasets import write_image

EYE_CENTERS_MM = np.array([[-30.0, 0, 600], [30, 0, 600]])
TARGETS_MM = np.array([[-150.0, 0, 0], [150, 60, 0]])
PUPILS_PX = np.array([(socket.x, socket.y) for socket in EYE_SOCKETS])
STRIP_ROWS = slice(round(PUPILS_PX[:, 1].min()) - 10, round(PUPILS_PX[:, 1].max()) + 10)


def write_mpiigaze(root, subjects=("p00", "p01", "p04")):
    """Write two frames for each subject, black outside `STRIP_ROWS`. Only the first frame has marked points."""
    corners_px = (PUPILS_PX[:, None] + [[-14, 0], [14, 0]]).reshape(4, 2)
    (root / "Annotation Subset").mkdir(parents=True)
    for subject in subjects:
        directory = root / "Data/Original" / subject / "day01"
        directory.mkdir(parents=True)
        rows = []
        for number, target_mm in enumerate(TARGETS_MM, 1):
            portrait = PortraitRenderer().render(np.degrees(np.arctan(target_mm[:2] / 600)))[..., 1]
            image = np.zeros_like(portrait)
            image[STRIP_ROWS] = portrait[STRIP_ROWS]
            write_image(directory / f"{number:04}.jpg", image)
            lid_points_px = corners_px.repeat(3, axis=0).ravel()
            rows.append([*lid_points_px, 0, 0, *target_mm, 0, 0.2, 0, 0, 0, 600, *EYE_CENTERS_MM.ravel()])
        np.savetxt(directory / "annotation.txt", rows, fmt="%.2f")
        marks = np.concatenate([corners_px, np.zeros((2, 2)), PUPILS_PX]).ravel()
        (root / "Annotation Subset" / f"{subject}.txt").write_text(f"day01/0001.jpg {' '.join(map(str, marks))}\n")
