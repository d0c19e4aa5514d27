"""The Vulkan stacks that the tests run on, and the layers that go below ours."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support.programs import ROOT, Programs

VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"
FAULT_LAYER = "VK_LAYER_VKPULSE_faults"


@dataclass(frozen=True)
class Driver:
    """A loader, a driver and a validation layer, installed under one prefix."""

    name: str
    prefix: Path
    variables: dict[str, str] = field(default_factory=dict, compare=False)
    validation_settings: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def has_validation(self) -> bool:
        return (self._layer_folder / "VkLayer_khronos_validation.json").exists()

    @property
    def validation_version(self) -> tuple[int, ...]:
        manifest = json.loads((self._layer_folder / "VkLayer_khronos_validation.json").read_text())
        return tuple(map(int, manifest["layer"]["api_version"].split(".")))

    @property
    def has_old_validation(self) -> bool:
        """Under it, SIMULTANEOUS_USE secondaries get no queries."""
        return self.has_validation and self.validation_version < (1, 3, 284)

    def environment(self, programs: Programs, *, validate: bool = False, faults: Sequence[str] = ()) -> dict[str, str]:
        """A whole environment without vkpulse. The fault layer is next to the driver, so validation believes it."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("VKPULSE")}
        environment = inherited | self.variables | {"LP_NUM_THREADS": "1", "NODEVICE_SELECT": "1"}
        layers = {}
        if validate:
            layers[VALIDATION_LAYER] = self._layer_folder
            environment |= self.validation_settings
        if faults:
            layers[FAULT_LAYER] = programs.folder
            environment["VKPULSE_TEST_FAULTS"] = ",".join(faults)
        if layers:
            # Some loaders order layers by the first variable and some by the second.
            environment["VK_INSTANCE_LAYERS"] = ":".join(layers)
            environment["VK_LAYER_PATH"] = ":".join(map(str, layers.values()))
        return environment

    @property
    def _layer_folder(self) -> Path:
        return self.prefix / "share" / "vulkan" / "explicit_layer.d"


_SYNCHRONIZATION_SETTINGS = {
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
}


def system_driver() -> Driver:
    """The machine's own: its GPU if it has one, else lavapipe."""
    older_setting = {"VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"}
    return Driver("system", Path("/usr"), validation_settings=_SYNCHRONIZATION_SETTINGS | older_setting)


def newer_driver() -> Driver:
    """conda-forge's lavapipe, loader and validation layer."""
    prefix = ROOT / "build" / "newer-vulkan"
    manifests = sorted(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))
    if not manifests:
        pytest.skip("build/newer-vulkan has no lavapipe; tools/test installs one where micromamba is available")
    variables = {"LD_LIBRARY_PATH": str(prefix / "lib"), "VK_DRIVER_FILES": str(manifests[0])}
    return Driver("newer", prefix, variables, _SYNCHRONIZATION_SETTINGS)


DRIVERS = {"system": system_driver, "newer": newer_driver}
