"""Records a fixture from the test programs: PYTHONPATH=tests python tests/trace/record_fixture.py OUT.vkp [NAME]

That is format-1.vkp, format-1-NAME.vkp for a name in `recorders` below, or format-2-thinned.vkp. They are kept as they
are, since they stand for the traces that users have. Use this for the next format.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from faults.test_lost_devices import losing
from features.barriers.playing import player_command
from features.barriers.test_command import TWO_CHAINS, looping
from features.frames.test_sensors import MACHINES, write_files
from support.counted import counted
from support.drivers import newer_driver, system_driver
from support.programs import Programs, build_programs
from support.radv import shimmed_radv
from support.records import NUMBERS, streams_in, trace_of
from support.replacing import edited_mix
from support.running import Runner, vkpulse
from support.synthetic import Synthetic
from target.live import Processes, finish, until
from vkpulse.target.feed import Feed
from vkpulse.trace.records import stream_header
from vkpulse.trace_parts import split_chunks


class BareNames(Runner):
    """The trace holds the command line, which is to have no path in it."""

    def command(self, scenario):
        return ["scenarios", *scenario.split()]


def launched(runner, scenario, *options):
    trace = runner.new_trace()
    outcome = vkpulse("run", "-o", trace, *options, "--", *runner.command(scenario), environment=runner.environment())
    assert trace.exists(), outcome.output
    return trace


def on_radv(runner):
    """lavapipe has no registers to tell. The shim's command line is all paths, so that alone is replaced."""
    radv, trace = shimmed_radv(runner.folder), runner.new_trace()
    command = radv.command(runner.programs.scenarios, "batches")
    vkpulse("run", "--isa", "-o", trace, "--", *command, environment=radv.environment())
    (records,) = streams_in(trace.read_bytes())
    named = [r._replace(tail=b"scenarios\0batches\0") if r.type == NUMBERS["Process"] else r for r in records]
    trace.write_bytes(trace_of([named]))
    return trace


def joined_late(runner):
    with Processes(runner) as processes:
        write_files(processes.folder, MACHINES["hwmon"])
        variables = {"VKPULSE_FRAME_LABEL": "frame*", "VKPULSE_SENSORS": processes.folder}
        program = processes.start(runner.command("frames timer queue 40"), **variables)
        until(Path(processes.endpoint.removeprefix("ipc://")).exists)
        time.sleep(1)
        with Feed(processes.endpoint, follow=False) as feed:
            until(lambda: feed.state == "ended", feed)
            feed.save(trace := runner.new_trace())
        finish(program)
    return trace


def record(programs: Programs, folder: Path):
    system, newer = (BareNames(programs, driver(), folder) for driver in (system_driver, newer_driver))
    yield system.profile("labels", "each").trace
    yield system.profile("buffer-copies", "barriers").trace
    yield newer.profile("memory", "auto").trace
    yield system.profile("geometry inline", "auto", variables={"VKPULSE_GEOMETRY": "1"}).trace
    yield launched(system, "planted 1 10", "--lines", "three")
    shader = edited_mix(folder, "+ salt", "+ 2 * salt + 1")
    yield launched(system, "reuse 6", "--replace", f"first={shader}", "--no-check")
    shader = edited_mix(folder, "binding = 0", "binding = 3")
    os.chdir(folder)
    yield launched(system, "identical-pipelines", "--replace", f"same={shader.name}")
    yield on_radv(system)
    yield joined_late(system)


def record_loss(programs: Programs, folder: Path):
    yield losing(BareNames(programs, system_driver(), folder), "2 wait").profile("survivor fence-wait", "each").trace


def record_barriers(programs: Programs, folder: Path):
    """The player's command line is all paths, so that alone is replaced."""
    command, trace = player_command([looping(TWO_CHAINS, 12)], folder), folder / "barriers.vkp"
    vkpulse("run", "--check-barriers", "--confirm", "--timing", "each", "-o", trace, "--", *command)
    (records,) = streams_in(trace.read_bytes())
    trace.write_bytes(
        trace_of([[r._replace(tail=b"player\0") if r.type == NUMBERS["Process"] else r for r in records]])
    )
    yield trace


def make_up_counters(_: Programs, folder: Path):
    """Only an NVIDIA GPU could record them."""
    (trace := folder / "counters.vkp").write_bytes(counted().to_bytes())
    yield trace


def make_up_forgotten(_: Programs, folder: Path):
    """A recording that joined after 40 executions of a kernel that the layer then forgot."""
    program = Synthetic()
    program.submit([program.work("forgotten", 5000)], 0)
    program.add("FinalCount", executions=41, kernel=100)
    (trace := folder / "forgotten.vkp").write_bytes(program.to_bytes())
    yield trace


def record_draws(programs: Programs, folder: Path):
    runner = BareNames(programs, system_driver(), folder)
    yield runner.profile("materials reused 2 4 128 1 40", "auto", variables={"VKPULSE_DRAWS": "1"}).trace


def record_thinned(programs: Programs, folder: Path):
    """Two chunks as the layer wrote them, with their short records: the first, and the first with a gap."""
    runner = BareNames(programs, system_driver(), folder)
    variables = {"VKPULSE_MAX_SIZE": "1M", "VKPULSE_SENSORS": "off"}
    data = runner.profile("reuse 18000", "each", variables=variables).trace.read_bytes()
    chunks = [chunk for _, chunk in split_chunks(data[len(stream_header(0)) :])]

    def as_trace(*chosen):
        return stream_header(sum(map(len, chosen)), version=2) + b"".join(chosen)

    types = [{record.type for record in streams_in(as_trace(chunk))[0]} for chunk in chunks]
    gap = next(row for row, own in enumerate(types) if {NUMBERS["Thinned"], NUMBERS["Mark"]} <= own)
    return as_trace(chunks[0], chunks[gap])


if __name__ == "__main__":
    output, built = Path(sys.argv[1]).resolve(), build_programs()
    os.environ["PATH"] = f"{built.folder}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[2:] == ["thinned"]:
            output.write_bytes(record_thinned(built, Path(scratch)))
            sys.exit()
        recorders = {
            "": record,
            "lost": record_loss,
            "barriers": record_barriers,
            "counters": make_up_counters,
            "draws": record_draws,
            "forgotten": make_up_forgotten,
        }
        traces = [trace.read_bytes() for trace in recorders["".join(sys.argv[2:])](built, Path(scratch))]
    output.write_bytes(trace_of([stream for data in traces for stream in streams_in(data)]))
