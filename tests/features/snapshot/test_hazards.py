"""A lift harms neither other queues, other threads, nor a device that cannot copy every image."""

import pytest

from features.snapshot.conftest import PROGRAM
from support.drivers import newer_driver
from support.running import vkpulse
from vkpulse.gpu.snapshot import open_snapshot


@pytest.fixture
def take(programs, own_variables, tmp_path):
    def take(case, *faults):
        """Under the validation layer that follows accesses from queue to queue."""
        environment = newer_driver().environment(programs, validate=True, faults=faults) | own_variables
        options = ["--select", case, "-o", tmp_path / "k.vksnap"]
        outcome = vkpulse("capture", "snapshot", *options, "--", *PROGRAM, case, environment=environment)
        assert (outcome.complaints, len(outcome.checksums)) == (set(), 1), outcome.output
        return outcome

    return take


def written(path):
    snapshot = open_snapshot(path)
    (output,) = snapshot.dispatch.bindings[-1].resources
    return snapshot.after[output.name].view("u4").tolist()


def test_an_image_changes_its_layout_only_after_other_queues_have_read_it(take, tmp_path):
    assert take("two_queues", "many-queues").status == 0
    assert written(tmp_path / "k.vksnap") == [15] * 64


def test_an_image_is_left_alone_if_another_queue_waits_for_the_same_submit(take):
    outcome = take("waiting_queue", "many-queues")
    assert outcome.status == 1
    assert "another queue waits for this submit" in outcome.output


def test_another_thread_may_free_a_buffer_that_the_shader_does_not_read(take, tmp_path):
    assert take("destroyed_meanwhile").status == 0
    assert written(tmp_path / "k.vksnap") == list(range(256, 320))


def test_an_image_gets_no_usage_that_its_format_lacks(take):
    outcome = take("image_shapes", "uncopyable-format")
    assert outcome.status == 1
    assert "an image to which TRANSFER_SRC usage cannot be added" in outcome.output
