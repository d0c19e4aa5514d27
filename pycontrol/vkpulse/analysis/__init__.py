"""Pure functions from a trace's tables to results."""

from vkpulse.analysis.report import analyse

__all__ = ["analyse"]
