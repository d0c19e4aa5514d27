"""One row for each timed execution, in the order of their start."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vkpulse.files import replacing
from vkpulse.reports.text import printable
from vkpulse.trace.tables import ALONE, EXACT, NONE, Trace

COLUMNS = (
    "kind", "name", "start_ns", "end_ns", "duration_ns", "alone", "submit", "device", "pid", "queue",
    "kernel_id", "label", "groups_x", "groups_y", "groups_z", "bytes", "draws",
)  # fmt: skip
_ROWS_AT_ONCE = 100_000


def write_csv(trace: Trace, path: Path) -> None:
    executions, batches = trace.executions, trace.batches
    start = batches.start[executions.batch] + executions.offset
    order = np.argsort(start, kind="stable")
    submit = np.cumsum(batches.first_of_call)
    sites = {site: _site_cells(trace, site) for site in np.unique(executions.site).tolist()}
    queues = [
        _joined(
            [
                _as_text(trace.gpus[queue.gpu].name),
                "" if queue.process == NONE else trace.processes[queue.process].pid,
                row,
            ]
        )
        for row, queue in enumerate(trace.queues)
    ]
    with replacing(path) as file:
        file.write(f"{_joined(COLUMNS)}\n".encode())
        for first in range(0, len(order), _ROWS_AT_ONCE):
            rows = order[first : first + _ROWS_AT_ONCE]
            batch = executions.batch[rows]
            columns = (
                executions.site[rows], start[rows], executions.duration[rows], executions.flags[rows] & ALONE,
                submit[batch], batches.queue[batch],
            )  # fmt: skip
            lines = (
                f"{sites[site][0]},{began},{began + took},{took},{alone},{call},{queues[queue]},{sites[site][1]}\n"
                for site, began, took, alone, call, queue in zip(*(column.tolist() for column in columns), strict=True)
            )
            file.write("".join(lines).encode())


def _site_cells(trace: Trace, site: int) -> tuple[str, str]:
    """The cells before the times, and those after the queue."""
    kernel, variant = trace.kernels[trace.sites.kernel[site]], trace.sites.variant[site]
    words, precision = trace.variants.words[variant], trace.variants.precision[variant]
    has_grid = kernel.kind in ("dispatch", "trace_rays") and not words[3] and set(precision[:4]) == {EXACT}
    amount = int(trace.sites.amount[site])
    return _joined([kernel.kind, _as_text(kernel.name)]), _joined(
        [
            kernel.id,
            _as_text("/".join(trace.labels.path(int(trace.sites.label[site])))),
            *(words[:3] if has_grid else ("", "", "")),
            amount if kernel.kind == "copy" and amount else "",
            amount if kernel.kind == "pass" else "",
        ]
    )


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _joined(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(cells)
    return line.getvalue()
