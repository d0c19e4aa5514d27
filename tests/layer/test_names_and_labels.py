"""Names and labels come from the program, and are only ever text."""

import csv
import json

import pytest

from support.checks import assert_unharmed
from support.running import Profile, Runner, vkpulse
from vkpulse.trace import open_trace

HOSTILE_WORDS = ("markup", "escape", "formula", "utf8", "script", "quote", "format", "longggg")


@pytest.fixture(scope="module")
def hostile(system_runner: Runner) -> Profile:
    return system_runner.profile("hostile-names", "each")


@pytest.fixture(scope="module")
def labelled(system_runner: Runner) -> Profile:
    return system_runner.profile("labels", "each")


def test_hostile_names_each_keep_their_kernel(runner: Runner, timing: str) -> None:
    profile = runner.profile("hostile-names", timing, validate=True)
    assert_unharmed(profile, runner.bare("hostile-names", validate=True))
    for word in HOSTILE_WORDS:
        assert [count for name, count in profile.counts.items() if word in name] == [1], word
    json.dumps(profile.report, ensure_ascii=False).encode()


def test_terminal_report_shows_markup_and_sends_no_escapes(hostile: Profile) -> None:
    shown = vkpulse("report", hostile.trace, "--all")
    assert shown.status == 0, shown.output
    assert "[bold red]markup" in shown.output
    assert not {"\x1b", "\x07"} & set(shown.output)


def test_csv_has_one_row_a_name_and_no_formula(hostile: Profile) -> None:
    assert len(hostile.spans) == len(HOSTILE_WORDS)
    with hostile.trace.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        assert [cell for row in csv.reader(file) for cell in row if cell.startswith("=")] == []


@pytest.mark.parametrize(
    ("label", "kernels"),
    [
        ("frame", {"in_outer", "in_inner", "in_secondary", "in_spanning"}),
        ("outer", {"in_outer", "in_inner", "in_secondary"}),
        ("inner", {"in_inner", "in_secondary"}),
        ("spanning", {"in_spanning"}),
        ("unclosed", {"in_unclosed"}),
    ],
)
def test_label_picks_the_work_inside_it(labelled: Profile, label: str, kernels: set[str]) -> None:
    shown = vkpulse("report", labelled.trace, "--label", label, "--json")
    assert shown.status == 0, shown.output
    assert {kernel["name"] for kernel in json.loads(shown.output)["kernels"]} == kernels


def test_labels_too_deep_to_keep_do_not_close_the_outer_ones(system_runner: Runner) -> None:
    trace = open_trace(system_runner.profile("deep-labels", "each").trace)
    sites = zip(trace.sites.kernel, trace.sites.label, strict=True)
    assert {trace.kernels[kernel].name: trace.labels.path(label) for kernel, label in sites} == {
        "deepest": [f"level{level}" for level in (*range(31), 49)],
        "shallow": ["level0", "level1"],
    }


def test_passes_beyond_the_bound_are_counted_and_get_a_notice(system_runner: Runner) -> None:
    trace = open_trace(system_runner.profile("labelled-passes 1030", "auto").trace)
    assert sorted(kernel.executed for kernel in trace.kernels if kernel.kind == "pass") == [1] * 1024 + [6]
    assert any("not told apart by label" in notice for notice in trace.notices)
