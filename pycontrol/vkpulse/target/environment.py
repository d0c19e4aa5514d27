"""The environment variables that lead the Vulkan loader to the layer."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import vkpulse
from vkpulse.errors import VkpulseError

LAYER_NAME = "VK_LAYER_VKPULSE_profiler"
LIBRARY_NAME = "libVkLayer_vkpulse.so"

# With one of these set, ncnn opens the driver itself: no loader, and so no layers.
DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")


def layer_folder() -> Path:
    """The folder of the package that holds the library and, under `vulkan/`, the manifests."""
    # An editable install has two package folders: the sources, and what CMake built.
    for package in vkpulse.__path__:
        folder = Path(package, "layer").absolute()
        if (folder / LIBRARY_NAME).is_file():
            return folder
    raise VkpulseError(f"this copy of vkpulse has no {LIBRARY_NAME}. Install it again with pip, which builds it.")


def layer_environment(base: Mapping[str, str]) -> dict[str, str]:
    """All of `base`, changed so that the loader finds the layer. The layer is not switched on."""
    return {**base, **search_paths(base)}


def search_paths(base: Mapping[str, str]) -> dict[str, str]:
    """Only the variables that `layer_environment` sets."""
    folder = layer_folder()
    if ":" in str(folder):
        raise VkpulseError(f"the Vulkan loader cannot search {folder}. Install vkpulse in a path without a colon.")
    # Unlike the loader's own variables, this one works on every version, and it hides no other layer.
    paths = {"XDG_CONFIG_DIRS": _put_first(folder, base.get("XDG_CONFIG_DIRS") or "/etc/xdg")}
    # Each of these replaces the loader's usual search.
    for variable, kind in (("VK_LAYER_PATH", "explicit"), ("VK_IMPLICIT_LAYER_PATH", "implicit")):
        if variable in base:
            paths[variable] = _put_first(folder / "vulkan" / f"{kind}_layer.d", base[variable])
    if not base.get("VKPULSE_LIBZMQ") and (library := bundled_libzmq()):
        paths["VKPULSE_LIBZMQ"] = str(library)
    return paths


def bundled_libzmq() -> Path | None:
    """The copy in pyzmq's wheel, found without the time that importing it takes."""
    spec = find_spec("zmq")
    return next(Path(spec.origin).parents[1].glob("pyzmq.libs/libzmq*.so*"), None) if spec and spec.origin else None


def profiling_environment(base: Mapping[str, str]) -> dict[str, str]:
    """As `layer_environment`, with the layer switched on whatever `base` says."""
    environment = layer_environment(base) | {"VKPULSE": "1"}
    environment.pop("VKPULSE_DISABLE", None)
    if base.get("VK_LOADER_LAYERS_DISABLE"):
        enabled = filter(None, [LAYER_NAME, f"{LAYER_NAME}_32", base.get("VK_LOADER_LAYERS_ENABLE")])
        environment["VK_LOADER_LAYERS_ENABLE"] = ",".join(enabled)
    return environment


def inherited_environment() -> dict[str, str]:
    """The environment as our caller gave it: in the C locale, Python sets LC_CTYPE for itself as it starts."""
    environment = dict(os.environ)
    with suppress(OSError):
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
        environment.pop("LC_CTYPE", None)
        for entry in entries:
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return environment


def command_and_variables(
    command: Sequence[str | os.PathLike[str]], environment: Mapping[str, str | None] | None
) -> tuple[list[str], dict[str, str]]:
    if isinstance(command, str | os.PathLike):
        raise VkpulseError(f"give the program and its arguments as a list, like ['{command}'].", status=2)
    if not command:
        raise VkpulseError("the command is empty. Give the program and its arguments as a list.")
    changed = {**inherited_environment(), **(environment or {})}
    return [os.fspath(word) for word in command], {name: value for name, value in changed.items() if value is not None}


def _put_first(folder: Path, search_path: str) -> str:
    return ":".join([str(folder), *(entry for entry in search_path.split(":") if entry not in ("", str(folder)))])
