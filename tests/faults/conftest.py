import pytest

from faults.disks import SmallDisk
from target.live import Processes


@pytest.fixture
def processes(system_runner):
    with Processes(system_runner) as processes:
        yield processes


@pytest.fixture
def disk(processes):
    return SmallDisk(processes.folder)
