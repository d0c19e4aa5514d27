"""The names that `import vkpulse` gives."""

import re
import shlex
import subprocess
import sys
from collections import Counter

import pytest

import vkpulse
from support.programs import ROOT
from support.running import DEADLINE_SECONDS, run


@pytest.mark.quiet
def test_example_in_the_manual_captures_the_slowest_kernel(capturer):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/python-api.md").read_text(), re.DOTALL)[1]
    assert len(example.splitlines()) <= 10
    app = capturer.folder / "app"
    app.write_text(f"#!/bin/sh\nexec {shlex.join(capturer.runner.command('overlapping-pair 1000000000'))}\n")
    app.chmod(0o755)
    outcome = subprocess.run(
        [sys.executable, "-c", example],
        cwd=capturer.folder,
        env=capturer.bare_environment(),
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert outcome.returncode == 0, outcome.stderr
    replay = capturer.replay(capturer.folder / "slowest.rdc")
    assert replay.dispatches[replay.pointed_at(outcome.stdout)]["name"] == "heavy"
    assert not list(capturer.temporary.glob("vkpulse*"))


def test_capture_as_the_first_call_gets_the_first_dispatch(capturer):
    command = capturer.runner.command("single")
    with vkpulse.launch(command, capture="renderdoc", environment=capturer.bare_environment()) as program:
        capture = program.capture("only", capturer.output.parent)
    assert (capture.path.name, capture.kernel, capture.execution, capture.position) == ("only.rdc", "only", 1, 1)
    assert capture.size == capture.path.stat().st_size
    assert capturer.replay(capture.path).work == "only:8"


def test_events_give_each_timed_execution_once(system_runner):
    command = system_runner.command("service 10 60")
    with vkpulse.launch(command, timing="each", environment=system_runner.environment()) as program:
        events = [*program.events(seconds=0.1), *program.events()]
        assert program.wait() == 0
    assert Counter(event.kernel.name for event in events) == {"decode": 60, "infer": 60, "encode": 60}
    assert all(event.alone and event.duration > 0 for event in events)


def test_watching_a_short_program_gives_its_tables(system_runner):
    with vkpulse.launch(system_runner.command("reuse 7"), environment=system_runner.environment()) as program:
        trace = program.watch()
    assert isinstance(trace, vkpulse.Trace)
    assert len(trace.batches.submitted) == 7
    assert {kernel.name: kernel.executed for kernel in trace.kernels} == {"first": 7, "second": 7}


def test_program_without_vulkan_is_an_error_and_no_hang():
    with vkpulse.launch(["true"]) as program, pytest.raises(vkpulse.VkpulseError, match="without loading the layer"):
        program.watch()


def test_importing_the_package_imports_nothing_heavy():
    check = "import sys, vkpulse; assert 'numpy' not in sys.modules; [getattr(vkpulse, n) for n in vkpulse.__all__]"
    assert run([sys.executable, "-c", check]).status == 0
