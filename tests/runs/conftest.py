import pytest

from tests.runs.rigs import Lab


@pytest.fixture
def lab():
    return Lab()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
