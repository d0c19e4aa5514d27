"""Writes whole programs. The same seed and setting always give the same one."""

from random import Random

from support.generated.model import JOIN, SHARED_STORAGE, Program, Submitted
from support.generated.objects import PRIMARY, SECONDARY, SIMULTANEOUS, Kernel
from support.generated.setting import Setting
from support.generated.worker import Common, Preferences, Worker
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
    preferences = Preferences(
        barrier_first=rng.random() < 0.5,
        secondaries=rng.choice([0, 0.3, 1]) * setting.secondaries,
        counters=rng.choice([1, 3, 1 << 30]),
        usage=tuple(rng.choice([0.1, 1, 3]) for _ in range(3)),
    )
    common = Common(Kernel(program.create(0, "kernel", 0) if setting.device != "transfer" else 0, salt=0))
    workers = common.workers = [Worker(program, thread, rng, preferences, common) for thread in range(program.threads)]
    if is_first and setting.timing == "auto" and rng.random() < 0.7:
        workers[0].spend_credit()
    _meet(workers)
    phases = rng.randint(1, 3)
    joins_in = rng.randrange(phases) if is_first and setting.controller == "late" else None
    for phase in range(phases):
        _run_phase(workers, rng, with_join=phase == joins_in)
    _end(workers, setting.ending if is_last else "destroy")
    return program


def _run_phase(workers: list[Worker], rng: Random, *, with_join: bool) -> None:
    """Threads run freely between two meetings. Each waits only for what comes earlier in the script, so none hangs."""
    setting, common = workers[0].program.setting, workers[0].common
    if setting.device != "transfer" and rng.random() < 0.5:
        owner = rng.choice(workers)
        common.recordings += [owner.record(level, SIMULTANEOUS, shared=True) for level in (SECONDARY, PRIMARY)]
        _meet(workers)
    uses_gates = setting.gates and rng.random() < 0.4
    values = [(worker.submitter.timeline, worker.submitter.value) for worker in workers if worker.submitter.value]
    for worker in workers:
        worker.submitter.uses_gates = uses_gates
        worker.submitter.foreign_values = [value for value in values if value[0] != worker.submitter.timeline]

    steps = rng.randint(5, 25)
    joins_at = rng.randrange(steps) if with_join else None
    for step in range(steps):
        worker = rng.choice(workers)
        if step == joins_at:
            worker.say("ask", JOIN)
        if setting.switches and rng.random() < 0.15:
            worker.say("ask", rng.randrange(len(TIMING_MODES)))
        worker.act()
    _meet(workers)


def _meet(workers: list[Worker]) -> None:
    for worker in workers:
        worker.submitter.open_gate()
        worker.say("meet")


def _end(workers: list[Worker], ending: str) -> None:
    first, program = workers[0], workers[0].program
    for worker in workers:
        worker.check()
        worker.submitter.finish()
    _meet(workers)
    program.check(0, SHARED_STORAGE)
    if ending != "destroy":
        first.say(ending)
        return
    for worker in workers:
        for each in (*worker.pools, worker.shared_pool, *worker.kernels):
            first.say("destroy", each.id)
    first.say("destroy", first.common.tally.id)
    if program.setting.is_modern:
        # lavapipe 22.3 still uses a batch's timelines for a moment after it has signalled the batch's end.
        first.say("wait-for-device")
    for worker in workers:
        for semaphore in worker.submitter.semaphores:
            first.say("destroy", semaphore)
