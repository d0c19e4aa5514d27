"""The command that follows a comparison."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.snapshots import FORMAT_1
from vkpulse import bench
from vkpulse.features.bench.next_steps import after_bench

FILES = [Path("k.vksnap"), Path("my edit.comp")]


@pytest.fixture(scope="module")
def alone():
    return bench(FORMAT_1, seconds=0.01)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"verdict": "faster"}, "vkpulse run --replace 'scale=my edit.comp' --define A=1 --tolerance 0.1 -- APP"),
        ({"verdict": "faster", "workgroup_size": (7, 1, 1)}, "vkpulse diff OLD.vkp NEW.vkp"),
        ({"verdict": "slower"}, "vkpulse explain k.vksnap 'my edit.comp' --define A=1"),
        (
            {"verdict": "same", "entry_point": "blur"},
            "vkpulse explain k.vksnap 'my edit.comp' --entry blur --define A=1",
        ),
        ({"verdict": "wrong"}, ""),
    ],
)
def test_only_an_edit_that_is_right_and_faster_and_fits_goes_into_the_program(alone, edit, expected):
    edited = replace(alone.baseline, **edit)
    best = edited if edited.verdict == "faster" else alone.baseline
    result = replace(alone, variants=[alone.baseline, edited], best=best)
    assert after_bench(result, FILES, ["--define", "A=1"], ["--tolerance", "0.1"]).partition(": ")[2] == expected


def test_a_snapshot_alone_leads_to_its_explanation(alone):
    assert after_bench(alone, FILES[:1], [], []).endswith(": vkpulse explain k.vksnap")


def test_without_a_snapshot_the_baselines_file_names_the_kernel(alone):
    edited = replace(alone.baseline, verdict="faster")
    result = replace(alone, variants=[alone.baseline, edited], best=edited, snapshot=False, kernel="")
    step = after_bench(result, [Path("shaders/blur.comp"), Path("new.comp")], [], [])
    assert step == "Next, on real data: vkpulse run --replace blur.comp=new.comp -- APP"
