"""However a program binds, its dispatch is lifted with the right data, and the program is none the worse."""

import numpy as np
import pytest

from features.snapshot.conftest import PROGRAM
from support.drivers import newer_driver
from support.running import run, vkpulse
from vkpulse.gpu.snapshot import open_snapshot

SUMS = ["run_on", "copies", "template", "dynamic_offsets", "pushed", "pushed_template", "indirect", "semaphores"]
SUMS += ["in_query"]
NEWER_SUMS = ["update_after_bind", "partly_bound", "pushed_2", "descriptor_buffer", "shader_object"]
SAVED = [
    *SUMS,
    "inline_and_texels",
    "overlap",
    "addresses",
    "images",
    "image_shapes",
    "base_group",
    "counting",
    "waits_first",
]
REFUSED = {
    "in_shared_query": "inside a query with other work",
    "multisampled": "binding 0 (picture) holds a multisampled image",
}

# Each word of the program's buffers starts as its own index.
A, B, OUTPUT = (np.arange(64) + first for first in (256, 512, 1024))
SUM = A + 2 * B + 7


class Lifted:
    """One run of all the cases under validation, with a snapshot of each."""

    def __init__(self, runner, variables, folder):
        self.folder, self.cases = folder, SAVED + [*NEWER_SUMS, "other_layouts"] * (runner.driver.name == "newer")
        command = [*PROGRAM, *self.cases, *REFUSED]
        environment = runner.environment(validate=True) | variables
        self.bare = run(command, environment)
        self.outcome = vkpulse("capture", "snapshot", "--each", "-o", folder, "--", *command, environment=environment)

    def __getitem__(self, case):
        if case not in self.cases:
            pytest.skip("the device lacks this way of binding")
        return open_snapshot(self.folder / f"{case}.vksnap", validated=True)


@pytest.fixture(scope="module")
def lifted(runner, own_variables, tmp_path_factory):
    return Lifted(runner, own_variables, tmp_path_factory.mktemp("lifted") / "all")


def words(contents):
    return [content.view(np.uint32).tolist() for content in contents.values()]


def test_the_programs_results_are_the_same_and_validation_is_clean(lifted):
    assert (lifted.bare.status, lifted.outcome.status) == (0, 0), lifted.outcome.output
    assert len(lifted.bare.checksums) == len(lifted.cases) + len(REFUSED)
    assert lifted.outcome.checksums == lifted.bare.checksums
    assert lifted.outcome.complaints == set(), lifted.outcome.output


def test_every_snapshot_replays_to_its_recorded_output(lifted):
    count = len(lifted.cases)
    assert f"{count} of {count} replay to the recorded output" in lifted.outcome.output


def test_what_cannot_be_saved_is_refused_by_name(lifted):
    for case, reason in REFUSED.items():
        (line,) = (line for line in lifted.outcome.output.splitlines() if f"cannot save {case}:" in line)
        assert reason in line
    assert sorted(path.stem for path in lifted.folder.iterdir()) == sorted(lifted.cases)


def test_only_the_owner_may_read_them(lifted):
    assert {path.stat().st_mode & 0o077 for path in (lifted.folder, *lifted.folder.iterdir())} == {0}


def test_each_way_of_binding_gives_just_the_bound_ranges(lifted):
    for case in {*SUMS, *NEWER_SUMS} & set(lifted.cases):
        snapshot = lifted[case]
        assert sorted(words(snapshot.before)) == [A.tolist(), B.tolist(), OUTPUT.tolist()], case
        assert words(snapshot.after) == [SUM.tolist()], case
        assert (snapshot.dispatch.groups, snapshot.dispatch.push_constants) == ((2, 1, 1), b"\7\0\0\0"), case


def test_a_command_whose_argument_validation_overwrites(programs, own_variables, tmp_path):
    """Validation 1.4.341 thereby loses the pushed set itself, and says so without vkpulse too."""
    command, path = [*PROGRAM, "pushed_template_2"], tmp_path / "k.vksnap"
    environment = newer_driver().environment(programs, validate=True) | own_variables
    bare = run(command, environment)
    assert bare.complaints <= {"VUID-vkCmdDispatch-None-08600"}
    for verb in (["run"], ["capture", "snapshot", "--select", "*", "-o", path]):
        outcome = vkpulse(*verb, "--", *command, environment=environment)
        assert (outcome.status, outcome.checksums) == (0, bare.checksums), outcome.output
        assert outcome.complaints <= bare.complaints, outcome.output
    snapshot = open_snapshot(path, validated=True)
    assert (words(snapshot.before)[:2], words(snapshot.after)) == ([A.tolist(), B.tolist()], [SUM.tolist()])


def test_texel_buffers_and_inline_uniforms(lifted):
    snapshot = lifted["inline_and_texels"]
    texels, inline, _ = snapshot.dispatch.bindings
    assert texels.descriptors[0].format == "R32_UINT"
    assert np.frombuffer(inline.data, np.uint32).tolist() == [512, 7, 0, 0]
    assert words(snapshot.after) == [SUM.tolist()]


def test_ranges_that_overlap_through_another_buffer_share_one_resource(lifted):
    _, b, output = (binding.descriptors[0] for binding in lifted["overlap"].dispatch.bindings)
    assert b.resource == output.resource
    assert (output.offset, b.offset, b.resource.size) == (0, 256, 768)


def test_addresses_are_followed_through_buffers_and_no_further(lifted):
    snapshot = lifted["addresses"]
    by_size = {each.size: each.name for each in snapshot.dispatch.addressed}
    assert sorted(by_size) == [512, 1024, 8192]
    written = snapshot.after[by_size[8192]].view(np.uint32)[1026:1090]
    assert written.tolist() == [(2 + i) + 2 * (66 + i) for i in range(64)]


def test_images_keep_their_levels_and_samplers(lifted):
    snapshot = lifted["images"]
    mips, stored, output, cleared, plain = (binding.descriptors[0] for binding in snapshot.dispatch.bindings)
    assert mips.resource == stored.resource
    assert (mips.first_level, mips.levels, mips.swizzle, plain.sampler.address_modes[0]) == (
        1,
        2,
        "GRBA",
        "CLAMP_TO_EDGE",
    )
    assert snapshot.before[mips.resource.name].view(np.uint32).tolist() == [0] * 64 + [10] * 16 + [20] * 4
    assert snapshot.before[cleared.resource.name].view(np.uint32).tolist() == [0x30000] * 16
    texels = [0x30A00, 0x31400] * 32
    assert snapshot.after[output.resource.name].view(np.uint32).tolist() == texels
    assert snapshot.after[stored.resource.name].view(np.uint32)[:64].tolist() == texels


def test_layers_volumes_depth_and_images_larger_than_the_staging_buffer(lifted):
    snapshot = lifted["image_shapes"]
    layers, volume, _, depth, large = (
        snapshot.before[binding.resources[0].name].view(np.uint32) for binding in snapshot.dispatch.bindings
    )
    assert (layers.tolist(), volume.tolist(), depth.tolist()) == (list(range(16, 64)), list(range(64)), list(range(8)))
    assert np.array_equal(large, np.arange(2048 * 1100))
    assert words(snapshot.after) == [[32 + 63 + 1 + 1099 * 2048 + i for i in range(64)]]


def test_an_unused_element_is_read_in_the_layout_that_it_really_has_or_not_at_all(lifted):
    snapshot = lifted["other_layouts"]
    contents = {each.name: snapshot.before[each.name] for each in snapshot.dispatch.bindings[0].resources}
    assert words(contents) == [list(range(16)), list(range(16)), *[[0] * 16] * 4]


def test_the_first_workgroup_need_not_be_zero(lifted):
    snapshot = lifted["base_group"]
    assert snapshot.dispatch.base_group == (1, 0, 0)
    assert words(snapshot.after) == [[*OUTPUT[:32], *SUM[32:]]]


def test_a_submit_that_waits_for_a_later_signal_is_passed_over(lifted):
    assert words(lifted["waits_first"].before) == [list(range(1000, 1064))]
    assert "1 earlier submit with it came behind work that waited for a signal" in lifted.outcome.output
