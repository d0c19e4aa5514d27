"""`vkpulse diff` as a user runs it."""

import json

import msgspec
import pytest

import vkpulse
from cli.shell import Shell, error_line
from support.synthetic import Synthetic, chain
from vkpulse.trace.losses import State
from vkpulse.trace.reader import read_trace


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def save(path, takes):
    program, now = Synthetic(), 0
    steps = chain(program.work("blur", takes), program.work("sum", 50_000))
    for _ in range(12):
        now = program.submit(steps, now + 1000)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(program.to_bytes())


@pytest.mark.quiet
def test_a_real_programs_edited_kernel_is_found_slower(shell, programs):
    for name, rounds in (("old.vkp", "300"), ("new.vkp", "30000")):
        options = ("--rounds", rounds, "--dispatches", "3", "--submits", "40")
        assert shell.vkpulse("run", "--timing", "each", "-o", name, "--", programs.workload, *options).returncode == 0
    result = shell.vkpulse("diff", "old.vkp", "new.vkp", "--json", "--fail-above", "50")
    [kernel] = (kernel for kernel in json.loads(result.stdout)["kernels"] if kernel["kind"] == "dispatch")
    assert (result.returncode, kernel["verdict"], kernel["edited"]) == (1, "slower", True)
    assert kernel["count"] == {"old": 123, "new": 123}
    assert kernel["compile_ns"]["new"] > 0


def test_the_status_is_1_only_for_a_regression_above_the_limit(shell):
    save(shell.folder / "old.vkp", 100_000)
    save(shell.folder / "new.vkp", 130_000)
    plain, strict, lenient = (
        shell.vkpulse("diff", "old.vkp", "new.vkp", *options)
        for options in ((), ("--fail-above", "10%", "--markdown"), ("--fail-above", "40"))
    )
    assert [result.returncode for result in (plain, strict, lenient)] == [0, 1, 0]
    assert plain.stdout.startswith("blur is slower: it takes 30% longer.")
    assert plain.stdout.splitlines()[-1].startswith("Next: vkpulse report new.vkp --kernel ")
    assert "| `blur` | 12 | 100 µs | 130 µs | +30% | +30 to +30% | **slower** |" in strict.stdout
    assert strict.stderr == "vkpulse: Surely more than 10% slower: blur.\n"
    too_late = shell.vkpulse("diff", "old.vkp", "new.vkp", "--fail-above", "1", "--from", "9s")
    assert "could not check, so it fails. old.vkp ran no kernel in the chosen phase" in too_late.stderr
    assert too_late.returncode == 1
    assert too_late.stdout.startswith("Neither side ran any kernel in the chosen phase.")


@pytest.mark.parametrize(
    ("how", "script", "reason"),
    [
        ("_exit", 'exec "$@"', None),
        ("return", '"$@"; exit 3', "exited with status 3"),
        ("abort", 'exec "$@"', "was killed by SIGABRT"),
        ("return", '"$@"; true', None),
        ("kill", '"$@"; true', "crashed, was killed or still runs"),
    ],
)
def test_a_real_run_that_ends_badly_fails_the_gate(shell, system_runner, how, script, reason):
    program = system_runner.command(f"ending {how} fence-wait")
    shell.vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", script, "sh", *program)
    trace = shell.folder / "t.vkp"
    assert vkpulse.open_trace(trace).complete
    reasons = vkpulse.diff(trace, trace, fail_above=0.05).gate.unchecked
    assert [reason in line for line in reasons if "a failed run" in line] == ([True] if reason else [])


@pytest.mark.parametrize(("how", "failed"), [("return", False), ("abort", True), ("kill", True)])
def test_the_layer_alone_records_how_a_program_ended(system_runner, how, failed):
    trace = system_runner.profile(f"ending {how} fence-wait", "each", validate=False).trace
    reasons = vkpulse.diff(trace, trace, fail_above=0.05).gate.unchecked
    assert any("a failed run" in line for line in reasons) == failed


@pytest.mark.parametrize(
    ("states", "failure"),
    [
        ([], None),  # an older trace, or one from `record`
        ([(State.DESTROYED_DEVICE, 0)], None),
        ([(State.RUNNING, 0), (State.DESTROYED_DEVICE, 0)], None),
        ([(State.RUNNING, 0), (State.EXITED, 0)], None),
        ([(State.RUNNING, 0), (State.DESTROYED_DEVICE, 0), (State.EXITED, 4)], "process 42 exited with status 4"),
        ([(State.RUNNING, 0)], "process 42 crashed, was killed or still runs"),
    ],
)
def test_only_a_stream_that_records_states_can_tell_of_a_crash(states, failure):
    program = Synthetic()
    program.submit(chain(program.work("blur", 1000)), 1000)
    for state, code in states:
        program.add("ProcessState", pid=42, state=state, code=code)
    assert [text.partition(":")[0] for text in read_trace(program.to_bytes()).failures] == [failure] * bool(failure)


def test_every_form_of_the_result_fails_a_cut_off_trace_for_the_same_reason(shell, monkeypatch):
    save(shell.folder / "old.vkp", 100_000)
    (shell.folder / "new.vkp").write_bytes((shell.folder / "old.vkp").read_bytes()[:-200])
    monkeypatch.chdir(shell.folder)
    result = vkpulse.diff("old.vkp", "new.vkp", fail_above=0.05)
    assert result.gate.finding.startswith("The gate could not check, so it fails. new.vkp lacks a part of its run")
    plain, markdown, as_json = (
        shell.vkpulse("diff", "old.vkp", "new.vkp", "--fail-above", "5", *form)
        for form in ((), ["--markdown"], ["--json"])
    )
    assert [each.returncode for each in (plain, markdown, as_json)] == [1, 1, 1]
    assert plain.stderr == f"vkpulse: {result.gate.finding}\n"
    assert f"**Failed:** `{result.gate.finding}`" in markdown.stdout
    assert json.loads(as_json.stdout) == json.loads(msgspec.json.encode(result))


@pytest.mark.parametrize(
    "sides",
    [("old", "new"), ("old/*.vkp", "new/?.vkp"), ("--old", "old", "--old", "old/0.vkp", "--new", "new")],
    ids=" ".join,
)
def test_several_traces_a_side(shell, sides):
    for side, takes in (("old", 100_000), ("new", 104_000)):
        for number in range(3):
            save(shell.folder / side / f"{number}.vkp", takes + 100 * number)
    found = json.loads(shell.vkpulse("diff", *sides, "--json", "--kernel", "bl*").stdout)
    assert (len(found["old"]), len(found["new"]), found["floor"]) == (3, 3, 0.02)
    assert [(kernel["name"], kernel["verdict"]) for kernel in found["kernels"]] == [("blur", "slower")]


def test_a_glob_that_takes_in_the_other_side_is_pointed_out(shell):
    for name in ("main.vkp", "main-edited.vkp"):
        save(shell.folder / name, 1000)
    result = shell.vkpulse("diff", "main*.vkp", "main-edited.vkp", "--fail-above", "5")
    assert (result.returncode, "main-edited.vkp is on both sides" in result.stderr) == (1, True)
    assert shell.vkpulse("diff", "main.vkp", "main.vkp", "--fail-above", "5").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("a.vkp",), 2, "an old and a new trace"),
        (("a.vkp", "a.vkp", "a.vkp"), 2, "a glob in quotes"),
        (("", "a.vkp"), 2, "name is empty"),
        (("a.vkp", "b.vkp"), 1, "cannot read b.vkp"),
        (("a.vkp", "b*.vkp"), 1, "found no trace in b*.vkp"),
        (("a.vkp", "a.vkp", "--fail-above", "nan"), 2, "not a percentage"),
        (("a.vkp", "a.vkp", "--kernel", "blurr"), 1, "The nearest are: blur"),
    ],
)
def test_bad_input_is_explained(shell, arguments, status, message):
    save(shell.folder / "a.vkp", 1000)
    assert message in error_line(shell.vkpulse("diff", *arguments), status)
