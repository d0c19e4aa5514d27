"""Every field of every record, and every operand of many instructions, at the edges of what the parser lets through."""

import pytest

from support.fuzzing import spirv, traces
from support.fuzzing.damage import with_number
from support.records import DTYPES, NUMBERS, trace_of
from vkpulse.spirv import grammar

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


@pytest.mark.parametrize("seed", [1, 8], ids=["compute", "vertex"])
def test_all_that_reads_a_module_bears_any_operand_in_its_declarations(seed):
    header, *body = spirv.seeds()[seed]
    declaring = grammar.of_class("Type-Declaration", "Constant-Creation", "Mode-Setting", "Annotation")
    for row in {each[0]: row for row, each in enumerate(body) if each[0] in declaring}.values():
        opcode, *operands = body[row]
        own = operands[grammar.RESULT_AT.get(opcode, 0)]
        for at in range(min(len(operands), 4)):
            for value in (0, own, 2**32 - 1):
                changed = [opcode, *operands[:at], value, *operands[at + 1 :]]
                spirv.check(spirv.encode([header, *body[:row], changed, *body[row + 1 :]]))
