"""The parts of `explain` that need no result of a shader, for RADV on the drm-shim. Prints what they gave."""

import json
import sys
from pathlib import Path

import numpy as np

from support.planted_kernels import PLANTED
from vkpulse.features.explain import session, worker
from vkpulse.features.explain.findings import register_pressure
from vkpulse.features.explain.investigation import Request
from vkpulse.features.explain.roofs import Sweep
from vkpulse.features.registers.analysis import resources_of
from vkpulse.gpu.device import Device
from vkpulse.gpu.replay import Replayer, device_for

gpu = worker.find_device(None)
hardware = worker._describe(worker._instance(), gpu)
found = {"subgroups": [hardware.narrowest_subgroup, hardware.widest_subgroup], "passes": [], "findings": {}}


def compiled(dispatches):
    with device_for(dispatches, worker._instance(), gpu, robust=False) as device:
        replayer = Replayer(device, dispatches, lambda resource: np.zeros(resource.size, np.uint8))
        return [replayer.executables(number) for number in range(len(dispatches))]


for planted in (each for each in PLANTED if each.needs_statistics):
    for cured in (False, True):
        plan = session._load(planted.write(Path(sys.argv[1])), None, planted.options(cured=cured, on_cpu=True), 60)
        dispatch = plan.programs[0].dispatch
        resources = resources_of(compiled([dispatch])[0], hardware.name, dispatch.workgroup_size)
        found["findings"].setdefault(planted.finding, []).append(
            [each.kind for each in register_pressure(resources, None)]
        )

roofs = compiled(Sweep(hardware).first_dispatches())
found["instructions"] = [next(each.value for each in own[0].statistics if each.name == "Instructions") for own in roofs]


def noting_passes(device, commands, chain=None, submit=Device.submit):
    found["passes"] += [chain.counterPassIndex] if chain else []
    submit(device, commands, chain)


Device.submit = noting_passes
readings, _ = worker.read_hardware_counters(Request(dispatch, plan), None, False)
found["units"] = {each.name: each.unit for each in readings}
print(json.dumps(found))
