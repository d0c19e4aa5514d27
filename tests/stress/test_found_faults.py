"""Faults that generated programs found, each in a script that shows it every time."""

import time

import pytest

from support.generated.interpreting import Controller, Interpreter
from support.generated.model import Program
from support.generated.objects import PRIMARY, SECONDARY, SIMULTANEOUS
from support.generated.setting import Setting
from support.generated.trial import assert_ended_well, environment_for
from vkpulse.target.environment import profiling_environment
from vkpulse.trace import open_trace


class SlowController(Controller):
    def serve(self, request):
        time.sleep(0.1)


def timed_in_full(runner, program):
    program.say(0, "wait-for-device")
    program.say(0, "exit")
    path = runner.new_trace()
    environment = profiling_environment(environment_for(runner, program.setting))
    environment |= {"VKPULSE_OUTPUT": str(path), "VKPULSE_TIMING": "each"}
    with Interpreter(runner.programs, program.setting, environment) as interpreter:
        interpreter.run(program, SlowController())
        assert_ended_well(interpreter.end(Controller()), program.setting)
    return open_trace(path)


@pytest.mark.parametrize("kind", ["fence", "value"])
def test_batch_that_ends_just_after_a_wait_for_any_is_not_seen_before_its_end(system_runner, kind):
    """On its pretended transfer queue, lavapipe holds the layer up until the long batch has ended too."""
    program = Program(Setting(device="transfer"), threads=1)
    pool, awaited = program.create(0, "pool", 0), []
    for fills in (1, 2000):
        buffer = program.create(0, "allocate", pool, 0)
        fence, timeline = program.create(0, "fence"), program.create(0, "semaphore", 1)
        program.say(0, "begin", buffer, 0)
        program.say(0, "many-fills", buffer, 0, fills)
        program.say(0, "end", buffer)
        program.say(0, "batch")
        program.say(0, "run", buffer)
        program.say(0, "signal", timeline, 1)
        program.say(0, "submit", 0, fence, 1)
        awaited += [fence] if kind == "fence" else [timeline, 1]
    program.say(0, f"wait-for-any-{kind}", *awaited)

    trace = timed_in_full(system_runner, program)
    assert (trace.notices, trace.batches.timed.tolist()) == ([], [1, 2000])
    assert all(trace.batches.end <= trace.batches.seen)


def test_host_resets_no_query_of_a_batch_that_may_be_pending_though_its_results_have_come(system_runner):
    program = Program(Setting(device="transfer"), threads=1)
    buffer = program.create(0, "allocate", program.create(0, "pool", 0), 0)
    program.say(0, "begin", buffer, SIMULTANEOUS)
    program.say(0, "many-fills", buffer, 0, 3)
    program.say(0, "end", buffer)
    for then in ("ask", "wait-for-queue", "wait-for-queue"):
        program.say(0, "batch")
        program.say(0, "run", buffer)
        program.say(0, "submit", 0, 0, 1)
        program.say(0, then, 0)

    assert timed_in_full(system_runner, program).batches.timed.tolist() == [3, 0, 3]


def test_second_queue_gets_a_secondarys_timestamps_only_once_the_first_has_ended(system_runner):
    program = Program(Setting(queues=2), threads=1)
    pool = program.create(0, "pool", 0)
    primary, secondary = (program.create(0, "allocate", pool, level) for level in (PRIMARY, SECONDARY))
    program.say(0, "begin", secondary, SIMULTANEOUS)
    program.say(0, "many-fills", secondary, 0, 3)
    program.say(0, "end", secondary)
    program.say(0, "begin", primary, SIMULTANEOUS)
    program.say(0, "execute", primary, secondary)
    program.say(0, "end", primary)
    for queue, then in ((0, "ask"), (1, "wait-for-device"), (1, "wait-for-device")):
        program.say(0, "batch")
        program.say(0, "run", primary)
        program.say(0, "submit", queue, 0, 1)
        program.say(0, then, 0)

    batches = timed_in_full(system_runner, program).batches
    assert batches.timed[batches.submitted.argsort()].tolist() == [3, 0, 3]
