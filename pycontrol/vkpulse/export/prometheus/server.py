"""The metrics' names and meanings, and the page that Prometheus scrapes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.export.prometheus.targets import WatchedTargets
from vkpulse.export.prometheus.totals import FRAME_BUCKETS
from vkpulse.extras import needing

with needing("prometheus-client", "'vkpulse metrics'"):
    from prometheus_client import CollectorRegistry, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

# Each with its labels after the target's. Counters get the suffix _total.
COUNTERS = {
    "target_runs": ((), "Runs that began since the exporter did. Each restarts the target's other counters."),
    "dropped_batches": ((), "Batches whose records never arrived. Their time is not observed."),
    "gpu_observed_seconds": (("gpu",), "Time of which all records arrived. Divide busy time by this."),
    "gpu_busy_seconds": (
        ("gpu", "basis"),
        "Observed time in which the program kept the GPU busy. The basis is measured, estimated from samples, or "
        "in_flight: an upper bound, from each submit until it was seen to end.",
    ),
    "submits": (("gpu",), "Submit calls in the observed time."),
    "kernel_executions": (("gpu", "kernel"), "Executions submitted, counted exactly. See kernel_may_be_skipped."),
    "kernel_timed_executions": (("gpu", "kernel"), "Executions in the observed time that were timed."),
    "kernel_seconds": (
        ("gpu", "kernel"),
        "The kernel's share of the observed GPU time. An estimate, unless all its executions were timed.",
    ),
    "frames": (("bound",), "Frames, by what limited each: cpu, gpu, display, paced (by the program) or idle."),
    "frame_cpu_seconds": ((), "CPU time of all the program's threads during those frames."),
    "frame_upload_bytes": ((), "Bytes that those frames uploaded."),
    "frame_draws": ((), "Draw commands in those frames."),
}
HISTOGRAMS = {"frame_seconds": "The time from one frame to the next, without the idle ones."}
GAUGES = {
    "gpu_clock_hertz": (("gpu",), "The latest reading of the GPU's clock."),
    "gpu_temperature_celsius": (("gpu",), "The latest reading of the GPU's temperature."),
    "memory_used_bytes": (("gpu", "heap"), "What the program has allocated."),
    "memory_budget_bytes": (("gpu", "heap"), "What the driver says that the program may use."),
    "target_up": ((), "1 while the program's records arrive."),
    "gpu_stuck_seconds": (("gpu",), "For how long a batch has been in flight, if that is over 2 s; otherwise 0."),
    "kernel_may_be_skipped": (
        ("gpu", "kernel"),
        "1 if its executions include dispatches that a condition or an empty grid may have skipped; otherwise absent.",
    ),
    "kernel_median_seconds": (("gpu", "kernel"), "Median time alone of the latest samples, while the kernel runs."),
}


class _Collector:
    def __init__(self, watched: WatchedTargets) -> None:
        self._watched = watched

    def collect(self) -> Iterator[Any]:
        families: dict[str, Any] = {
            name: kind(f"vkpulse_{name}", meaning, labels=["target", *labels])
            for kind, table in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES))
            for name, (labels, meaning) in table.items()
        }
        families |= {
            name: HistogramMetricFamily(f"vkpulse_{name}", meaning, labels=["target"])
            for name, meaning in HISTOGRAMS.items()
        }
        for target, watcher in self._watched.watchers.items():
            reading = watcher.reading
            families["target_up"].add_metric([target], reading.up)
            families["target_runs"].add_metric([target], watcher.target.runs)
            if not reading.has_expired:
                counters = watcher.target.scrape(reading)
                for (name, labels), value in (counters | reading.gauges).items():
                    if name not in HISTOGRAMS:
                        families[name].add_metric([target, *labels], value)
                    elif not labels:  # its sum
                        buckets = [
                            (str(edge).replace("inf", "+Inf"), counters[name, (str(edge),)]) for edge in FRAME_BUCKETS
                        ]
                        families[name].add_metric([target], buckets, value)
        yield from families.values()


@contextmanager
def serving(watched: WatchedTargets, host: str, port: int) -> Iterator[int]:
    """Gives the port, which the system picks if 0 was asked for."""
    registry = CollectorRegistry()
    registry.register(_Collector(watched))
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise VkpulseError(f"cannot listen on {host}:{port}: {cause}. Give --listen another address.") from None
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
