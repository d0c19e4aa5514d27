"""Writes Vulkan's C headers with Khronos' own generator."""

import re
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

from vulkan_object.cgenerator import CGeneratorOptions, COutputGenerator
from vulkan_object.reg import Registry
from vulkan_object.vkconventions import VulkanConventions


def _emit(registry: str, output: Path, extensions: list[str], versions: str | None) -> None:
    pattern = f"^({'|'.join(map(re.escape, extensions))})$"
    options = CGeneratorOptions(
        conventions=VulkanConventions(),
        filename=output.name,
        directory=str(output.parent),
        apiname="vulkan",
        versions=versions,
        emitversions=versions,
        addExtensions=pattern,
        emitExtensions=pattern,
        # A video header includes the others, so it must not repeat the types that it needs.
        requireDepends=versions is not None,
        protectFeature=False,
        protectProto="#ifndef",
        protectProtoStr="VK_NO_PROTOTYPES",
        apicall="VKAPI_ATTR ",
        apientry="VKAPI_CALL ",
        apientryp="VKAPI_PTR *",
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    loaded = Registry(COutputGenerator(diagFile=None), options)
    loaded.loadElementTree(ElementTree.parse(registry))
    loaded.apiGen()


def _portable_extensions(registry: str) -> list[str]:
    return [
        extension.attrib["name"]
        for extension in ElementTree.parse(registry).iterfind("extensions/extension")
        if "vulkan" in extension.get("supported", "").split(",") and not extension.get("platform")
    ]


def write_headers(folder: Path) -> None:
    """Writes vulkan/vulkan_core.h and the video headers that it includes."""
    core, video = (str(files("vulkan_object") / name) for name in ("vk.xml", "video.xml"))
    _emit(core, folder / "vulkan" / "vulkan_core.h", _portable_extensions(core), ".*")
    for name in _portable_extensions(video):
        _emit(video, folder / "vk_video" / f"{name}.h", [name], None)
