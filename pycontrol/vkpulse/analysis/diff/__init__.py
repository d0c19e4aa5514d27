"""Compares runs of a program. docs/comparing-runs.md has the rules."""

from vkpulse.analysis.diff.comparing import Diff, KernelDiff, compare_runs
from vkpulse.analysis.diff.runs import Run, run_of

__all__ = ["Diff", "KernelDiff", "Run", "compare_runs", "run_of"]
