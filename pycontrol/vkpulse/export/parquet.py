"""The timed executions as Parquet, with the CSV's columns."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from vkpulse.export import execution_rows
from vkpulse.export.draw_rows import with_draw_rows
from vkpulse.export.execution_rows import COLUMNS, NUMBER_COLUMNS, QUEUE_COLUMNS, SITE_COLUMNS, Cell
from vkpulse.extras import needing
from vkpulse.files import PARQUET, replacing
from vkpulse.trace.tables import Trace

with needing("pyarrow", "Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_ROWS_IN_A_GROUP = 1 << 18
_MOST_TEXT_IN_A_GROUP = 1 << 27
_TEXT_COLUMNS = ("kind", "name", "kernel_id", "label", "device")


def write_parquet(trace: Trace, path: Path) -> list[str]:
    caveats, trace = execution_rows.caveats(trace), with_draw_rows(trace)
    schema = pa.schema(
        [(name, pa.string() if name in _TEXT_COLUMNS else pa.int64()) for name in COLUMNS],
        {"vkpulse.caveats": json.dumps(caveats)},
    )
    used = np.unique(trace.executions.site)
    site_cells = [execution_rows.site_cells(trace, site) for site in used.tolist()]
    sites = _columns(schema, SITE_COLUMNS, site_cells)
    queues = _columns(schema, QUEUE_COLUMNS, execution_rows.queue_cells(trace))
    # Each row holds its own copy of the names until it is encoded, and a name can be very long.
    longest = max((len(str(cells)) for cells in site_cells), default=1)
    rows_at_once = max(min(_ROWS_IN_A_GROUP, _MOST_TEXT_IN_A_GROUP // longest), 1)
    with replacing(path, PARQUET) as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for block in execution_rows.blocks(trace, rows_at_once):
            site = used.searchsorted(block.site)
            columns = {
                **{name: values.take(site) for name, values in sites.items()},
                **{name: values.take(block.queue) for name, values in queues.items()},
                **{name: values.astype(np.int64) for name, values in zip(NUMBER_COLUMNS, block.numbers, strict=True)},
            }
            writer.write_table(pa.table(columns, schema))
    return caveats


def _columns(schema: Any, names: tuple[str, ...], rows: list[tuple[Cell, ...]]) -> dict[str, Any]:
    return {name: pa.array([row[at] for row in rows], schema.field(name).type) for at, name in enumerate(names)}
