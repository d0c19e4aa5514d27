import pytest

from cli.shell import Shell
from support.browser import chromium


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


# Playwright keeps an event loop running in this thread, which the live view's tests could not bear.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def hostile(system_runner):
    return system_runner.profile("hostile-names", "each")


@pytest.fixture(scope="session")
def labelled(system_runner):
    return system_runner.profile("labels", "each")
