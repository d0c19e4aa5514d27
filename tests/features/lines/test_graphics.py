"""`--lines` on fragment and vertex shaders: exact counts, the same picture, and silent validation."""

import pytest

from support.checks import assert_unharmed
from support.probe_shaders import build, marked_lines
from support.replacing import run_replaced
from support.running import Profile, vkpulse
from support.shading import COVERED, VISIBLE, scene
from vkpulse.errors import VkpulseError
from vkpulse.features.lines.substitutes import Probing
from vkpulse.substitution.substitutes import Abilities, Device
from vkpulse.trace.tables import Kernel, Stage


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shading")


def probed(runner, scenario, *, nth=0, **options):
    profile = run_replaced(runner, scenario, Probing(only_one=bool(nth), **options), kernel="shade", nth=nth)
    assert_unharmed(profile, runner.bare(scenario, validate=True))
    return profile


def counts(profile, source="shade.frag"):
    runs = {line["line"]: line["executions"] for line in profile.kernels["shade"]["lines"]}
    return {mark: runs[line] for mark, line in marked_lines(source).items() if line in runs}


def known(started, kept):
    return {
        "start": len(started),
        "kept": len(kept),
        "after": len(kept),
        "body": sum(x % 4 for x, _ in kept),
        "odd": sum(y % 2 for _, y in kept),
    }


def known_with_discards(mark):
    """The second draw shows where the first was discarded, and is discarded there too."""
    cut = [(x, y) for x, y in VISIBLE if y % 4 == 0]
    kept = [pixel for pixel in VISIBLE if pixel not in cut]
    return known(VISIBLE + cut, kept) | {"test": len(VISIBLE + cut), mark: 2 * len(cut)}


def test_helpers_and_hidden_fragments_are_not_counted(runner, folder):
    profile = probed(runner, scene(folder, "classic", 4))
    assert counts(profile) == known(VISIBLE, VISIBLE)
    probes = profile.kernels["shade"]["probes"]
    assert (probes["stage"], probes["render_area"], probes["invocations"]) == ("fragment", [32, 32], len(VISIBLE))
    assert 1 < probes["lanes"] <= 128


@pytest.mark.parametrize("how", ["secondary", "query-outside"])
def test_counts_are_the_same_in_secondaries_and_in_the_program_s_own_pass(system_runner, folder, how):
    assert counts(probed(system_runner, scene(folder, how, 2), nth=2)) == known(VISIBLE, VISIBLE)


@pytest.mark.parametrize("how", ["dynamic", "libraries", "objects", "query-inside"])
def test_a_discarded_fragment_counts_up_to_its_discard_and_leaves_no_depth(runner, folder, how):
    assert counts(probed(runner, scene(folder, how, 2, KILL=1), nth=1)) == known_with_discards("kill")


def test_a_demoted_fragment_counts_no_further(runner, folder):
    assert counts(probed(runner, scene(folder, "classic", 2, DEMOTE=1), nth=1)) == known_with_discards("demote")


def test_alpha_to_coverage_keeps_its_picture(system_runner, folder):
    profile = probed(system_runner, scene(folder, "multisample", 1), nth=1)
    # lavapipe 22 lets some samples through beside the scissor. The hidden draw would double the count.
    assert len(VISIBLE) <= counts(profile)["start"] < 1.1 * len(VISIBLE)
    assert "without writing depth" in " ".join(profile.kernels["shade"]["probes"]["notes"])


def test_a_shader_that_writes_depth_runs_for_hidden_fragments_as_it_did(system_runner, folder):
    profile = probed(system_runner, scene(folder, "classic", 1, DEPTH=1), nth=1)
    assert counts(profile) == known(2 * COVERED, 2 * COVERED)
    assert "hidden run too" in " ".join(profile.kernels["shade"]["probes"]["notes"])


def test_a_query_of_the_program_s_never_counts_a_draw_twice(system_runner, folder):
    profile = probed(system_runner, scene(folder, "query-outside", 1, KILL=1), nth=1)
    assert "a query of the program's" in profile.kernels["shade"]["untouched_because"][0]


def test_a_vertex_shader_is_counted(runner, folder):
    profile = probed(runner, scene(folder, "classic", 4), stage="vertex")
    steps = sum(instance + vertex for instance in range(2) for vertex in range(3))
    assert counts(profile, "layered.vert") == {"corner": 6, "step": steps}


def test_the_command_names_the_costly_line(system_runner, folder):
    trace, command = system_runner.new_trace(), system_runner.command(scene(folder, "classic", 12, ROUNDS=2000))
    outcome = vkpulse("run", "-o", trace, "--lines", "shade", "--", *command, environment=system_runner.environment())
    assert outcome.status == 0, outcome.output
    assert "Inside the fragment shader of shade" in outcome.output
    assert counts(Profile(0, "", trace))["costly"] == 2000 * len(VISIBLE)
    details = vkpulse("report", trace, "--kernel", "shade").output
    assert ("noise = fract(noise * 1.37" in details, "executions  " in details) == (True, False)
    assert Profile(0, "", trace).kernels["shade"]["count"] is None
    assert vkpulse("export", trace, "-o", page := trace.with_suffix(".html")).status == 0
    assert "Inside the fragment shader of shade" in page.read_text()


@pytest.mark.parametrize(
    ("stage", "cause"),
    [("fragment", "fragmentStoresAndAtomics"), ("vertex", "it has no vertex shader, only: fragment")],
)
def test_what_cannot_be_probed_is_said_in_one_line(stage, cause):
    kernel = Kernel("k", "draw", 0, stages=(Stage("fragment", build("shade.frag"), "main", {}),))
    with pytest.raises(VkpulseError, match=cause):
        Probing(stage=stage).substitutes(kernel, Device(Abilities(), has_addresses=True))
