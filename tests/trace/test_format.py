"""The format stays as it was released, and its pages stay complete."""

import re
import struct
from collections import Counter

import pytest

from support.programs import ROOT
from support.records import (
    CRASHED_FIXTURE,
    DRAWS_FIXTURE,
    FIXTURE,
    FORGOTTEN_FIXTURE,
    LOST_FIXTURE,
    NUMBERS,
    SKIPPED_FIXTURE,
    streams_in,
    trace_of,
)
from vkpulse import _decoder
from vkpulse.export import export
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.json_report import report_json
from vkpulse.trace import open_trace, read_trace

STREAMS = streams_in(FIXTURE.read_bytes())
# What the recorded scenarios do, by their source.
COUNTS = {
    **dict.fromkeys(("in_outer", "in_inner", "in_secondary", "in_spanning", "unlabelled", "in_unclosed", "work"), 1),
    **dict.fromkeys(("one", "three", "six", "update buffer"), 1),
    **{"fill buffer": 2, "same": 2, "first": 6 + 2, "second": 6 + 2, "third": 2, "shade": 40, "copy buffer": 1 + 40},
    **{"pass 32x32 R8G8B8A8_UNORM": 3, "copy image to buffer": 3},
}


def report_of(streams):
    return report_json(analyse(read_trace(trace_of(streams))))


def test_fixture_opens_whole_with_its_known_values():
    trace = open_trace(FIXTURE)
    report = report_json(analyse(trace))
    counts = sum((Counter({kernel["name"]: kernel["count"]}) for kernel in report["kernels"]), Counter())
    assert (report["complete"], report["dropped"], report["submits"], report["draws"]) == (True, 0, 59, 6)
    assert (len(trace.processes), trace.processes[0].command, counts) == (9, ("scenarios", "labels"), COUNTS)

    named = {kernel["name"]: kernel for kernel in report["kernels"]}
    assert (named["in_inner"]["total_ns"], named["in_inner"]["compile_ns"]) == (457_838, 549_138)
    assert named["fill buffer"]["bytes"] == 1024 + 4096
    assert [loop["iterations"] for loop in named["three"]["loops"]] == [30 * 512]
    assert "binding 3" in named["same"]["untouched_because"][0]
    assert named["third"]["statistics"]["VGPRs"] == 8
    assert [(each["name"], each["median_ns"]) for each in report["replacements"]] == [("first", 46_476)]

    (drawn,) = report["geometry"]["passes"]
    assert (drawn["vertices"], drawn["primitives"], drawn["clipped"]) == (24, 8, 0.5)
    assert (report["frames"]["count"], report["frames"]["paced"]) == (20, True)
    older, newer, _ = report["devices"]
    assert [older["sensors"][name]["median"] for name in ("clock_hz", "temperature_celsius")] == [800e6, 61]
    assert [newer["memory"][0][key] for key in ("peak_bytes", "budget_bytes")] == [25_182_208, 25_273_536_512]
    assert [label["name"] for label in older["labels"] if label["children"]] == ["frame"]


def test_fixture_has_every_released_record_and_no_path():
    assert {record.type for records in STREAMS for record in records} == {*range(1, 26), *range(30, 37)}
    assert not re.search(rb"(^|[\0 \"=])/[a-z]+/", FIXTURE.read_bytes())


def test_fixture_of_a_lost_device_opens_whole_and_names_the_work_in_flight():
    report = report_json(analyse(open_trace(LOST_FIXTURE)))
    counts = {kernel["name"]: kernel["count"] for kernel in report["kernels"]}
    assert (report["complete"], counts) == (True, {"prepare": 1, "blur_x": 1, "blur_y": 2, "tone": 1, "recovered": 1})
    (lost,) = report["lost_devices"]
    in_flight = [[kernel["name"] for kernel in batch["kernels"]] for batch in lost["in_flight"]]
    assert in_flight == [["blur_x", "blur_y"], ["tone"]]
    assert not re.search(rb"(^|[\0 \"=])/[a-z]+/", LOST_FIXTURE.read_bytes())


def test_fixture_of_conditional_dispatches_says_which_ran():
    report = report_json(analyse(open_trace(SKIPPED_FIXTURE)))
    counts = {kernel["name"]: (kernel["count"], kernel["skipped"]) for kernel in report["kernels"]}
    assert (report["complete"], counts) == (True, {"rare": (2, 18), "plain": (20, 0), "update buffer": (20, 0)})
    assert not re.search(rb"(^|[\0 \"=])/[a-z]+/", SKIPPED_FIXTURE.read_bytes())


def test_fixture_of_a_crashed_run_says_so_and_older_ones_do_not():
    assert open_trace(CRASHED_FIXTURE).failures == ["its command was killed by SIGABRT"]
    assert open_trace(FIXTURE).failures == []
    assert not re.search(rb"(^|[\0 \"=])/[a-z]+/", CRASHED_FIXTURE.read_bytes())


def test_fixture_of_draws_divides_its_pass():
    kernels = report_json(analyse(open_trace(DRAWS_FIXTURE)))["kernels"]
    drawn = {k["name"]: (k["count"], k["drawn"]["fragments"], k["drawn"]["method"]) for k in kernels if k["drawn"]}
    assert drawn == dict.fromkeys(("light", "medium", "heavy"), (8, 2 * 128 * 128, "timestamps"))
    assert not re.search(rb"(^|[\0 \"=])/[a-z]+/", DRAWS_FIXTURE.read_bytes())


def test_fixture_of_a_forgotten_kernel_has_its_final_count():
    assert [(kernel.name, kernel.executed) for kernel in open_trace(FORGOTTEN_FIXTURE).kernels] == [("forgotten", 41)]


def test_every_record_is_in_a_fixture():
    fixtures = FIXTURE.parent.glob("format-*.vkp")
    streams = [records for fixture in fixtures for records in streams_in(fixture.read_bytes())]
    assert {record.type for records in streams for record in records} == set(NUMBERS.values())


@pytest.mark.parametrize("suffix", [".csv", ".pftrace", ".html"])
def test_fixture_can_be_exported(tmp_path, suffix):
    export(open_trace(FIXTURE), path := tmp_path / f"out{suffix}")
    assert b"in_secondary" in path.read_bytes()


def test_trace_from_before_the_records_of_shaders_and_frames_opens():
    """Such a layer wrote only the types up to 21, and a Compile without its last three fields."""

    def as_then(record):
        return record._replace(fixed=record.fixed[:32]) if record.type == NUMBERS["Compile"] else record

    def figures(report):
        return [[kernel[key] for key in ("id", "count", "total_ns", "compile_ns")] for kernel in report["kernels"]]

    old = report_of([[as_then(record) for record in records if record.type <= 21] for records in STREAMS])
    assert (old["complete"], old["frames"], old["replacements"]) == (True, None, [])
    assert figures(old) == figures(report_of(STREAMS))


def test_fields_of_a_later_layer_are_passed_over():
    longer = [[record._replace(fixed=record.fixed.ljust(256, b"\0") + b"later") for record in own] for own in STREAMS]
    assert report_of(longer) == report_of(STREAMS)


def test_reader_written_from_the_page_counts_what_the_decoder_counts():
    for records in STREAMS[:-1]:
        kernels, variants, command_lists, counts = {}, {}, {}, Counter()
        for number, fixed, tail in records:
            words = struct.unpack(f"<{len(fixed) // 4}I", fixed)
            if number == 5:
                kernels[words[4]] = fixed[7::-1].hex()
            elif number == 7:
                variants[words[0]] = kernels[words[1]]
            elif number == 9:
                command_lists[words[0]] = list(_variants_in(tail))
            elif number == 10:
                counts.update(
                    variants[id_]
                    for (command_list,) in struct.iter_unpack("<I", tail)
                    for id_ in command_lists[command_list]
                )
        assert counts == {kernel["id"]: kernel["count"] for kernel in report_of([records])["kernels"]}


def _variants_in(command_list):
    at = 0
    while at < len(command_list):
        value, code = divmod(int.from_bytes(command_list[at : at + 4], "little"), 16)
        yield from [value] * (code in (0, 1))
        at += 4 + {3: 8, 5: -(-value // 4) * 4}.get(code, 0)


def numbered_rows(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {name: int(number) for number, name in re.findall(r"^\| (\d+) \| `(\w+)` \|", section, re.MULTILINE)}


@pytest.mark.parametrize(
    ("page", "heading", "headers", "known"),
    [
        ("reference/trace-format.md", "Records", "*schema.h", _decoder.RECORDS),
        ("internals/protocol.md", "On the wire", "protocol.h", _decoder.MESSAGES),
    ],
)
def test_page_and_decoder_list_every_type_of_the_headers(page, heading, headers, known):
    text = "".join(path.read_text() for path in (ROOT / "layer" / "format").glob(headers))
    defined = {name: int(number) for name, number in re.findall(r"struct (\w+) \{[^}]*? kType = (\d+);", text)}
    assert len(set(defined.values())) == len(defined) == len(re.findall(r" kType = \d", text))
    assert numbered_rows(page, heading) == defined, f"the table in docs/{page} needs a row for each type"
    assert {name: number for name, (number, _) in known.items()} == defined


def test_page_lists_every_operation():
    enumeration = re.search(r"enum class Op\b.*?\};", (ROOT / "layer/format/schema.h").read_text(), re.DOTALL)[0]
    names = re.findall(r"^ +(\w+),", enumeration, re.MULTILINE)
    assert numbered_rows("reference/trace-format.md", "Counting") == {name: code for code, name in enumerate(names)}
