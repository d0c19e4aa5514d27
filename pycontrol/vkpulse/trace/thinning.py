"""The sums that stand in a trace for the detail that was dropped."""

from typing import Any

import numpy as np

from vkpulse.text import duration, percent
from vkpulse.trace.clock import is_period
from vkpulse.trace.records import Records
from vkpulse.trace.tables import Ints, Thinned, ThinnedSubmits, ThinnedWork, Trace


def read_thinned(
    decoded: dict[str, Any], records: dict[str, Records], kernel_of_record: Ints, gpu_of_device: Ints, origin: int
) -> Thinned | None:
    gaps, submits, work = records["Thinned"].rows, decoded["thinned_submits"], decoded["thinned_work"]
    if not len(gaps):
        return None
    stated = records["Device"].rows["tick_period"].copy().view(np.float32).tolist()
    period = np.array([each if is_period(each) else 0 for each in stated])[records["Kernel"].rows["device"]]
    return Thinned(
        begin=np.maximum(gaps["begin"] - origin, 0),
        end=np.maximum(gaps["end"] - origin, 0),
        unread=gaps["is_unread"] != 0,
        draws=gaps["draws"].astype(np.int64),
        submits=ThinnedSubmits(
            submits["gap"], gpu_of_device[records["Queue"].rows["device"][submits["queue"]]], submits["count"]
        ),
        work=ThinnedWork(
            gap=work["gap"],
            kernel=kernel_of_record[work["kernel"]],
            executions=work["count"],
            amount=work["amount"],
            timed=work["timed"] * (period[work["kernel"]] > 0),
            time=work["ticks"] * period[work["kernel"]],
        ),
    )


def describe_thinning(trace: Trace, *, is_sampled: bool, counts_are_whole: bool) -> list[str]:
    """`is_sampled` says that the file has more detail than was read."""
    if trace.thinned is None or not (summed := ~trace.thinned.unread).any():
        return []
    thinned, submits = trace.thinned, trace.thinned.submits
    dropped = int(submits.calls[summed[submits.gap]].sum())
    part = dropped / max(dropped + int(trace.batches.first_of_call.sum()), 1)
    length = duration((thinned.end - thinned.begin)[summed].sum()) + " of all processes" * (len(trace.processes) > 1)
    return [
        f"The trace was thinned to {'fit into memory' if is_sampled else 'stay within its size limit'}: "
        f"{length} with {dropped:,} submits ({percent(part)}) have only "
        f"sums. Counts of dispatches, passes, copies and submits {'are exact' if counts_are_whole else 'have them'}, "
        "and their totals and busy time include that work. All else, such as medians, shapes, labels and frames, "
        "covers only the rest."
        + " The draws of each pipeline are scaled up from the rest." * bool(trace.draws)
        + " --from and --to read a shorter time in more detail." * is_sampled
    ]
