import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("KNOWSIGHT_DATA"):
        pytest.skip("KNOWSIGHT_DATA is not set")
    return Path(os.environ["KNOWSIGHT_DATA"])


@pytest.fixture(scope="session")
def example_photos():
    """cat.jpg, coffee.jpg, rocket.jpg and astronaut.jpg."""
    return Path(__file__).parents[1] / "examples"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A cache of the test's own. Other tests share the user's, so that real models are converted once."""
    monkeypatch.setenv("KNOWSIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
