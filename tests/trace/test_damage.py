import io
import random
import struct

import pytest

from support.synthetic import Synthetic, chain, chunk
from vkpulse.errors import VkpulseError
from vkpulse.export.csv import write_csv
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.json_report import report_json
from vkpulse.features.profile.terminal import print_report
from vkpulse.trace import join_traces, open_trace, read_trace


@pytest.fixture
def program():
    program = Synthetic()
    a, b = program.work("a", 1000, push=(1, 2)), program.work("b", 3000)
    for index, timing in enumerate(["each", "barriers", "whole", None] * 2):
        program.submit([a, *chain(b, a)], index * 100_000, timing=timing)
    return program


def reported(data):
    report = analyse(read_trace(data))
    print_report(report, io.StringIO())
    return report_json(report)


def executions(report):
    return sum(kernel["count"] for kernel in report["kernels"])


def test_trace_cut_anywhere_gives_what_is_whole_and_says_so(program):
    data = program.to_bytes()
    reports = [reported(data[:length]) for length in [*range(24, len(data), 11), len(data) - 1]]
    assert not any(report["complete"] for report in reports)
    counts = [executions(report) for report in reports]
    assert (counts[0], counts[-1], counts) == (0, 24, sorted(counts))


def test_trace_cut_exactly_between_chunks_is_incomplete(program):
    assert not reported(program.to_bytes()[: -len(program.chunks[-1])])["complete"]


def test_damaged_chunk_is_skipped_and_the_rest_is_read(program):
    submit = next(index for index, data in enumerate(program.chunks) if data[8] == 10)
    program.chunks[submit] = b"\xff" * len(program.chunks[submit])
    report = reported(program.to_bytes())
    assert (report["complete"], executions(report)) == (False, 21)


def test_flipped_byte_never_passes_for_a_complete_trace_with_other_figures(program):
    data = program.to_bytes()
    whole = reported(data)
    for at in range(12, len(data), 13):
        report = reported(data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :])
        assert not report["complete"] or report == whole


def test_records_with_nonsense_in_them_raise_nothing(program, tmp_path):
    chance = random.Random(1)
    original = list(program.chunks)
    for _ in range(300):
        program.chunks = list(original)
        for index in chance.sample(range(len(original)), 2):
            records = bytearray(original[index][8:])
            records[chance.randrange(len(records))] = chance.choice([0, 1, 127, 255])
            program.chunks[index] = chunk(bytes(records))
        assert executions(reported(program.to_bytes())) <= 32
        write_csv(program.trace(), tmp_path / "t.csv")


def test_unknown_records_and_space_reserved_by_a_killed_program_are_passed_over(program):
    whole = reported(program.to_bytes())
    program.chunks.insert(5, chunk(struct.pack("<HHI", 200, 4, 3) + b"1234567"))
    assert reported(program.to_bytes() + bytes(5000)) == whole


def test_joined_trace_cut_between_its_streams_is_incomplete(program, tmp_path):
    part, joined = tmp_path / "part.vkp", tmp_path / "joined.vkp"
    part.write_bytes(program.to_bytes() + bytes(100))
    join_traces([part, part], joined)
    whole, cut = reported(joined.read_bytes()), reported(joined.read_bytes()[: len(program.to_bytes())])
    assert [(report["complete"], executions(report)) for report in (whole, cut)] == [(True, 48), (False, 24)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"kind,name\n" * 9, "not a vkpulse trace"),
        (b"VKPULSE\x1a\x01", "cut off inside its header"),
        (b"VKPULSE\x1a" + struct.pack("<IIQ", 99, 0, 24), "format 99.*upgrade vkpulse"),
    ],
)
def test_file_that_is_no_readable_trace_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "t.vkp").write_bytes(content)
    with pytest.raises(VkpulseError, match=rf"t\.vkp: .*{cause}"):
        open_trace(tmp_path / "t.vkp")
