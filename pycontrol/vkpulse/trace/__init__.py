"""Traces as NumPy tables."""

from vkpulse.trace.join import join_traces
from vkpulse.trace.reader import open_trace, read_trace
from vkpulse.trace.tables import Trace

__all__ = ["Trace", "join_traces", "open_trace", "read_trace"]
