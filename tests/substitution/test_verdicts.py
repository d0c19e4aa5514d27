"""From the trials of a replacement to its verdicts, with times that are known."""

import random

import pytest

from support.synthetic import Synthetic, chain, report_of, text_of
from vkpulse.substitution.substitutes import Substitute

ORIGINAL, EDITED = 1, 2


def with_trials(ratios, rounds=40, drift=0.0, name="edited.comp", stall=0):
    """For each value of a push constant, by which the original's time grows, the replacement's ratio."""
    program, chance = Synthetic(), random.Random(1)
    works = {size: program.work("blur", 1000 * size, push=(size,)) for size in ratios}
    program.submit(chain(*works.values()), 1000)
    kernel = min(work.variant for work in works.values()) - 1
    for id_, role in ((ORIGINAL, "original"), (EDITED, "replacement")):
        program.add("Substitute", Substitute(role, b"", name=name).notes, order=7, id=id_, kernel=kernel)
        program.add("Trial", substitute=id_, variant=kernel + 1, duration=10**9)  # it compiles
    for turn in range(rounds):
        for size, work in works.items():
            for id_ in chance.sample([ORIGINAL, EDITED], 2):
                time = work.takes * (ratios[size] if id_ == EDITED else 1) * (1 + drift * turn) * chance.gauss(1, 0.003)
                time += stall * (turn % 5 == 0)
                program.add("Trial", substitute=id_, variant=work.variant, duration=round(time))
    return program


@pytest.mark.parametrize("drift", [0, 0.02])
def test_each_shape_gets_its_own_verdict_the_costliest_first(drift):
    program = with_trials({10: 1.0, 1000: 0.8, 100: 1.05}, drift=drift)
    results = report_of(program)["replacements"]
    assert [result["verdict"] for result in results] == ["faster", "slower", "same"]
    assert [result["ratio"] for result in results] == pytest.approx([0.8, 1.05, 1.0], abs=0.004)
    assert [result["count"] for result in results] == [80, 80, 80]
    finding = " ".join(text_of(program).split())
    assert "edited.comp is faster than blur at its costliest shape" in finding
    assert "it takes 20% less time. It is slower at 1 of the other shapes." in finding


def test_a_few_interrupted_executions_do_not_merge_unlike_shapes():
    results = report_of(with_trials({400: 0.8, 100: 1.25}, stall=10_000_000))["replacements"]
    assert [result["ratio"] for result in results] == pytest.approx([0.8, 1.25], abs=0.01)


def test_too_few_turns_give_no_verdict():
    program = with_trials({10: 0.5}, rounds=1)
    (result,) = report_of(program)["replacements"]
    assert (result["verdict"], result["ratio_interval"]) == ("unclear", None)
    assert "ran too seldom" in text_of(program)


def test_the_replacements_name_stays_text():
    assert "\\x1b[2J" in text_of(with_trials({10: 1.0}, name="\x1b[2J"))


@pytest.mark.parametrize("notes", [b"", b"[]", b'{"role": "other", "name": ""}', b"[" * 100_000], ids=len)
def test_trials_of_a_substitute_with_foreign_notes_are_left_out(notes):
    program = Synthetic()
    work = program.work("blur", 1000)
    program.submit(chain(work), 1000)
    program.add("Substitute", notes, id=1, kernel=work.variant - 1)
    program.add("Trial", substitute=1, variant=work.variant, duration=5)
    assert report_of(program)["replacements"] == []
