"""The layer alone, with an output, standard streams or settings that are of no use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from faults.injection import lines_of_vkpulse
from faults.stopping import run_stopping
from support.checks import assert_unharmed
from support.running import DEADLINE_SECONDS, run
from target.live import counts, report_of

LONG = "reuse 3000"  # timed in full, its trace is larger than the room that these tests leave
OLD = b"VKPULSE\x1a of yesterday"


def only_line(processes, scenario, *, before=(), **variables):
    outcome = run([*before, *processes.runner.command(scenario)], processes.environment(**variables))
    assert_unharmed(outcome, processes.runner.bare(scenario))
    (line,) = lines_of_vkpulse(outcome)
    return line


def assert_cut_off_but_readable(trace):
    report = report_of(trace)
    assert 0 < counts(report)["first"] < 3000
    assert not report["complete"]
    assert "The trace is cut off: its end is missing." in report["warnings"]


def limited_to(blocks):
    return ["sh", "-c", f'ulimit -f {blocks} && exec "$@"', "sh"]


def test_disk_that_fills_up_leaves_what_came_before(processes, disk):
    line = only_line(
        processes, LONG, before=disk.with_room("160k"), VKPULSE_OUTPUT=disk.path / "t.vkp", VKPULSE_TIMING="each"
    )
    assert line == f"cannot write the trace {disk.path}/t.vkp: No space left on device. The program runs on."
    assert_cut_off_but_readable(disk.kept / "t.vkp")


def test_limit_on_file_size_raises_no_signal(processes):
    assert "File too large" in only_line(
        processes, LONG, before=limited_to(200), VKPULSE_OUTPUT=processes.folder / "t.vkp", VKPULSE_TIMING="each"
    )
    assert_cut_off_but_readable(processes.folder / "t.vkp")


@pytest.mark.parametrize(("state", "cause"), [("full", "No space left"), ("read_only", "Read-only file system")])
def test_disk_that_takes_no_trace_keeps_the_old_one(processes, disk, state, cause):
    (disk.kept / "t.vkp").write_bytes(OLD)
    assert cause in only_line(processes, "single", before=getattr(disk, state)(), VKPULSE_OUTPUT=disk.path / "t.vkp")
    assert disk.files() == {"t.vkp": OLD}


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("absent/t.vkp", "No such file"),
        ("absent/two\nlines\x1b[2J", "two?lines?[2J"),
        (".", "Is a directory"),
        ("pipe", "not a regular file"),
        ("/dev/full", "not a regular file"),
        ("x" * 300, "too long"),
    ],
    ids=["no-folder", "control-characters", "folder", "pipe", "device", "long-name"],
)
def test_unwritable_output(processes, output, cause):
    os.mkfifo(processes.folder / "pipe")
    assert cause in only_line(processes, "single", VKPULSE_OUTPUT=processes.folder / output)


@pytest.mark.parametrize("submits", [1, 3000], ids=["at-exit", "while-growing"])
def test_deleted_output(processes, submits):
    trace = processes.folder / "t.vkp"
    command = processes.runner.command(f"stopping {submits}")
    environment = processes.environment(VKPULSE_OUTPUT=trace, VKPULSE_TIMING="each")
    outcome = run_stopping(command, environment, lambda _: trace.unlink())
    assert_unharmed(outcome, run_stopping(command, processes.runner.environment(), lambda _: None))
    (line,) = lines_of_vkpulse(outcome)
    assert str(trace) in line
    assert "was deleted" in line


def test_renamed_output_is_written_to_its_end(processes):
    trace, moved = processes.folder / "t.vkp", processes.folder / "moved.vkp"
    environment = processes.environment(VKPULSE_OUTPUT=trace)
    outcome = run_stopping(processes.runner.command("stopping 3000"), environment, lambda _: trace.rename(moved))
    assert (outcome.status, lines_of_vkpulse(outcome), counts(report_of(moved))) == (0, [], {"steady": 3001})


def test_old_trace_keeps_its_name_until_a_program_makes_a_device(processes):
    trace = processes.folder / "t.vkp"
    environment = processes.environment(VKPULSE_OUTPUT=trace)
    run(processes.runner.command(LONG), environment)
    old = trace.read_bytes()
    failed = run(processes.runner.command("no-device"), environment)
    assert lines_of_vkpulse(failed) == [f"the program created no Vulkan device, so {trace} is left as it was."]
    assert (failed.status, trace.read_bytes()) == (1, old)

    run(processes.runner.command("single"), environment)
    report = report_of(trace)
    assert (counts(report), report["complete"], len(report["processes"])) == ({"only": 1}, True, 1)
    assert trace.with_suffix(".old.vkp").read_bytes() == old


@pytest.mark.parametrize("closing", ["<&- >&- 2>&-", "2>&-", ">&-"])
def test_closed_streams_stay_closed_and_prints_reach_no_trace_or_socket(processes, closing):
    trace = processes.folder / "t.vkp"
    command = ["sh", "-c", f'exec "$@" {closing}', "sh", *processes.runner.command("stopping 5")]

    def standard_streams(environment):
        found = []

        def look(pid):
            links = [Path(f"/proc/{pid}/fd/{number}") for number in range(3)]
            targets = [str(link.readlink()).partition(":")[0] if link.is_symlink() else None for link in links]
            # The layer's thread may be caught reading a sensor.
            found.extend(None if target and target.startswith(("/proc/", "/sys/")) else target for target in targets)

        assert run_stopping(command, environment | {"MESA_SHADER_CACHE_DISABLE": "true"}, look).status == 0
        return found

    bare = standard_streams(processes.runner.environment())
    assert standard_streams(processes.environment(VKPULSE_OUTPUT=trace, VKPULSE_TIMING="nonsense")) == bare
    assert (counts(report_of(trace)), report_of(trace)["complete"]) == ({"steady": 6}, True)
    assert b"going on" not in trace.read_bytes()


def test_warning_stays_out_of_a_file_that_took_the_place_of_standard_error(processes):
    data = processes.folder / "data"
    code = f"import os, runpy; os.close(2); assert os.open({str(data)!r}, os.O_WRONLY | os.O_CREAT) == 2; "
    code += "runpy.run_module('vkpulse.gpu.probe', run_name='__main__')"
    environment = processes.environment(VKPULSE_TIMING="nonsense", VKPULSE_OUTPUT=processes.folder / "t.vkp")
    assert run([sys.executable, "-c", code, "dispatch"], environment).status == 0
    assert counts(report_of(processes.folder / "t.vkp"))["probe"] == 1
    assert b"vkpulse" not in data.read_bytes()


@pytest.mark.parametrize("stream", ["broken pipe", "log at its limit"])
def test_warning_that_cannot_be_written_raises_no_signal(processes, stream):
    if stream == "broken pipe":
        reader, errors = os.pipe()
        os.close(reader)
    else:
        errors = os.open(processes.folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.ftruncate(errors, 1 << 30)
    processes.callback(os.close, errors)
    command = [*limited_to(1 << 19), *processes.runner.command("single")]
    environment = processes.environment(VKPULSE_TIMING="nonsense")
    assert (
        subprocess.run(command, env=environment, stderr=errors, timeout=DEADLINE_SECONDS, check=False).returncode == 0
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("VKPULSE_TIMING", "Each"),
        *(("VKPULSE_BUDGET", value) for value in ("0", "101", "nan", "1e999", "1,5")),
        *(("VKPULSE_WAIT", value) for value in ("-1", "1e999", "soon")),
        *(("VKPULSE_LISTEN", value) for value in ("on", "ipc://", "ipc://@abstract")),
        *(("VKPULSE_MAX_SIZE", value) for value in ("0", "100K", "1X", "1e999G")),
        ("VKPULSE_CAPTURE", "1"),
        ("VKPULSE_LINES", "blur"),
        ("VKPULSE_ISA", "true"),
        ("VKPULSE_GEOMETRY", "yes"),
        ("VKPULSE_SENSORS", "0"),
    ],
)
def test_nonsense_setting_is_named_and_the_trace_is_whole(processes, name, value):
    trace = processes.folder / "t.vkp"
    assert f"{name} must" in only_line(processes, "single", VKPULSE_OUTPUT=trace, **{name: value})
    assert (counts(report_of(trace)), report_of(trace)["complete"]) == ({"only": 1}, True)


def test_library_that_is_not_there_is_named(processes):
    outcome = run(
        processes.runner.command("single"), processes.environment(VKPULSE_LIBZMQ=processes.folder / "libzmq.so")
    )
    assert_unharmed(outcome, processes.runner.bare("single"))
    assert lines_of_vkpulse(outcome)[0].startswith("VKPULSE_LIBZMQ must")
