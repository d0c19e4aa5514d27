"""Fixtures for every test that runs a Vulkan program."""

import re
import signal
from collections.abc import Generator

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
# CI gives out whole files in their order. These take minutes, and one that came last would leave a core idle.
LONG = ("sanitizers/", "packaging/", "boards/", "fuzzing/", "faults/", "manual/test_examples", "features/")


def _is_among(item: pytest.Item, patterns: tuple[str, ...]) -> bool:
    return bool(re.match(f"tests/({'|'.join(patterns)})", item.nodeid))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, None, None]:
    for item in items:
        if _is_among(item, QUICK):
            item.add_marker("quick")
    yield
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: next((at for at, path in enumerate(LONG) if _is_among(item, (path,))), len(LONG)))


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
