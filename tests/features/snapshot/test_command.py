"""`vkpulse capture snapshot`, its Python call and its key in the live view."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import vkpulse as api
from features.snapshot.conftest import PROGRAM
from live.terminal import Terminal
from support.programs import ROOT
from support.running import run, vkpulse
from target.live import until
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.lifted import write_lifted
from vkpulse.gpu.snapshot import open_snapshot
from vkpulse.target.environment import layer_environment
from vkpulse.trace.tables import Kernel

# Prints the most bytes that the controller has allocated at once. Files that it maps cost it no memory of its own.
MEASURED = """
import runpy, tracemalloc, vkpulse.features.capture.launching
tracemalloc.start()
try:
    runpy.run_module("vkpulse", run_name="__main__")
finally:
    print("peak", tracemalloc.get_traced_memory()[1])
"""


def take(environment, output, options, *cases):
    return vkpulse(
        "capture", "snapshot", *options.split(), "-o", output, "--", *PROGRAM, *cases, environment=environment
    )


def counts(path):
    """How often the kernel had run before the dispatch, and after it."""
    with np.load(path) as arrays:
        return [int(arrays[f"{when}/buffer0"].view(np.uint32)[0]) // 1000 for when in ("before", "after")]


@pytest.mark.parametrize("nth", [4, 6])
def test_nth_follows_the_order_of_submits_into_reused_command_buffers_and_secondaries(environment, tmp_path, nth):
    outcome = take(environment, tmp_path / "k.vksnap", f"--select counting --nth {nth}", "counting")
    assert outcome.status == 0, outcome.output
    assert f"execution {nth} of counting" in outcome.output
    assert counts(tmp_path / "k.vksnap") == [nth - 1, nth]
    assert [path.name for path in tmp_path.iterdir()] == ["k.vksnap"]


def test_allowing_snapshots_offers_the_program_no_debug_names(runner, own_variables):
    """slangpy names its pipelines if it finds the command, so its kernels' ids would differ from a profile's."""
    program = (
        "from plain_vulkan import NULL, Gpu\n"
        "gpu = Gpu(instance_extensions=())\n"
        "print('offered:', gpu.GetDeviceProcAddr(gpu.handle, b'vkSetDebugUtilsObjectNameEXT') != NULL)"
    )
    bare = runner.environment() | own_variables | {"PYTHONPATH": str(ROOT / "tests" / "features" / "snapshot")}
    profiled = layer_environment(bare) | {"VKPULSE": "1", "VKPULSE_CAPTURE": "snapshot"}
    expected, found = (run([sys.executable, "-c", program], each).output for each in (bare, profiled))
    assert re.search("offered: .*", found)[0] == re.search("offered: .*", expected)[0]  # old loaders always offer it


def test_the_time_alone_in_the_program_is_recorded(environment, tmp_path):
    take(environment | {"VKPULSE_TIMING": "each"}, tmp_path / "k.vksnap", "--select counting", "counting")
    assert open_snapshot(tmp_path / "k.vksnap").origin.alone_ns > 0
    assert (tmp_path / "k.vksnap").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("faults", [[], ["compute-only"]])
def test_the_kind_of_queue_is_recorded(system_runner, own_variables, tmp_path, faults):
    environment = system_runner.environment(faults=faults) | own_variables
    outcome = take(environment, tmp_path / "k.vksnap", "--select counting", "counting")
    assert "gives the outputs that the program got" in outcome.output
    dispatch = open_snapshot(tmp_path / "k.vksnap").dispatch
    assert dispatch.on_compute_queue == bool(faults)
    assert not any(each.in_host_memory for each in dispatch.resources)


def test_in_a_folder_it_is_named_after_its_kernel(environment, tmp_path):
    outcome = take(environment, f"{tmp_path}/new/", "--select count*", "counting")
    assert outcome.status == 0, outcome.output
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["counting.vksnap"]
    assert counts(tmp_path / "new" / "counting.vksnap") == [0, 1]


@pytest.mark.parametrize("command", ["run -o {} true", "record --connect 1 -o {}", "explain k.vksnap -o {}"])
def test_other_commands_do_not_take_a_folder_for_a_file(environment, tmp_path, command):
    outcome = vkpulse(*(word.format(f"{tmp_path}/new/") for word in command.split()), environment=environment)
    assert outcome.status == 2
    assert "is a folder" in outcome.output
    assert not any(tmp_path.iterdir())


def test_a_refusal_is_an_error_and_leaves_no_file(environment, tmp_path):
    outcome = take(environment, tmp_path / "k.vksnap", "--select waits_for_event", "waits_for_event")
    assert (outcome.status, len(outcome.checksums)) == (1, 1)
    assert "waits for an event that the program sets later" in outcome.output
    assert not any(tmp_path.iterdir())


def test_a_program_that_is_killed_leaves_the_snapshots_of_each_kernel_so_far(environment, tmp_path):
    outcome = take(environment, tmp_path, "--each --nth 2", "counting", "copies", "killed")
    assert outcome.status == 128 + 9, outcome.output
    assert [path.name for path in tmp_path.iterdir()] == ["counting.vksnap"]
    assert counts(tmp_path / "counting.vksnap") == [1, 2]


def test_a_large_range_is_streamed(environment, tmp_path):
    command = ["capture", "snapshot", "--select", "large", "-o", tmp_path / "large.vksnap", "--", *PROGRAM, "large"]
    outcome = run([sys.executable, "-c", MEASURED, *command], environment)
    assert outcome.status == 0, outcome.output
    assert int(outcome.output.partition("peak")[2].split()[0]) < 48 << 20
    with np.load(tmp_path / "large.vksnap") as arrays:
        expected = np.arange(24 << 20, dtype=np.uint32)
        assert np.array_equal(arrays["before/buffer0"].view(np.uint32), expected)
        expected[:64] += 1000
        assert np.array_equal(arrays["after/buffer0"].view(np.uint32), expected)


def test_a_limit_on_the_size_of_files_does_not_end_the_program(environment, tmp_path):
    command = ["prlimit", f"--fsize={32 << 20}", *PROGRAM, "large"]
    outcome = vkpulse(
        "capture", "snapshot", "--select", "large", "-o", tmp_path / "k.vksnap", "--", *command, environment=environment
    )
    assert (outcome.status, len(outcome.checksums)) == (1, 1)
    assert "File too large" in outcome.output


def test_a_running_program_gives_one_of_a_command_buffer_that_it_recorded_long_before(environment, tmp_path):
    (folder := tmp_path / "board").mkdir()
    socket = f"{environment['XDG_RUNTIME_DIR']}/endless.sock"
    variables = {"VKPULSE": "1", "VKPULSE_CAPTURE": "snapshot", "VKPULSE_CAPTURE_FOLDER": str(folder)}
    variables["VKPULSE_LISTEN"] = f"ipc://{socket}"
    command = [*PROGRAM, "endless"]
    with subprocess.Popen(command, env=layer_environment(environment) | variables, stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline() == b"running\n"
            options = ["--select", "endless", "-o", tmp_path / "k.vksnap", "--connect", f"ipc://{socket}"]
            outcome = vkpulse("capture", "snapshot", *options, environment=environment)
            until(lambda: not any(folder.iterdir()))
        finally:
            program.kill()
    assert outcome.status == 0, outcome.output
    before, after = counts(tmp_path / "k.vksnap")
    assert 5 <= before == after - 1


def test_python_takes_one(environment, tmp_path):
    select = api.Selector("copies", groups=(2,), push_constants={"more": 7})
    capture = api.snapshot([*PROGRAM, "template", "copies"], select, tmp_path / "k.vksnap", environment=environment)
    assert api.open_snapshot(capture.path).dispatch.groups == (2, 1, 1)
    assert [(each.kernel, each.path, each.matches) for each in capture.snapshots] == [
        ("copies", tmp_path / "k.vksnap", True)
    ]


def test_the_live_views_key_takes_one(environment, tmp_path):
    command = [sys.executable, "-m", "vkpulse", "top", "--capture", "snapshot", "--", *PROGRAM, "endless"]
    with Terminal(command, environment, tmp_path, size=(120, 30)) as terminal:
        terminal.wait_for("Kernels 1/1")
        terminal.press("c")
        terminal.wait_for(r"Wrote endless\.vksnap")
    before, after = counts(tmp_path / "endless.vksnap")
    assert after == before + 1


@pytest.mark.parametrize("package", ["ncnn", "wgpu"])
def test_every_kernel_of_a_real_program_replays_to_its_recorded_output(environment, tmp_path, package):
    if not find_spec(package):
        pytest.skip(f"{package} is not installed; tools/test installs it where it has a wheel")
    command = [sys.executable, ROOT / "tests" / "apps" / f"{package}_program.py"]
    plain = vkpulse("run", "-o", tmp_path / "t.vkp", "--", *command, environment=environment)
    kernels = sum(
        kernel.kind == "dispatch" and kernel.executed > 0 for kernel in api.open_trace(tmp_path / "t.vkp").kernels
    )
    outcome = vkpulse("capture", "snapshot", "--each", "-o", tmp_path / "all", "--", *command, environment=environment)
    assert outcome.status == 0, outcome.output
    assert outcome.output.split()[0] == plain.output.split()[0]
    assert f"{kernels} of {kernels} replay to the recorded output" in outcome.output


def entry(facts, data=b""):
    text = json.dumps(facts).encode()
    return data + text + len(data).to_bytes(8, "little") + len(text).to_bytes(8, "little") + b"VKPLIFT1"


@pytest.mark.parametrize(
    "content",
    [
        b"",
        entry({"variant": 1})[1:],
        entry({"variant": 1})[:-1],
        entry({"variant": "one"}),
        entry({"variant": 1, "refusal": "abc"}),
        entry({"variant": 1, "pieces": [{"space": 1, "start": 0, "size": 9, "before": 0, "after": 0}]}, bytes(8)),
    ],
    ids=["empty", "no start", "no end", "wrong type", "odd hex", "piece outside"],
)
def test_a_damaged_file_from_the_program_gets_one_line(tmp_path, content):
    (tmp_path / "raw").write_bytes(content)
    with pytest.raises(VkpulseError, match="cannot be right"):
        write_lifted(tmp_path / "raw", Kernel("1", "dispatch", 0), tmp_path / "k.vksnap")
