import pytest

from faults.disks import SmallDisk
from target.live import Stage


@pytest.fixture
def stage(system_runner):
    with Stage(system_runner) as stage:
        yield stage


@pytest.fixture
def disk(stage):
    return SmallDisk(stage.folder)
