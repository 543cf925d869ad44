import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.models.scheme import EYE_28, IRIS, LIDS
from gazebio.training.data.readers.syntheseyes import read_syntheseyes
from gazebio.training.data.readers.unityeyes import read_unityeyes


def compute_normalized_mean_shape(eyes):
    """Return the mean iris (centred on itself) and lids (centred on the corners), in units of the eye's width."""
    points = np.mean([eye.points - eye.points[list(EYE_28.corners)].mean(0) for eye in eyes], 0)
    return np.vstack([points[IRIS] - points[IRIS].mean(0), points[LIDS]]) / np.ptp(points[LIDS, 0])


def test_pickle_that_references_a_class_is_rejected(tmp_path):
    (tmp_path / "f01_1.pkl").write_bytes(pickle.dumps({"ldmks": Path("x")}, 2))
    with pytest.raises(InputError, match="only built-in types"):
        list(read_syntheseyes(tmp_path))


def test_published_unityeyes_matches_syntheseyes_conventions(shared_data, tmp_path):
    with tarfile.open(next(shared_data.glob("unityeyes.tar*"))) as archive:
        archive.extractall(tmp_path, filter="data")
    unityeyes_samples = list(read_unityeyes(tmp_path))
    syntheseyes_samples = list(read_syntheseyes(shared_data / "formats"))
    assert (len(unityeyes_samples), len(syntheseyes_samples)) == (120, 6)

    difference = compute_normalized_mean_shape(unityeyes_samples) - compute_normalized_mean_shape(syntheseyes_samples)
    assert np.abs(difference).max() < 0.15
    # UnityEyes renders the eyeball's centre at the image's centre, so the iris's offset is proportional to gaze.
    iris_offsets_px = np.array([eye.points[IRIS].mean(0) - (399.5, 299.5) for eye in unityeyes_samples])
    gaze = np.array([eye.gaze[:2] for eye in unityeyes_samples])
    assert np.corrcoef(iris_offsets_px.ravel(), gaze.ravel())[0, 1] > 0.999
