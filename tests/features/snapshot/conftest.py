import sys
from pathlib import Path

import pytest

PROGRAM = [sys.executable, str(Path(__file__).with_name("bindings_program.py"))]


@pytest.fixture(scope="session")
def own_variables(tmp_path_factory):
    return {
        "SHADER_CACHE": str(tmp_path_factory.mktemp("shaders")),
        "XDG_RUNTIME_DIR": str(tmp_path_factory.mktemp("run")),
    }


@pytest.fixture
def environment(system_runner, own_variables):
    return system_runner.environment() | own_variables
