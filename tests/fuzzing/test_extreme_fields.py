"""Every field of every record, at the edges of what the decoder lets through."""

import pytest

from support.fuzzing import traces
from support.fuzzing.damage import with_number
from support.records import DTYPES, NUMBERS, trace_of

TIMES = ("time", "begin", "end", "wait_began")


def extremes(name, field, old):
    if name in TIMES:
        return 0, old + 2**57
    if field.itemsize == 4:
        return 0, 2**32 - 1
    return (1 - 2**52, 2**52 - 1) if field.kind == "i" else (0, 2**53 - 1)


@pytest.mark.parametrize("name", NUMBERS)
def test_report_bears_any_value_in(name):
    number = NUMBERS[name]
    # The stream in which most kinds of records depend on each other.
    having = [records for (records,) in traces.seeds() if any(record.type == number for record in records)]
    if not having:
        pytest.skip("the record is newer than the fixture; the property tests make it from others")
    records = max(having, key=lambda records: len({record.type for record in records}))
    rows = [row for row, record in enumerate(records) if record.type == number]
    for field_name, (field, at) in DTYPES[number].fields.items():
        size = min(field.itemsize, 8)
        old = int.from_bytes(records[rows[0]].fixed[at : at + size], "little")
        for value in extremes(field_name, field, old):
            # Every other one, so that differences between them are extreme too.
            chosen = rows[len(rows) > 1 :: 2]
            changed = [
                record._replace(fixed=with_number(record.fixed, at, size, value)) if row in chosen else record
                for row, record in enumerate(records)
            ]
            traces.check(trace_of([changed]))
