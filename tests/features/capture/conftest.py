import pytest

from features.capture.capturer import open_capturer


@pytest.fixture
def capturer(system_runner, tmp_path):
    with open_capturer(system_runner, tmp_path) as capturer:
        yield capturer
