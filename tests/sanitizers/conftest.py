import json
from dataclasses import replace
from functools import cache

import pytest

from support.drivers import DRIVERS
from support.running import Runner
from support.sanitizers import SANITIZERS, sanitized_build


@pytest.fixture(scope="session", params=SANITIZERS)
def sanitizer(request):
    return request.param


@pytest.fixture
def sanitized(monkeypatch, tmp_path_factory):
    """Gives a runner whose programs and layer are both built with a sanitizer."""

    def runner_for(sanitizer, driver="system"):
        build = sanitized_build(sanitizer)
        monkeypatch.setattr("vkpulse.target.environment.layer_folder", lambda: build.layer_folder)
        return _runner(sanitizer, driver, tmp_path_factory.getbasetemp())

    return runner_for


@cache
def _runner(sanitizer, driver, folder):
    """Always on lavapipe, which the suppressions are for."""
    plain, build = DRIVERS[driver](), sanitized_build(sanitizer)
    if not (manifests := sorted(plain.prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))):
        pytest.skip("lavapipe is not installed")
    variables = plain.variables | build.variables | {"VK_DRIVER_FILES": str(manifests[-1])}
    if sanitizer == "address":
        # What the driver's globals hold would count as leaked once the loader had unloaded it.
        library = json.loads(manifests[-1].read_text())["ICD"]["library_path"]
        variables["VKPULSE_TEST_PRELOAD"] = str(manifests[-1].parent / library) if "/" in library else library
    return Runner(build.programs, replace(plain, variables=variables), folder)
