"""The layer under AddressSanitizer with UndefinedBehaviorSanitizer, and under ThreadSanitizer."""

import re

import pytest

from support.cases import CASES
from support.checks import assert_counted_exactly
from support.generated.generator import PROGRAMS_PER_PROCESS, generate_process
from support.generated.setting import Setting, draw_setting
from support.generated.trial import run_profiled
from support.replacing import MIX, run_replaced
from support.running import TIMING_MODES, run
from support.sanitizers import has_findings, sanitized_build
from vkpulse.features.lines.substitutes import Probing
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options
from vkpulse.target.environment import profiling_environment

NEEDS_NEWER_DRIVER = ("shader-objects", "inline-module", "ray-tracing")
CASE_OF = {case.scenario: case for case in CASES}


def assert_clean(outcome):
    assert not has_findings(outcome), outcome.output
    assert outcome.status == 0, outcome.output


def misuse(runner, fault):
    return run([runner.programs.folder / "misuse", fault], profiling_environment(runner.environment()))


@pytest.mark.parametrize(
    ("sanitizer", "fault", "finding"),
    [
        ("address", "freed", r"AddressSanitizer: heap-use-after-free.*?#0 .*?Recording::push"),
        ("address", "misaligned", r"layer/hooks/\w+\.cpp:\d+:\d+: runtime error: .*misaligned"),
        ("thread", "race", r"ThreadSanitizer: data race.*?#0 .*?Recording::push"),
    ],
    ids=["address", "undefined", "thread"],
)
def test_a_fault_inside_the_layer_is_found_despite_the_suppressions(sanitized, sanitizer, fault, finding):
    outcome = misuse(sanitized(sanitizer), fault)
    assert has_findings(outcome)
    assert re.search(finding, outcome.output, re.DOTALL), outcome.output


def test_a_leak_is_found(sanitized):
    if obstacle := sanitized_build("address").why_no_leak_check:
        pytest.skip(f"LeakSanitizer cannot run here: {obstacle}")
    assert "12 byte(s) leaked in 1 allocation(s)" in misuse(sanitized("address"), "leak").output


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scenario(sanitized, sanitizer, case):
    runner = sanitized(sanitizer, "newer" if case.scenario in NEEDS_NEWER_DRIVER else "system")
    # Where the program has one thread, only the layer's own threads can race with it. Such cases share out the modes.
    one_mode = sanitizer == "thread" and case.one_queue and "thread" not in case.scenario
    for timing in [TIMING_MODES[CASES.index(case) % len(TIMING_MODES)]] if one_mode else TIMING_MODES:
        assert_clean(profile := runner.profile(case.scenario, timing, faults=case.faults_for(runner)))
        assert_counted_exactly(profile, case)


@pytest.mark.parametrize(
    "scenario",
    [
        "exit-handler",
        "ending _exit fence-wait",
        "fork exec",
        "hostile-names",
        "frames cpu insert 3",
    ],
)
def test_unusual_process(sanitized, sanitizer, scenario):
    variables = {"VKPULSE_FRAME_LABEL": "frame *", "VKPULSE_ISA": "1"}
    assert_clean(sanitized(sanitizer).profile(scenario, "auto", variables=variables))


@pytest.mark.parametrize("seed", range(5000, 5000 + 12 * PROGRAMS_PER_PROCESS, PROGRAMS_PER_PROCESS))
def test_generated_programs(sanitized, sanitizer, seed):
    runner = sanitized(sanitizer)
    run_profiled(runner, generate_process(seed, draw_setting(seed)), runner.new_trace())


@pytest.mark.parametrize("controller", ["early", "late", "lines"])
@pytest.mark.parametrize("seed", [0, 10])
def test_generated_programs_with_controllers(sanitized, sanitizer, controller, seed):
    runner = sanitized(sanitizer)
    setting = Setting(queues=2, rendering="dynamic", budget=100, switches=True, controller=controller, geometry=True)
    run_profiled(runner, generate_process(seed, setting), runner.new_trace())


@pytest.mark.parametrize("scenario", ["reuse", "secondary-repeated", "threads", "pools-destroyed"])
def test_lines(sanitized, sanitizer, scenario):
    assert_clean(profile := run_replaced(sanitized(sanitizer), scenario, Probing(), validate=False))
    assert_counted_exactly(profile, CASE_OF[scenario])
    assert any(kernel["functions"] for kernel in profile.report["kernels"])


def test_replace(sanitized, sanitizer):
    assert_clean(profile := run_replaced(sanitized(sanitizer), "reuse", Replacing(MIX, Options()), validate=False))
    assert len(profile.report["replacements"]) == 2


@pytest.mark.parametrize("how", ["inline", "secondaries", "indirect", "simultaneous", "query-around"])
def test_geometry(sanitized, sanitizer, how):
    profile = sanitized(sanitizer).profile(f"geometry {how}", "auto", variables={"VKPULSE_GEOMETRY": "1"})
    assert_clean(profile)
    assert [drawn["draws"] for drawn in profile.report["geometry"]["passes"]] == [2]


@pytest.mark.parametrize("how", ["interleaved", "secondaries", "suspended"])
def test_draws(sanitized, sanitizer, how):
    profile = sanitized(sanitizer).profile(f"materials {how}", "auto", variables={"VKPULSE_DRAWS": "1"})
    assert_clean(profile)
    assert profile.kernels["heavy"]["drawn"]["overdraw"] == 2
