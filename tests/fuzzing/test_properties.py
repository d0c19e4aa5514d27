"""Whatever is done to good input, vkpulse works or gives its own error. tools/benchmark fuzzing goes on for longer."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from support.fuzzing import native, replies, requests, samples, snapshots, spirv, spoiled, traces, tunings, updates
from vkpulse.trace.records import split_fields

# An entropy makes one mutation. Hypothesis mixes in the constants of imported modules, and none has this length.
ENTROPIES = st.lists(st.binary(min_size=37, max_size=37), min_size=1, max_size=4, unique=True)


def holds(target, check, examples):
    """The same inputs in every run."""
    seeds = target.seeds()
    # Outside the property, a harness that does not build fails once.
    check(target.encode(seeds[0]))

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(range(len(seeds))), ENTROPIES)
    def tried(seed, entropies):
        check(spoiled(target, seeds[seed], entropies))

    tried()


@pytest.mark.parametrize(
    ("target", "examples"),
    [(traces, 200), (updates, 60), (spirv, 200), (samples, 300), (requests, 500), (replies, 200), (snapshots, 300)],
    ids=["traces", "updates", "spirv", "samples", "requests", "replies", "snapshots"],
)
def test_bad_input_gives_a_result_or_an_error_of_ours(target, examples):
    holds(target, target.check, examples)


@pytest.mark.parametrize(("target", "name"), [(traces, "decoder"), (spirv, "shader_symbols")], ids=["trace", "spirv"])
def test_sanitizers_find_nothing_in_the_cpp_parsers(target, name):
    holds(target, native.harness(name).run, 400)


def test_both_readers_of_a_tuning_file_agree():
    assert tunings.check_both(tunings.seeds()[0]) == "2 winners, 4 shapes"
    holds(tunings, tunings.check_both, 400)


def test_seeds_are_good_input_that_reaches_the_far_end():
    assert native.harness("decoder").run(traces.encode(traces.seeds()[0])) == "3 batches"
    assert native.harness("shader_symbols").run(spirv.encode(spirv.seeds()[0])) == "exported_shader"
    assert updates.check(updates.encode(updates.seeds()[0])) == 6
    downloaded, _, taken, _, answer, _ = (replies.check(replies.encode(seed)) for seed in replies.seeds())
    assert (downloaded, taken) == (replies.CAPTURE, replies.CAPTURE)
    assert len(split_fields(answer)) == 2 + 3
    assert samples.check(samples.encode(samples.seeds()[0])).gpu_share == pytest.approx(0.3)
    assert snapshots.check(snapshots.encode(snapshots.seeds()[0])) == 64 + 64 + 5 + 4
    assert spirv.check(spirv.encode(spirv.seeds()[1])) == len(spirv.USES)
