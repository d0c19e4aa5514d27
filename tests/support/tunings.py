"""Tuning files for the tests and the benchmark."""

import json
import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace

import vkpulse
from support.programs import ROOT
from vkpulse.gpu.description import DeviceFacts
from vkpulse.gpu.tuning import TunedDevice, Tuning, Winner

FORMAT_1 = ROOT / "tests" / "gpu" / "format-1.vktune"


def device_in(environment) -> TunedDevice:
    command = [sys.executable, "-m", "vkpulse.gpu.probe", "describe"]
    found = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    return TunedDevice.of(DeviceFacts(**found["devices"][0]))


def unchanged_winner(command, kernel, folder: Path, environment) -> Winner:
    """The kernel's first dispatch, as its own winner."""
    vkpulse.snapshot(command, kernel, path := folder / f"{kernel}.vksnap", environment=environment)
    dispatch = vkpulse.open_snapshot(path).dispatch
    return Winner.of([(dispatch, dispatch)])


def with_each_winner(tuning: Tuning, **changes) -> Tuning:
    """Each change is a function of the field's value."""
    changed = [replace(w, **{key: change(getattr(w, key)) for key, change in changes.items()}) for w in tuning.winners]
    return replace(tuning, winners=changed)
