"""Sampled runs on a simulated GPU, with each kernel's true share."""

import itertools
import random
from collections import Counter

from support.synthetic import BARRIER, Synthetic, Work

# Overlap sets like those of one layer of llama.cpp as it generates: each kernel, and a likely time alone in ns.
_LAYER = [
    [("rms_norm", 3500)],
    [("mul_mat_q4", 6000), ("mul_mat_q4", 4000), ("mul_mat_q4", 4000)],
    [("rope", 3400), ("rope_f16", 3200), ("set_rows", 3000)],
    [("copy", 2800)],
    [("mul_mat_f16", 7000)],
    [("soft_max", 4000)],
    [("mul_mat_f16", 6000)],
    [("copy", 2900)],
    [("mul_mat_q4", 6100)],
    [("rms_norm", 3500)],
    [("mul_mat_q4", 11_600), ("mul_mat_q4", 11_600)],
    [("swiglu", 3000)],
    [("mul_mat_q4", 11_700)],
]
_OUTPUT = [[("get_rows", 2700)], [("add_rms", 3600)], [("mul_mat_q6", 110_000)]]
_STAMP = 1600
_SETS_IN_SUBMITS = [0, 12, 26, 47, 85, 123, 161, 199, 211]


def language_model(seed, *, tokens=500, opening=14, barriers=28, whole=24, noise=0.03, offsets=False):
    """A second of 16 layers. The numbers of samples are what the budget buys in it at an H200's prices.

    Submits vary in speed by `noise`, timed dispatches by twice that, and attention slows by a fifth on the way. What a
    timestamp adds differs by kernel, by 5%. With `offsets`, each layer has push constants of its own.
    """
    program, chance, truth = Synthetic(), random.Random(seed), Counter()
    sets = [[(*work, layer * offsets) for work in members] for layer in range(16) for members in _LAYER]
    sets += [[(*work, 0) for work in members] for members in _OUTPUT]
    distinct = sorted({work for members in sets for work in members})
    variants = {work: program.work(work[0], 0, groups=work[1], push=work[2:]).variant for work in distinct}
    uneven = {name: chance.gauss(0, 0.05 * _STAMP) for name, _, _ in distinct}
    submits = [sets[begin:end] for begin, end in itertools.pairwise(_SETS_IN_SUBMITS)]

    total = tokens * len(submits)
    timings = {
        first + index: "whole" for first in chance.sample(range(opening, total - 4), whole // 4) for index in range(4)
    }
    timings |= dict.fromkeys(chance.sample(range(opening, total), barriers), "barriers")
    timings |= dict.fromkeys(range(opening), "each")

    def recorded(submit, growth, spread, stamped=False):
        steps, spans = [], Counter()
        for members in submits[submit]:
            factor = (growth if members[0][0] in ("mul_mat_f16", "soft_max") else 1) * chance.gauss(1, spread)
            added = uneven[members[0][0]] * stamped
            steps += [*(Work(variants[work], round(work[1] * factor + added)) for work in members), BARRIER]
            times = [time for _, time, _ in members]
            for name, time, _ in members:
                spans[name] += factor * max(times) * time / sum(times)
        return steps, spans

    now, usual = 0, {}
    for index in range(total):
        content = index % len(submits), 1 + 0.05 * (5 * index // total)
        if content not in usual:
            usual[content] = recorded(*content, 0)
        timing = timings.get(index)
        steps, spans = recorded(*content, 2 * noise, timing != "whole") if timing else usual[content]
        # What is not timed varies too little in all to be worth drawing.
        speed = 1 / chance.gauss(1, noise) if timing else 1
        for name, time in spans.items():
            truth[name] += time / speed
        seen_after = 5000 if content[0] == len(submits) - 1 else None
        now = program.submit(steps, now + 10_000, timing=timing, stamp=_STAMP, speed=speed, seen_after=seen_after)
    return program, truth


def varying_submits(seed, *, submits=400, timed=0.15, noise=0.4, late=0.0, waits=True):
    """Three kernels of about a millisecond in a submit each, whose times depend on data.

    If the program `waits`, it does so for each, and with the chance `late` wakes up about half a millisecond late.
    """
    program, chance, truth = Synthetic(), random.Random(seed), Counter()
    kernels = {name: program.work(name, takes) for name, takes in [("a", 1_000_000), ("b", 2_000_000), ("c", 600_000)]}
    now = 0
    for index, (name, work) in zip(range(submits), itertools.cycle(kernels.items())):
        speed = chance.lognormvariate(0, noise)
        truth[name] += work.takes / speed
        timing = "each" if index < 9 else "whole" if chance.random() < timed else None
        waking = 20_000 + round(chance.expovariate(1 / (500_000 if chance.random() < late else 10_000)))
        # A timed submit takes longer to come back.
        waking += 15_000 * bool(timing)
        now = program.submit([work], now, timing=timing, speed=speed, seen_after=waking if waits else None)
        now += waking + 10_000
    return program, truth
