"""Traces as NumPy tables."""

from vkpulse.trace.reader import open_trace, read_trace
from vkpulse.trace.tables import Trace
from vkpulse.trace_parts import join_traces

__all__ = ["Trace", "join_traces", "open_trace", "read_trace"]
