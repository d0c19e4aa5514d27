"""A report as JSON: the results' own fields, and a few figures that follow from them. Add to the keys, rename none."""

import json
from collections.abc import Mapping

from msgspec.structs import replace

from vkpulse.analysis.idle import MOST_BUBBLES
from vkpulse.analysis.phase import Phase
from vkpulse.analysis.results import Json, Usage, joined, without
from vkpulse.features import FEATURES, Scope
from vkpulse.features.profile.findings import finding, warnings
from vkpulse.features.profile.results import DeviceResult, KernelResult, OverlapSet, Report, SubmitKind

SCHEMA = 1

# The fields that JSON leaves out, or has in another form.
_NOT_OF_REPORT = ("kernel_pattern", "notices", "devices", "features")
_NOT_OF_DEVICE = (
    "gpu", "has_timestamps", "usage", "kernels", "bubbles", "stamp_gap", "uncorrected_serialised", "unfinished",
    "untimeable", "idle_by_cause", "round_trips", "features", "period", "uncounted",
)  # fmt: skip
_NOT_OF_KERNEL = (
    "kernel",
    "title",
    "compiled_with_others",
    "amount",
    "invocations",
    "nsight",
    "features",
    "is_counted",
)


def report_json(report: Report) -> Json:
    """As `json.loads` would give it."""
    numbered = list(enumerate(report.devices))
    kernels = [_kernel(kernel, index) for index, device in numbered for kernel in device.all_kernels]
    bubbles = [joined(bubble, device=index) for index, device in numbered for bubble in device.bubbles]
    own = replace(
        without(report, *_NOT_OF_REPORT),
        processes=[{"pid": process.pid, "command": process.command} for process in report.processes],
        phase={"from": report.phase.start, "to": report.phase.end, "label": report.phase.label},
        lost_devices=[replace(loss, gpu=loss.gpu.name) for loss in report.lost_devices],
    )
    content = joined(
        {"schema": SCHEMA},
        own,
        _feature_keys("run", report.features),
        warnings=warnings(report),
        devices=[_device(device, report.phase) for device in report.devices],
        kernels=kernels,
        replacements=[
            joined(each, name=kernel["name"], id=kernel["id"])
            for kernel in kernels
            for each in kernel.pop("replacements")
        ],
        bubbles=sorted(bubbles, key=lambda bubble: -bubble["duration_ns"])[:MOST_BUBBLES],
    )
    with_lists: Json = json.loads(json.dumps(content))  # msgspec leaves tuples as they are
    return with_lists


def _device(device: DeviceResult, phase: Phase) -> Json:
    gpu, timed, creations = device.gpu, device.has_timestamps, device.creations
    head = {
        "name": gpu.name,
        "driver": gpu.driver,
        "finding": " ".join(finding(device, phase)),
        "time_source": "gpu" if timed else "cpu",
        "clock": {"calibrated": gpu.calibrated, "uncertainty_ns": gpu.clock_uncertainty} if timed else None,
    }
    if creations:
        slowest = [replace(one, kernel=one.kernel and one.kernel.id) for one in creations.slowest]
        creations = replace(creations, slowest=slowest)
    own = replace(
        without(device, *_NOT_OF_DEVICE),
        steady=device.steady and _usage(device.steady),
        groups=[*map(_with_named_members, device.groups)],
        submit_kinds=[*map(_with_named_members, device.submit_kinds)],
        creations=creations,
    )
    return joined(head, _usage(device.usage), own, _feature_keys("device", device.features))


def _kernel(result: KernelResult, device: int) -> Json:
    kernel = result.kernel
    head = joined(
        id=kernel.id,
        shader_id=kernel.shader_id,
        name=kernel.name,
        other_names=kernel.other_names,
        kind=kernel.kind,
        device=device,
        workgroup_size=kernel.summary.workgroup_size,
        estimated=result.total_interval is not None or result.is_apportioned,
        stages=[stage.name for stage in kernel.stages],
        bytes=result.amount if kernel.kind == "copy" else None,
        draws=result.amount if kernel.kind == "pass" else None,
    )
    own = without(result, *_NOT_OF_KERNEL)
    return joined(
        head, own if result.is_counted else replace(own, count=None), _feature_keys("kernel", result.features)
    )


def _usage(usage: Usage) -> Json:
    return joined(usage, utilization=usage.utilisation)


def _with_named_members(result: OverlapSet | SubmitKind) -> Json:
    return joined(result, members=[{"name": name, "count": count} for name, count in result.members])


def _feature_keys(scope: Scope, results: Mapping[str, object]) -> Json:
    return joined(
        *(
            feature.module.json_keys(results[feature.name]) if feature.name in results else feature.empty_json
            for feature in FEATURES
            if feature.scope == scope
        )
    )
