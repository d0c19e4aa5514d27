"""The capture tools, by name."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.renderdoc import RenderDoc
from vkpulse.features.capture.rgp import Rgp
from vkpulse.features.capture.snapshot import Snapshots
from vkpulse.features.capture.tool import Tool, ToolOptions

# Those that a machine may lack.
TOOLS: dict[str, type[Tool]] = {RenderDoc.name: RenderDoc, Rgp.name: Rgp}


def tool_named(name: str, options: ToolOptions | None = None) -> Tool:
    if name == Snapshots.name:
        return Snapshots(options)
    if name not in TOOLS:
        raise VkpulseError(f"there is no capture tool '{name}'. Choose snapshot, renderdoc or rgp.", 2)
    return TOOLS[name](options)


@contextmanager
def allowing_captures(
    tool: Tool, environment: Mapping[str, str], notify: Callable[[str], object]
) -> Iterator[dict[str, str]]:
    """The environment for a launch that allows captures, once the tool is checked and the user told."""
    tool.check(environment)
    with tool.launching(environment) as variables:
        for note in tool.notes():
            notify(note)
        yield {**environment, **variables, "VKPULSE_CAPTURE": tool.name}
