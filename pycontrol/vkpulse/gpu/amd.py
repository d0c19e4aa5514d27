"""The environments in which RADV compiles for an AMD chip that the machine does not have."""

import ctypes
import platform
import re
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path

from vkpulse.errors import VkpulseError

_SHIM = "libamdgpu_noop_drm_shim.so"
_DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
_HIDING = ("VK_ADD_DRIVER_FILES", "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE")
# LLVM's names, which AMD's own tools use.
_ALIASES = {
    "gfx803": "polaris10",
    "gfx900": "vega10",
    "gfx906": "vega20",
    "gfx1010": "navi10",
    "gfx1030": "navi21",
    "gfx1031": "navi22",
    "gfx1032": "navi23",
    "gfx1033": "vangogh",
}
# Mesa has renamed these, and each version knows one name.
_TWO_NAMES = (("navi31", "gfx1100"), ("navi32", "gfx1101"), ("navi33", "gfx1102"), ("phoenix", "gfx1103_r1", "gfx1103"))


def radv_environments(chip: str, base: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """To be tried in turn: RADV's own null device, and then Mesa's drm-shim, which newer versions need."""
    if not re.fullmatch(r"\w+", chip, re.ASCII):
        raise unknown_chip(chip, base)
    environment = {name: value for name, value in base.items() if name not in _HIDING}
    environment |= dict.fromkeys(_DRIVER_VARIABLES, str(_manifest(base))) | {"NODEVICE_SELECT": "1"}
    for name in _names(chip):
        yield environment | {"RADV_FORCE_FAMILY": name}
    if shim := _shim(base):
        preload = " ".join(filter(None, [str(shim), base.get("LD_PRELOAD")]))
        for name in _names(chip):
            yield environment | {"LD_PRELOAD": preload, "AMDGPU_GPU_ID": name}


def is_chip(device: str, chip: str) -> bool:
    """A RADV without a null device ignores the variable, and may offer the machine's real GPU."""
    return any(re.search(rf"\b{name}\b", device, re.IGNORECASE) for name in _names(chip))


def unknown_chip(chip: str, base: Mapping[str, str]) -> VkpulseError:
    remedy = "" if _shim(base) else f" Newer Mesa also needs its {_SHIM} (Debian 13: mesa-drm-shim)."
    return VkpulseError(
        f"this RADV cannot compile for '{chip}'. Name a chip as Mesa does, such as polaris10, vega10, navi10, navi21, "
        f"vangogh or navi31; a recent chip needs a recent Mesa.{remedy}"
    )


def _names(chip: str) -> tuple[str, ...]:
    name = _ALIASES.get(chip.lower(), chip.lower())
    return next((names for names in _TWO_NAMES if name in names), (name,))


def _manifest(environment: Mapping[str, str]) -> Path:
    chosen = [Path(path) for name in _DRIVER_VARIABLES for path in environment.get(name, "").split(":") if path]
    roots = [*environment.get("XDG_DATA_DIRS", "").split(":"), "/etc", "/usr/local/share", "/usr/share"]
    installed = [path for root in filter(None, roots) for path in Path(root, "vulkan/icd.d").glob("radeon_icd*.json")]
    # A machine with 32-bit libraries has a manifest for each architecture.
    installed.sort(key=lambda path: platform.machine() not in path.name)
    for path in chosen + installed:
        if path.name.startswith("radeon_icd") and path.is_file():
            return path
    raise VkpulseError("--amd needs RADV, Mesa's driver for AMD GPUs. Install it (Debian: mesa-vulkan-drivers).")


def _shim(environment: Mapping[str, str]) -> Path | None:
    own = (sysconfig.get_config_var("MULTIARCH") or "", "../lib64" if ctypes.sizeof(ctypes.c_void_p) == 8 else "", "")
    folders = environment.get("LD_LIBRARY_PATH", "").split(":")
    folders += [f"{prefix}/lib/{folder}" for prefix in ("/usr/local", "/usr") for folder in own]
    return next((path for folder in filter(None, folders) if (path := Path(folder, _SHIM)).is_file()), None)
