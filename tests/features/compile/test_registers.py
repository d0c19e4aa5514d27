"""Registers and occupancy: from real RADV, and from other drivers' statistics as they name them."""

import io
import math
import struct
import sys
from pathlib import Path

import msgspec
import pytest
from textual.app import App

from live.viewing import browsing, piloted, screen, simulation
from support.radv import shimmed_radv
from vkpulse.errors import VkpulseError
from vkpulse.executables import Executable, Representation, Statistic
from vkpulse.features.compile.driver import compile_for_amd
from vkpulse.features.registers.analysis import all_statistics, resources_of
from vkpulse.features.registers.report import register_details, register_table
from vkpulse.gpu import amd
from vkpulse.live.registers import Registers
from vkpulse.live.state import Scene
from vkpulse.render.page import Page
from vkpulse.shaders import compile_shader, read_source


@pytest.fixture(scope="module")
def pressure():
    return compile_shader(read_source(Path(__file__).parent / "shaders" / "pressure.comp")).code


def on_amd(code, chip, live=2, tile=1):
    compiled = compile_for_amd(code, "main", {0: struct.pack("i", live), 1: struct.pack("i", tile)}, chip)
    (resources,) = resources_of(compiled.executables, compiled.device, (64, 1, 1))
    return resources


def described(device, statistics, workgroup=(256, 1, 1), texts=()):
    figures = tuple(Statistic(name, "", value) for name, value in statistics.items())
    return resources_of([Executable("CS", "", 32, 32, figures, texts)], device, workgroup)


def text_of(found):
    page = Page(file := io.StringIO())
    register_details(page, found, "the GPU")
    page.print()
    return " ".join(file.getvalue().split())


@pytest.mark.parametrize(("chip", "most"), [("polaris10", 8), ("vega10", 10), ("gfx1030", 16), ("navi31", 16)])
def test_a_small_shader_fills_each_amd_chip(pressure, chip, most):
    resources = on_amd(pressure, chip)
    assert (resources.occupancy.resident, resources.occupancy.most, resources.occupancy.limit) == (most, most, None)
    assert "s_endpgm" in resources.assembly
    assert not resources.spills


def test_eighty_live_floats_limit_occupancy_by_registers(pressure):
    resources = on_amd(pressure, "navi21", live=20)
    assert 80 < resources.registers <= 96
    assert (resources.occupancy.resident, resources.occupancy.limit) == (5, "registers")
    assert "limited by registers. With 80 registers, 6 would fit" in text_of([resources])
    assert all_statistics([resources])["VGPRs"] == resources.registers


def test_a_large_tile_limits_occupancy_by_shared_memory(pressure):
    resources = on_amd(pressure, "navi21", tile=1024)
    assert resources.shared_bytes == 16 * 1024
    assert (resources.occupancy.resident, resources.occupancy.limit) == (2, "shared memory")


def test_more_live_floats_than_registers_spill(pressure):
    resources = on_amd(pressure, "navi21", live=70)
    assert resources.spilled_registers >= 4 * 70 - 256
    assert 0 < resources.scratch_bytes == resources.statistics["Scratch size"] / 64


@pytest.mark.parametrize("chip", ["voodoo2", "", "navi21 "])
def test_an_unknown_chip_is_an_error_that_names_known_ones(pressure, chip):
    with pytest.raises(VkpulseError, match=r"cannot compile for.*navi21"):
        on_amd(pressure, chip)


def test_debian_13s_radv_compiles_on_its_null_device_and_on_the_shim(pressure, tmp_path, monkeypatch):
    radv = shimmed_radv(tmp_path)
    monkeypatch.setattr(sys, "executable", str(radv.python()))
    monkeypatch.setenv("VK_DRIVER_FILES", radv.environment()["VK_DRIVER_FILES"])
    assert on_amd(pressure, "navi21", live=20).occupancy.resident == 5

    # The interpreter brings the shim; without RADV_FORCE_FAMILY, this RADV is like one that has no null device.
    monkeypatch.setattr(amd, "radv_environments", lambda chip, base: [base | {"AMDGPU_GPU_ID": chip}])
    assert on_amd(pressure, "navi21", live=20).occupancy.resident == 5


def test_the_shim_is_tried_after_the_null_device(tmp_path):
    (shim := tmp_path / "libamdgpu_noop_drm_shim.so").touch()
    first, last = amd.radv_environments("NAVI21", {"LD_LIBRARY_PATH": str(tmp_path)})
    assert first["RADV_FORCE_FAMILY"] == last["AMDGPU_GPU_ID"] == "navi21"
    assert last["LD_PRELOAD"] == str(shim)


def test_what_nvidias_driver_adds_to_the_local_memory_is_taken_off():
    sizes = [described("NVIDIA H200", {"Register Count": 16, "Local Memory Size": 2**36 + own}) for own in (0, 2048)]
    assert [found.scratch_bytes for (found,) in sizes] == [0, 2048]


@pytest.mark.parametrize(("kib", "workgroups"), [(20, (2, 5)), (24, (2, 4)), (32, (1, 3)), (48, (1, 2))])
def test_an_h200s_shared_memory_depends_on_the_queue(kib, workgroups):
    figures = Statistic("Register Count", "", 16), Statistic("Shared Memory Size", "", kib << 10)
    executables = [Executable("CS", "", 32, 32, figures)]
    found = [resources_of(executables, "NVIDIA H200", (32, 1, 1), on_compute_queue=own)[0] for own in (False, True)]
    assert tuple(each.occupancy.resident for each in found) == workgroups


def test_garbage_is_left_out_and_said_to_be():
    found = described("NVIDIA H100 80GB HBM3", {"Register Count": 16, "Local Memory Size": 2**32, "Speed": math.nan})
    assert all_statistics(found) == {"Register Count": 16}
    assert found[0].scratch_bytes is None
    assert "cannot be true: Local Memory Size, Speed" in text_of(found)


@pytest.mark.parametrize(
    ("device", "registers", "shared", "invocations", "expected"),
    [
        ("NVIDIA H100 80GB HBM3", 32, 0, 256, (64, 64, None)),
        ("NVIDIA H100 80GB HBM3", 128, 0, 256, (16, 64, "registers")),
        ("NVIDIA H200", 32, 48 * 1024, 256, (8, 64, "shared memory")),
        ("NVIDIA GeForce RTX 3080", 16, 0, 32, (16, 48, "workgroup size")),
    ],
)
def test_nvidias_occupancy_is_calculated(device, registers, shared, invocations, expected):
    (found,) = described(device, {"Register Count": registers, "Shared Memory Size": shared}, (invocations, 1, 1))
    assert (found.occupancy.resident, found.occupancy.most, found.occupancy.limit) == expected
    assert "calculated" in text_of([found])


@pytest.mark.parametrize(
    ("device", "statistics", "expected"),
    [
        ("NVIDIA Future", {"Register Count": 40}, "CS: 40 registers, subgroups of 32. The driver's"),
        ("AMD (RADV NAVI21)", {"VGPRs": 24, "Subgroups per SIMD": 7}, "7 subgroups per SIMD, as the driver counts."),
        (
            "Intel(R) Arc",
            {"Max live registers": 127, "Spill Count": 9},
            "127 registers for a subgroup, 9 spills to memory",
        ),
        ("Mali-G310", {"Registers used": 48, "Threads": 1}, "50% (1 of 2 thread slots), limited by registers"),
        ("Turnip Adreno (TM) 740", {"Registers used": 21, "Max Waves Per Core": 6}, "Occupancy: 6 waves per core."),
    ],
)
def test_no_more_is_said_than_the_driver_allows(device, statistics, expected):
    assert expected in text_of(described(device, statistics))


@pytest.mark.parametrize(
    ("device", "statistics", "registers", "spills", "scratch"),
    [
        ("AMD (RADV NAVI21)", {"VGPRs": 24, "Spilled VGPRs": 0, "Scratch size": 3200}, 24, None, 100),
        ("NVIDIA H200", {"Register Count": 40, "Local Memory Size": 64}, 40, None, 64),
        ("NVIDIA GeForce (NVK AD104)", {"Number of GPRs": 40, "Spills to memory": 3, "SLM size": 64}, 40, 3, 64),
        ("Intel(R) Arc", {"Spills": 9, "Scratch Memory Size": 2048, "Max live registers": 127}, 127, 9, 64),
        ("Intel(R) UHD", {"Spill Count": 9, "Scratch Memory Size": 2048}, None, 9, 64),
        ("Turnip Adreno (TM) 740", {"Max Waves Per Core": 6, "Registers used": 21, "STP Count": 5}, 84, 5, None),
        ("Turnip Adreno 618", {"Max Waves Per Core": 6, "Registers used": 2, "Half-registers used": 3}, 14, None, None),
        ("Mali-G610", {"Threads": 1, "Spills": 2, "Registers used": 48}, 48, 2, None),
        ("V3D 7.1.7", {"Thread Count": 2, "Spill Size": 640, "TMU Spills": 10}, None, 10, 20),
        ("Apple M1 (G13G B1)", {"GPRs": 51, "Scratch": 16, "Threads": 1024, "Spills": 4}, 26, 4, 16),
        ("Apple M1 (G13G B1)", {"Number of GPRs": 50}, 25, None, None),
        ("PowerVR BXM-4-64", {"Scratch size": 16, "Temp count": 30}, 30, None, 16),
        ("Unknown", {"Registers used": 21, "Scratch size": 640}, None, None, None),
    ],
)
def test_each_drivers_units_become_an_invocations_registers_and_bytes(device, statistics, registers, spills, scratch):
    (found,) = described(device, statistics)
    assert (found.registers, found.spill_instructions, found.scratch_bytes) == (registers, spills, scratch)
    assert found.registers_per == ("subgroup" if "Intel" in device else "invocation")
    assert found.statistics == statistics


def test_turnips_private_stores_are_not_all_called_spills():
    statistics = {"Max Waves Per Core": 6, "Registers used": 21, "STP Count": 5, "LDP Count": 7}
    assert "84 registers, 5 stores to private memory (spills or local arrays)" in text_of(described("", statistics))


def test_the_json_has_the_documented_keys():
    (document,) = msgspec.to_builtins(described("NVIDIA H200", {"Register Count": 128}))
    assert document.keys() >= {
        *("name", "subgroup_size", "registers", "spilled_registers", "spill_instructions"),
        *("scratch_bytes", "shared_bytes", "assembly", "occupancy"),
    }
    assert document["occupancy"] == {
        **{"resident": 16, "most": 64, "fraction": 0.25, "unit": "warps per SM"},
        **{"limit": "registers", "calculated": True, "next_step": (80, 24)},
    }


def test_the_table_has_a_row_for_each_kernel_with_statistics():
    page = Page(file := io.StringIO())
    register_table(page, [("blur", described("NVIDIA H200", {"Register Count": 128})), ("copy", [])])
    page.print()
    assert [line.split() for line in file.getvalue().splitlines()[1:]] == [
        ["blur", "128", "-", "-", "25%", "registers"]
    ]


def test_a_drivers_text_stays_text():
    text = text_of(described("GPU", {"[red]A\x1b[2J": 1}, texts=(Representation("ISA", "", "mov\x1b[2J [bold]r0"),)))
    assert "\x1b" not in text
    assert r"mov\x1b[2J [bold]r0" in text


@piloted
async def test_the_pane_shows_registers_and_scrolls_to_the_end_of_the_assembly():
    assembly = Representation("Assembly", "", "\n".join(f"\tmov r{line}, [r0]" for line in range(100)))
    executables = [Executable("CS", "", 32, 64, (Statistic("VGPRs", "", 88),), (assembly,))]
    update = browsing(simulation(2))
    kernel = update.figures.devices[0].kernels[0]
    kernel.result.kernel.executables = executables
    pane = Registers(Scene(update, kernel=kernel), "isa")
    pane.styles.height = 10
    async with App().run_test() as pilot:
        await pilot.app.mount(pane)
        assert "CS: 88 registers" in await screen(pilot)
        pane.scroll_back(-50)
        assert "mov r99, [r0]" in (await screen(pilot)).splitlines()[9]
