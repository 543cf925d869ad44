import pytest

from tests.training.synthetic_datasets import FAST_CPU_OVERRIDES, SMALL_NETWORK, write_ibug, write_syntheseyes


@pytest.fixture(scope="session")
def face_overrides(tmp_path_factory):
    """Overrides for a face run on 14 synthetic images, in a directory whose name Hydra's grammar rejects."""
    root = write_ibug(tmp_path_factory.mktemp("Zoë, take (2)"), 14)
    return "experiment=face", f"data.root={root}", *FAST_CPU_OVERRIDES


@pytest.fixture(scope="session")
def eye_overrides(tmp_path_factory):
    """Overrides for an eye run with a small network on synthetic images."""
    root = write_syntheseyes(tmp_path_factory.mktemp("eyes"))
    return "experiment=eye", f"data.root={root}", SMALL_NETWORK, *FAST_CPU_OVERRIDES
