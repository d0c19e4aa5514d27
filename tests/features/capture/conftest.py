import pytest

from features.capture.studio import open_studio


@pytest.fixture
def studio(system_runner, tmp_path):
    with open_studio(system_runner, tmp_path) as studio:
        yield studio
