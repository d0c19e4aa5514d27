"""Where time could be won on one GPU. Each rule speaks only where the trace shows that it applies."""

from collections.abc import Iterator

from vkpulse.features.draws.text import costliest, remedy
from vkpulse.features.profile.findings import longest_idle, name_of
from vkpulse.features.profile.next_steps import look_into
from vkpulse.features.profile.results import DeviceResult, KernelResult
from vkpulse.features.profile.waiting import ASSUMED_LANES
from vkpulse.render.advice import Advice, ranked
from vkpulse.render.page import Row
from vkpulse.render.shortening import shortened
from vkpulse.text import duration, number

_WORTH_DOING = 0.05  # of the period
_NOTABLE = 0.2
_MANY_SUBMITS = 20
_LEAST_SLOW_START = 50_000_000
_MOST_KERNELS = 2


def things_to_do(device: DeviceResult, *, frames_bound: str | None = None) -> list[Advice]:
    """The most promising first. A verdict on frames, "idle" included, knows better why the GPU waits."""
    period = device.in_period
    found = [*_stalls(period)]
    if period.has_timestamps and frames_bound in (None, "gpu"):
        found += [*_kernels(period), *_barrier_runs(period)]
    if period.has_timestamps and frames_bound is None:
        found += [*_waits(period), *_slow_start(device)]
    # Without timestamps, only the estimated work says which pipeline to look at.
    top = None if period.has_timestamps or frames_bound not in (None, "gpu") else costliest(period.kernels)
    least = _WORTH_DOING * (period.usage.busy + period.usage.idle)
    return ranked(
        [
            *(each for each in found if (each.gain or 0) > least),
            *_rebuilds(device),
            *([Advice(remedy(top))] if top else []),
        ]
    )


def advice(device: DeviceResult) -> list[str]:
    """As plain sentences, after what may slow every kernel."""
    return [*(device.sensors.conditions if device.sensors else ()), *(each.text for each in things_to_do(device))]


def _kernels(device: DeviceResult) -> Iterator[Advice]:
    for rank, kernel in enumerate(device.kernels[:_MOST_KERNELS]):
        if kernel.total and not kernel.split_evenly and (not rank or (kernel.share or 0) >= _NOTABLE):
            yield Advice(_speed_up(device, kernel), kernel.total - kernel.warm_up, look_into(kernel))


def _speed_up(device: DeviceResult, kernel: KernelResult) -> str:
    if kernel.draw_method:
        return remedy(kernel)
    if kernel.kernel.kind == "copy":
        return f"Move less data with {name_of(kernel)}, or move it less often."
    if kernel.invocations and kernel.invocations <= _NOTABLE * device.gpu.lanes and not device.groups:
        return f"Give {name_of(kernel)} larger dispatches: each leaves most of this GPU empty."
    return f"Speed up {name_of(kernel)}."


def _barrier_runs(device: DeviceResult) -> Iterator[Advice]:
    """Once they are checked, the check says what can go."""
    runs = [run for run in device.barriers.runs if run.without_barriers is not None]
    saving = min(sum(run.count * (run.time - (run.without_barriers or 0)) for run in runs), device.usage.busy)
    if saving >= _NOTABLE * device.usage.busy and not device.barriers.checked:
        assumed = "" if device.gpu.lanes else f", if the GPU holds {ASSUMED_LANES:,} invocations or more"
        yield Advice(
            f"Barriers keep small dispatches from running side by side{assumed}. Remove those that the data does not "
            "need, if any; --check-barriers finds them.",
            saving,
            "vkpulse run --check-barriers -- APP",
        )


def _waits(device: DeviceResult) -> Iterator[Advice]:
    trips = device.round_trips
    in_trips = trips.time if trips.count >= _MANY_SUBMITS else 0
    yield Advice(
        "The program waits for each submit before it makes the next. Put more work in each, or wait less often.",
        in_trips,
    )
    place = longest_idle(device, "cpu")
    where = f", longest before {shortened(place.after)}" if place and place.after and not device.is_thinned else ""
    yield Advice(
        f"Submit sooner: the GPU waits while the program is busy or asleep{where}. A CPU profiler shows why.",
        device.idle_by_cause.get("cpu", 0) - in_trips,
    )


def _stalls(device: DeviceResult) -> Iterator[Advice]:
    if device.creations and (stall := device.creations.stall):
        yield Advice("Make pipelines earlier, or on another thread: the GPU waits for them.", stall)


def _slow_start(device: DeviceResult) -> Iterator[Advice]:
    startup, steady, creations = device.startup, device.steady, device.creations
    if not startup or not steady:
        return
    # Only a driver that runs on the CPU is known to compile in first executions.
    put_off = startup.first_executions * device.gpu.is_cpu
    if startup.compiling + put_off < max(steady.busy, _LEAST_SLOW_START):
        return
    rows = [Row("making pipelines in start-up", [number(startup.pipelines), duration(startup.compiling)])]
    if put_off:
        rows.append(Row("warming up in start-up", ["", duration(put_off)]))
    if put_off > startup.compiling:
        cure = "this driver compiles each kernel as it first runs. Use fewer or smaller kernels"
    elif creations and 2 * creations.hits < creations.count:
        cure = "keep a pipeline cache between runs, or make fewer pipelines"
    else:
        cure = "make fewer pipelines"
    yield Advice(f"Start sooner: {cure}.", startup.compiling + put_off, whole_run=tuple(rows))


def _rebuilds(device: DeviceResult) -> Iterator[Advice]:
    """This is waste however little it costs, so it is told whenever there is room."""
    if not device.creations or not device.creations.repeated:
        return
    first, *others = repeated = device.creations.repeated
    name = shortened(first.title)
    rows = [Row(f"making {name}", [number(first.count), duration(first.time)])]
    if others:
        count, time = sum(each.count for each in others), sum(each.time for each in others)
        rows.append(Row("making other pipelines repeatedly", [number(count), duration(time)]))
    yield Advice(
        f"The program builds the same pipeline for {name} {first.count:,} times"
        f"{', and others repeatedly too' if others else ''}. Build it once, and keep it.",
        sum(each.wasted for each in repeated),
        whole_run=tuple(rows),
    )
