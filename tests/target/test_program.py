"""What a script gets from a `Program`, however it spaces and breaks off its calls."""

import shlex
from contextlib import AbstractContextManager
from itertools import islice
from types import SimpleNamespace

import pytest

import vkpulse
from vkpulse import api

SECOND = 1_000_000_000


class PacedFeed(AbstractContextManager):
    """A program whose records come in quarters of a second, and a clock that runs only while they are awaited."""

    state, generation, now, clock = "connected", 1, 0, 0

    def __exit__(self, *_):
        return None

    def poll(self, timeout):
        self.now += SECOND // 4
        self.clock = max(self.clock, self.now)
        return True

    def recent(self, seconds):
        return self.now / SECOND - seconds, self.now / SECOND


@pytest.mark.parametrize(("pause", "watched"), [(0, (1.25, 2.5)), (5, (6.25, 7.25))])
def test_watch_covers_the_seconds_after_the_call(monkeypatch, pause, watched):
    feed = PacedFeed()
    monkeypatch.setattr(api, "Feed", lambda *_, **__: feed)
    monkeypatch.setattr(api, "time", SimpleNamespace(monotonic=lambda: feed.clock / SECOND))
    with vkpulse.connect("ipc:///unused") as program:
        assert program.watch(1) == (0, 1.25)
        feed.clock += pause * SECOND
        assert program.watch(1) == watched


def test_events_left_in_one_loop_come_in_the_next(system_runner):
    command = system_runner.command("reuse 7")
    with vkpulse.launch(command, timing="each", environment=system_runner.environment()) as program:
        events = [*islice(program.events(), 1), *program.events()]
    assert [event.kernel.name for event in events] == ["first", "second"] * 7


def test_later_process_of_a_script_does_not_wait_for_a_controller(system_runner, capfd):
    once = shlex.join(system_runner.command("reuse 7"))
    command = ["sh", "-c", f"{once}; VKPULSE_WAIT=100 {once}; exit 4"]
    with vkpulse.launch(command, environment=system_runner.environment()) as program:
        assert program.wait() == 4
    assert "no controller came" not in capfd.readouterr().err


def test_kernels_of_a_killed_program_come_with_a_warning(processes, caplog):
    scripted = processes.scripted()
    with vkpulse.connect(processes.endpoint) as program:
        program.watch(0)
        scripted.process.kill()
        program.kernels()
    assert "its last moments are missing" in caplog.text


def test_wrong_calls_name_their_fault():
    with pytest.raises(vkpulse.VkpulseError, match=r"as a list, like \['./app'\]"), vkpulse.launch("./app"):
        pass
    with pytest.raises(vkpulse.VkpulseError, match="not a timing mode"), vkpulse.launch(["true"], timing="fast"):
        pass
    with vkpulse.launch(["true"]) as program, pytest.raises(vkpulse.VkpulseError, match="not a timing mode"):
        program.set_timing("fast")
    with pytest.raises(vkpulse.VkpulseError, match="block has ended"):
        program.kernels()
