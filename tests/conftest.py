from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The third-party data sets, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party data is not beside this checkout")
    return folder
