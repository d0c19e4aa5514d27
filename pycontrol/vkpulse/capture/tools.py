"""The capture tools, by name."""

from vkpulse.capture.tool import Tool, ToolOptions
from vkpulse.errors import VkpulseError

TOOLS: dict[str, type[Tool]] = {}


def tool_named(name: str, options: ToolOptions | None = None) -> Tool:
    if name not in TOOLS:
        raise VkpulseError(f"there is no capture tool '{name}'. Choose {' or '.join(TOOLS)}.", 2)
    return TOOLS[name](options)
