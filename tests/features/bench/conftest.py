import os
from unittest import mock

import pytest

from support.snapshots import glsl
from vkpulse.features.bench.session import Bench


@pytest.fixture
def write(tmp_path):
    """Saves a source. GLSL gets a version, and a workgroup size unless it has one."""

    def saved(name, text):
        (tmp_path / name).write_text(glsl(text) if name.endswith(".comp") else text)
        return tmp_path / name

    return saved


@pytest.fixture(scope="session")
def compare(driver):
    """Briefly, on each driver, with the validation layer watching."""
    environment = driver.environment(None, validate=driver.has_validation)
    with Bench() as session:

        def compared(*shaders, **options):
            with mock.patch.dict(os.environ, environment | {"PATH": os.environ["PATH"]}):
                result = session.compare(*shaders, **{"seconds": 0.02} | options)
            complaints = [line for line in result.driver_output.splitlines() if "Validation" in line]
            # Debian 12's validator is older than Slang.
            assert [line for line in complaints if "Invalid source language operand" not in line] == []
            return result

        yield compared
