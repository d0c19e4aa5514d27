"""Whether edits of a snapshot get the right verdict and how soon, and whether real programs' kernels replay."""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.reporting import VKPULSE
from benchmarks.running import print_heading, print_row
from support.programs import ROOT
from support.snapshots import SnapshotBuilder, glsl
from vkpulse.errors import VkpulseError
from vkpulse.export.snapshot import editable_glsl
from vkpulse.features.bench.session import Bench
from vkpulse.gpu.snapshot import open_snapshot

_COUNT = 850_000  # floats in each of three arrays, which makes 10 MB
_LONG_NS = 50_000
_SOURCE = """layout(local_size_x = 256) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Push { uint n; };
void main() { EDIT }"""
_ORIGINAL = "if (ID < n) y[ID] = 3 * x[ID] + 1;"
_RIGHT = {
    "the same": _ORIGINAL,
    "other rounding": _ORIGINAL.replace("3 * x[ID] + 1", "(x[ID] + 1.0 / 3) * 3"),
    "another order": "if (ID < n) y[n - 1 - ID] = fma(x[n - 1 - ID], 3, 1);",
    "a store saved": "if (ID < n && y[ID] != 3 * x[ID] + 1) y[ID] = 3 * x[ID] + 1;",
}
# None strays from its buffers, which a shared GPU should be spared. The tests have those.
_WRONG = {
    "a factor off by 0.1%": _ORIGINAL.replace("3 *", "3.003 *"),
    "one value": _ORIGINAL + "if (ID == 4321) y[ID] += 0.01;",
    "a wrong index": _ORIGINAL.replace("x[ID]", "x[ID ^ 1]"),
    "a NaN": _ORIGINAL + "if (ID == 7) y[7] = uintBitsToFloat(0x7FC00000u);",
    "half the work": _ORIGINAL.replace("< n", "< n / 2"),
    "the last value left out": _ORIGINAL.replace("< n", "< n - 1"),
    "old contents used": "if (ID < n) y[ID] = (y[ID] + 3 * x[ID] + 1) / 2;",
    "zeros over padding": _ORIGINAL + "else if (ID < y.length()) y[ID] = 0;",
    "a write to the input": _ORIGINAL + "if (ID == 0) x[n] = 0;",
    "half precision": "if (ID < n) y[ID] = uintBitsToFloat(floatBitsToUint(3 * x[ID] + 1) & 0xFFFFE000u);",
}


def planted_edits(folder: Path) -> None:
    """The output already holds the right values, and both buffers end in padding."""
    n = _COUNT - 16
    x = np.where(np.arange(_COUNT) < n, np.random.default_rng(0).random(_COUNT), 0).astype("f4")
    y = np.where(np.arange(_COUNT) < n, 3 * x + 1, 0).astype("f4")
    builder, edit = SnapshotBuilder().buffer(x).buffer(y, y), folder / "edit.comp"
    source, groups = _SOURCE.replace("EDIT", _ORIGINAL), -(-_COUNT // 256)
    snapshot = builder.save(folder / "k.vksnap", source, groups, push_constants=struct.pack("I", n))
    print_heading(f"Edits of a snapshot of {snapshot.stat().st_size / 1e6:.0f} MB", "Misjudged", "Median", "Longest")
    for kind, edits in (("right", _RIGHT), ("wrong", _WRONG)):
        misjudged, seconds = [], []
        for name, body in edits.items():
            edit.write_text(glsl(_SOURCE.replace("EDIT", body)))
            began = time.monotonic()
            run = subprocess.run([*VKPULSE, "bench", snapshot, edit, "--json"], capture_output=True, check=False)
            seconds.append(time.monotonic() - began)
            misjudged += [name] * (json.loads(run.stdout)["variants"][1]["outputs_match"] != (kind == "right"))
        times = f"{np.median(seconds):.2f} s", f"{max(seconds):.2f} s"
        print_row(f"{len(edits)} {kind}", ", ".join(misjudged) or "none", *times)


def real_kernels(name: str, command: list[str], folder: Path, session: Bench) -> list[str]:
    """Returns what went wrong."""
    lift = [*VKPULSE, "capture", "snapshot", "--select", "*", "--each", "-o", f"{folder}/", "--", *command]
    said = subprocess.run(lift, capture_output=True, text=True, check=False).stderr
    snapshots = sorted(folder.glob("*.vksnap"))
    faults, replayed, right, ratios = [] if snapshots else [f"{name}: {said.strip()}"], 0, 0, []
    for path in snapshots:
        try:
            (edit := path.with_suffix(".comp")).write_text(editable_glsl(open_snapshot(path)))
            result = session.compare(path, edit, outputs=False)
            right += bool(result.variants[1].outputs_match)
            faults += [f"{path.stem}: {result.variants[1].reason}"] * (not result.variants[1].outputs_match)
        except VkpulseError as error:
            faults.append(f"{path.stem}: {error}")
            result = session.compare(path, outputs=False)
        assert result.self_check
        replayed += bool(result.self_check.matches)
        faults += [f"{path.stem}: {result.self_check.text}"] * (not result.self_check.matches)
        if result.program_ns and result.program_ns > _LONG_NS:
            ratios.append(result.baseline.median_ns / result.program_ns)
    close = f"{sum(abs(each - 1) <= 0.1 for each in ratios)} of {len(ratios)}"
    print_row(
        name, len(snapshots), replayed, right, close + (f" ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else "")
    )
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-edits", action="store_true", help="only the real kernels")
    parser.add_argument("command", nargs="*", help="a program, after --, in place of the tests' ncnn and wgpu programs")
    arguments = parser.parse_args()
    programs = {
        name: [sys.executable, str(ROOT / "tests" / "apps" / f"{name}_program.py")]
        for name in ("ncnn", "wgpu")
        if find_spec(name)
    }
    if arguments.command:
        programs = {Path(arguments.command[0]).name: arguments.command}
    with tempfile.TemporaryDirectory() as scratch, Bench(timeout=300) as session:
        if not arguments.no_edits:
            planted_edits(Path(scratch))
        print_heading(
            "Program", "Kernels lifted", "Replay as recorded", "Unedited GLSL is right", "Over 50 µs: time within 10%"
        )
        faults = []
        for name, command in programs.items():
            (folder := Path(scratch, name)).mkdir()
            faults += real_kernels(name, command, folder, session)
    print("", *faults, sep="\n")


if __name__ == "__main__":
    main()
