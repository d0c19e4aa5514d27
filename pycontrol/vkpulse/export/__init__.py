"""Traces for other tools: HTML, Perfetto, tables and Prometheus."""

from importlib import import_module
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.trace import Trace

# The module and the function for each suffix, imported only when used.
_EXPORTERS = {
    ".csv": ("csv", "write_csv"),
    ".parquet": ("parquet", "write_parquet"),
    ".pftrace": ("perfetto.export", "write_perfetto"),
    ".html": ("html.export", "write_html"),
}


def export(trace: Trace, path: Path) -> list[str]:
    """Writes the trace in the format that the path's suffix names. Returns what the file itself cannot say."""
    if path.suffix.lower() not in _EXPORTERS:
        *others, last = _EXPORTERS
        also = " For JSON, use 'vkpulse report --json'." if path.suffix.lower() == ".json" else ""
        raise VkpulseError(
            f"cannot tell a format from the name {path}. End it in {', '.join(others)} or {last}.{also}", status=2
        )
    module, function = _EXPORTERS[path.suffix.lower()]
    return getattr(import_module(f"{__name__}.{module}"), function)(trace, path) or []
