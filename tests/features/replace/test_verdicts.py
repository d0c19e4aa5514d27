"""From the trials of a replacement to its verdicts, with times that are known."""

import random

import msgspec
import pytest

from support.records import CHECKED_FIXTURE
from support.synthetic import Synthetic, chain, report_of, text_of
from vkpulse import analyse, open_trace
from vkpulse.substitution.substitutes import Substitute
from vkpulse.trace.tables import Check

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


def add_check(program, shape, variant, outcome, order=7, **fields):
    check = Check("edited.comp", outcome, groups=(8, 1, 1), **fields)
    program.add("Check", msgspec.json.encode(check), order=order, shape=shape, variant=variant)


REPLAYED = {"device": "Dummy GPU", "original": 1000, "replaced": 500, "ratio": 0.5, "interval": (0.4, 0.6)}


def with_one_shape():
    program = Synthetic()
    work = program.work("blur", 1000)
    program.submit(chain(work), 1000)
    return program, work.variant


def test_a_wrong_edit_keeps_its_ratio_and_is_never_called_faster():
    program, variant = with_one_shape()
    add_check(program, 50, variant, "unchecked")
    add_check(program, 50, variant, "wrong", detail="y differs in \x1b[2J", **REPLAYED)
    (result,) = report_of(program)["replacements"]
    assert (result["verdict"], result["ratio"], result["timed_in"]) == ("wrong", 0.5, "replay")
    text = text_of(program)
    assert ("faster" in text, "edited.comp is wrong. Y differs in \\x1b[2J." in text) == (False, True), text


def test_an_edit_whose_outputs_could_not_be_compared_is_faster_only_after_saying_so():
    program, variant = with_one_shape()
    add_check(program, 50, variant, "unchecked", detail="it writes only NaN", **REPLAYED)
    text = " ".join(text_of(program).split())
    assert "edited.comp could not be checked. It writes only NaN. edited.comp is faster than blur on a replay" in text


@pytest.mark.parametrize(("shape", "order", "timed_in"), [(50, 7, "program"), (50, 8, "replay"), (0, 6, "program")])
def test_times_from_the_program_are_preferred_within_the_latest_order(shape, order, timed_in):
    program = with_trials({10: 0.8})
    add_check(program, shape, with_one_shape()[1], "passed", order, **REPLAYED)
    assert [result["timed_in"] for result in report_of(program)["replacements"]] == [timed_in]


def test_a_count_of_applied_executions_that_the_program_could_not_finish_is_a_lower_bound():
    program, variant = with_one_shape()
    add_check(program, 50, variant, "passed", applies=True, **REPLAYED)
    for shape, count in ((50, 2), (50, 4), (51, 1)):
        program.add("Applied", order=7, count=count, shape=shape, check=50, variant=variant)
    assert "applied in at least 5 executions" in " ".join(text_of(program).split())


@pytest.mark.parametrize("notes", [b"", b"null", b'{"name": "e", "outcome": "passed", "ratio": 0}', b"\xff"], ids=len)
def test_a_check_with_foreign_notes_is_left_out(notes):
    program, variant = with_one_shape()
    program.add("Check", notes, shape=1, variant=variant)
    assert report_of(program)["replacements"] == []


def test_a_kernel_s_details_have_each_shape_s_push_constants_and_end_with_the_next_command():
    program = Synthetic()
    works = [
        program.work("blur", 1000 * groups, groups, (groups * 64, 5, step)) for step in (1, 2) for groups in (1, 8)
    ]
    program.submit(chain(*works), 1000)
    lines = text_of(program, kernel="blur").splitlines()
    assert "    push[0]=512 push[1]=5 push[2]=(varies)" in lines
    assert lines[-2] == "Next: vkpulse explain --groups 8 --select blur --keep k.vksnap -- APP"


def test_a_recorded_check_opens_with_its_known_values():
    """Of `run --replace first=edited.comp --apply -- scenarios reuse 6`, with mix.comp as the edit."""
    (device,) = analyse(open_trace(CHECKED_FIXTURE)).devices
    (result,) = [each for kernel in device.kernels for each in kernel.replacements]
    assert (result.check, result.applied, result.applied_is_final, round(result.ratio, 3)) == ("passed", 5, True, 1.058)
