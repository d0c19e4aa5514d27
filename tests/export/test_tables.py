"""CSV and Parquet."""

import codecs
import csv
import gzip
import json
import re

import pyarrow.parquet as pq
import pytest

from cli.shell import error_line
from export.traces import BLUR, SHARPEN, exported, rhythm, sampled
from support.programs import ROOT
from support.synthetic import Synthetic
from vkpulse.export import parquet as parquet_export
from vkpulse.trace import open_trace


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def as_text(table):
    return [table.column_names] + [
        ["" if cell is None else str(cell) for cell in row.values()] for row in table.to_pylist()
    ]


@pytest.mark.parametrize("scenario", ["labels", "buffer-copies", "pass classic inline", "dispatch-kinds"])
def test_parquet_holds_just_what_the_csv_does(system_runner, scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_export, "_ROWS_IN_A_GROUP", 2)
    trace = open_trace(system_runner.profile(scenario, "each").trace)
    table = pq.read_table(exported(trace, tmp_path / "t.parquet"))
    assert len(table) >= 3
    assert as_text(table) == csv_rows(exported(trace, tmp_path / "t.csv"))


def test_parquet_keeps_a_formula_as_it_is_and_spells_escapes_out(hostile, tmp_path):
    names = pq.read_table(exported(open_trace(hostile.trace), tmp_path / "t.parquet"))["name"].to_pylist()
    assert sum(name.startswith("=") for name in names) == 1
    assert all(name.isprintable() for name in names)


def test_trace_without_work_gives_the_columns_and_no_rows(tmp_path):
    table = pq.read_table(exported(Synthetic().trace(), tmp_path / "t.parquet"))
    assert as_text(table) == csv_rows(exported(Synthetic().trace(), tmp_path / "t.csv"))
    assert len(table) == 0


@pytest.mark.parametrize("output", ["t.csv", "t.parquet"])
def test_export_of_samples_says_that_sums_are_not_totals(shell, output):
    (shell.folder / "t.vkp").write_bytes(sampled().to_bytes())
    assert "20 of 200 executions were timed" in error_line(shell.vkpulse("export", "t.vkp", "-o", output), status=0)
    if output == "t.parquet":
        (caveat,) = json.loads(pq.read_schema(shell.folder / output).metadata[b"vkpulse.caveats"])
        assert "sums are not totals" in caveat


@pytest.mark.parametrize("library", ["pandas", "duckdb"])
def test_query_in_the_manual_gives_each_kernels_median(library, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/exporting.md").read_text(), re.DOTALL)
    (query,) = (block for block in blocks if f"import {library}" in block)
    monkeypatch.chdir(tmp_path)
    exported(rhythm().trace(), tmp_path / "app.parquet")
    variables = {}
    exec(query, variables)
    result = variables["medians"]
    rows = list(result.itertuples()) if library == "pandas" else result.fetchall()
    assert [tuple(row) for row in rows] == [("blur", 100, BLUR), ("sharpen", 100, SHARPEN)]


@pytest.mark.parametrize(
    ("module", "package", "arguments"),
    [
        ("pyarrow", "pyarrow", ["export", "t.vkp", "-o", "t.parquet"]),
        ("prometheus_client", "prometheus-client", ["metrics"]),
    ],
)
def test_missing_extra_gets_its_install_command(shell, module, package, arguments):
    (shell.folder / "t.vkp").write_bytes(rhythm().to_bytes())
    (shell.folder / f"{module}.py").write_text("raise ModuleNotFoundError")
    assert error_line(shell.vkpulse(*arguments)).endswith(f"-m pip install {package}")
    assert not (shell.folder / "t.parquet").exists()


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_cell_starts_a_formula_in_any_locale(delimiter, tmp_path):
    program = Synthetic()
    program.submit([program.work(name, 1000) for name in ("=1+1", "a;=1+1", 'b; "@c', "d;e-f")], 1000)
    with exported(program.trace(), tmp_path / "t.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(("=", "+", "-", "@"))]
    assert "e-f" in "".join(cells)


@pytest.mark.parametrize(
    ("convert", "words"),
    [
        (gzip.compress, "Unpack it"),
        (lambda trace: codecs.BOM_UTF16_LE + trace.decode("latin-1").encode("utf-16-le"), "saved as text"),
        (lambda _: b"vkpulse-samples 1\nend\n", "Only 'vkpulse report'"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["gzip", "powershell", "samples", "lfs"],
)
def test_file_that_is_almost_a_trace_is_named(shell, convert, words):
    (shell.folder / "t.vkp").write_bytes(convert(Synthetic().to_bytes()))
    assert words in error_line(shell.vkpulse("export", "t.vkp", "-o", "t.csv"))


def test_snapshot_in_the_place_of_a_trace_is_named(shell):
    (shell.folder / "t.vkp").write_bytes(b"PK\x03\x04" + bytes(26) + b"description.json")
    assert "it is a snapshot" in error_line(shell.vkpulse("diff", "t.vkp", "t.vkp"))
