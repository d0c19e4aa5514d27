"""A GPU profiler for unmodified Vulkan programs on Linux. docs/python-api.md describes the names here."""

TYPE_CHECKING = False  # importing `typing` would take 10 ms, during which Ctrl-C prints a traceback
if TYPE_CHECKING:
    from vkpulse.analysis import analyse
    from vkpulse.api import Event, Program, connect, launch
    from vkpulse.benching.session import Bench, bench
    from vkpulse.capture.result import Capture
    from vkpulse.capture.selector import Selector
    from vkpulse.errors import VkpulseError
    from vkpulse.reports.diff_findings import diff
    from vkpulse.trace import Trace, open_trace

__version__ = "0.1.0"
__all__ = [
    "Bench",
    "Capture",
    "Event",
    "Program",
    "Selector",
    "Trace",
    "VkpulseError",
    "analyse",
    "bench",
    "connect",
    "diff",
    "launch",
    "open_trace",
]


def __getattr__(name: str) -> object:
    """On first use, since `vkpulse run` must start its program before NumPy is imported."""
    from importlib import import_module

    if name in __all__:
        for module in ("errors", "benching.session", "trace", "reports.diff_findings", "analysis", "api"):
            if hasattr(home := import_module(f"vkpulse.{module}"), name):
                return getattr(home, name)
    raise AttributeError(f"module 'vkpulse' has no attribute '{name}'")
