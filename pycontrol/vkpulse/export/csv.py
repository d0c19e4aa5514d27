"""The timed executions as CSV."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vkpulse.export.draw_rows import with_draw_rows
from vkpulse.export.execution_rows import (
    COLUMNS,
    SITE_COLUMNS_IN_FRONT,
    Cell,
    blocks,
    caveats,
    queue_cells,
    site_cells,
)
from vkpulse.files import CSV, replacing
from vkpulse.trace.tables import Trace

_ROWS_AT_ONCE = 100_000
_BEFORE_A_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+@-])')


def write_csv(trace: Trace, path: Path) -> list[str]:
    said, trace = caveats(trace), with_draw_rows(trace)
    front, back = {}, {}
    for site in np.unique(trace.executions.site).tolist():
        cells = site_cells(trace, site)
        front[site], back[site] = _joined(cells[:SITE_COLUMNS_IN_FRONT]), _joined(cells[SITE_COLUMNS_IN_FRONT:])
    queues = [*map(_joined, queue_cells(trace))]
    with replacing(path, CSV) as file:
        file.write(f"{_joined(COLUMNS)}\n".encode())
        for block in blocks(trace, _ROWS_AT_ONCE):
            columns = (column.tolist() for column in (block.site, block.queue, *block.numbers))
            lines = (
                f"{front[site]},{began},{ended},{took},{alone},{call},{queues[queue]},{back[site]}\n"
                for site, queue, began, ended, took, alone, call in zip(*columns, strict=True)
            )
            file.write("".join(lines).encode())
    return said


def _defused(cell: Cell) -> Cell:
    """A spreadsheet would run a cell that starts like a formula. In many locales, it starts one at each semicolon."""
    return _BEFORE_A_FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell


def _joined(cells: Iterable[Cell]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(_defused, cells))
    return line.getvalue()
