import pytest


@pytest.fixture(autouse=True)
def use_empty_directory(study_directory):
    """Isolate every test, because `select` reads config.yaml from the working directory."""
