"""The command, as a user runs it."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from cli.shell import error_line
from support.probe_shaders import build
from support.programs import ROOT
from vkpulse.features.explain.results import Limit
from vkpulse.features.explain.text import summary

SNAPSHOT = ROOT / "tests" / "gpu" / "format-1.vksnap"
PROGRAM = """
from pathlib import Path
from vkpulse.gpu.device import open_device

with open_device("app") as device:
    kernel = device.kernel("gather", Path("strided.spv").read_bytes(), [device.buffer(1 << 15) for _ in range(2)])
    for groups in (4, 16):
        with device.submission() as commands:
            commands.dispatch(kernel, groups)
raise SystemExit(3)
"""
INPUTS = ("--groups", "16", "--buffer", "0=32K")


def test_the_report_leads_with_the_limit_and_the_line_and_the_page_says_the_same(shell):
    result = shell.vkpulse("explain", "strided.comp", *INPUTS, "-o", "page.html")
    assert result.returncode == 0, result.stderr
    text, page = " ".join(result.stdout.split()), (shell.folder / "page.html").read_text()
    limit = "strided.comp seems limited by|strided.comp is limited by launch|What limits strided.comp is unclear"
    assert re.match(rf"({limit}).*?; look at line 6\. ", text)
    for said in (
        "which is a CPU: its times, roofs and limit say little about a GPU",
        "uncoalesced, line 6: up to 4.5× as fast",
        "binding 0 (source) use 12% of the bytes in their sectors: neighbouring lanes are 32 bytes apart",
        "their sectors, against the cache",
        "Sectors of 32 bytes and 32 banks of 4 bytes are NVIDIA",
        "Inside strided.comp",
    ):
        assert said in text
        assert said in page
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert len(re.findall(r"\|.*O", result.stdout)) == page.count("<circle") == 1
    assert "\x1b" not in result.stdout + page
    assert "<script" not in page


def test_an_unclear_limit_tells_of_a_costly_launch(explain, shell):
    found = explain(shell.folder / "strided.comp", invocations=1024, buffers={"0": "32K"})
    unclear = replace(found, bound="unclear", limit=Limit("cache", 0.15, 0.15, 3e13), median_ns=12_100)
    sentences = [summary(replace(unclear, empty_ns=each)) for each in (1400, 5960)]
    assert "roof of the cache, at 15%; look at line 6" in sentences[0]
    assert "at 15%, and an empty shader on its grid takes 49% of its time; look at line 6" in sentences[1]


def test_json_has_the_promised_keys(explained):
    found = explained("strided.comp", *INPUTS)
    plain = {key: found[key] for key in ("schema", "kernel", "subgroup_size", "bytes_requested", "flops", "counters")}
    assert plain == dict(zip(plain, (1, "strided.comp", 8, 8192, 1024, None), strict=True))
    assert found["bound"] in ("bandwidth", "arithmetic", "shared-memory", "latency", "launch", "unclear")
    assert min(found["median_ns"], found["roofs"]["bytes_per_second"], found["roofs"]["flops_per_second"]) > 0
    keys = ("line", "resource", "space", "op", "requests", "efficiency", "conflict_ways")
    assert [[access[key] for key in keys] for access in found["accesses"]] == [
        [6, "binding 0 (source)", "global", "load", 128, 0.125, 1],
        [6, "binding 1 (target)", "global", "store", 128, 1, 1],
    ]
    (finding,) = found["findings"]
    assert (finding["kind"], finding["line"], finding["gain"], finding["measured"]) == ("uncoalesced", 6, 4.5, False)
    assert found["notes"][-1].startswith("No hardware counters: the driver offers no VK_KHR_performance_query. ")
    assert "neighbouring elements" in finding["advice"]


def test_roofs_need_no_compiler_and_are_kept_and_a_module_needs_no_decompiler(shell, explained):
    (shell.folder / "shipped.spv").write_bytes(build(shell.folder / "strided.comp", "-g0"))
    tools = shell.folder / "bin"
    tools.mkdir()
    (tools / "spirv-val").symlink_to(shutil.which("spirv-val"))
    del shell.environment["XDG_CACHE_HOME"]
    first = explained("shipped.spv", *INPUTS, env={"PATH": str(tools)})
    assert first["source"] == "disassembly"
    assert [(each["line"], each["resource"]) for each in first["accesses"]] == [
        (None, "binding 0"),
        (None, "binding 1"),
    ]
    assert [note for note in first["notes"] if "spirv-cross is not on PATH" in note]

    (kept,) = Path(shell.folder, ".cache", "vkpulse").iterdir()
    assert json.loads(kept.read_text()) == first["roofs"]
    # So slow a device can only afford to mark the footprint in its first workgroup.
    kept.write_text(json.dumps(first["roofs"] | {"operations_per_second": {"integer": 1.0}}))
    second = explained("shipped.spv", *INPUTS)
    assert second["roofs"]["operations_per_second"] == {"integer": 1}
    assert second["footprint"] == {"read": 64 * 32, "written": 64 * 4, "total": 64 * 36, "complete": False}
    assert second["findings"][0]["gain"] == first["findings"][0]["gain"] == 4.5


def test_a_snapshot_is_shown_as_its_export_and_an_edit_runs_on_its_inputs(shell, explained):
    found = explained(SNAPSHOT)
    assert shell.vkpulse("export", SNAPSHOT, "-o", "k/").returncode == 0
    exported = (shell.folder / "k" / "kernel.comp").read_text().splitlines()
    lines = found["line_profile"]["lines"]
    assert (found["source"], [each["text"] for each in lines]) == (
        "decompiled",
        [exported[each["line"] - 1] for each in lines],
    )

    edited = explained(SNAPSHOT, "k/kernel.comp")
    assert (edited["kernel"], edited["source"]) == ("kernel.comp", "source")
    assert edited["bytes_requested"] == found["bytes_requested"] > 0
    assert {each["line"] for each in edited["accesses"]} == {each["line"] for each in found["accesses"]}


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (("absent.comp",), 1, "absent.comp"),
        (("strided.comp", "strided.comp"), 2, "Only a snapshot can be followed by an edit"),
        (("--", "./app", "first", "second"), 2, "choose a program's kernel with --select"),
        (("strided.comp", "-D", "A=1,2"), 2, "explain takes one kernel, and this makes 2"),
        (("strided.comp", "-o", "out.json"), 2, "should end in .html"),
        (("strided.comp", "-o", "absent/out.html"), 1, "cannot write"),
        ((SNAPSHOT, "--buffer", "0=4"), 2, "a snapshot supplies every input"),
        (("--select", "k", "--buffer", "0=4", "--", "true"), 2, "has its own shader and inputs"),
    ],
)
def test_bad_input_gets_one_line(shell, arguments, status, said):
    assert said in error_line(shell.vkpulse("explain", *arguments), status)


def test_a_programs_kernel_is_lifted_and_explained(shell):
    (shell.folder / "strided.spv").write_bytes(build(shell.folder / "strided.comp", "-g"))
    (shell.folder / "app.py").write_text(PROGRAM)
    result = shell.vkpulse("explain", "--select", "gather", "--groups", "16", "--json", "--", sys.executable, "app.py")
    assert result.returncode == 3, result.stderr
    found = json.loads(result.stdout)
    assert (found["kernel"], found["groups"], found["bytes_requested"]) == ("gather", [16, 1, 1], 8192)
    assert [(each["kind"], each["line"]) for each in found["findings"]] == [("uncoalesced", 6)]
    assert list(shell.temporary.iterdir()) == []
