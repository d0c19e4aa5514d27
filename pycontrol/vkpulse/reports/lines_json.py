"""The inside of a kernel as JSON. Its keys are a contract: add to them, rename none."""

from typing import Any

from vkpulse.analysis.lines.results import Inside, Time
from vkpulse.spirv.source_map import Location

Json = dict[str, Any]


def lines_json(inside: Inside) -> Json:
    """The keys to add to the kernel's own."""
    lines = [
        {
            "file": line.file,
            "line": line.line,
            "executions": line.executions,
            "share": line.share,
            "lanes": line.lanes,
            "text": inside.texts.get(line.file, {}).get(line.line),
        }
        for line in inside.lines
    ]
    return {
        "functions": [
            {"name": each.name, "calls": each.calls, "lanes": each.lanes, "inlined": each.inlined}
            | _time(each.time)
            | {"share": each.share, "total_share": each.time.share if each.time else None}
            for each in inside.functions
        ],
        "lines": lines if inside.has_source_lines else [],
        "disassembly": [] if inside.has_source_lines else lines,
        "loops": [
            _place(each.where)
            | {"function": each.function, "entries": each.entries, "iterations": each.iterations, "lanes": each.lanes}
            | _time(each.time)
            for each in inside.loops
        ],
        "barriers": [
            _place(each.where) | {"function": each.function, "executions": each.executions} | _time(each.time)
            for each in inside.barriers
        ],
        "branches": [
            _place(each.where)
            | {"function": each.function, "executions": each.executions, "lanes": each.lanes}
            | {"arms": [_place(arm.where) | {"executions": arm.executions, "lanes": arm.lanes} for arm in each.arms]}
            for each in inside.branches
        ],
        "waits": [
            {
                "load": _place(each.load),
                "use": _place(each.use),
                "executions": each.executions,
                "charged_later": each.charged_later,
            }
            for each in inside.waits
        ],
        "probes": {
            "distortion": inside.distortion,
            "hottest_line": (line := inside.hottest_line) and {"file": line.file, "line": line.line},
            "clock_unit": inside.clock_unit,
            "groups": list(inside.groups) if inside.groups else None,
            "invocations": inside.invocations,
            "lanes": inside.lanes,
            "clock": inside.clock,
            "timed_runs": inside.timed_runs,
            "timed_with_counts": inside.timed_with_counts,
            "subtracted": inside.probe_share,
            "queued": inside.queued_share,
            "slowdown": inside.slowdown,
            "counting_slowdown": inside.counting_slowdown,
            "notes": inside.notes,
        },
    }


def _place(where: Location | None) -> Json:
    return {"file": where.file if where else None, "line": where.line if where else None}


def _time(time: Time | None) -> Json:
    return {
        "share": time.share if time else None,
        "mean_cycles": round(time.mean) if time and time.mean is not None else None,
        "max_cycles": round(time.worst) if time and time.worst is not None else None,
        "estimated": not time.measured if time else None,
    }
