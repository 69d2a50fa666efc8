import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def study_directory(tmp_path, monkeypatch):
    """An empty working directory, with a space and an accent in its path."""
    path = tmp_path / "my étude"
    path.mkdir()
    monkeypatch.chdir(path)
    return path
