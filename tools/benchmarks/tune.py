"""`tune` against an exhaustive search, on a kernel with nothing to win, and on ncnn and llama.cpp by their timers."""

import argparse
import itertools
import os
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from benchmarks.running import mean_and_margin, met, print_heading, print_row
from benchmarks.turns import heat, paced_command, submits_a_turn
from support.snapshots import glsl
from support.tuning_shaders import MATMUL, NOTHING_TO_WIN
from vkpulse.features.bench.contents import initial_content
from vkpulse.features.bench.planning import make_plan
from vkpulse.features.bench.settings import Settings
from vkpulse.features.bench.variants import make_variants
from vkpulse.features.tune.results import TuneResult
from vkpulse.features.tune.session import tune
from vkpulse.features.tune.text import print_tuning
from vkpulse.gpu.description import Turn
from vkpulse.gpu.instance import Instance
from vkpulse.gpu.replay import Replayer, device_for
from vkpulse.target.environment import profiling_environment
from vkpulse.text import duration

_TRIED, _CLOSE = 0.05, 1.03
_POWERS = [1 << bit for bit in range(8)]
# In the order of the constants' ids.
_TILES = {
    "BM": _POWERS[3:],
    "BN": _POWERS[3:],
    "BK": _POWERS[1:7],
    "TM": _POWERS[:4],
    "TN": _POWERS[:4],
    "PAD": [0, 1, 2, 4],
}
_FEW_TILES = _TILES | {"BM": [8, 16], "BN": [8, 16], "BK": [4], "TM": [1, 2], "TN": [1], "PAD": [0]}
_NO_LIMIT = 1e6  # seconds
_AT_ONCE = 256  # pipelines


def all_times(
    path: Path, tiles: dict[str, list[int]], size: int, inputs: dict[str, Any]
) -> dict[tuple[int, ...], float]:
    """Of every right setting, without `tune`: nothing is screened or checked, and no loser is dropped early."""
    settings = Settings(groups=1, **inputs)
    plan = make_plan(make_variants([path], settings), settings)
    first, contents = plan.programs[0].dispatch, {each.resource: each for each in plan.contents}
    instance, dispatches, times = Instance("tune benchmark", newest=True), {}, dict[tuple[int, ...], float]()
    with device_for([first], instance, instance.find_device(None), robust=False) as device:
        for own in itertools.product(*tiles.values()):
            bm, bn, bk, tm, tn, pad = own
            threads, shared = bm // tm * bn // tn, 4 * (bm * (bk + pad) + bk * (bn + pad))
            if 32 <= threads <= 1024 and shared <= device.limits.maxComputeSharedMemorySize:
                values = {id_: struct.pack("I", value) for id_, value in enumerate((*own, 0, threads))}
                groups = size // bn, size // bm, 1
                dispatches[own] = replace(first, specialization=values, groups=groups, workgroup_size=(threads, 1, 1))
        replayer = Replayer(device, [first], lambda each: initial_content(contents[each], 0))
        for start in range(0, len(keys := list(dispatches)), _AT_ONCE):
            with replayer.temporarily():
                turns = {key: Turn(replayer.add(dispatches[key])) for key in keys[start : start + _AT_ONCE]}
                replayer.compile(turns.values())
                times |= {key: min(replayer.run([turn])[0] for _ in range(2)) for key, turn in turns.items()}
    return times


def product(folder: Path, arguments: argparse.Namespace) -> None:
    """Half of the settings leave out a quarter of the sum, and so are the fastest."""
    (path := folder / "matmul.comp").write_text(glsl(MATMUL))
    size, tiles = (64, _FEW_TILES) if arguments.small else (1024, _TILES)
    inputs: dict[str, Any] = {"buffers": dict.fromkeys(range(3), 4 * size * size), "values": {"n": size}}
    times = all_times(path, tiles, size, inputs)
    best = min(times, key=times.__getitem__)
    print(
        f"The best of {len(times):,} right settings takes {duration(times[best])}:", *map("{}={}".format, tiles, best)
    )

    def search(seed: int) -> TuneResult:
        constants = {**tiles, "SHORT": [0, 1], "THREADS": "BM / TM * BN / TN"}
        space: dict[str, Any] = {
            "constants": constants,
            "constraints": ["32 <= THREADS <= 1024"],
            "groups": "n / BN, n / BM",
        }
        return tune(path, seconds=_NO_LIMIT, tries=max(int(_TRIED * 2 * len(times)), 2), seed=seed, **space, **inputs)

    print_heading("Seed", "Tried", "Rejected", "Winner", "Is right", "Its time over the best's", "Within 3%", "Took")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for seed, result in enumerate(pool.map(search, range(arguments.runs or 3))):
            [found] = result.kernels
            assert found.best, found.note
            values = {name: own[0] for name, own in tiles.items()} | found.best.constants
            ratio = times[tuple(int(values[name]) for name in tiles)] / times[best]
            winner = " ".join(f"{name}={values[name]}" for name in tiles)
            judged = met(not values["SHORT"]), f"{ratio:.3f}", met(ratio <= _CLOSE)
            print_row(seed, found.tried, found.rejected, winner, *judged, f"{result.seconds:.0f} s")


def nothing(folder: Path, arguments: argparse.Namespace) -> None:
    (path := folder / "nothing.comp").write_text(glsl(NOTHING_TO_WIN))
    options: dict[str, Any] = {"constants": {"UNUSED": "1..16"}, "invocations": 1 << (12 if arguments.small else 20)}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        seeds = range(arguments.runs or 100)
        found = list(pool.map(lambda seed: tune(path, seconds=2, seed=seed, **options).kernels[0], seeds))
    gains, measured = sum(each.has_gain for each in found), sum(bool(each.runner_up) for each in found)
    print(f"With nothing to win, {gains} of {len(found)} runs claimed a gain, and {measured} turned a lucky one down.")


def program(command: list[str], folder: Path, arguments: argparse.Namespace) -> None:
    if arguments.tuned:
        time_tuned(command, arguments.tuned, arguments)
        return
    began = time.monotonic()
    # The program reads how many more inferences to run.
    result = tune(command=["sh", "-c", 'echo 30 | "$@"', "sh", *command], seconds=arguments.time)
    print_tuning(result, sys.stdout, None, None)
    print(f"\nWith the program's two runs, that took {time.monotonic() - began:.0f} s.")
    if any(each.has_gain for each in result.kernels):
        result.save(path := folder / "program.vktune")
        time_tuned(command, path, arguments)


def time_tuned(command: list[str], path: Path, arguments: argparse.Namespace) -> None:
    bare, tuned = dict(os.environ), profiling_environment(os.environ) | {"VKPULSE_TUNED": str(path)}
    inferences, ratios, answers = submits_a_turn(command, bare), [], []
    for _ in range(arguments.runs or 5):
        entries = {"bare": (command, bare, inferences), "tuned": (command, tuned, inferences)}
        players = heat(entries, 0.1 if arguments.small else 1)
        ratios.append(float(np.median(np.divide(players["tuned"].turns, players["bare"].turns))))
        answers += [each.answer for each in players.values()]
    mean, margin = mean_and_margin(ratios)
    print(f"By its own timer, it takes {mean:.3f} ± {margin:.3f} of the time when tuned.")
    samples = np.array([each["sample"] for each in answers])
    apart = f"apart by {np.ptp(samples, axis=0).max() / abs(samples).max():.1e} of the largest, in a sample"
    are_equal = len({each["checksum"] for each in answers}) == 1
    print(f"Its outputs are {'the same to the bit' if are_equal else apart}.")


def ncnn(folder: Path, arguments: argparse.Namespace) -> None:
    program(paced_command("ncnn"), folder, arguments)


def llama(folder: Path, arguments: argparse.Namespace) -> None:
    program(paced_command("llama", arguments.model, arguments.tokens), folder, arguments)


def main() -> None:
    parts = {each.__name__: each for each in (product, nothing, ncnn, llama)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="searches at once, which disturb each other")
    parser.add_argument("--time", type=float, default=60, help="seconds for the search in a program")
    parser.add_argument("--tuned", type=Path, help="a file to time a program with, in place of a search")
    parser.add_argument("--model", default="model.gguf", help="for llama.cpp")
    parser.add_argument("--tokens", default="1", help="that llama.cpp decodes at once: 1 generates, 512 is a prompt")
    parser.add_argument("--small", action="store_true", help="sizes for a driver that runs on the CPU")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](Path(folder), arguments)


if __name__ == "__main__":
    main()
