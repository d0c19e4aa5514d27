import pytest

from cli.shell import Shell


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture(params=["system loader", "newer loader"])
def any_loader(request, shell):
    if request.param == "newer loader":
        shell.use_newer_vulkan()
