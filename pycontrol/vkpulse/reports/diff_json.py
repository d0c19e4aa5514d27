"""A comparison of runs as JSON. Its keys are a contract: add to them, rename none."""

from typing import Any

from vkpulse.analysis.diff.comparing import Change, Diff, KernelDiff, ShapeDiff
from vkpulse.analysis.diff.shapes import ShapeKey
from vkpulse.analysis.verdict import CONFIDENCE, Comparison
from vkpulse.reports.diff import finding, shape_text, warnings

SCHEMA = 1
Json = dict[str, Any]


def diff_json(diff: Diff, above: float | None = None) -> Json:
    return {
        "schema": SCHEMA,
        "finding": finding(diff),
        "old": [run.name for run in diff.old],
        "new": [run.name for run in diff.new],
        "floor": diff.floor,
        "confidence": CONFIDENCE,
        "warnings": warnings(diff),
        "kernels": [*map(_kernel, diff.kernels)],
        "totals": {
            total.name + "_ns" * (total.name != "submits"): _change(total.change) | _comparison(total.comparison, None)
            for total in diff.totals
        },
        "regressions": None if above is None else [kernel.name for kernel in diff.regressions(above)],
    }


def _change(change: Change) -> Json:
    return {side: None if value is None else round(value) for side, value in change._asdict().items()}


def _comparison(comparison: Comparison | None, otherwise: str | None) -> Json:
    return {
        "ratio": comparison and comparison.ratio,
        "ratio_interval": comparison and comparison.interval and list(comparison.interval),
        "verdict": comparison.verdict if comparison else otherwise,
    }


def _kernel(kernel: KernelDiff) -> Json:
    return {
        "name": kernel.name,
        "ratio": kernel.ratio,
        "ratio_interval": kernel.interval and list(kernel.interval),
        "verdict": kernel.verdict,
        "kind": kernel.kind,
        "id": {"old": kernel.old_id, "new": kernel.new_id},
        "edited": kernel.edited,
        "count": _change(kernel.count),
        "time_ns": _change(kernel.time),
        "total_ns": _change(kernel.total),
        "compile_ns": _change(kernel.compile),
        "notes": kernel.notes,
        "shapes": [_shape(shape, kernel.kind) for shape in kernel.shapes],
    }


def _shape(shape: ShapeDiff, kind: str) -> Json:
    key = shape.new or shape.old or ShapeKey(None, ())
    return {
        "name": shape_text(key, kind),
        "groups": list(key.grid[:3]) if key.grid and not key.grid[3] and kind in ("dispatch", "trace_rays") else None,
        "push_constants": dict(key.push_constants),
        "count": _change(shape.count),
        "time_ns": _change(shape.time),
        "basis": shape.basis,
        **_comparison(shape.comparison, "added" if shape.new else "removed"),
    }
