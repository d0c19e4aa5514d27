"""Writes whole programs. The same seed and setting always give the same one."""

from random import Random

from support.generated.lane import Common, Habits, Lane
from support.generated.model import JOIN, SHARED_STORAGE, Program, Submitted
from support.generated.objects import PRIMARY, SECONDARY, SIMULTANEOUS, Kernel
from support.generated.setting import Setting
from support.running import TIMING_MODES

PROGRAMS_PER_PROCESS = 5
"""Starting a driver costs more than several programs, and a later one meets whatever the earlier left in the layer."""


def generate_process(first_seed: int, setting: Setting) -> list[Program]:
    return [
        generate(first_seed + index, setting, is_first=index == 0, is_last=index == PROGRAMS_PER_PROCESS - 1)
        for index in range(PROGRAMS_PER_PROCESS)
    ]


def generate(seed: int, setting: Setting, *, is_first: bool = False, is_last: bool = False) -> Program:
    rng = Random(seed)
    program = Program(setting, threads=rng.choice([1, 1, 2, 3, 4]))
    if is_first and setting.rendering != "none":
        # The interpreter has prepared its image.
        program.submits += 1
        program.run(0, Submitted([]))
    habits = Habits(
        barrier_first=rng.random() < 0.5,
        secondaries=rng.choice([0, 0.3, 1]) * setting.secondaries,
        counters=rng.choice([1, 3, 1 << 30]),
        usage=tuple(rng.choice([0.1, 1, 3]) for _ in range(3)),
    )
    common = Common(Kernel(program.create(0, "kernel", 0) if setting.device != "transfer" else 0, salt=0))
    lanes = common.lanes = [Lane(program, thread, rng, habits, common) for thread in range(program.threads)]
    if is_first and setting.timing == "auto" and rng.random() < 0.7:
        lanes[0].spend_credit()
    _meet(lanes)
    phases = rng.randint(1, 3)
    joins_in = rng.randrange(phases) if is_first and setting.controller == "late" else None
    for phase in range(phases):
        _run_phase(lanes, rng, with_join=phase == joins_in)
    _end(lanes, setting.ending if is_last else "destroy")
    return program


def _run_phase(lanes: list[Lane], rng: Random, *, with_join: bool) -> None:
    """Threads run freely between two meetings. Each waits only for what comes earlier in the script, so none hangs."""
    setting, common = lanes[0].program.setting, lanes[0].common
    if setting.device != "transfer" and rng.random() < 0.5:
        owner = rng.choice(lanes)
        common.recordings += [owner.record(level, SIMULTANEOUS, shared=True) for level in (SECONDARY, PRIMARY)]
        _meet(lanes)
    uses_gates = setting.gates and rng.random() < 0.4
    values = [(lane.submitter.timeline, lane.submitter.value) for lane in lanes if lane.submitter.value]
    for lane in lanes:
        lane.submitter.uses_gates = uses_gates
        lane.submitter.foreign_values = [value for value in values if value[0] != lane.submitter.timeline]

    steps = rng.randint(5, 25)
    joins_at = rng.randrange(steps) if with_join else None
    for step in range(steps):
        lane = rng.choice(lanes)
        if step == joins_at:
            lane.say("ask", JOIN)
        if setting.switches and rng.random() < 0.15:
            lane.say("ask", rng.randrange(len(TIMING_MODES)))
        lane.act()
    _meet(lanes)


def _meet(lanes: list[Lane]) -> None:
    for lane in lanes:
        lane.submitter.open_gate()
        lane.say("meet")


def _end(lanes: list[Lane], ending: str) -> None:
    first, program = lanes[0], lanes[0].program
    for lane in lanes:
        lane.check()
        lane.submitter.finish()
    _meet(lanes)
    program.check(0, SHARED_STORAGE)
    if ending != "destroy":
        first.say(ending)
        return
    for lane in lanes:
        for each in (*lane.pools, lane.shared_pool, *lane.kernels):
            first.say("destroy", each.id)
    first.say("destroy", first.common.tally.id)
    if program.setting.is_modern:
        # lavapipe 22.3 still uses a batch's timelines for a moment after it has signalled the batch's end.
        first.say("wait-for-device")
    for lane in lanes:
        for semaphore in lane.submitter.semaphores:
            first.say("destroy", semaphore)
