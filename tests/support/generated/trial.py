"""Runs generated programs in one process, and raises AssertionError unless all is as their models say."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from support.generated.checking import assert_every_batch, assert_totals
from support.generated.controlling import Controllers
from support.generated.interpreting import Answers, Controller, Interpreter
from support.generated.model import Program, Submitted, Totals
from support.generated.setting import Setting
from support.running import UNSUPPORTED, Outcome, Runner
from support.sanitizers import has_findings
from vkpulse.target.endpoints import private_endpoint
from vkpulse.trace import open_trace

_TRANSFERS_OF_A_TRIAL = {"vkCmdFillBuffer", "vkCmdCopyBuffer", "vkCmdCopyQueryPoolResults"}


def environment_for(runner: Runner, setting: Setting, *, validate: bool = False) -> dict[str, str]:
    """On lavapipe, the fault layer makes up the queues that a GPU has."""
    # The host reads a transfer queue's queries. lavapipe then waits for idle, so a batch that waits must be held back.
    transfers = setting.device == "transfer"
    wanted = {"many-queues": setting.queues > 1 or transfers, "transfer-only": transfers}
    faults = [fault for fault, is_wanted in wanted.items() if is_wanted and runner.is_lavapipe]
    return runner.environment(validate=validate, faults=faults)


def fit_for_validation(runner: Runner, setting: Setting) -> Setting:
    """Steers clear of the validation layer's own faults."""
    if runner.driver.validation_version < (1, 3, 290):
        # It loses track of suspended passes.
        setting = replace(setting, rendering=setting.rendering.replace("dynamic", "classic"))
    # With or without vkpulse, it may crash when one of several threads signals a waiting batch from the host, and when
    # the program exits with a live device.
    return replace(setting, gates=False, ending=setting.ending.replace("exit", "destroy"))


def run_bare(runner: Runner, programs: list[Program], *, validate: bool = False) -> None:
    _run(runner, programs, environment_for(runner, programs[0].setting, validate=validate), Controller())


def run_profiled(runner: Runner, programs: list[Program], trace: Path, *, validate: bool = False) -> None:
    setting, totals = programs[0].setting, Totals().add(*programs)
    with (
        private_endpoint(environment_for(runner, setting, validate=validate)) as (endpoint, environment),
        Controllers(endpoint) as controllers,
    ):
        environment |= {
            "VKPULSE_OUTPUT": "" if setting.controller == "late" else str(trace),
            "VKPULSE_TIMING": setting.timing,
            "VKPULSE_BUDGET": str(setting.budget),
            "VKPULSE_GEOMETRY": str(int(setting.geometry)),
            "VKPULSE_DRAWS": str(int(setting.draws)),
            "VKPULSE_LINES": str(int(setting.controller == "lines")),
            "VKPULSE_WAIT": "60" if setting.controller in ("early", "lines") else "0",
        }
        if setting.controller == "early":
            controllers.watch()
        if setting.controller == "lines":
            controllers.order_probes("kernel[01]")
        batches = _run(runner, programs, environment, controllers)
        if controllers.feed:
            controllers.await_state("ended")
            controllers.feed.save(streamed := trace.with_suffix(".streamed"))
            assert_totals(open_trace(streamed), totals)
    if setting.controller != "late":
        old_validation = validate and runner.driver.has_old_validation
        assert_every_batch(opened := open_trace(trace), setting, batches, old_validation=old_validation)
        assert_totals(opened, totals)


def assert_ended_well(outcome: Outcome, setting: Setting) -> None:
    if outcome.status == UNSUPPORTED:
        pytest.skip(outcome.output.strip().splitlines()[-1])
    assert outcome.status == 0, f"the program ended with status {outcome.status}\n{outcome.output}"
    if any(complaint.endswith("-state-timeout") for complaint in outcome.complaints):
        pytest.skip("the validation layer lost track of a wait, and says that the fault is its own")
    assert not unexcused_messages(outcome.output, setting), outcome.output
    assert not has_findings(outcome), outcome.output
    assert "vkpulse: " not in outcome.output, outcome.output


def unexcused_messages(output: str, setting: Setting) -> list[str]:
    """The ids of validation's messages, but for two kinds of race between queues."""

    def is_excused(name: str, text: str) -> bool:
        commands = set(re.findall(r"vkCmd\w+", text))
        if setting.queues == 1 or "-RACING-" not in name or not commands:
            return False
        # It takes the program's own atomic additions for a race. The layer adds no dispatch.
        if name.endswith("WRITE-RACING-WRITE") and commands <= {"vkCmdDispatch", "vkCmdDispatchIndirect"}:
            return True
        # A trial's buffers move to another queue once the host has read the mark at its end, which it cannot see.
        return setting.controller == "lines" and commands <= _TRANSFERS_OF_A_TRIAL

    _, *parts = re.split(r"Validation (?:Error|Warning): \[ (\S+) \]", output)
    return [name for name, text in zip(parts[::2], parts[1::2], strict=True) if not is_excused(name, text)]


def _wrong_outputs(answers: Answers, program: Program) -> Iterator[str]:
    for storage in sorted({*answers.outputs, *program.outputs}):
        found, expected = answers.outputs[storage], program.outputs[storage]
        if len(found) != len(expected):
            yield f"storage {storage} was checked {len(found)} times, not {len(expected)}"
        for check, (words, right) in enumerate(zip(found, expected, strict=False)):
            if wrong := [index for index, (word, due) in enumerate(zip(words, right, strict=True)) if word != due]:
                yield (
                    f"storage {storage} at check {check}: {len(wrong)} words from {wrong[0]} to {wrong[-1]}; "
                    f"the first is {words[wrong[0]]}, not {right[wrong[0]]}"
                )


def _run(
    runner: Runner, programs: list[Program], environment: dict[str, str], controller: Controller
) -> dict[int, list[Submitted]]:
    """Returns the model's batches by the id of the thread that submitted them."""
    setting = programs[0].setting
    with Interpreter(runner.programs, setting, environment) as interpreter:
        answers = [interpreter.run(program, controller) for program in programs]
        outcome = interpreter.end(controller)
    assert_ended_well(outcome, setting)
    batches = defaultdict(list)
    for number, (program, answered) in enumerate(zip(programs, answers, strict=True)):
        wrong = "\n".join(_wrong_outputs(answered, program))
        assert not wrong, f"the output of program {number} differs from the model's:\n{wrong}"
        for thread, own in program.batches.items():
            batches[answered.thread_ids[thread]] += own
    return batches
