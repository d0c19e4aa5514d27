"""`tune` against an exhaustive search, on a kernel with nothing to win, and on ncnn by its own timer."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.running import mean_and_margin, print_heading, print_row
from benchmarks.turns import heat, submits_a_turn
from support.snapshots import glsl
from support.tuning_shaders import MATMUL, NOTHING_TO_WIN
from vkpulse.features.tune.results import Choice, KernelTuning
from vkpulse.features.tune.session import tune
from vkpulse.features.tune.text import print_tuning
from vkpulse.target.environment import profiling_environment

_TRIED, _CLOSE = 0.05, 1.03
_TILES = {"BM": "8..128*2", "BN": "8..128*2", "BK": "2..64*2", "TM": "1..8*2", "TN": "1..8*2", "PAD": [0, 1, 2, 4]}
_FEW_TILES = {"BM": [8, 16], "BN": [8, 16], "TM": [1, 2]}
_NO_LIMIT = 1e6  # seconds


def product(folder: Path, arguments: argparse.Namespace) -> None:
    """Half of the settings leave out a quarter of the sum, and so are the fastest."""
    (path := folder / "matmul.comp").write_text(glsl(MATMUL))
    size = 64 if arguments.small else 1024
    options: dict[str, Any] = {
        "constants": {**(_FEW_TILES if arguments.small else _TILES), "SHORT": [0, 1], "THREADS": "BM / TM * BN / TN"},
        "constraints": ["32 <= THREADS <= 1024"],
        "groups": "n / BN, n / BM",
        "buffers": dict.fromkeys(range(3), 4 * size * size),
        "values": {"n": size},
    }

    def search(title: str, **more: Any) -> tuple[KernelTuning, Choice]:
        result = tune(path, seconds=_NO_LIMIT, **options, **more)
        [found] = result.kernels
        assert found.best, found.note
        values = " ".join(f"{name}={value}" for name, value in found.best.constants.items())
        print_row(title, found.tried, found.rejected, f"{found.best.ratio:.4f}", values, f"{result.seconds:.0f} s")
        return found, found.best

    print_heading("Search", "Tried", "Rejected", "Ratio, measured afresh", "Winner", "Took")
    whole, best = search("exhaustive")
    tries = max(int(_TRIED * whole.tried), 2)
    winners = [search(f"seed {seed}", tries=tries, seed=seed)[1] for seed in range(arguments.runs or 3)]
    close = sum(each.ratio <= _CLOSE * best.ratio for each in winners)
    wrong = sum(each.constants["SHORT"] for each in (best, *winners))
    print(f"\n{close} of {len(winners)} came within 3% of the exhaustive best. A wrong setting won {wrong} times.")


def nothing(folder: Path, arguments: argparse.Namespace) -> None:
    (path := folder / "nothing.comp").write_text(glsl(NOTHING_TO_WIN))
    options: dict[str, Any] = {"constants": {"UNUSED": "1..16"}, "invocations": 1 << (12 if arguments.small else 20)}
    found = [tune(path, seconds=2, seed=seed, **options).kernels[0] for seed in range(arguments.runs or 100)]
    gains, measured = sum(each.has_gain for each in found), sum(bool(each.runner_up) for each in found)
    print(f"With nothing to win, {gains} of {len(found)} runs claimed a gain, and {measured} turned a lucky one down.")


def ncnn(folder: Path, arguments: argparse.Namespace) -> None:
    command = [sys.executable, str(Path(__file__).with_name("ncnn_loop.py"))]
    began = time.monotonic()
    # The program reads how many more inferences to run.
    result = tune(command=["sh", "-c", 'echo 3 | "$@"', "sh", *command], seconds=arguments.time)
    print_tuning(result, sys.stdout, None, None)
    print(f"\nWith the program's two runs, that took {time.monotonic() - began:.0f} s.")
    if not any(each.has_gain for each in result.kernels):
        return
    result.save(path := folder / "ncnn.vktune")
    bare, tuned = dict(os.environ), profiling_environment(os.environ) | {"VKPULSE_TUNED": str(path)}
    inferences, ratios, sums = submits_a_turn(command, bare), [], set()
    for _ in range(arguments.runs or 5):
        entries = {"bare": (command, bare, inferences), "tuned": (command, tuned, inferences)}
        players = heat(entries, 0.1 if arguments.small else 1)
        ratios.append(float(np.median(np.divide(players["tuned"].turns, players["bare"].turns))))
        sums |= {each.answer["checksum"] for each in players.values()}
    mean, margin = mean_and_margin(ratios)
    outputs = "the same to the bit" if len(sums) == 1 else "not the same to the bit"
    print(f"By its own timer, it takes {mean:.3f} ± {margin:.3f} of the time when tuned. Its outputs are {outputs}.")


def main() -> None:
    parts = {each.__name__: each for each in (product, nothing, ncnn)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--time", type=float, default=60, help="seconds for the search in ncnn")
    parser.add_argument("--small", action="store_true", help="sizes for a driver that runs on the CPU")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](Path(folder), arguments)


if __name__ == "__main__":
    main()
