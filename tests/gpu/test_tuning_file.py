"""The .vktune file. format-1.vktune must open for ever, so it is never written again."""

import struct

import pytest
from msgspec.structs import replace

from support import snapshots
from support.tunings import FORMAT_1
from vkpulse import VkpulseError, open_snapshot
from vkpulse.gpu.tuning import Shape, TunedDevice, Winner, encode, read_tuning, write_tuning


def test_format_1_opens_whole_and_is_what_we_write():
    tuning = read_tuning(FORMAT_1)
    assert tuning.device == TunedDevice("A GPU", 0x10DE, 0x2330, 580 << 22, bytes(range(16)))
    narrow, constant = tuning.winners
    assert (narrow.name, narrow.original, narrow.original.entry_point) == ("mark", constant.original, "main")
    assert (narrow.tuned.subgroup_size, narrow.tuned.stage_flags) == (16, 2)
    assert narrow.tuned.code != narrow.original.code == constant.tuned.code
    assert constant.tuned.specialization == {3: struct.pack("I", 8)}
    assert narrow.shapes == [Shape((2, 1, 1), (4, 1, 1), {0: 10})]
    assert constant.shapes[1] == Shape((2, 1, 1), (2, 1, 1), {0: 10}, (1, 0, 0))
    assert encode(tuning) == FORMAT_1.read_bytes()


def test_a_shape_leaves_out_addresses_and_counts_once():
    first = open_snapshot(snapshots.FORMAT_1).dispatch
    assert first.push_constants == struct.pack("<Qf", 0x7F00_0000_1000, 2.0)
    moved = replace(first, push_constants=struct.pack("<Qf", 0x1234, 2.0))
    winner = Winner.of([(each, replace(each, groups=(1, 1, 1))) for each in (first, moved)])
    assert winner.shapes == [Shape((2, 1, 1), (1, 1, 1), {2: 0x4000_0000})]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "is damaged: it has the wrong checksum"),
        (lambda data: data[:12], "is damaged: it has the wrong size"),
        (lambda data: data.replace(b"\n", b"\r\n"), "is damaged"),
        (lambda data: data[:8] + b"\2" + data[9:], "has format 2"),
        (lambda data: b"", "is no tuning file"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, change, message):
    (path := tmp_path / "t.vktune").write_bytes(change(FORMAT_1.read_bytes()))
    with pytest.raises(VkpulseError, match=message):
        read_tuning(path)


def test_no_other_kind_of_file_is_overwritten(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(VkpulseError, match="is no tuning file"):
        write_tuning(path, read_tuning(FORMAT_1))
    assert path.read_text() == "mine"
