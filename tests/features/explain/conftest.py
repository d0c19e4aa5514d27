import json
import os

import pytest

from cli.shell import Shell
from support.drivers import VALIDATION_LAYER, newer_driver, system_driver
from support.programs import build_programs
from vkpulse import Explainer

STRIDED = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };
void main() {
    target[gl_GlobalInvocationID.x] = 2 * source[8 * gl_GlobalInvocationID.x]; // </div><script>\x1b[31m
}
"""


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """So that each driver's roofs are measured once."""
    return tmp_path_factory.mktemp("cache")


def _explaining(driver, cache, *, validate, faults=()):
    variables = driver.environment(build_programs(), faults=faults) | {"XDG_CACHE_HOME": str(cache)}
    if validate and driver.has_validation:
        layers = driver.prefix / "share" / "vulkan" / "explicit_layer.d"
        variables |= driver.validation_settings | {"VK_INSTANCE_LAYERS": VALIDATION_LAYER, "VK_LAYER_PATH": str(layers)}
    with Explainer("llvmpipe") as explainer:

        def explain(subject, **options):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(os, "environ", os.environ | variables)
                found = explainer.explain(subject, **options)
            assert "Validation Error" not in explainer._child.output()
            return found

        yield explain


@pytest.fixture(scope="session")
def explain(cache):
    """On the system's lavapipe, whose subgroups have 8 lanes."""
    yield from _explaining(system_driver(), cache, validate=False)


@pytest.fixture(scope="session")
def explain_validated(cache):
    """On the newer lavapipe, which has cooperative matrices, and with synchronization validation."""
    yield from _explaining(newer_driver(), cache, validate=True)


@pytest.fixture(scope="session")
def explain_as_nvidia(cache):
    yield from _explaining(system_driver(), cache, validate=False, faults=["nvidia"])


@pytest.fixture
def shell(tmp_path, cache):
    shell = Shell(tmp_path)
    shell.environment |= {"XDG_CACHE_HOME": str(cache), "LP_NUM_THREADS": "1"}
    (tmp_path / "strided.comp").write_text(STRIDED)
    return shell


@pytest.fixture
def explained(shell):
    """The command's JSON."""

    def run(*arguments, **options):
        result = shell.vkpulse("explain", *arguments, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run
