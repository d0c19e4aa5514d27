"""A GPU profiler for unmodified Vulkan programs on Linux. docs/reference/python-api.md describes the names here."""

TYPE_CHECKING = False  # importing `typing` would take 10 ms, during which Ctrl-C prints a traceback
if TYPE_CHECKING:
    from vkpulse.api import Event, Program, connect, launch
    from vkpulse.errors import VkpulseError
    from vkpulse.features.bench.session import Bench, bench
    from vkpulse.features.capture.result import Capture
    from vkpulse.features.capture.selector import Selector
    from vkpulse.features.diff.findings import diff
    from vkpulse.features.profile.analysis import analyse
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
        for module in (
            "errors",
            "features.bench.session",
            "trace",
            "features.diff.findings",
            "features.profile.analysis",
            "api",
        ):
            if hasattr(home := import_module(f"vkpulse.{module}"), name):
                return getattr(home, name)
    raise AttributeError(f"module 'vkpulse' has no attribute '{name}'")
