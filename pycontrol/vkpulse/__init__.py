"""A GPU profiler for unmodified Vulkan programs on Linux. docs/reference/python-api.md describes the names here."""

__version__ = "0.1.0"
__all__ = [
    "BarrierCheck",
    "Bench",
    "Capture",
    "Event",
    "Explainer",
    "Program",
    "SampledRun",
    "Selector",
    "Snapshot",
    "Trace",
    "TrialResult",
    "VkpulseError",
    "analyse",
    "bench",
    "check_barriers",
    "connect",
    "diff",
    "explain",
    "launch",
    "lines",
    "open_snapshot",
    "open_trace",
    "replace",
    "sample_counters",
    "snapshot",
    "tune",
]


def __getattr__(name: str) -> object:
    """On first use, since `vkpulse run` must start its program before NumPy is imported."""
    from importlib import import_module

    if name in __all__:
        for module in (
            "errors",
            "features.bench.session",
            "features.explain.session",
            "trace",
            "features.diff.findings",
            "features.profile.analysis",
            "features.barriers.session",
            "features.counters.script",
            "gpu.snapshot",
            "api",
            "trials",
            "features.tune.session",
        ):
            found = getattr(import_module(f"vkpulse.{module}"), name, None)
            if getattr(found, "__module__", "").startswith("vkpulse"):  # some import another `replace`
                return found
    raise AttributeError(f"module 'vkpulse' has no attribute '{name}'")
