"""`vkpulse bench` as a user runs it."""

import json
import os
import signal
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from cli.shell import Shell, error_line
from support.programs import ROOT
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.planning import make_plan
from vkpulse.features.bench.session import Bench
from vkpulse.features.bench.settings import Settings, parse_count
from vkpulse.features.bench.variants import make_variants

LOOP = """layout(binding = 0) buffer Out { uint result[]; };
layout(push_constant) uniform Push { uint salt; };
layout(constant_id = 0) const uint EXTRA = 0;
void main() { uint x = ID + salt + EXTRA; for (uint i = 0; i < ROUNDS; i++) x = x * x + i; result[ID] = x; }"""
# lavapipe cuts endless loops short, so this hangs by its size.
HANGING = ("a.comp", "-D", "ROUNDS=60000", "--groups", "60000,100", "--buffer", "0=16M")
FAULT = """import os, sys
if "child.serve" in sys.orig_argv[-1]:
    import vulkan
    def fault(*_):
        {}
    def dispatch(*_):
        vulkan.vkWaitForFences = fault
    vulkan.vkCmdDispatch = dispatch
"""
COMMAND_LOG = """import sys
if "child.serve" in sys.orig_argv[-1]:
    import vulkan
    log = open("log", "w", 1)
    def logged(name, describe):
        real = getattr(vulkan, name)
        setattr(vulkan, name, lambda *arguments: (print(describe(*arguments), file=log), real(*arguments))[1])
    logged("vkBeginCommandBuffer", lambda *_: "begin")
    logged("vkCmdResetQueryPool", lambda *_: "reset")
    logged("vkCmdWriteTimestamp", lambda *_: "timestamp")
    has_masks = lambda count, memory: count and memory[0].srcAccessMask and memory[0].dstAccessMask
    logged("vkCmdPipelineBarrier", lambda *arguments: "barrier" if has_masks(*arguments[4:6]) else "empty")
"""


@pytest.fixture
def shell(tmp_path, write):
    write("a.comp", LOOP)
    return Shell(tmp_path)


@pytest.mark.quiet
def test_much_more_work_is_called_slower(shell):
    result = shell.vkpulse("bench", "a.comp", "-D", "ROUNDS=100,30000", "--groups", "32", "--no-check", "--json")
    found = json.loads(result.stdout)
    baseline, other = found["variants"]
    assert (baseline["name"], baseline["verdict"], baseline["ratio_interval"]) == (
        "a.comp ROUNDS=100",
        "baseline",
        [1, 1],
    )
    assert (other["verdict"], found["best"]) == ("slower", "a.comp ROUNDS=100")
    assert 1 < other["ratio_interval"][0] < other["ratio"] < other["ratio_interval"][1]
    assert (result.returncode, other["outputs_match"]) == (0, None)


def test_a_wrong_variant_leads_the_report_and_sets_the_status(shell):
    sweep = ("bench", "a.comp", "-D", "ROUNDS=2000,1", "--groups", "4", "--time", "0.02")
    result = shell.vkpulse(*sweep, "--json")
    found = json.loads(result.stdout)
    assert (result.returncode, found["best"], found["rivals"]) == (1, "a.comp ROUNDS=2000", [])
    assert found["variants"][1]["verdict"] == "wrong"
    assert found["variants"][1]["ratio"] > 0
    assert "differ in binding 0" in result.stderr
    result = shell.vkpulse(*sweep)
    assert (result.returncode, result.stdout.split(":")[0]) == (1, "a.comp ROUNDS=1 is wrong")
    assert shell.vkpulse(*sweep, "--tolerance", "1e9").returncode == 0


def test_barriers_have_access_masks_and_query_resets_wait_for_the_previous_dispatch(shell):
    """Mesa drops a barrier without the former, and a reset is GPU work that would count into that dispatch's time."""
    (shell.folder / "sitecustomize.py").write_text(COMMAND_LOG)
    arguments = ("a.comp", "-DROUNDS=1", "--groups", "1", "--time", "0.01")
    assert shell.vkpulse("bench", *arguments, env={"PYTHONPATH": str(shell.folder)}).returncode == 0
    commands = (shell.folder / "log").read_text().split()
    assert set(commands) == {"begin", "barrier", "reset", "timestamp"}
    assert {before for before, command in pairwise(commands) if command == "reset"} == {"barrier"}


def test_the_example_runs_and_fits_a_terminal(shell):
    path = f"{Path(shell.vkpulse_command[0]).parent}:{os.environ['PATH']}"
    result = shell.run(ROOT / "examples" / "layouts" / "run", "1", "--time", "0.01", env={"PATH": path})
    assert (result.returncode, result.stderr) == (0, "")
    assert {"random.comp", "struct_of_arrays.comp", "speed", "items/s"} <= set(result.stdout.split())
    assert "outputs" not in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_a_compile_error_shows_the_compilers_message(shell):
    assert "a.comp:7: " in (line := error_line(shell.vkpulse("bench", "a.comp")))
    assert "'ROUNDS' : undeclared identifier" in line


@pytest.mark.quiet
def test_a_shader_that_hangs_ends_in_an_error(shell):
    line = error_line(shell.vkpulse("bench", *HANGING, "--timeout", "3"))
    assert "gave up on running a.comp after 3 s" in line


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_hanging_shader_does_not_outlive_the_command(shell, ending):
    def children(pid):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    def workers():
        for child in (child for supervisor in children(process.pid) for child in children(supervisor)):
            if "liblvp" in (maps := Path(f"/proc/{child}/maps").read_text()) or "libvulkan_lvp" in maps:
                return child
        return None

    with shell.start_vkpulse("bench", *HANGING, "--timeout", "100") as process:
        worker = wait_for(workers)
        process.send_signal(ending)
        assert process.communicate(timeout=100) == ("", "")
    assert wait_for(lambda: not alive(worker))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("verb", [("bench", "a.comp"), ("run", "--replace", "a=a.comp", "--", "true")])
def test_a_slow_compiler_does_not_outlive_the_command(shell, monkeypatch, verb, ending):
    (compiler := shell.folder / "glslc").write_text("#!/bin/sh\necho $$ >> pids\nexec sleep 200\n")
    compiler.chmod(0o755)
    (pids := shell.folder / "pids").touch()
    monkeypatch.setitem(shell.environment, "PATH", f"{shell.folder}:{shell.environment['PATH']}")
    with shell.start_vkpulse(*verb) as process:
        wait_for(pids.read_text)
        process.send_signal(ending)
        process.communicate(timeout=100)
    assert wait_for(lambda: not any(map(alive, pids.read_text().split())))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise vulkan.VkErrorDeviceLost", "the device was lost while running a.comp"),
        ("os.kill(os.getpid(), 11)", "ended while running a.comp (Segmentation fault"),
    ],
)
def test_a_lost_device_or_a_crash_ends_in_an_error(shell, fault, message):
    (shell.folder / "sitecustomize.py").write_text(FAULT.format(fault))
    result = shell.vkpulse("bench", "a.comp", "-DROUNDS=1", "--groups", "1", env={"PYTHONPATH": str(shell.folder)})
    assert message in error_line(result)


def test_a_device_without_timestamps_is_refused(shell, system_runner):
    environment = system_runner.driver.environment(system_runner.programs, faults=["no-timestamps"])
    assert "has no timestamps" in error_line(shell.vkpulse("bench", "a.comp", "-DROUNDS=1", env=environment))


def test_a_session_goes_on_after_the_device_refused_a_plan(write):
    shader, options = write("a.comp", LOOP), {"defines": {"ROUNDS": 1}, "seconds": 0.01}
    with Bench() as session:
        with pytest.raises(VkpulseError, match="workgroup of 512×16 is too large"):
            session.compare(shader, workgroups=["512x16"], groups=1, **options)
        assert session.compare(shader, groups=1, **options).variants[0].outputs[0][5] == 36
    with Bench("no such") as session, pytest.raises(VkpulseError, match=r"no device matches 'no such'.* 0 \("):
        session.compare(shader, **options)


@pytest.mark.parametrize(
    ("text", "count"), [("4096", 4096), ("1e3", 1000), ("4k", 4096), ("4kB", 4000), ("1.5MiB", 3 << 19)]
)
def test_counts(text, count):
    assert parse_count(text, "a size") == count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "0"}, "'0' is not a number of workgroups"),
        ({"groups": "1,2,3,4"}, "one to three numbers"),
        ({"groups": 1, "invocations": 1}, "both set the grid"),
        ({"buffers": {5: 64}}, r"no shader uses a binding '5'. They use: 0 \(result\)"),
        ({"buffers": {0: "64:noise"}}, "'noise' is no size and no fill"),
        ({"buffers": {0: "-4"}}, "is not a size in bytes"),
        ({"buffers": {0: "missing.npy"}}, "cannot read missing.npy"),
        ({"buffers": {0: f"64:{__file__}"}}, "not one whole array"),
        ({"buffers": {0: 2}}, "needs at least 4 bytes"),
        ({"buffers": {0: np.array([0.5])}}, "holds uint32, and the array's values do not fit"),
        ({"buffers": {0: 64, "result": 64}}, "described twice"),
        ({"images": {0: "8x8"}}, "is a storage buffer, which --image does not describe"),
        ({"values": {"pepper": 1}}, "no shader uses a push constant or uniform 'pepper'. They use: salt"),
        ({"values": {"salt": "-1"}}, "salt is uint32, which cannot hold '-1'"),
        ({"values": {"salt": "1,2"}}, "takes 1 number, and 2 were given"),
        ({"constants": {"OTHER": 1}}, "no shader has a specialization constant 'OTHER'. They have: EXTRA"),
        ({"constants": {"EXTRA": range(300)}}, "256 variants"),
        ({"entry": "start"}, "no entry point 'start'"),
        ({"seconds": 0}, "more than 0 seconds"),
    ],
)
def test_bad_options_are_explained(write, options, message):
    def plan():
        settings = Settings(defines={"ROUNDS": 1}, **options)
        return make_plan(make_variants([write("a.comp", LOOP)], settings), settings)

    with pytest.raises(VkpulseError, match=message):
        plan()


def test_a_workgroup_size_that_a_macro_sets_is_not_overridden(write):
    shader = write("a.comp", "#define N 64\nlayout(local_size_x = N) in;\nvoid main() {}")
    with pytest.raises(VkpulseError, match="sweep that with --define"):
        make_variants([shader], Settings(workgroups=[32]))


def sized_by(write, declaration):
    constants = "layout(constant_id = 3) const int N = 8; layout(constant_id = 4) const int M = 4;\n"
    body = "void main() { t[ID] = 1; x[ID] = t[0]; }"
    return write("a.comp", f"{constants}layout(binding = 0) buffer X {{ float x[]; }};\n{declaration};\n{body}")


@pytest.mark.parametrize(
    ("declaration", "value", "array"),
    [
        ("shared float t[N]", 0, "0 elements with N=0"),
        ("shared float t[N]", -1, "-1 elements with N=-1"),
        ("float t[N / M]", 3, "0 elements with N=3, M=4"),
        ("layout(binding = 1) buffer T { float t[N >> 1]; }", 1, "0 elements with N=1"),
    ],
)
def test_a_constant_that_empties_an_array_is_named(write, declaration, value, array):
    with pytest.raises(VkpulseError, match=f"an array in a.comp N={value} has {array}, and"):
        make_variants([sized_by(write, declaration)], Settings(constants={"N": [8, value]}))


def test_a_length_that_is_kept_positive_is_taken(write):
    shader = sized_by(write, "shared float t[N - M > 0 ? N - M : 1]")
    variants = make_variants([shader], Settings(constants={"N": [0, 6]}))
    assert [variant.interface.shared_bytes for variant in variants] == [4, 8]


def test_a_binding_that_is_declared_but_not_used_is_only_warned_of(write):
    shader = write("a.comp", "layout(binding = 3) buffer Spare { uint spare[]; };\n" + LOOP)
    settings = Settings(defines={"ROUNDS": 1}, buffers={3: 64})
    [warning] = make_plan(make_variants([shader], settings), settings).warnings
    assert warning.startswith("No shader uses the binding '3'")
