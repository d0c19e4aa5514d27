"""Pipelines that share a shader keep their own figures, under their last names."""

import json

import pytest

from support.checks import assert_unharmed
from support.radv import shimmed_radv
from support.running import Profile, Runner, run, vkpulse
from vkpulse.analysis.kernels import match_kernels
from vkpulse.trace import open_trace
from vkpulse.trace.tables import COLD

# The bounds of one shader.
OWN_KERNELS, SHARED_NAMES = 256, 1024


@pytest.fixture(scope="module")
def shared(system_runner: Runner) -> Profile:
    return system_runner.profile("shared-shader", "each")


def test_pipelines_of_one_shader_keep_their_counts(runner: Runner, timing: str) -> None:
    profile = runner.profile("shared-shader", timing, validate=True)
    assert_unharmed(profile, runner.bare("shared-shader", validate=True))
    assert profile.counts == {"light": 30, "heavy": 20}


def test_each_name_has_its_own_time_and_first_execution(shared: Profile) -> None:
    for name, kernel in shared.kernels.items():
        spans = [span.end_ns - span.start_ns for span in shared.spans if span.name == name]
        assert len(spans) == kernel["count"]
        assert kernel["first_ns"] == spans[0]
        assert kernel["total_ns"] == pytest.approx(sum(spans), rel=0.01)


def test_ids_do_not_depend_on_the_order_of_creation(shared: Profile, system_runner: Runner) -> None:
    def ids(profile: Profile) -> dict[str, str]:
        return {name: kernel["id"] for name, kernel in profile.kernels.items()}

    assert ids(system_runner.profile("shared-shader reversed", "auto")) == ids(shared)
    assert len(set(ids(shared).values())) == 2


def test_an_id_picks_one_name_and_the_shader_id_all(shared: Profile) -> None:
    trace, light = open_trace(shared.trace), shared.kernels["light"]
    assert [kernel.name for kernel in match_kernels(trace, light["id"])] == ["light"]
    assert {kernel.name for kernel in match_kernels(trace, light["shader_id"])} == {"light", "heavy"}


def test_diff_pairs_by_name_and_follows_a_rename(shared: Profile, system_runner: Runner) -> None:
    def pairs(old: Profile, new: Profile) -> dict[str, tuple[int, int, bool]]:
        # Standard error follows.
        diff, _ = json.JSONDecoder().raw_decode(vkpulse("diff", old.trace, new.trace, "--json").output)
        kernels = diff["kernels"]
        return {each["name"]: (each["count"]["old"], each["count"]["new"], each["edited"]) for each in kernels}

    reordered = system_runner.profile("shared-shader reversed", "each")
    assert pairs(shared, reordered) == {"light": (30, 30, False), "heavy": (20, 20, False)}
    assert pairs(shared, system_runner.profile("shared-shader slow", "each"))["slow"] == (20, 20, False)


def test_the_last_name_wins(runner: Runner, timing: str) -> None:
    profile = runner.profile("renamed", timing)
    (cleared,) = (name for name, kernel in profile.kernels.items() if kernel["id"] == kernel["shader_id"])
    assert profile.counts == {
        "before_recording": 1,
        "after_recording": 2,
        "after_running": 3,
        "first_named_after_running": 4,
        "back_again": 5,
        "module_after_clearing": 6,
        "module_renamed": 7,
        "stage": 8,
        cleared: 9,
    }
    assert "placeholder" not in str(profile.report)


def test_shader_objects_keep_their_last_names(runner: Runner) -> None:
    assert runner.profile("renamed-shader-objects", "auto").counts == {"once": 1, "twice": 2}


@pytest.mark.parametrize("naming", ["", "late"])
def test_pipelines_made_again_under_one_name_are_one_kernel(system_runner: Runner, naming: str) -> None:
    profile = system_runner.profile(f"short-lived-pipelines 20 1 {naming}", "each")
    trace = open_trace(profile.trace)
    assert (profile.counts, trace.notices) == ({"job0": 20}, [])
    assert (trace.executions.flags & COLD != 0).sum() == 1
    assert [trace.kernels[row].name for row in trace.compiles.kernel] == ["job0"] * 20


def test_renames_beyond_the_bound_get_a_notice(system_runner: Runner) -> None:
    profile = system_runner.profile(f"short-lived-pipelines {OWN_KERNELS + 5} 1 late", "auto")
    assert profile.counts == {"job0": OWN_KERNELS, "placeholder": 5}
    assert any("earlier name" in notice for notice in open_trace(profile.trace).notices)


def test_made_up_names_are_bounded_and_no_work_is_lost(system_runner: Runner) -> None:
    kept = OWN_KERNELS + SHARED_NAMES
    profile = system_runner.profile(f"short-lived-pipelines {kept + 50} {kept + 50}", "auto")
    assert profile.counts == {f"job{job}": 1 for job in range(kept)} | {"(other names)": 50}
    assert any("too many names" in notice for notice in open_trace(profile.trace).notices)


def test_lines_runs_only_in_the_named_pipeline(system_runner: Runner) -> None:
    trace, command = system_runner.new_trace(), system_runner.command("shared-shader")
    outcome = vkpulse("run", "-o", trace, "--lines", "light", "--", *command, environment=system_runner.environment())
    assert outcome.status == 0, outcome.output
    assert [kernel.name for kernel in open_trace(trace).kernels if kernel.trials] == ["light"]


def test_every_name_of_a_shader_has_its_registers(programs, tmp_path) -> None:
    radv, trace = shimmed_radv(tmp_path), tmp_path / "radv.vkp"
    command = radv.command(programs.scenarios, "shared-shader")
    outcome = vkpulse("run", "--isa", "-o", trace, "--", *command, environment=radv.environment())
    assert outcome.status == 0, outcome.output
    assert {kernel.name: len(kernel.executables) for kernel in open_trace(trace).kernels} == {
        "never_ran": 1,
        "light": 1,
        "heavy": 1,
    }


def test_real_radv_links_libraries_to_a_pipeline_with_stages(programs, tmp_path) -> None:
    """RADV writes feedback for the libraries' stages too, for which a request has no room."""
    radv, trace = shimmed_radv(tmp_path), tmp_path / "radv.vkp"
    command = radv.command(programs.scenarios, "linked-libraries")
    bare = run(command, radv.environment())
    assert bare.status == 0, bare.output
    outcome = vkpulse("run", "-o", trace, "--", *command, environment=radv.environment())
    assert (outcome.status, outcome.checksums) == (0, bare.checksums), outcome.output
    # Both still have the driver's word on the cache.
    assert open_trace(trace).compiles.cache.tolist() == [1, 1]
