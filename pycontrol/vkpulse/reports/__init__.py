"""Presents results and traces: for the terminal, as JSON, and for other tools."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from vkpulse.errors import VkpulseError

if TYPE_CHECKING:
    from vkpulse.trace import Trace

# The module and the function for each suffix, imported only when used.
_EXPORTERS = {".csv": ("csv_export", "write_csv")}


def export(trace: "Trace", path: Path) -> None:
    """Writes the trace in the format that the path's suffix names."""
    if path.suffix.lower() not in _EXPORTERS:
        raise VkpulseError(f"cannot tell a format from the name {path}. End it in {' or '.join(_EXPORTERS)}.", status=2)
    module, function = _EXPORTERS[path.suffix.lower()]
    getattr(import_module(f"{__name__}.{module}"), function)(trace, path)
