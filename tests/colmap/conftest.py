import pytest
from PIL import Image

from .helpers import STEP, WALL


@pytest.fixture
def image_directory(tmp_path):
    """Five views of 170 x 200 along a wall, each overlapping the next two."""
    directory = tmp_path / "photos"
    directory.mkdir()
    for view in range(5):
        Image.fromarray(WALL[:200, STEP * view :][:, :170]).save(directory / f"{view + 8}.png")
    return directory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "database.db"
