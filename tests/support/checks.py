"""Assertions about a profile that several kinds of test make."""

from collections import Counter
from itertools import pairwise

from support.cases import PASS, Case
from support.running import Outcome, Profile, Runner

OLD_VALIDATION = "validation layer older than 1.3.284"


def assert_unharmed(profile: Outcome, bare: Outcome) -> None:
    """The program ended alike, with the same output, and validation had nothing new to say."""
    assert bare.checksums, bare.output
    assert (profile.status, profile.checksums) == (bare.status, bare.checksums), profile.output
    assert profile.complaints <= bare.complaints, profile.output


def has_untimed_secondaries(runner: Runner, profile: Profile) -> bool:
    """Whether the layer says that it gave way to an old validation layer."""
    gave_way = any(OLD_VALIDATION in warning for warning in profile.report["warnings"])
    assert runner.driver.has_old_validation or not gave_way
    return gave_way


def assert_counted_exactly(profile: Profile, case: Case) -> None:
    counts: Counter[str] = Counter()
    listed = [kernel for kernel in profile.report["kernels"] if kernel["count"] is not None]
    for kernel in listed:
        counts[_name(kernel["kind"], kernel["name"])] += kernel["count"]
    assert dict(counts) == case.counts
    assert len(listed) == len(case.counts), "one kernel is listed as several"
    assert (profile.report["submits"], profile.report["draws"]) == (case.submits, case.draws)
    assert {
        name: kernel["bytes"] for name, kernel in profile.kernels.items() if kernel["kind"] == "copy"
    } == case.copied
    assert (profile.report["complete"], profile.report["dropped"]) == (True, 0)


def assert_each_execution_has_its_own_span(profile: Profile, case: Case) -> None:
    names = [_name(span.kind, span.name) for span in profile.spans]
    assert dict(Counter(names)) == case.counts
    assert all(span.start_ns <= span.end_ns for span in profile.spans)
    assert len({(span.start_ns, span.end_ns) for span in profile.spans}) == len(names), "two executions share a span"
    if case.one_queue:
        assert names == list(case.work)
        assert [(a, b) for a, b in pairwise(profile.spans) if a.end_ns > b.start_ns] == []


def assert_known_answer(profile: Profile, case: Case, timing: str) -> None:
    """All that must hold for a short run."""
    assert_counted_exactly(profile, case)
    if timing != "barriers":
        assert_each_execution_has_its_own_span(profile, case)
    assert all(kernel["total_ns"] > 0 for kernel in profile.report["kernels"])
    assert abs(sum(kernel["share"] for kernel in profile.report["kernels"]) - 1) < 1e-3
    (device,) = profile.report["devices"]
    assert device["busy_ns"] > 0
    assert device["idle_ns"] >= 0


def _name(kind: str, name: str) -> str:
    return PASS if kind == "pass" else name
