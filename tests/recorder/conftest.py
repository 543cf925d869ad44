import numpy as np
import pytest

from gazebio.io.images import write_png


@pytest.fixture
def stimuli(tmp_path):
    """A directory with the images `first.png` and `second.png`."""
    for name, grey in (("first", 100), ("second", 200)):
        write_png(tmp_path / "stimuli" / f"{name}.png", np.full((18, 32), grey, np.uint8))
    return tmp_path / "stimuli"
