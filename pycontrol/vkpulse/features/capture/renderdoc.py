"""RenderDoc. The layer does the capturing; this finds RenderDoc, says what it changes, and checks its files."""

import ctypes.util
import json
import re
import socket
import struct
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.tool import CaptureError, Tool, ToolOptions
from vkpulse.gpu.child import probe

_LAYER = "VK_LAYER_RENDERDOC_Capture"
_ENABLE = {"ENABLE_VULKAN_RENDERDOC_CAPTURE": "1"}
# Extensions by which programs are known to choose among their kernels are named first.
_SHAPES_KERNELS = re.compile(r"shader|subgroup|bit_storage|float|device_address|descriptor_(buffer|heap)|ray_")
_MOST_NAMED = 3
_CONTROL_PORTS = range(38920, 38928)

_FILE_HEADER = struct.Struct("<8sII")
_SECTION_HEADER = struct.Struct("<IIQQQII")
_FRAME_CAPTURE = 1


class RenderDoc(Tool):
    name = "renderdoc"
    title = "RenderDoc"
    suffix = ".rdc"
    viewer = "qrenderdoc"

    def __init__(self, options: ToolOptions | None = None) -> None:
        super().__init__(options)
        self._changes: list[str] = []

    def check(self, environment: Mapping[str, str]) -> str:
        """Without loading it, which would open its port."""
        if self.options != ToolOptions():
            raise VkpulseError("--buffer-size and --frame are for rgp. Leave them out.", 2)
        path, layer = find_manifest(environment)
        library = str(layer.get("library_path"))
        if not ((path.parent / library).is_file() if "/" in library else ctypes.util.find_library("renderdoc")):
            raise VkpulseError(f"RenderDoc's library, {library}, is gone. Install RenderDoc again, or delete {path}.")
        for variable in layer.get("disable_environment", ()):
            if variable in environment:
                raise VkpulseError(f"{variable} keeps RenderDoc from loading. Unset it.")
        if _config_home(environment) in path.parents:
            raise VkpulseError(
                f"the loader puts RenderDoc above vkpulse, where it cannot capture, because of {path}. "
                "Move that file to ~/.local/share/vulkan/implicit_layer.d."
            )
        return f"RenderDoc 1.{layer.get('implementation_version', 'x')}"

    @contextmanager
    def launching(self, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
        variables = dict(_ENABLE)
        if environment.get("VK_LOADER_LAYERS_DISABLE"):
            enabled = filter(None, [environment.get("VK_LOADER_LAYERS_ENABLE"), _LAYER])
            variables["VK_LOADER_LAYERS_ENABLE"] = ",".join(enabled)
        bare = {name: value for name, value in environment.items() if name not in _ENABLE} | {"VKPULSE_DISABLE": "1"}
        with _control_ports_taken():
            with ThreadPoolExecutor() as pool:
                usual, under = pool.map(probe, ["extensions"] * 2, [bare, bare | variables])
            if "error" in under and "error" not in usual:
                raise VkpulseError(
                    f"Vulkan does not work under RenderDoc here: {under['error']} Try another RenderDoc."
                )
            self._changes = list(_changes(usual.get("devices", {}), under.get("devices", {})))
            yield variables

    def notes(self) -> list[str]:
        return self._changes

    def verify(self, path: Path) -> None:
        with path.open("rb") as file, suppress(struct.error, OverflowError, ValueError):
            if _holds_whole_capture(file, path.stat().st_size):
                return
        raise CaptureError("RenderDoc's file is cut off or damaged. The disk may be full; make room, and ask again.")


@contextmanager
def _control_ports_taken() -> Iterator[None]:
    """RenderDoc opens the first free one to the whole network when it loads, before the layer can restrict it."""
    with ExitStack() as listeners:
        for port in _CONTROL_PORTS:
            with suppress(OSError):  # then RenderDoc cannot have it either
                listeners.enter_context(socket.create_server(("127.0.0.1", port)))
        yield


def _holds_whole_capture(file: BinaryIO, size: int) -> bool:
    """A header, then sections that end where the file does, the first of them with the commands."""
    magic, _, at = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
    sections = []
    while magic == b"RDOC\0\0\0\0" and at < size:
        file.seek(at)
        is_text, kind, length, _, _, _, name_length = _SECTION_HEADER.unpack(file.read(_SECTION_HEADER.size))
        if is_text or not name_length:
            return False
        sections.append((kind, length > 0))
        at += _SECTION_HEADER.size + name_length + length
    return at == size and sections[:1] == [(_FRAME_CAPTURE, True)]


def _changes(usual: Mapping[str, Any], under: Mapping[str, Any]) -> Iterator[str]:
    for device, offers in usual.items():
        if device not in under:
            yield f"RenderDoc hides {device}, so the program may run on another GPU."
            continue
        hidden = sorted(set(offers["extensions"]) - set(under[device]["extensions"]))
        changes = []
        if hidden:
            hidden.sort(key=lambda name: ("cooperative" not in name, not _SHAPES_KERNELS.search(name)))
            examples = ", ".join(hidden[:_MOST_NAMED])
            changes.append(f"hides {len(hidden)} of its {len(offers['extensions'])} extensions, such as {examples}")
        if offers["version"] != under[device]["version"]:
            changes.append(f"lowers Vulkan {offers['version']} to {under[device]['version']}")
        if changes:
            yield f"on {device}, RenderDoc {', and '.join(changes)}. The program may choose other kernels than usual."


def _config_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("XDG_CONFIG_HOME") or Path(environment.get("HOME", "/"), ".config"))


def find_manifest(environment: Mapping[str, str]) -> tuple[Path, dict[str, Any]]:
    """The first in the loader's order."""
    roots = [
        _config_home(environment),
        *(environment.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"),
        "/etc",
        environment.get("XDG_DATA_HOME") or Path(environment.get("HOME", "/"), ".local/share"),
        *(environment.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":"),
    ]
    folders = [Path(root, "vulkan/implicit_layer.d") for root in roots]
    for variable in ("VK_IMPLICIT_LAYER_PATH", "VK_ADD_IMPLICIT_LAYER_PATH"):
        folders += map(Path, filter(None, environment.get(variable, "").split(":")))
    for folder in folders:
        for path in sorted(folder.glob("*.json")):
            with suppress(OSError, ValueError, LookupError, TypeError):
                if (layer := json.loads(path.read_bytes())["layer"])["name"] == _LAYER:
                    return path, layer
    raise VkpulseError(
        "RenderDoc's Vulkan layer is not installed. Install RenderDoc, then run "
        "'renderdoccmd vulkanlayer --register --user'."
    )
