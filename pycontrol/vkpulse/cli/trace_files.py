"""Tells a trace from a shader or a program, for the verbs that take either."""

from vkpulse.files import TRACE

is_trace = TRACE.is_in
