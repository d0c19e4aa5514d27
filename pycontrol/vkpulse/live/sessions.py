"""The view on a trace, on a running program, and on one that we launch. Each returns the exit status."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.tools import allowing_captures, tool_named
from vkpulse.features.counters.session import Sampling
from vkpulse.live.analysis.figures import browse
from vkpulse.live.launched import Child
from vkpulse.live.picker import Picker
from vkpulse.live.reader import Reader
from vkpulse.live.state import Update
from vkpulse.live.view import View
from vkpulse.target.discovery import running_programs
from vkpulse.target.endpoints import private_endpoint
from vkpulse.target.feed import Feed
from vkpulse.trace import Trace

_LINES_AFTER_FAILURE = 10


def browse_trace(trace: Trace, path: Path) -> int:
    return _run(View(Update("file", str(path), browse(trace))))


def pick_and_watch(keys: Path | None) -> int:
    picker = Picker(running_programs)
    program = picker.run()
    return watch(program.endpoint, keys) if program else picker.return_code or 0


def watch(endpoint: str, keys: Path | None) -> int:
    with Reader(lambda: Feed(endpoint, keys), endpoint, keys) as reader:
        status = _run(View(Update("waiting", endpoint), reader))
    if reader.failure:
        raise reader.failure
    return status


def watch_launched(
    command: Sequence[str], environment: Mapping[str, str], say: Callable[[str], object], tool: str | None = None
) -> int:
    """The status is the program's. With a tool, it allows captures."""
    if tool is None:
        return _watch_launched(command, environment, say, [])

    notes: list[str] = []
    with allowing_captures(tool_named(tool), environment, notes.append) as allowed:
        keys = "Press c to capture the selected kernel" + ", or e to explain it" * (tool == "snapshot")
        return _watch_launched(command, allowed, say, [*notes, f"{keys}."])


def _watch_launched(
    command: Sequence[str], environment: Mapping[str, str], say: Callable[[str], object], notes: list[str]
) -> int:
    with (
        Sampling(environment, notes.append)
        if environment.get("VKPULSE_COUNTERS") == "1"
        else nullcontext() as sampling,
        private_endpoint(environment) as (endpoint, ready),
        Reader(lambda: Feed(endpoint), command[0]) as reader,
    ):
        reader.notes, reader.sampling = notes, sampling
        child = reader.child = Child(command, ready)
        view = View(Update("waiting", command[0]), reader)
        try:
            _run(view)
        finally:
            ended_by_itself = child.status() is not None
            status = child.end()
    if ended_by_itself and status:
        # The pane goes with the view, and the reason is usually in it.
        for line in child.output()[-_LINES_AFTER_FAILURE:]:
            say(f"| {line}")
    if reader.failure:
        raise reader.failure
    if ended_by_itself and not reader.has_connected:
        raise VkpulseError(child.why_unseen(), status or 1)
    return status


def _run(view: View) -> int:
    view.run()
    return view.return_code or 0
