"""`run`, `record`, `top` and `export`, with a disk or standard streams that are of no use."""

import shlex
import signal
import sys

import pytest

from faults.injection import lines_of_vkpulse
from faults.stopping import run_stopping
from live.terminal import Terminal
from support.running import run
from target.live import counts, executed, finish, report_of, until
from vkpulse.target.feed import Feed
from vkpulse.trace import read_trace

VKPULSE = [sys.executable, "-m", "vkpulse"]
OLD = b"VKPULSE\x1a of yesterday"
OLD_EXPORTS = {
    "out.csv": b"a,b",
    "out.html": b"<p>",
    "out.pftrace": b"\n\0",
    "out.parquet": b"PAR1",
    "out.spv": b"\3\2#\7",
}
ENDLESS = "service 5 1000000"
# Without the privilege, root too has to heed a file's mode.
UNPRIVILEGED = ["unshare", "--user"]


def vkpulse(processes, *arguments, before=(), **variables):
    return run([*before, *VKPULSE, *arguments], processes.environment(VKPULSE=None, **variables))


def redirected(how):
    return ["sh", "-c", f'exec "$@" {how}', "sh"]


def failure(outcome):
    assert (outcome.status, len(outcome.output.splitlines())) == (1, 1), outcome.output
    return lines_of_vkpulse(outcome)[0]


@pytest.fixture(scope="module")
def trace(system_runner):
    return system_runner.profile("reuse", "each").trace


def test_run_with_an_output_needs_no_room_in_the_temporary_folder(processes, disk):
    trace, long = processes.folder / "t.vkp", processes.runner.command("reuse 3000")
    outcome = vkpulse(processes, "run", "-o", trace, "--", *long, before=disk.full(), TMPDIR=disk.path)
    assert (outcome.status, lines_of_vkpulse(outcome), report_of(trace)["complete"]) == (0, [], True)


def test_run_reports_what_fitted_into_the_temporary_folder(processes, disk):
    long = processes.runner.command("reuse 3000")
    outcome = vkpulse(
        processes, "run", "--timing", "each", "--", *long, before=disk.with_room("160k"), TMPDIR=disk.path
    )
    assert (outcome.status, outcome.checksums) == (0, processes.runner.bare("reuse 3000").checksums), outcome.output
    assert "No space left on device" in lines_of_vkpulse(outcome)[0]
    assert "This trace is incomplete" in outcome.output


def test_run_onto_a_full_disk_keeps_the_old_trace(processes, disk):
    (disk.kept / "t.vkp").write_bytes(OLD)
    outcome = vkpulse(
        processes, "run", "-o", disk.path / "t.vkp", *processes.runner.command("single"), before=disk.full()
    )
    assert (outcome.status, outcome.checksums) == (1, processes.runner.bare("single").checksums)
    from_the_layer, from_run = lines_of_vkpulse(outcome)
    assert "No space left on device" in from_the_layer
    assert from_run == f"the trace could not be written to {disk.path}. Give -o another path."
    assert disk.files() == {"t.vkp": OLD}


def test_run_without_room_to_join_its_processes_leaves_them_readable(processes, disk):
    script = "; ".join([shlex.join(processes.runner.command("reuse 1500"))] * 3)
    arguments = ["run", "-o", disk.path / "t.vkp", "--", "sh", "-c", script]
    size = 3 * processes.runner.profile("reuse 1500", "each").trace.stat().st_size
    outcome = vkpulse(processes, *arguments, before=disk.with_room(str(size * 3 // 2)), VKPULSE_TIMING="each")
    assert lines_of_vkpulse(outcome) == [
        f"cannot write the trace to {disk.path}/t.vkp: No space left on device. "
        f"Each process's own trace is kept in {disk.path}/t.vkp.vkpulse-parts."
    ]
    assert (outcome.status, counts(report_of(disk.kept / "t.vkp"))["first"]) == (1, 4500)


@pytest.mark.parametrize("victim", ['"$TMPDIR"/vkpulse-*', '"$TMPDIR"/vkpulse-*/*'], ids=["folder", "file"])
def test_run_says_when_the_program_deleted_its_trace(processes, victim):
    script = f"{shlex.join(processes.runner.command('single'))} >/dev/null 2>&1; rm -r {victim}"
    outcome = vkpulse(processes, "run", "--", "sh", "-c", script, TMPDIR=processes.folder)
    assert failure(outcome).startswith(f"the trace was deleted from {processes.folder}.")


def test_run_of_a_program_that_makes_no_device_keeps_the_old_trace(processes):
    (old := processes.folder / "t.vkp").write_bytes(OLD)
    outcome = vkpulse(processes, "run", "-o", old, "--", *processes.runner.command("no-device"))
    assert (outcome.status, old.read_bytes()) == (1, OLD)
    assert lines_of_vkpulse(outcome)[0].endswith(f"created no Vulkan device, so {old} is left as it was.")


@pytest.mark.parametrize("streams", ["<&- >&- 2>&-", "2>/dev/full"])
def test_run_keeps_the_status_and_the_trace_without_a_place_for_the_report(processes, streams):
    script = f"{shlex.join(processes.runner.command('single'))}; exit 5"
    outcome = vkpulse(
        processes, "run", "-o", processes.folder / "t.vkp", "--", "sh", "-c", script, before=redirected(streams)
    )
    assert (outcome.status, counts(report_of(processes.folder / "t.vkp"))) == (5, {"only": 1})


def test_run_passes_on_the_layers_line_about_a_setting(processes):
    outcome = vkpulse(
        processes, "run", "-o", processes.folder / "t.vkp", *processes.runner.command("single"), VKPULSE_BUDGET="x"
    )
    assert (outcome.status, [line.split()[0] for line in lines_of_vkpulse(outcome)]) == (0, ["VKPULSE_BUDGET"])


@pytest.mark.parametrize("verb", ["record", "run"])
def test_trace_that_a_program_is_writing_is_not_taken_from_it(processes, verb):
    trace = processes.folder / "t.vkp"

    def try_to_take_it(_):
        what = ["--connect", processes.endpoint] if verb == "record" else ["true"]
        assert "another process is writing it" in failure(vkpulse(processes, verb, "-o", trace, *what))

    outcome = run_stopping(
        processes.runner.command("stopping 5"), processes.environment(VKPULSE_OUTPUT=trace), try_to_take_it
    )
    assert (outcome.status, counts(report_of(trace))) == (0, {"steady": 6})


def record(processes, output, *options, before=()):
    """Of a program that has to outlive it."""
    program = processes.start(processes.runner.command(ENDLESS), VKPULSE_TIMING="each")
    outcome = vkpulse(processes, "record", "--connect", processes.endpoint, "-o", output, *options, before=before)
    assert program.poll() is None
    return outcome


def test_record_onto_a_full_disk_keeps_the_old_trace(processes, disk):
    (disk.kept / "t.vkp").write_bytes(OLD)
    outcome = record(processes, disk.path / "t.vkp", before=disk.full())
    assert lines_of_vkpulse(outcome)[-1].endswith("t.vkp: No space left on device. Nothing was recorded.")
    assert (outcome.status, disk.files()) == (1, {"t.vkp": OLD})


def test_record_onto_a_disk_that_fills_up_keeps_what_came_before(processes, disk):
    outcome = record(processes, disk.path / "t.vkp", before=disk.with_room("64k"))
    assert lines_of_vkpulse(outcome)[-1].endswith("t.vkp: No space left on device. It holds what came before.")
    assert (outcome.status, list(disk.files())) == (1, ["t.vkp"])
    assert counts(report_of(disk.kept / "t.vkp"))["infer"] > 0


def test_record_notices_that_its_trace_was_deleted(processes):
    trace = processes.folder / "t.vkp"
    program = processes.start(processes.runner.command(ENDLESS))
    recorder = processes.vkpulse("record", "--connect", processes.endpoint, "-o", trace)
    until(trace.exists)
    trace.unlink()
    assert finish(recorder, 1).splitlines()[-1].startswith(f"vkpulse: {trace} was deleted")
    assert program.poll() is None


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_only_a_whole_recording_claims_exact_counts(processes, ending):
    trace = processes.folder / "t.vkp"
    program = processes.start(processes.runner.command(ENDLESS))
    with Feed(processes.endpoint) as feed:  # so that the recording lacks the start
        until(lambda: feed.generation and any(executed(feed).values()), feed)
    recorder = processes.vkpulse("record", "--connect", processes.endpoint, "-o", trace)
    until(lambda: trace.exists() and counts(report_of(trace)))
    recorder.send_signal(ending)
    recorder.wait()
    program.kill()

    def claims(data):
        read = read_trace(data)
        return read.complete, "exact" in " ".join(read.notices)

    data = trace.read_bytes()
    assert claims(data) == (ending == signal.SIGINT,) * 2
    assert {claims(data[:size]) for size in range(len(data) - 1, 24, -len(data) // 40)} == {(False, False)}


def test_record_stops_when_its_trace_is_truncated(processes):
    trace = processes.folder / "t.vkp"
    processes.start(processes.runner.command(ENDLESS))
    recorder = processes.vkpulse("record", "--connect", processes.endpoint, "-o", trace)
    until(trace.exists)
    until(lambda: trace.write_bytes(b"") or recorder.poll() is not None)
    assert "was changed from outside" in finish(recorder, 1)


def test_record_with_closed_streams_gives_their_numbers_to_nothing(processes):
    trace = processes.folder / "t.vkp"
    processes.start(processes.runner.command(ENDLESS))
    arguments = ["record", "--connect", processes.endpoint, "-o", trace]
    recorder = processes.start([*redirected("<&- >&- 2>&-"), *VKPULSE, *arguments], VKPULSE=None)
    until(lambda: trace.exists() and counts(report_of(trace)))
    assert [str(trace.joinpath(f"/proc/{recorder.pid}/fd/{n}").readlink()) for n in range(3)] == ["/dev/null"] * 3
    recorder.send_signal(signal.SIGINT)
    finish(recorder)
    assert report_of(trace)["complete"]


@pytest.mark.parametrize("name", OLD_EXPORTS)
def test_export_onto_a_full_disk_keeps_the_old_file(processes, disk, trace, name):
    if name.endswith("parquet"):
        pytest.importorskip("pyarrow")
    (disk.kept / name).write_bytes(OLD_EXPORTS[name])
    kernel = ["--kernel", "first"] if name.endswith("spv") else []
    outcome = vkpulse(processes, "export", trace, "-o", disk.path / name, *kernel, before=disk.full())
    assert failure(outcome) == f"cannot write {disk.path / name}: No space left on device."
    assert disk.files() == {name: OLD_EXPORTS[name]}


@pytest.mark.parametrize("verb", ["export", "run", "record"])
def test_protected_file_is_not_replaced(processes, trace, verb):
    if run([*UNPRIVILEGED, "true"]).status != 0:
        pytest.skip("this machine allows no user namespace")
    old = OLD_EXPORTS["out.csv"] if verb == "export" else OLD
    (protected := processes.folder / "out.csv").write_bytes(old)
    protected.chmod(0o444)
    what = {"export": [trace], "run": ["true"], "record": ["--connect", processes.endpoint]}[verb]
    assert "Permission denied" in failure(vkpulse(processes, verb, "-o", protected, *what, before=UNPRIVILEGED))
    assert protected.read_bytes() == old


def test_export_needs_no_standard_stream(processes, trace):
    outcome = vkpulse(processes, "export", trace, "-o", processes.folder / "out.csv", before=redirected("<&- >&- 2>&-"))
    assert (outcome.status, len((processes.folder / "out.csv").read_text().splitlines())) == (0, 41)


@pytest.mark.parametrize(("streams", "cause"), [(">&-", "standard output is closed"), (">/dev/full", "No space left")])
@pytest.mark.parametrize("verb", ["top", "report --json"])
def test_result_that_cannot_be_printed_is_a_failure(processes, trace, verb, streams, cause):
    assert cause in failure(vkpulse(processes, *verb.split(), trace, before=redirected(streams)))


def test_top_with_closed_streams_launches_nothing(processes):
    outcome = vkpulse(processes, "top", "--", "touch", processes.folder / "started", before=redirected("<&- >&-"))
    assert "needs a terminal" in failure(outcome)
    assert not (processes.folder / "started").exists()


def test_top_goes_on_when_it_cannot_save(processes, disk):
    (disk.kept / "t.vkp").write_bytes(OLD)
    program = processes.start(processes.runner.command(ENDLESS))
    command = [*disk.full(), *VKPULSE, "top", "--connect", processes.endpoint]
    with Terminal(command, processes.environment(VKPULSE=None), processes.folder, size=(140, 30)) as terminal:
        terminal.wait_for("infer")
        terminal.press("w")
        terminal.wait_for("Save trace as")
        terminal.press("\x15")
        until(lambda: terminal.read(0.1) and "vkpulse-2" not in terminal.text)
        terminal.press(f"{disk.path}/t.vkp")
        terminal.wait_for("disk/t.vkp")
        terminal.press("\r")
        terminal.wait_for("Enter again")
        terminal.press("\r")
        terminal.wait_for("cannot write .*t.vkp: No space left on device")
        terminal.press("q")
        assert terminal.status() == 0
    assert (program.poll(), disk.files()) == (None, {"t.vkp": OLD})
