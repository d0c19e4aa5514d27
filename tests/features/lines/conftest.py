import os
import shutil

import pytest

from support.corpus import complaint, validator
from support.drivers import VALIDATION_LAYER
from support.probing import on_driver


@pytest.fixture(scope="session")
def execute(driver):
    """Runs jobs under the validation layer, and checks what holds for all: valid modules, and unchanged results."""
    environment = dict(os.environ) | driver.variables | {"LP_NUM_THREADS": "1", "NODEVICE_SELECT": "1"}
    layers = driver.prefix / "share" / "vulkan" / "explicit_layer.d"
    validation = {"VK_INSTANCE_LAYERS": VALIDATION_LAYER, "VK_LAYER_PATH": str(layers)} if driver.has_validation else {}
    # The system's is as old as its validation layer; the one in an activated environment is not.
    validators = {validator(), shutil.which("spirv-val", path=os.defpath) or "spirv-val"}

    def run(*jobs):
        # Old validators do not know Slang, and new ones reject old glslang's debug information.
        judges = [each for each in validators if not complaint(jobs[0].code, each)]
        if not judges:
            pytest.skip("spirv-val rejects what this compiler wrote, even without probes")
        agreed = len(judges) == len(validators)
        outcomes = on_driver(jobs, environment | (validation if agreed else {}))
        for outcome in outcomes:
            assert [found for module in outcome.modules if (found := complaint(module, judges[0]))] == []
            assert len(set(outcome.outputs)) == 1
        return outcomes

    return run
