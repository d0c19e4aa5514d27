"""Which trials --lines reports on. The counters and the times are made up, to be exact."""

import itertools

import numpy as np
import pytest

from support.corpus import EVERYTHING
from support.synthetic import Synthetic, chain
from vkpulse.features.lines.probes.instrument import instrument
from vkpulse.features.lines.probes.plan import Layout, Plan
from vkpulse.features.lines.report import choose_trials
from vkpulse.features.profile.analysis import analyse
from vkpulse.gpu.scramble import scramble_shader
from vkpulse.substitution.substitutes import Substitute

COUNT, TIME, ORIGINAL = 1, 2, 3
ORDERS = itertools.count(7000)  # the analysis remembers its result for an order


def chosen(*turns):
    """Each turn is a version, the groups, a push constant, each block's count and a duration."""
    program, order = Synthetic(), next(ORDERS)
    works = {shape: program.work("blur", 1000, shape[0], shape[1:]) for shape in {turn[1:3] for turn in turns}}
    program.submit(chain(*(works[turn[1:3]] for turn in turns)), 1000)
    kernel = min(work.variant for work in works.values()) - 1
    plans = {
        version: instrument(scramble_shader(), "main", {}, EVERYTHING, measure).plan
        for version, measure in ((COUNT, "both"), (TIME, "time"))
    }
    for version in (COUNT, TIME, ORIGINAL):
        notes = Substitute("probes" if version in plans else "original", b"", plan=plans.get(version, b"")).notes
        program.add("Substitute", notes, order=order, id=version, kernel=kernel)
    for number, (version, groups, push, count, duration) in enumerate(turns):
        counters = b""
        if version in plans:
            layout = Layout(Plan.decode(plans[version]))
            words = np.zeros(layout.bytes // 4, "<u4")
            words[: layout.most : 2] = count
            counters = words.tobytes()
        variant = works[groups, push].variant
        program.add("Trial", counters, substitute=version, variant=variant, execution=number, duration=duration)
    trace = program.trace()
    (result,) = analyse(trace).devices[0].kernels
    choice = choose_trials(trace, result, result.kernel.trials)
    assert result.line_profile.probes.notes[: len(choice.notes)] == choice.notes
    return result.line_profile, [trial.execution for trial in choice.trials], " ".join(choice.notes)


def turns_of(push, count, groups=8, duration=1000):
    return [(version, groups, push, count, duration) for version in (COUNT, TIME, ORIGINAL)]


@pytest.mark.parametrize(("first", "second", "kept"), [(5, 4500, [3, 4, 5]), (4500, 5, [0, 1, 2])])
def test_counts_and_times_are_both_those_of_the_costlier_push_constant(first, second, kept):
    profile, executions, note = chosen(*turns_of(first, first), *turns_of(second, second))
    assert (profile.probes.invocations, executions) == (4500, kept)
    assert "=4500. --push or --nth picks another." in note


def test_times_of_a_push_constant_that_was_never_counted_are_left_out():
    assert chosen(*turns_of(1, 900), (TIME, 8, 2, 0, 10), (ORIGINAL, 8, 2, 0, 10))[1] == [0, 1, 2]


def test_where_the_data_decides_the_work_only_counted_executions_give_times():
    _, executions, note = chosen(*turns_of(1, 10), *turns_of(1, 900))
    assert executions == [3]
    assert note.endswith("the costliest that was counted. --nth picks another.")


@pytest.mark.parametrize("pushes", [[1] * 6, range(6)])
def test_a_push_constant_that_makes_no_difference_loses_no_times(pushes):
    turns = [*turns_of(0, 1000), *turns_of(0, 1020)]
    _, executions, note = chosen(*((*turn[:2], push, *turn[3:]) for turn, push in zip(turns, pushes, strict=True)))
    assert (executions, note) == (list(range(6)), "")


def test_a_compile_in_the_first_execution_does_not_make_its_grid_the_costliest():
    profile, _, note = chosen((COUNT, 1, 0, 64, 10**9), *turns_of(0, 1024, groups=16) * 2)
    assert profile.probes.groups == (16, 1, 1)
    assert "the costliest of 2 grids" in note


def test_time_decides_between_grids_that_both_ran_warm():
    slow, large = turns_of(0, 64, groups=1, duration=9000), turns_of(0, 1024, groups=16)
    assert chosen(*slow * 2, *large * 2)[0].probes.groups == (1, 1, 1)
