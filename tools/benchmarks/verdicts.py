"""How often `vkpulse bench` is right, how long it takes, and the classic experiment."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.running import print_heading, print_row
from vkpulse.features.bench.results import BenchResult
from vkpulse.features.bench.session import Bench

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "layouts"
SHADER = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer In {{ uint data[]; }};
layout(binding = 1) buffer Out {{ uint result[]; }};
void main() {{
    uint id = gl_GlobalInvocationID.x, x = data[id];
    for (uint i = 0; i < {rounds}; i++) {step};
    {target}[id] = x + {salt}u;
}}
"""
ARITHMETIC = "x = (x ^ (x >> 15)) * 2654435761u + i"
STREAMING = "x += data[i * gl_NumWorkGroups.x * 64 + id]"


class Experiment:
    def __init__(self, session: Bench, folder: Path) -> None:
        self._session, self._folder = session, folder
        self.device = session.compare(self.shader("probe", 1, ARITHMETIC), groups=1, seconds=0.01).device
        on_cpu = "llvmpipe" in self.device
        # Workgroups. At the larger size the rows outgrow any cache, and the dispatch's fixed cost hides no 2%.
        rows = 256 if on_cpu else 16384
        # Each: the rounds, the loop's body, where the result goes, and the options.
        self.kinds: dict[str, tuple[int, str, str, dict[str, Any]]] = {
            "arithmetic": (2000, ARITHMETIC, "result", {"groups": 16 if on_cpu else 16384}),
            "memory": (50, STREAMING, "result", {"groups": rows, "buffers": {0: f"{51 * rows * 256}:ones"}}),
            "in place": (2000, ARITHMETIC, "data", {"groups": 16 if on_cpu else 16384}),
            "tiny": (10, ARITHMETIC, "result", {"groups": 1}),
        }

    def shader(self, name: str, rounds: int, step: str, target: str = "result", salt: int = 0) -> Path:
        path = self._folder / f"{name}.comp"
        path.write_text(SHADER.format(rounds=rounds, step=step, target=target, salt=salt))
        return path

    def compare(self, kind: str, first: float, second: float) -> BenchResult:
        """Each variant's work, as a multiple of the usual."""
        rounds, step, target, options = self.kinds[kind]
        shaders = (self.shader(name, round(rounds * own), step, target) for name, own in (("a", first), ("b", second)))
        return self._session.compare(*shaders, outputs=False, **options)

    def tally(self, title: str, kind: str, first: float, second: float, runs: int) -> Counter[str]:
        began = time.monotonic()
        results = [self.compare(kind, first, second) for _ in range(runs)]
        others = [result.variants[1] for result in results]
        verdicts: Counter[str] = Counter(other.verdict for other in others)
        ratios = [other.ratio for other in others]
        margins = [other.ratio_interval[1] / other.ratio - 1 for other in others if other.ratio_interval]
        print_row(
            f"{title}, {kind}",
            f"{np.median([other.median_ns for other in others]) / 1000:.1f} µs",
            *(str(verdicts[verdict]) for verdict in ("same", "faster", "slower", "unclear")),
            f"{min(ratios):.4f} to {max(ratios):.4f}",
            f"±{np.median(margins):.2%}",
            f"{np.median([result.rounds for result in results]):.0f}",
            f"{np.mean([result.pipeline_copies for result in results]):.1f}",
            f"{(time.monotonic() - began) / runs:.2f} s",
        )
        return verdicts


def verdict_rates(experiment: Experiment, runs: int) -> None:
    verdicts = ("same", "faster", "slower", "unclear")
    print_heading("Comparison", "Dispatch", *verdicts, "Ratios", "Interval", "Rounds", "Copies", "Each")
    each = max(runs // 4, 1)
    copies = sum((experiment.tally("own copy", kind, 1, 1, each) for kind in experiment.kinds), Counter[str]())
    found = wrong = 0
    for kind in ("arithmetic", "memory"):
        second = experiment.tally("2% more work second", kind, 1, 1.02, each)
        first = experiment.tally("2% more work first", kind, 1.02, 1, each)
        found += second["slower"] + first["faster"]
        wrong += second["faster"] + first["slower"] + second["same"] + first["same"]
    print(f"\nA copy was called faster or slower in {copies['faster'] + copies['slower']} of {4 * each}.")
    print(f"The planted 2% was found in {found} of {4 * each}, and denied or reversed in {wrong}.", flush=True)


def command(*arguments: str | Path) -> tuple[dict[str, Any], float]:
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "vkpulse", "bench", "--json", *arguments], capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout), time.monotonic() - began


def whole_commands(experiment: Experiment, count: int) -> None:
    print_heading("The whole command, on shaders that no cache has seen", "Verdict", "Copies", "Measuring", "In all")
    rounds, step, target, options = experiment.kinds["arithmetic"]
    for _ in range(count):
        salt = int.from_bytes(os.urandom(3), "little")
        shaders = (experiment.shader(name, own, step, target, salt) for name, own in (("a", rounds), ("b", 2040)))
        result, seconds = command(*shaders, "--groups", str(options["groups"]))
        measuring = f"{result['measured_ns'] / 1e9:.2f} s"
        verdict = result["variants"][1]["verdict"]
        print_row("2% more work second", verdict, str(result["pipeline_copies"]), measuring, f"{seconds:.2f} s")


def classic(session: Bench, millions: int) -> None:
    """As examples/layouts/run does it."""
    print_heading(f"{millions} × 2^20 values", "Caches", "Median", "GB/s", "Ratio", "Interval", "Verdict")
    pairs = {
        ("sequential", "random"): (12, {"order": "permutation", "values": "ones"}),
        ("array_of_structs", "struct_of_arrays"): (8, {"particles": f"{32 * millions}M:ones"}),
    }
    for names, (useful_bytes, buffers) in pairs.items():
        for order, cold in ((1, False), (-1, False), (1, True)):
            result = session.compare(
                *(EXAMPLE / f"{name}.comp" for name in names[::order]),
                invocations=f"{millions}M",
                bytes=f"{useful_bytes * millions}M",
                buffers=buffers,
                cold=cold,
                outputs=False,
            )
            for variant in result.variants:
                print_row(
                    variant.name,
                    "cold" if cold else "warm",
                    f"{variant.median_ns / 1000:.1f} µs",
                    f"{(variant.bytes_per_second or 0) / 1e9:.1f}",
                    f"{variant.ratio:.3f}",
                    "{:.3f} to {:.3f}".format(*variant.ratio_interval or (0, 0)),
                    variant.verdict,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="comparisons with a copy, and as many with 2%% planted")
    parser.add_argument("--commands", type=int, default=3, help="comparisons timed as a whole command")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Bench() as session:
        experiment = Experiment(session, Path(folder))
        print(experiment.device, flush=True)
        verdict_rates(experiment, arguments.runs)
        whole_commands(experiment, arguments.commands)
        classic(session, 1 if "llvmpipe" in experiment.device else 8)


if __name__ == "__main__":
    main()
