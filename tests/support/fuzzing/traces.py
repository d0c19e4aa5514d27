"""Traces, spoiled below their checksums, through the decoder, the report and the exports."""

import io
import json
import tempfile
import zlib
from functools import cache
from pathlib import Path

from support.fuzzing import spirv, watched
from support.fuzzing.damage import mutate_bytes, mutate_fields, mutate_json, mutate_list, with_odd_field
from support.records import (
    BARRIERS_FIXTURE,
    CHECKED_FIXTURE,
    COUNTERS_FIXTURE,
    CRASHED_FIXTURE,
    DRAWS_FIXTURE,
    DTYPES,
    FIXTURE,
    FORGOTTEN_FIXTURE,
    LOST_FIXTURE,
    NUMBERS,
    SKIPPED_FIXTURE,
    THINNED_FIXTURE,
    Record,
    streams_in,
    trace_of,
)
from support.synthetic import Synthetic, chain
from vkpulse.analysis.phase import Phase
from vkpulse.export import export
from vkpulse.features.diff.findings import compare_runs
from vkpulse.features.diff.runs import run_of
from vkpulse.features.diff.text import print_diff
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.frame_list import print_frame_list
from vkpulse.features.profile.json_report import report_json
from vkpulse.features.profile.terminal import print_report
from vkpulse.live.analysis.figures import browse
from vkpulse.trace import read_trace


@cache
def seeds():
    """Each stream of the fixtures alone, and some timings that lavapipe cannot give."""
    synthetic = [_synthetic(), _synthetic(bits=32, period=52.08, calibrated=False), _synthetic(bits=0)]
    recorded = [
        fixture.read_bytes()
        for fixture in (
            FIXTURE,
            LOST_FIXTURE,
            SKIPPED_FIXTURE,
            CRASHED_FIXTURE,
            BARRIERS_FIXTURE,
            CHECKED_FIXTURE,
            DRAWS_FIXTURE,
        )
    ]
    (thinned,) = streams_in(THINNED_FIXTURE.read_bytes())
    gap = [record.type for record in thinned].index(NUMBERS["Thinned"])
    around_a_gap = thinned[:60] + thinned[gap : gap + 40]
    others = (*recorded, *synthetic, COUNTERS_FIXTURE.read_bytes(), FORGOTTEN_FIXTURE.read_bytes())
    return [[stream] for data in others for stream in streams_in(data)] + [[around_a_gap]]


def _synthetic(**device):
    program = Synthetic(queues=2, lanes=4096, **device)
    a, b, wide = program.work("a", 1000, push=(1, 2)), program.work("b", 3000), program.work("a", 9000, groups=64)
    for index, timing in enumerate(["each", "barriers", "whole", None] * 3):
        program.submit([a, *chain(b, wide)], index * 100_000, timing=timing, queue=index % 2, waits=index % 5 == 4)
        program.read_clock(index * 100_000 + 50_000)
    return program.to_bytes()


def mutate(streams, chance):
    *others, records = streams
    if chance.random() < 0.05:
        return [*chance.choice(seeds()), *streams]
    if not records or chance.random() < 0.1:
        return [*others, mutate_list(records, chance)]
    # By type first, or the rare types would hardly be touched.
    number = chance.choice(sorted({record.type for record in records}))
    rows = [row for row, record in enumerate(records) if record.type == number]
    first = chance.randrange(len(rows))
    rows = set(chance.choice((rows, rows[first:], [rows[first]], [rows[first]])))
    change = chance.choice((_field,) * 8 + (_tail,) * 4 + (_shortened, _retyped, _dropped, _repeated))
    # The same change to each, as a faulty writer would make it.
    entropy = chance.getrandbits(64)
    changed = [change(record, type(chance)(entropy)) if row in rows else [record] for row, record in enumerate(records)]
    return [*others, [record for records in changed for record in records]]


def _field(record, chance):
    return [record._replace(fixed=with_odd_field(record.fixed, DTYPES[record.type], chance))]


def _tail(record, chance):
    tail = None
    try:
        if record.type == NUMBERS["Module"]:
            tail = spirv.encode(spirv.mutate(spirv.split(record.tail), chance))
        elif record.type == NUMBERS["Substitute"]:
            lines = [json.loads(line) for line in record.tail.split(b"\n") if line]
            tail = "\n".join(map(json.dumps, mutate_json(lines, chance))).encode()
    except (ValueError, TypeError):
        pass  # an earlier mutation left nothing to go by
    return [record._replace(tail=mutate_fields(record.tail, chance) if tail is None else tail)]


def _shortened(record, chance):
    return [record._replace(fixed=mutate_bytes(record.fixed, chance))]


def _retyped(record, chance):
    return [record, Record(chance.choice(sorted(DTYPES)), record.fixed, record.tail)]


def _dropped(*_):
    return []


def _repeated(record, chance):
    return [record, *_field(record, chance)]


encode = trace_of


def check(data):
    with watched():
        trace = read_trace(data)
        show(analyse(trace))
        # Each takes as long as all the above.
        USES[zlib.crc32(data) % len(USES)](trace)


def show(report):
    print_report(report, io.StringIO())
    json.dumps(report_json(report), allow_nan=False)


def _exporter(suffix):
    def write(trace):
        with tempfile.TemporaryDirectory() as folder:
            export(trace, Path(folder, f"out{suffix}"))

    return write


USES = (
    lambda trace: show(analyse(trace, kernel="*")),
    lambda trace: show(analyse(trace, Phase("steady", "100s"))),
    lambda trace: show(analyse(trace, Phase(label="*"))),
    lambda trace: print_frame_list(analyse(trace), io.StringIO(), as_json=False),
    lambda trace: print_diff(compare_runs([run_of(trace)], [run_of(trace)], fail_above=0.05), io.StringIO()),
    browse,
    *map(_exporter, (".csv", ".parquet", ".pftrace", ".html")),
)
