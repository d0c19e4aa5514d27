"""The slowest pipeline creations of a program."""

import re
import sys

from cli.shell import ONE_DISPATCH, Shell
from support.screen import check_screen
from support.synthetic import ORIGIN, Synthetic, report_of, text_of

MS = 1_000_000
MISS, HIT = 1, 2


def create(program, name, at, takes, pipelines=1, own=-1, cache=0):
    work = program.work(name, MS) if name else None
    kernel = program._kernels[name] if name else 0
    fields = {"time": ORIGIN + at, "duration": takes, "pipelines": pipelines, "own_duration": own, "cache": cache}
    program.add("Compile", device=1, kernel=kernel, **fields)
    return work


def test_a_real_program_that_builds_one_pipeline_30_times_is_told(tmp_path):
    code = """
from vkpulse.gpu.device import open_device
from vkpulse.gpu.scramble import scramble_shader
with open_device("test") as device:
    data = device.buffer(256)
    for _ in range(30):
        kernel = device.kernel("again", scramble_shader(), [data])
        with device.submission() as commands:
            commands.dispatch(kernel, 1)
"""
    shell = Shell(tmp_path)
    assert shell.vkpulse("run", "-o", "t.vkp", "--", sys.executable, "-c", code).returncode == 0
    check_screen(shell.vkpulse("report", "t.vkp").stdout)
    everything = " ".join(shell.vkpulse("report", "t.vkp", "--all").stdout.split())
    assert "The program builds the same pipeline for again 30 times." in everything


def test_a_creation_in_mid_run_is_a_stall_and_one_beside_gpu_work_is_none():
    program = Synthetic()
    early = create(program, "early", 0, 20 * MS, cache=HIT)
    long = program.work("long", 100 * MS)
    program.submit([long], 21 * MS)
    create(program, "hidden", 30 * MS, 80 * MS, cache=MISS)
    late = create(program, "late", 130 * MS, 300 * MS, cache=MISS)
    program.submit([late, early], 431 * MS)

    found = report_of(program)["device"]["pipelines"]
    assert [(one["name"], one["duration_ns"], one["stall_ns"], one["cache_hit"]) for one in found["slowest"]] == [
        ("late", 300 * MS, 300 * MS, False),
        ("hidden", 80 * MS, 0, False),
        ("early", 20 * MS, 0, True),
    ]
    assert (found["time_ns"], found["stall_ns"], found["before_first_work_ns"]) == (400 * MS, 300 * MS, 20 * MS)
    text = " ".join(text_of(program).split())
    assert "Making 3 pipelines took 400 ms, with 1 cache hit." in text
    assert "late 130 ms 300 ms miss 300 ms" in text
    assert "vkpulse compile" in text
    assert report_of(program, start="125ms")["device"]["pipelines"]["count"] == 1


def test_one_call_is_split_by_the_drivers_figures_or_else_evenly_and_counted_once():
    program = Synthetic()
    work = create(program, "heavy", 0, 100 * MS, pipelines=2, own=90 * MS, cache=MISS)
    create(program, "light", 0, 100 * MS, pipelines=2, own=8 * MS, cache=MISS)
    for _ in range(2):
        create(program, None, 50 * MS, 60 * MS, pipelines=2)
    program.submit([work], 200 * MS)

    found = report_of(program)["device"]["pipelines"]
    assert [(one["name"], one["duration_ns"] // MS, one["even_part"]) for one in found["slowest"]] == [
        ("heavy", 90, False),
        *[("a graphics pipeline", 30, True)] * 2,
        ("light", 8, False),
    ]
    assert found["time_ns"] == 110 * MS
    assert "among the 2 for which the driver says" in " ".join(text_of(program).split())


def test_quick_creations_get_no_table():
    program = Synthetic()
    program.submit([create(program, "quick", 0, MS)], 2 * MS)
    assert "Slowest pipelines" not in text_of(program)


def test_the_suggested_command_takes_the_slowest_kernel_even_if_it_never_ran(shell):
    program = Synthetic()
    program.submit([create(program, "quick", 0, MS)], 2 * MS)
    create(program, "unused", 10 * MS, 500 * MS)
    (shell.folder / "t.vkp").write_bytes(program.to_bytes())
    suggested = re.search(r"Why: vkpulse (.*)", shell.vkpulse("report", "t.vkp", "--all").stdout)[1]
    assert "No loop, call or copy makes unused large" in shell.vkpulse(*suggested.split(), "--predict-only").stdout


def test_a_real_programs_creation_is_recorded(shell):
    assert shell.vkpulse("run", "-o", "t.vkp", "--", *ONE_DISPATCH).returncode == 0
    (creation,) = shell.report("t.vkp")["devices"][0]["pipelines"]["slowest"]
    assert (creation["name"], creation["before_first_work"]) == ("probe", True)
    assert creation["cache_hit"] is not True
