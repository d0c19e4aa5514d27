"""The layer's own declarations of the loader's interface agree with the system's headers, on every architecture."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support.boards import ARCHITECTURES
from support.programs import ROOT
from support.running import run

SYSTEM_HEADERS = Path("/usr/include")
COMPILERS = [os.environ.get("CXX", "c++"), *(architecture.compiler for architecture in ARCHITECTURES)]

_CREATE_INFO = {"type": "sType", "next": "pNext", "function": "function", "link": "u.pLayerInfo"}
_LINK = {"next": "pNext", "get_instance_proc_addr": "pfnNextGetInstanceProcAddr"}
FIELDS = {
    ("Negotiation", "VkNegotiateLayerInterface"): {
        "type": "sType",
        "next": "pNext",
        "interface_version": "loaderLayerInterfaceVersion",
        "get_instance_proc_addr": "pfnGetInstanceProcAddr",
        "get_device_proc_addr": "pfnGetDeviceProcAddr",
        "get_physical_device_proc_addr": "pfnGetPhysicalDeviceProcAddr",
    },
    ("InstanceLink", "VkLayerInstanceLink"): _LINK
    | {"get_physical_device_proc_addr": "pfnNextGetPhysicalDeviceProcAddr"},
    ("DeviceLink", "VkLayerDeviceLink"): _LINK | {"get_device_proc_addr": "pfnNextGetDeviceProcAddr"},
    ("InstanceCreateInfo", "VkLayerInstanceCreateInfo"): _CREATE_INFO,
    ("DeviceCreateInfo", "VkLayerDeviceCreateInfo"): _CREATE_INFO,
}
FACTS = [
    "kInterfaceVersion == CURRENT_LOADER_LAYER_INTERFACE_VERSION",
    "kLinkInfo == VK_LAYER_LINK_INFO",
]


@pytest.fixture(params=COMPILERS)
def compiler(request: pytest.FixtureRequest) -> list[str]:
    command = request.param.split()
    if not shutil.which(command[0]) or not (SYSTEM_HEADERS / "vulkan" / "vk_layer.h").exists():
        pytest.skip(f"{command[0]} or libvulkan-dev is missing; tools/test installs them")
    return [*command, "-std=c++20", "-x", "c++"]


def test_loader_structures_match_vk_layer_h(compiler: list[str], tmp_path: Path) -> None:
    facts = list(FACTS)
    for (ours, theirs), fields in FIELDS.items():
        for our_field, their_field in fields.items():
            facts.append(f"offsetof({ours}, {our_field}) == offsetof({theirs}, {their_field})")
            facts.append(f"sizeof({ours}{{}}.{our_field}) == sizeof({theirs}{{}}.{their_field})")
    lines = [f"#include <{name}>" for name in ("vulkan/vk_layer.h", "api/interface.h", "cstddef", "type_traits")]
    lines += ["using namespace vkpulse::loader;", *(f"static_assert({fact});" for fact in facts)]
    (tmp_path / "check.cpp").write_text("\n".join(lines))

    outcome = run([*compiler, "-fsyntax-only", f"-I{ROOT}/layer", "-idirafter", SYSTEM_HEADERS, tmp_path / "check.cpp"])
    assert outcome.status == 0, outcome.output


def test_calling_convention_matches_vk_platform_h(compiler: list[str]) -> None:
    def macros(headers: Path) -> dict[str, str]:
        definitions = run([*compiler, "-E", "-dM", headers / "vulkan" / "vk_platform.h"]).output
        return dict(re.findall(r"^#define (VKAPI_\w+) ?(.*)$", definitions, re.MULTILINE))

    ours = macros(ROOT / "layer" / "include")
    assert ours.keys() == {"VKAPI_ATTR", "VKAPI_CALL", "VKAPI_PTR"}
    assert ours == macros(SYSTEM_HEADERS)
