from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(scope="session")
def shared():
    """Other people's data and results, which the project does not ship."""
    if not SHARED.is_dir():
        pytest.skip("the folder of outside data is absent")
    return SHARED
