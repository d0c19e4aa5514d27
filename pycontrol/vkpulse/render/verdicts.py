"""Ratios and verdicts in words, alike for every comparison."""

import math

STYLES = {"faster": "green", "slower": "red", "unclear": "yellow", "wrong": "bold red"}


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.{max(3 - max(math.floor(math.log10(ratio)), -3), 0) if not 0.1 <= ratio < 10 else 3}f}"


def interval_text(interval: tuple[float, float] | None) -> str:
    return "-" if interval is None else f"{ratio_text(interval[0])} to {ratio_text(interval[1])}"


def change_text(ratio: float) -> str:
    """What follows "takes": 2.1% longer, 40% less time, 3.2 times as long."""
    if ratio >= 2:
        return f"{ratio:.{1 if ratio < 100 else 0}f} times as long"
    change = abs(ratio - 1) * 100
    return f"{change:.{0 if 10 <= change < 99 else 1}f}% {'longer' if ratio > 1 else 'less time'}"


def floor_text(floor: float) -> str:
    return f"{100 * floor:.3g}%"
