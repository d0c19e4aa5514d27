"""`tune`'s optimiser against existing ones, on tables of times. It needs `pip install optuna`, and no GPU.

A table is one of Kernel Tuner's cache files, or a model of a tiled matrix product.
"""

import argparse
import json
import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import optuna
from scipy import optimize

from benchmarks.running import print_heading, print_row
from vkpulse.features.tune.optimiser import Optimiser, Point

Table = dict[Point, float]  # of the settings that meet the constraints; infinite for one that is rejected

_TRIED, _CLOSE = 0.05, 1.03
_BATCH = 16  # as on a machine with that many cores


class _FoundError(Exception):
    pass


class Run:
    """Ends within 3% of the best. One that repeats itself or breaks a constraint gets the nearest new setting."""

    def __init__(self, table: Table, seed: int) -> None:
        self.table, self.seed, self.tries = table, seed, 0
        self._points = np.array(random.Random(seed).sample(list(table), len(table)), np.float32)
        self.lengths = [int(each) + 1 for each in self._points.max(axis=0)]
        self._goal, self._used = _CLOSE * min(table.values()), np.zeros(len(table))
        self._worst = max(each for each in table.values() if each < math.inf)

    def measure(self, point: Point) -> float:
        self.tries += 1
        if self.table[point] <= self._goal:
            raise _FoundError
        return self.table[point]

    def near(self, wish: Sequence[float]) -> float:
        nearest = np.argmin(np.abs(self._points - np.array(wish)) @ np.ones(len(wish)) + self._used)
        self._used[nearest] = math.inf
        return math.log(min(self.measure(tuple(map(int, self._points[nearest]))), 2 * self._worst))

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return [(-0.5, length - 0.5) for length in self.lengths]


def ours(run: Run) -> None:
    optimiser = Optimiser(run.lengths, run.table.__contains__, run.seed)
    while True:
        for point in [point for _ in range(_BATCH) if (point := optimiser.ask())]:
            optimiser.tell(point, own if (own := run.measure(point)) < math.inf else None)


def with_optuna(run: Run, sampler: optuna.samplers.BaseSampler) -> None:
    study = optuna.create_study(sampler=sampler)
    while True:
        trials = [study.ask() for _ in range(_BATCH)]
        wishes = [[each.suggest_int(str(at), 0, size - 1) for at, size in enumerate(run.lengths)] for each in trials]
        for trial, wish in zip(trials, wishes, strict=True):
            study.tell(trial, run.near(wish))


def at_random(run: Run) -> None:
    for point in random.Random(run.seed).sample(list(run.table), len(run.table)):
        run.measure(point)


OPTIMISERS: dict[str, Callable[[Run], object]] = {
    "vkpulse": ours,
    "Optuna: TPE": lambda run: with_optuna(run, optuna.samplers.TPESampler(seed=run.seed)),
    "Optuna: NSGA-II": lambda run: with_optuna(run, optuna.samplers.NSGAIISampler(population_size=16, seed=run.seed)),
    "SciPy: dual annealing": lambda run: optimize.dual_annealing(run.near, run.bounds, seed=run.seed),
    "SciPy: differential evolution": lambda run: optimize.differential_evolution(
        run.near, run.bounds, popsize=2, tol=0, seed=run.seed
    ),
    "Random": at_random,
}


def cached_table(path: Path) -> Table:
    found = json.loads(path.read_text())
    varied = {name: values for name, values in found["tune_params"].items() if len(values) > 1}
    return {
        tuple(values.index(each[name]) for name, values in varied.items()): (
            each["time"] if isinstance(each["time"], float) and each["time"] < 1e10 else math.inf
        )
        for each in found["cache"].values()
    }


def model_table() -> Table:
    """Traffic, shared loads, bank conflicts and occupancy, and 3% that no model explains."""
    tiles, steps, parts, pads = (8, 16, 32, 64, 128), (2, 4, 8, 16, 32, 64), (1, 2, 4, 8), (0, 1, 2, 4)
    axes, noise, table = (tiles, tiles, steps, parts, parts, pads, (1, 2)), random.Random(0), {}
    for point in product(*(range(len(each)) for each in axes)):
        bm, bn, bk, tm, tn, pad, vector = (values[index] for values, index in zip(axes, point, strict=True))
        threads, shared = bm * bn // (tm * tn), 4 * (bm * (bk + pad) + bk * (bn + pad))
        if 32 <= threads <= 1024:
            resident = min(2048 // threads, 100_000 // shared, 65536 // (threads * (24 + tm * tn + tm + tn)), 32)
            conflicts = min(math.gcd(tm * (bk + pad), 32), max(32 * tn // bn, 1))
            work = 1 + 12 * (1 / bm + 1 / bn) / vector**0.5 + conflicts / tn + 1 / tm + 2 / bk
            fits = resident and shared <= 48 << 10 and not pad % vector
            table[point] = work * (1 + 256 / (resident * threads)) * noise.lognormvariate(0, 0.03) if fits else math.inf
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("caches", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tables = {"The model": model_table(), **{each.name: cached_table(each) for each in arguments.caches}}
    for name, table in tables.items():
        print(f"\n{name}: {len(table):,} settings")
        print_heading("Optimiser", "Median tries", "Most tries", "Runs with under 5% tried", "CPU time a try")
        for title, optimiser in OPTIMISERS.items():
            runs, spent = [Run(table, seed) for seed in range(arguments.runs)], -time.process_time()
            for run in runs:
                with suppress(_FoundError):
                    optimiser(run)
                    raise RuntimeError(f"{title} gave up")
            spent += time.process_time()
            tries = np.array([run.tries for run in runs])
            early = f"{sum(tries <= _TRIED * len(table))} of {len(runs)}"
            print_row(title, f"{np.median(tries):.0f}", tries.max(), early, f"{1e3 * spent / tries.sum():.2f} ms")


if __name__ == "__main__":
    main()
