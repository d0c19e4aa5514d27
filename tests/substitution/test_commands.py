"""run --lines, --replace and --isa, as users call them."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest import mock

import pytest

from support.probe_shaders import build
from support.radv import shimmed_radv
from support.replacing import MIX, edited_mix
from support.running import DEADLINE_SECONDS, Profile, vkpulse
from vkpulse.api import connect
from vkpulse.substitution.order import why_no_trial
from vkpulse.target.endpoints import private_endpoint
from vkpulse.target.matching import why_no_match
from vkpulse.target.selector import Selector

LOOP = "i < rounds + extra_rounds"


@pytest.fixture
def launch(system_runner):
    def launched(scenario, *options):
        trace = system_runner.new_trace()
        command = system_runner.command(scenario)
        outcome = vkpulse("run", "-o", trace, *options, "--", *command, environment=system_runner.environment())
        return Profile(outcome.status, " ".join(outcome.output.split()), trace)

    return launched


def iterations(kernel):
    (loop,) = kernel["loops"]
    return loop["iterations"]


def test_lines_of_a_kernel_that_runs_once_are_counted_and_timed(launch):
    profile = launch("planted 1 10", "--lines", "three")
    assert profile.status == 0, profile.output
    assert "Inside three:" in profile.output
    assert re.search(r"Next: vkpulse export .* -o[ \\]+edited.comp[ \\]+--kernel", profile.output)
    assert "Then: vkpulse run --replace three=edited.comp --" in profile.output
    assert re.findall(r"(?m)^(\w+: vkpulse .*?) -- ", vkpulse("report", profile.trace, "--kernel", "six").output) == [
        "Next: vkpulse explain --select six --keep k.vksnap",
        "Or: vkpulse run --lines six",
    ]
    assert "is from --lines or --replace" in " ".join(vkpulse("diff", profile.trace, profile.trace).output.split())
    kernel = profile.kernels["three"]
    assert iterations(kernel) == 30 * kernel["functions"][0]["calls"]
    assert kernel["functions"][0]["max_cycles"] > 0
    assert profile.kernels["six"]["functions"] == []
    assert "Inside three:" in vkpulse("report", profile.trace, "--kernel", "three").output


def test_the_slowdown_of_both_versions_is_measured_where_the_kernel_repeats(launch):
    probes = launch("planted 15 10", "--lines", "three").kernels["three"]["probes"]
    assert min(probes["slowdown"], probes["counting_slowdown"]) > 0


@pytest.mark.quiet
@pytest.mark.parametrize(
    ("scenario", "options", "invocations", "rounds"),
    [
        ("shapes-by-grid", ["sized"], 64 * 64, 100),
        ("shapes-by-grid", ["sized", "--groups", "8"], 8 * 64, 100),
        ("shapes-by-grid", ["sized", "--nth", "7"], 64, 100),
        ("shapes-by-push-constant", ["pushed", "--push", "extra_rounds=10000"], 8 * 64, 10_004),
        ("shapes-by-push-constant", ["pushed", "--nth", "3"], 8 * 64, 104),
    ],
)
def test_lines_are_those_of_the_chosen_or_else_the_costliest_shape(launch, scenario, options, invocations, rounds):
    kernel = launch(scenario, "--lines", *options).kernels[options[0]]
    assert (kernel["functions"][0]["calls"], iterations(kernel)) == (invocations, invocations * rounds)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--lines", "thre"], "no kernel matches 'thre'. The nearest are: three"),
        (["--lines", "three", "--nth", "5"], "'three' ran only 4 times. Give a lower --nth."),
        (["--lines", "three", "--groups", "999"], "'three' never ran with 999 groups"),
    ],
)
def test_a_choice_that_comes_to_nothing_is_explained(launch, options, cause):
    profile = launch("planted 4 10", *options)
    assert (profile.status, cause in profile.output) == (1, True), profile.output
    assert profile.counts["three"] == 4


@pytest.mark.quiet
def test_a_replacement_with_a_twentieth_of_the_work_is_never_called_slower(launch, tmp_path):
    shader = edited_mix(tmp_path, LOOP, "i < rounds + extra_rounds / DIVISOR")
    options = "--replace", f"pushed={shader}", "-D", "DIVISOR=20", "--push", "extra_rounds=10000", "--no-check"
    profile = launch("shapes-by-push-constant", *options)
    assert profile.status == 0, profile.output
    # If the machine's speed changes on the way, the scenario's counter explains that, and splits the shape.
    results = profile.report["replacements"]
    assert sum(result["count"] for result in results) == 28
    assert {(result["name"], *result["groups"]) for result in results} == {("pushed", 8, 1, 1)}
    assert {result["verdict"] for result in results} <= {"faster", "unclear"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("binding = 0", "binding = 3", "binding 3"),
        ("local_size_x = 64", "local_size_x = 32", "workgroup"),
        ("    uint first_word;", "    uint pad[8];\n    uint first_word;", "push constant"),
        (
            "void main() {",
            "shared uint tile[1 << 20];\nvoid main() {\n    tile[counter] = 1;\n    words[0] = tile[first_word];",
            "4,194,304 bytes of shared memory",
        ),
    ],
)
def test_a_replacement_that_does_not_fit_never_runs(launch, system_runner, tmp_path, old, new, cause):
    profile = launch("reuse", "--replace", f"first={edited_mix(tmp_path, old, new)}")
    assert profile.status == 1
    assert cause in profile.kernels["first"]["untouched_because"][0]
    assert f"checksum {system_runner.bare('reuse').checksums[0]}" in profile.output
    assert profile.report["replacements"] == []


def test_a_replacement_may_need_a_newer_spirv_that_the_program_s_vulkan_takes(launch, tmp_path):
    shader = edited_mix(tmp_path, "words[index] = word;", "words[index] = subgroupAdd(word);")
    extension = "#extension GL_KHR_shader_subgroup_arithmetic : require"
    shader.write_text(shader.read_text().replace("\n", f"\n{extension}\n", 1))
    profile = launch("reuse", "--replace", f"first={shader}", "--no-check")
    assert (profile.status, profile.report["replacements"][0]["count"]) == (0, 18), profile.output


def test_a_kernel_that_runs_once_gets_its_verdict_from_the_replay(launch):
    profile = launch("planted 1 10", "--replace", f"three={MIX}")
    assert (profile.status, "are from a replay" in profile.output) == (0, True), profile.output
    assert [(each["check"], each["timed_in"]) for each in profile.report["replacements"]] == [("passed", "replay")]

    profile = launch("planted 1 10", "--replace", f"three={MIX}", "--no-check")
    assert (profile.status, "'three' ran too seldom for a verdict" in profile.output) == (1, True), profile.output


@pytest.mark.parametrize(
    ("heard", "counted", "cause"),
    [(0, 1, "ran only 1 time."), (1, 2, "ran only 2 times."), (1, None, "did not run 9 times.")],
)
def test_executions_just_before_the_program_s_end_are_not_denied(heard, counted, cause):
    order = mock.MagicMock(found=True, **{"__getitem__.return_value": heard})
    assert why_no_trial(Selector("blur"), 9, [order], counted) == f"'blur' {cause} Give a lower --nth."


def test_a_kernel_that_was_chosen_without_conditions_is_not_said_to_miss_them():
    cause = why_no_match(Selector("blur"), [mock.Mock(found_kernel=True)])
    assert cause.startswith("the program ended before 'blur' was seen to run.")


def test_a_kernel_that_was_made_but_never_ran_is_not_its_own_nearest_name():
    cause = why_no_match(Selector("blur"), [mock.Mock(found_kernel=False, **{"knows_kernel.return_value": True})])
    assert cause.startswith("the program has the kernel 'blur', but was not seen to run it.")


def test_a_replacement_s_path_may_hold_an_equals_sign(launch, tmp_path):
    (tmp_path / "tile=16").mkdir()
    profile = launch("reuse", "--replace", f"first={edited_mix(tmp_path / 'tile=16', LOOP, LOOP)}", "--no-check")
    assert (profile.status, profile.report["replacements"][0]["count"]) == (0, 18), profile.output


def test_a_replacement_that_does_not_compile_stops_the_launch(launch, tmp_path):
    profile = launch("reuse", "--replace", f"first={edited_mix(tmp_path, LOOP, 'i < nonsense')}")
    assert (profile.status, "nonsense" in profile.output, profile.trace.exists()) == (1, True, False)


def test_a_replacement_may_be_spirv_and_the_program_never_gets_its_wrong_results(launch, system_runner, tmp_path):
    shader = tmp_path / "other.spv"
    shader.write_bytes(build(edited_mix(tmp_path, "+ salt", "+ 2 * salt + 1")))
    profile = launch("reuse", "--replace", f"first={shader}")
    assert (profile.status, profile.report["replacements"][0]["verdict"]) == (1, "wrong"), profile.output
    assert system_runner.bare("reuse").checksums[0] in profile.output


@pytest.mark.parametrize(
    "options",
    [
        ["--lines", "a", "--replace", "a=b", "--", "true"],
        ["--replace", "edited.comp", "--", "true"],
        ["--nth", "2", "--", "true"],
        ["--lines", "a", "--nth", "0", "--", "true"],
        ["--connect", "1"],
        ["--lines", "a", "--isa", "--connect", "1"],
    ],
)
def test_options_that_do_not_go_together_are_wrong_usage(options):
    outcome = vkpulse("run", *options)
    assert (outcome.status, len(outcome.output.splitlines())) == (2, 1)


@contextmanager
def service(runner, **variables):
    with private_endpoint(runner.environment() | variables) as (endpoint, environment):
        del environment["VKPULSE_WAIT"]
        with subprocess.Popen(runner.command("service 2"), env=environment, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline() == b"ready\n"
                yield endpoint
                assert process.poll() is None
            finally:
                process.kill()


@pytest.mark.quiet
def test_a_running_program_gets_probes_and_then_a_replacement(system_runner, tmp_path):
    trace = tmp_path / "service.vkp"
    with service(system_runner, VKPULSE_LINES="1") as endpoint:
        probed = vkpulse("run", "--connect", endpoint, "--lines", "infer", "-o", trace)
        assert probed.status == 0, probed.output
        kernel = Profile(0, "", trace).kernels["infer"]
        assert iterations(kernel) == 600 * kernel["functions"][0]["calls"]

        wrong = edited_mix(tmp_path, "+ salt", "+ salt + 1")
        replaced = vkpulse("run", "--connect", endpoint, "--replace", f"encode={wrong}")
        assert (replaced.status, "edited.comp is wrong" in replaced.output) == (1, True), replaced.output
        assert "Inside infer" not in replaced.output

        right = edited_mix(tmp_path, "+ salt", "+ 1 + salt - 1")
        command = [sys.executable, "-m", "vkpulse", "run", "--connect", endpoint, "--replace", f"encode={right}"]
        with subprocess.Popen([*command, "--apply"]) as applying, connect(endpoint) as program:
            try:
                # As the live view sees it.
                deadline = time.monotonic() + DEADLINE_SECONDS
                while not any(each.applied for kernel in program.kernels(0.2) for each in kernel.replacements):
                    assert (applying.poll(), time.monotonic() < deadline) == (None, True)
            finally:
                applying.terminate()


def test_a_running_program_must_allow_other_shaders(system_runner):
    with service(system_runner) as endpoint:
        outcome = vkpulse("run", "--connect", endpoint, "--lines", "infer")
    assert (outcome.status, "VKPULSE_LINES=1" in outcome.output) == (1, True)


def test_a_program_that_allows_only_probes_gets_no_edit(system_runner):
    with service(system_runner, VKPULSE_LINES="probes") as endpoint:
        outcome = vkpulse("run", "--connect", endpoint, "--replace", f"infer={MIX}", "--duration", "30")
    assert (outcome.status, "allows only probes" in " ".join(outcome.output.split())) == (1, True), outcome.output


def test_isa_gives_the_registers_and_assembly_of_real_radv(programs, tmp_path):
    radv, trace = shimmed_radv(tmp_path), tmp_path / "radv.vkp"
    outcome = vkpulse(
        "run", "--isa", "-o", trace, "--", *radv.command(programs.scenarios, "batches"), environment=radv.environment()
    )
    assert "registers" in outcome.output
    kernel = Profile(0, "", trace).kernels["first"]
    assert 0 < kernel["statistics"]["VGPRs"] <= 32
    assert kernel["executables"][0]["registers"] == kernel["statistics"]["VGPRs"]


def test_a_stored_kernel_compiles_for_an_amd_chip_and_can_be_saved(launch, system_runner, tmp_path):
    profile = launch("reuse", "--isa")
    assert profile.kernels["first"]["statistics"] or "--amd" in profile.output

    saved = tmp_path / "first.spv"
    assert vkpulse("export", profile.trace, "--kernel", "first", "-o", saved).status == 0
    assert saved.read_bytes() == build(MIX, "--target-env", "vulkan1.0")

    output = vkpulse("report", profile.trace, "--kernel", "first", "--amd", "navi21", "--json").output
    # RADV comes in one package with lavapipe.
    if "needs RADV" in output and not system_runner.is_lavapipe:
        pytest.skip("RADV is not installed")
    (kernel,) = json.loads(output)["kernels"]
    assert "NAVI21" in kernel["compiled_for"]
    assert 0 < kernel["statistics"]["VGPRs"] <= 32
