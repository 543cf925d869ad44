import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The public research data, which may not be redistributed: $GAZEBIO_DATA, or ../shared/data."""
    directory = Path(os.environ.get("GAZEBIO_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the research data directory does not exist; set GAZEBIO_DATA")
    return directory
