"""Holds a trace against the model of its programs."""

from collections import Counter

import numpy as np

from support.cases import PASS
from support.checks import OLD_VALIDATION
from support.generated.model import Submitted, Totals, Work
from support.generated.setting import Setting
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.json_report import report_json
from vkpulse.trace import Trace
from vkpulse.trace.tables import ALONE, NONE, Kernel

_HARMLESS_NOTICES = ("The program kept a command buffer", "Submits in which a shader was replaced")


def assert_totals(trace: Trace, totals: Totals) -> None:
    """What the report says."""
    report = report_json(analyse(trace))
    names = {kernel.id: _name(kernel) for kernel in trace.kernels}
    counts: Counter[str] = Counter()
    for kernel in report["kernels"]:
        counts["draws" if kernel["drawn"] else names[kernel["id"]]] += kernel["count"]
        assert kernel["timed"] <= kernel["count"], f"{kernel['name']} was timed more often than it ran"
    if trace.draws:
        _assert_same("the draws by pipeline", counts.pop("draws"), totals.draws)
    _assert_same("the totals", Totals(counts, report["submits"], report["draws"]), totals)
    _assert_same("the losses", (report["complete"], report["dropped"]), (True, 0))
    shares = sum(kernel["share"] or 0 for kernel in report["kernels"])
    assert shares == 0 or abs(shares - 1) < 1e-3, f"the shares add up to {shares}"


def assert_every_batch(
    trace: Trace, setting: Setting, batches_by_thread_id: dict[int, list[Submitted]], *, old_validation: bool = False
) -> None:
    """Each batch holds the model's work, and what was timed of it is in the model's order."""
    notices = [notice for notice in trace.notices if not notice.startswith(_HARMLESS_NOTICES)]
    assert not [notice for notice in notices if not (old_validation and OLD_VALIDATION in notice)], notices
    sites, layouts, batches, executions = trace.sites, trace.layouts, trace.batches, trace.executions
    work_at = [
        Work(_name(trace.kernels[kernel]), tuple(trace.labels.path(label)), amount)
        for kernel, label, amount in zip(
            *(column.tolist() for column in (sites.kernel, sites.label, sites.amount)), strict=True
        )
    ]
    for thread, expected_batches in batches_by_thread_id.items():
        rows = np.flatnonzero(batches.thread == thread).tolist()
        _assert_same(f"the batches of thread {thread}", len(rows), len(expected_batches))
        for number, (row, batch) in enumerate(zip(rows, expected_batches, strict=True), 1):
            place, expected = f"batch {number} of thread {thread} (row {row})", batch.works
            first = layouts.first_tally[batches.layout[row]]
            held: Counter[Work] = Counter()
            for tally in range(first, first + layouts.tallies[batches.layout[row]]):
                held[work_at[layouts.tally_site[tally]]] += int(layouts.tally_count[tally])
            _assert_same(f"the work of {place}", held, Counter(expected))

            own = np.flatnonzero(executions.batch == row)
            timed = [work_at[site] for site in executions.site[own].tolist()]
            left = iter(expected)
            assert all(work in left for work in timed), f"{place} was timed as {timed}, but is {expected}"
            if _is_timed_in_full(setting, batch) and not (old_validation and batch.repeats):
                _assert_same(f"the timed work of {place}", timed, expected)
            if batches.start[row] != NONE:
                _assert_spans(trace, row, own, place)


def _assert_spans(trace: Trace, row: int, own: np.ndarray, place: str) -> None:
    """A timestamp that is left over from another execution falls outside its batch, or out of order."""
    batches, executions = trace.batches, trace.executions
    slack = trace.gpus[batches.gpu[row]].clock_uncertainty + 100_000
    assert batches.submitted[row] - slack <= batches.start[row] <= batches.end[row], f"{place} ran before its submit"
    assert batches.seen[row] == NONE or batches.end[row] <= batches.seen[row] + slack, f"{place} ran after its wait"
    begins, ends = executions.offset[own], executions.offset[own] + executions.duration[own]
    assert np.all(ends <= batches.end[row] - batches.start[row] + 2), f"work outlasts {place}"
    alone = executions.flags[own] & ALONE != 0
    assert np.all(ends[alone][:-1] <= begins[alone][1:] + 2), f"work that was alone overlaps in {place}"


def _is_timed_in_full(setting: Setting, batch: Submitted) -> bool:
    """docs/limitations.md has the exceptions."""
    may_share_queries = batch.repeats and (setting.queues > 1 or setting.device == "transfer")
    return setting.timing == "each" and not (setting.switches or setting.controller == "lines" or may_share_queries)


def _name(kernel: Kernel) -> str:
    """By its salt, since a Vulkan 1.0 program names nothing."""
    if kernel.kind == "dispatch":
        return f"kernel{int.from_bytes(kernel.specialization.get(0, b''), 'little')}"
    return PASS if kernel.kind == "pass" else kernel.name


def _assert_same(what: str, found: object, expected: object) -> None:
    assert found == expected, f"{what}: the trace has {found}, the model {expected}"
