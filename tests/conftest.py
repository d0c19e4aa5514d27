"""Fixtures for every test that runs a Vulkan program."""

import signal

import pytest

pytest.register_assert_rewrite("support")

from support.drivers import DRIVERS, Driver, system_driver  # noqa: E402
from support.programs import Programs, build_programs  # noqa: E402
from support.running import TIMING_MODES, Runner  # noqa: E402


def pytest_configure() -> None:
    """A shell starts background jobs with SIGINT ignored, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def programs() -> Programs:
    return build_programs()


@pytest.fixture(scope="session", params=DRIVERS)
def driver(request: pytest.FixtureRequest) -> Driver:
    return DRIVERS[request.param]()


@pytest.fixture(scope="session")
def runner(programs: Programs, driver: Driver, tmp_path_factory: pytest.TempPathFactory) -> Runner:
    """Repeats the test on each driver."""
    return Runner(programs, driver, tmp_path_factory.mktemp(driver.name))


@pytest.fixture(scope="session")
def system_runner(programs: Programs, tmp_path_factory: pytest.TempPathFactory) -> Runner:
    """For a test that the driver makes no difference to."""
    return Runner(programs, system_driver(), tmp_path_factory.mktemp("system"))


@pytest.fixture(params=TIMING_MODES)
def timing(request: pytest.FixtureRequest) -> str:
    """Repeats the test in each timing mode."""
    return str(request.param)
