"""The list of features that add to a report, and the results that they join."""

import dataclasses
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.synthetic import Synthetic
from vkpulse import analyse, features
from vkpulse.export import export
from vkpulse.features.profile import analysis, json_report, terminal

MS = 1_000_000
TOY = """
import msgspec
from rich.text import Text
from vkpulse.render.page import Row

class Toy(msgspec.Struct):
    toy_batches: int

def analyse(analysed, *_):
    return Toy(len(analysed.trace.batches.gpu))

def show(page, toy, detailed):
    toy = toy[0][1] if isinstance(toy, list) else toy
    page.paragraph(f"The toy saw {toy.toy_batches} batches.")
    page.table(Row("Toy", ["count"]), [Row("toy row", ["1"])])
    page.unwrapped(Text("toy line"))

def json_keys(toy):
    return toy
"""


def three_submits():
    program = Synthetic()
    work = program.work("blur", 1000)
    for index in range(3):
        program.submit([work], (index + 1) * MS)
    return program


@pytest.mark.parametrize(
    ("scope", "leads"), [("run", True), ("run", False), ("device", True), ("device", False), ("kernel", True)]
)
def test_a_folder_and_an_entry_in_the_list_add_to_text_html_and_json(tmp_path, monkeypatch, scope, leads):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/report.py").write_text(TOY)
    monkeypatch.setattr(features, "__path__", [*features.__path__, str(tmp_path)])
    listed = (*features.FEATURES, features.Feature("toy", scope, lambda trace: trace.kernels, leads))
    for reader in (analysis, json_report, terminal):
        monkeypatch.setattr(reader, "FEATURES", listed)

    trace = three_submits().trace()
    report = analyse(trace)
    terminal.print_report(report, text := io.StringIO())
    export(trace, tmp_path / "t.html")
    for shown in (text.getvalue(), (tmp_path / "t.html").read_text(encoding="utf-8")):
        assert [shown.count(part) for part in ("The toy saw 3 batches.", "toy row", "toy line")] == [1, 1, 1]
    content = json_report.report_json(report)
    assert {"run": content, "device": content["devices"][0], "kernel": content["kernels"][0]}[scope]["toy_batches"] == 3


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_feature_whose_data_the_trace_lacks_is_not_imported(tmp_path, options):
    def imported(trace):
        script = (
            "import atexit, json, sys; from vkpulse.__main__ import main; "
            "atexit.register(lambda: json.dump(list(sys.modules), sys.stderr)); main()"
        )
        done = subprocess.run(
            [sys.executable, "-c", script, "report", trace, *options], capture_output=True, check=True
        )
        folders = {name.split(".")[2] for name in json.loads(done.stderr) if name.startswith("vkpulse.features.")}
        return folders & {feature.name for feature in features.FEATURES}

    (tmp_path / "plain.vkp").write_bytes(three_submits().to_bytes())
    assert imported(tmp_path / "plain.vkp") == {"sensors"}
    assert imported(Path(__file__).parents[1] / "trace/format-1.vkp") >= {"frames", "lines", "replace", "registers"}


def test_results_are_dataclasses_as_the_python_api_promises():
    (device,) = dataclasses.asdict(analyse(three_submits().trace()))["devices"]
    assert (device["kernels"][0]["title"], device["kernels"][0]["count"]) == ("blur", 3)
    assert device["usage"].keys() == {"busy", "idle", "lost_overlap"}
    assert [bubble["cause"] for bubble in device["bubbles"]] == ["cpu", "cpu"]
