"""What can be checked against NVIDIA's own headers and library without a GPU."""

import ctypes

import pytest

from features.counters.mimic import compile_with_cupti
from vkpulse.features.counters import metrics
from vkpulse.features.counters.cupti import STRUCTURES
from vkpulse.features.counters.sampler import Chip

HEADERS = ("pmsampling", "profiler_host", "profiler_target", "target")


def test_structures_are_laid_out_as_in_the_headers():
    lines = [*(f"#include <cupti_{name}.h>" for name in HEADERS), "template <class P> P argument(CUptiResult (*)(P*));"]
    for name, structure in STRUCTURES.items():
        lines += [
            f"using {name} = decltype(argument(cupti{name}));",
            f"static_assert(sizeof({name}) == {ctypes.sizeof(structure)});",
        ]
        for member, _ in structure._fields_:
            own = getattr(structure, member)
            lines.append(
                f"static_assert(offsetof({name}, {member}) == {own.offset} && sizeof({name}::{member}) == {own.size});"
            )
    compile_with_cupti("-fsyntax-only", "-x", "c++", "-", input="\n".join(lines), text=True)


@pytest.mark.parametrize(
    ("chip", "lacking"),
    [
        ("GH100", []),
        ("AD102", []),
        ("GA102", []),
        ("GA100", []),
        ("TU104", [metrics.DRAM, metrics.TENSOR]),
        ("GB202", [metrics.TENSOR]),
    ],
)
def test_one_pass_holds_the_tracks(chip, lacking):
    held = Chip(chip.encode()).passes(metrics.OVER_TIME)[0]
    assert [name for name in metrics.OVER_TIME if name not in held] == lacking


@pytest.mark.parametrize(
    ("chip", "passes", "lacking"),
    [
        ("GH100", 4, ["FP64 pipe", *metrics.STALLS]),
        ("AD102", 12, []),
        ("GA102", 12, []),
        ("GA100", 4, [metrics.L2_HIT_RATE, *metrics.STALLS]),
        ("TU104", 11, [metrics.DRAM, metrics.L2_HIT_RATE, metrics.TENSOR]),
        ("GB202", 12, []),
    ],
)
def test_passes_of_a_replay(chip, passes, lacking):
    found = Chip(chip.encode()).passes(metrics.OF_A_REPLAY, [metrics.BUSY])
    assert len(found) == passes
    assert [name for name in metrics.OF_A_REPLAY if not any(name in each for each in found)] == lacking
    assert all(metrics.L2_SECTORS in each for each in found if metrics.L2_HIT_RATE in each)
