"""A report as JSON. Its keys are a contract: add to them, rename none."""

from dataclasses import asdict
from typing import Any

from msgspec import to_builtins

from vkpulse.analysis.idle import MOST_BUBBLES
from vkpulse.analysis.results import DeviceResult, KernelResult, LabelNode, Report, Shape, Spread, Usage
from vkpulse.features.profile.creations_text import creations_json
from vkpulse.features.profile.details_text import detail_keys, replacements_json
from vkpulse.features.profile.findings import finding, warnings
from vkpulse.features.profile.lost_devices_text import loss_json
from vkpulse.features.sensors.text import with_findings

SCHEMA = 1
Json = dict[str, Any]


def report_json(report: Report) -> Json:
    devices = list(enumerate(report.devices))
    bubbles: list[Json] = [
        {
            "duration_ns": bubble.duration,
            "cause": bubble.cause,
            "start_ns": bubble.start,
            "compiling": bubble.compiling,
            "before": bubble.before,
            "after": bubble.after,
            "device": index,
        }
        for index, device in devices
        for bubble in device.bubbles
    ]
    return {
        "schema": SCHEMA,
        "complete": report.complete,
        "dropped": report.dropped,
        "submits": report.submits,
        "draws": report.draws,
        "timing": report.modes,
        "budget": report.budget,
        "phase": {"from": report.phase.start, "to": report.phase.end, "label": report.phase.label},
        "processes": [{"pid": process.pid, "command": list(process.command)} for process in report.processes],
        "warnings": warnings(report),
        "lost_devices": [*map(loss_json, report.lost_devices)],
        "cost": {
            "time_ns": report.cost.time,
            "possible_lost_overlap_ns": report.cost.possible_lost_overlap,
            "run_ns": report.cost.run,
        },
        "devices": [_device(device) for device in report.devices],
        "kernels": [_kernel(kernel, index) for index, device in devices for kernel in device.kernels],
        "replacements": [*replacements_json(report)],
        "bubbles": sorted(bubbles, key=lambda bubble: -bubble["duration_ns"])[:MOST_BUBBLES],
        **_frames_and_geometry(report),
    }


def _frames_and_geometry(report: Report) -> Json:
    if not report.frames and not report.geometry:
        return {"frames": None, "geometry": None}
    from vkpulse.features.frames.findings import frame_summary, with_advice

    return {
        "frames": report.frames and to_builtins(frame_summary(report.frames)),
        "geometry": report.geometry and to_builtins(with_advice(report.geometry)),
    }


def _times(result: Any, *times: str) -> Json:
    """A result's fields, with _ns after those that are times."""
    return {f"{name}_ns" if name in times else name: value for name, value in asdict(result).items()}


def _usage(usage: Usage) -> Json:
    return _times(usage, "busy", "idle", "lost_overlap") | {"utilization": usage.utilisation}


def _spread(spread: Spread | None) -> Json | None:
    return _times(spread, "median", "worst", "total") if spread else None


def _label(node: LabelNode) -> Json:
    return {"name": node.text, "count": node.count, "total_ns": node.total, "children": [*map(_label, node.children)]}


def _members(members: list[tuple[str, int]]) -> list[Json]:
    return [{"name": name, "count": count} for name, count in members]


def _device(device: DeviceResult) -> Json:
    return {
        "name": device.gpu.name,
        **_usage(device.usage),
        "driver": device.gpu.driver,
        "finding": " ".join(finding(device)),
        "time_source": "gpu" if device.has_timestamps else "cpu",
        "estimated": device.estimated,
        "busy_margin_ns": device.busy_margin,
        "unexplained_wait_ns": device.unexplained_wait,
        "clock": {"calibrated": device.gpu.calibrated, "uncertainty_ns": device.gpu.clock_uncertainty}
        if device.has_timestamps
        else None,
        "submits": device.submits,
        "startup": device.startup and _times(device.startup, "duration", "compiling", "first_executions"),
        "steady": device.steady and _usage(device.steady),
        "latencies": {name: _spread(spread) for name, spread in vars(device.latencies).items()},
        "labels": [*map(_label, device.labels)],
        "groups": [
            _times(group, "span", "sum_alone") | {"members": _members(group.members)} for group in device.groups
        ],
        "barriers": _times(device.barriers, "total")
        | {"runs": [_times(run, "time", "without_barriers") for run in device.barriers.runs]},
        "bubble_places": [_times(place, "total", "median", "longest") for place in device.bubble_places],
        "submit_kinds": [
            {"members": _members(kind.members), "round_trip": _spread(kind.round_trip)} for kind in device.submit_kinds
        ],
        "pipelines": creations_json(device.creations),
        **to_builtins(with_findings(device.vitals)),
    }


def _shape(shape: Shape) -> Json:
    return _times(shape, "median", "total", "warm_total") | {"groups": shape.groups and list(shape.groups)}


def _kernel(result: KernelResult, device: int) -> Json:
    kernel = result.kernel
    return {
        "id": kernel.id,
        "shader_id": kernel.shader_id,
        "name": kernel.name,
        "other_names": list(kernel.other_names),
        "kind": kernel.kind,
        "device": device,
        "count": result.count,
        "unrecorded": result.unrecorded,
        "skipped": result.skipped,
        "maybe_skipped": result.maybe_skipped,
        "timed": result.timed,
        "first_ns": result.first,
        "median_ns": result.median,
        "worst_ns": result.worst,
        "total_ns": result.total,
        "share": result.share,
        "steady_share": result.steady_share,
        "estimated": result.total_interval is not None,
        "total_interval_ns": result.total_interval and list(result.total_interval),
        "share_interval": result.share_interval and list(result.share_interval),
        "split_evenly": result.split_evenly,
        "compile_ns": result.compile,
        "workgroup_size": kernel.summary.workgroup_size and list(kernel.summary.workgroup_size),
        "bytes": result.amount if kernel.kind == "copy" else None,
        "bytes_per_second": result.bytes_per_second,
        "draws": result.amount if kernel.kind == "pass" else None,
        "shapes": [*map(_shape, result.shapes)],
        "functions": [],
        "lines": [],
        **detail_keys(result),
    }
