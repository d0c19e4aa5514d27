"""Fixtures for every test that runs a Vulkan program."""

import re
import signal

import pytest

pytest.register_assert_rewrite("support")

from support.drivers import DRIVERS, Driver, system_driver  # noqa: E402
from support.programs import Programs, build_programs  # noqa: E402
from support.running import TIMING_MODES, Runner  # noqa: E402

# The tests that `-m quick` selects: most of what needs no driver, and one pass through the layer.
QUICK = (
    r"(analysis|features/profile)/",
    r"trace/test_(clock|format|ranks)",
    r"spirv/test_module",
    r"features/(diff/test_comparing|frames/test_verdicts)",
    r"export/test_metric_totals",
    r"cli/test_units",
    r"(live/test_snapshots|manual/test_pages)",
    r"layer/test_known_answers.*\[system-auto",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if re.match(f"tests/({'|'.join(QUICK)})", item.nodeid):
            item.add_marker("quick")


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
