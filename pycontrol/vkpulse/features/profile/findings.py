"""Says in sentences what the numbers mean."""

from vkpulse.analysis.phase import WHOLE_RUN, Phase
from vkpulse.analysis.results import BubblePlace
from vkpulse.analysis.shapes import shape_text
from vkpulse.features.profile.lost_devices import loss_sentence
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.features.profile.waiting import ASSUMED_LANES
from vkpulse.text import counted, duration, percent, printable

_MOSTLY_IDLE = 0.7  # a utilisation below this makes idle time the finding
_NOTABLE = 0.2
_FEW = 0.01
_ROUNDS_TO_NONE = 0.005
_MANY_SUBMITS = 50
_MOST_SKIPPING = 3  # kernels that get a warning of their own
_REASONS = {
    "cpu": "waiting for the CPU to submit",
    "compiling": "waiting for pipelines to compile",
    "display": "waiting for the display",
    "semaphore": "waiting for semaphores",
    "barrier": "stalled at barriers or between queued batches",
}


def cause_of(place: BubblePlace) -> str:
    return "compiling" if place.compiling else place.cause


def finding(device: DeviceResult, phase: Phase = WHOLE_RUN, *, after_verdict: bool = False) -> list[str]:
    """What matters most on one GPU, in the steady state where there is one.

    A verdict on frames has already said how busy the GPU is, and knows better whose fault that is.
    """
    if _ran_only_unrecorded(device):
        return ["No GPU work ran while this was recorded. A program that draws only on change is idle, not slow."]
    if not device.kernels and not device.usage.busy:
        if device.submits:
            return [f"{counted(device.submits, 'submit')} held no GPU work."]
        return ["No GPU work ran." if phase == WHOLE_RUN else "No GPU work ran in this phase."]
    if not device.kernels:
        return [f"No kernel started, but the GPU was busy for {duration(device.usage.busy)}."]
    usage = device.steady or device.usage
    subject = _subject(device, phase)
    if not device.has_timestamps:
        basis = "This GPU has no timestamps, so all times are CPU-side, from each submit until the program saw it end."
        if after_verdict or 2 * device.unfinished >= device.submits:
            return [basis]
        return [basis, f"{subject} had work for at most {percent(usage.utilisation)} of the time."]
    if not any(kernel.total for kernel in device.kernels):
        return ["The work was counted, but none of it was timed."]

    if after_verdict:
        return [("After start-up, " if device.steady else "") + _costliest(device)]
    about = "about " if device.estimated else ""
    if usage.utilisation < _MOSTLY_IDLE:
        idle = "over 99%" if 0 < usage.utilisation <= _ROUNDS_TO_NONE else about + percent(1 - usage.utilisation)
        first = f"{subject} was idle {idle} of the time{_why_idle(device)}."
    else:
        first = f"{subject} was busy {about}{percent(usage.utilisation)} of the time ({duration(usage.busy)})."
    return [first, _costliest(device)]


def _subject(device: DeviceResult, phase: Phase) -> str:
    """Inside a label, only the gaps within it are idle time, so the GPU seems busier than it was in the whole run."""
    if phase.label is None:
        return "After start-up, the GPU" if device.steady else "The GPU"
    return f"Inside {printable(phase.label)}{' and after start-up' if device.steady else ''}, the GPU"


def has_verdict(report: Report) -> bool:
    """Whether the frames' verdict speaks for the whole report."""
    return bool(report.frames and report.frames.fps and len(report.devices) == 1 and report.phase.label is None)


def _ran_only_unrecorded(device: DeviceResult) -> bool:
    return bool(device.kernels) and not device.usage.busy and all(k.count == k.unrecorded for k in device.kernels)


def _why_idle(device: DeviceResult) -> str:
    cause = device.main_idle_cause
    if cause is None:
        return ""
    places = [place for place in device.bubble_places if not place.in_startup and cause_of(place) == cause]
    if not places:
        return f", mostly {_REASONS[cause]}"
    longest = max(places, key=lambda place: place.longest)
    where = f", before {printable(longest.after)}" if longest.after else ""
    return f", mostly {_REASONS[cause]} (longest: {duration(longest.longest)}{where})"


def leading_share(device: DeviceResult, kernel: KernelResult) -> float:
    """The share that the finding goes by."""
    return (kernel.steady_share if device.steady else kernel.share) or 0


def _top(device: DeviceResult) -> KernelResult:
    return max(device.kernels, key=lambda kernel: leading_share(device, kernel))


def _costliest(device: DeviceResult) -> str:
    top = _top(device)
    if top.split_evenly:
        return f"{printable(top.title)} and the kernels that overlap with it lead; they were not timed apart."
    about = "about " if top.share_interval else ""
    each = ""
    if top.median and len(top.shapes) == 1 and not _hides_empty_grids(top):
        how_often = "each time that it ran" if top.skipped or top.maybe_skipped else "each"
        each = f", {duration(top.median)} {how_often if top.count > 1 else 'once'}"
    return f"{printable(top.title)} took {about}{percent(leading_share(device, top))} of the kernel time{each}."


def _hides_empty_grids(kernel: KernelResult) -> bool:
    """Where no query tells, the median of indirect dispatches may be that of doing nothing."""
    shape = kernel.shapes[0]
    return shape.indirect and 2 * (shape.median or 0) * shape.count < shape.warm_total


def _skipping(kernel: KernelResult) -> str:
    dispatches = counted(kernel.count + kernel.skipped, "dispatch", "dispatches")
    indirect = [shape.indirect for shape in kernel.shapes]
    why = "an empty indirect grid or a condition" if any(indirect) else "conditional rendering"
    if not kernel.maybe_skipped:
        return (
            f"The GPU skipped {kernel.skipped:,} of the {dispatches} of {printable(kernel.title)}, because of {why}. "
            "Its count, median and worst leave those out."
        )
    seen = f"The GPU skipped {kernel.skipped:,}, and whether" if kernel.skipped else "Whether"
    times = "its median and worst are of those seen to run" if kernel.median else "no time is given for one execution"
    return (
        f"The {dispatches} of {printable(kernel.title)} can be skipped because of {why}. {seen} "
        f"{kernel.maybe_skipped:,} {'others' if kernel.skipped else 'of them'} ran is unknown, so its count is an "
        f"upper bound, and {times}."
    )


def advice(device: DeviceResult) -> list[str]:
    """Where time could be won, from the outside in: clock and memory, start-up, submits, then kernels."""
    conditions = list(device.sensors.conditions) if device.sensors else []
    if not device.has_timestamps or not any(kernel.total for kernel in device.kernels):
        return conditions
    rules = (_slow_start, _small_submits, _one_shape, _barrier_runs, _too_small)
    return conditions + [sentence for rule in rules if (sentence := rule(device))]


def _one_shape(device: DeviceResult) -> str | None:
    top = _top(device)
    if len(top.shapes) < 2 or not (shape := top.shapes[0]).median or not shape.warm_total:
        return None
    part = shape.warm_total / sum(each.warm_total for each in top.shapes)
    differs = percent(part) != percent((shape.total or 0) / (top.total or 1))
    return (
        f"Start with {printable(top.title)} at {shape_text(shape)}: {counted(shape.count, 'run')} of "
        f"{duration(shape.median)}, {percent(part)} of that kernel's time{' without warm-up' if differs else ''}."
    )


def _too_small(device: DeviceResult) -> str | None:
    top = _top(device)
    if not device.gpu.lanes or not top.invocations or top.invocations > _NOTABLE * device.gpu.lanes or device.groups:
        return None
    return (
        f"{printable(top.title)} starts {counted(top.invocations, 'invocation')}, and this GPU can hold "
        f"{device.gpu.lanes:,}. Larger dispatches would use more of it."
    )


def _barrier_runs(device: DeviceResult) -> str | None:
    runs = [run for run in device.barriers.runs if run.without_barriers is not None]
    saving = sum(run.count * (run.time - (run.without_barriers or 0)) for run in runs)
    if not device.usage.busy or saving < _NOTABLE * device.usage.busy:
        return None
    assumed = "" if device.gpu.lanes else f" (if the GPU holds {ASSUMED_LANES:,} invocations)"
    share = min(sum(run.count * run.time for run in runs) / device.usage.busy, 1)
    finding = (
        f"Barriers keep small dispatches{assumed} from running side by side for {percent(share)} of the busy time."
    )
    if device.barriers.checked:
        return finding
    return f"{finding} The data may need them all; 'vkpulse run --check-barriers' tells which it does not."


def _small_submits(device: DeviceResult) -> str | None:
    usage = device.steady or device.usage
    running, trip = device.latencies.running, device.latencies.round_trip
    if device.submits < _MANY_SUBMITS or usage.utilisation > _MOSTLY_IDLE or not running or not trip:
        return None
    if running.median > trip.median / 2 or trip.median > running.median + 1e6:
        return None
    return (
        f"A typical submit runs for {duration(running.median)}, but takes {duration(trip.median)} from the call to its "
        "result. Put more work in each, or wait for results less often."
    )


def _slow_start(device: DeviceResult) -> str | None:
    startup, steady = device.startup, device.steady
    if not startup or not steady:
        return None
    warming = startup.compiling + startup.first_executions
    if warming < max(steady.busy, 50e6):
        return None
    slowest = max(device.kernels, key=lambda kernel: (kernel.compile or 0) + (kernel.first or 0) - (kernel.median or 0))
    return (
        f"Compiling and warming up ({duration(warming)}) took longer than all later GPU work "
        f"({duration(steady.busy)}), {printable(slowest.title)} most. For a run this short, a pipeline cache or fewer "
        "kernels would win more than faster ones."
    )


def warnings(report: Report) -> list[str]:
    """What makes the numbers less than they seem."""
    found = [*map(loss_sentence, report.lost_devices), *map(printable, report.notices)]
    for device in report.devices:
        if device.uncorrected_serialised > _FEW * sum(kernel.count for kernel in device.kernels):
            remedy = "--timing barriers keeps the overlap."
            effect = (
                "This driver overlaps nothing, but on a GPU they would overlap and finish sooner."
                if device.gpu.is_cpu
                else "Unobserved they overlap, so busy time is too high here and idle time too low."
            )
            found.append(
                f"Timing serialised {counted(device.uncorrected_serialised, 'execution')} that had no barrier between "
                f"them. {effect} {remedy}"
            )
        skipping = [kernel for kernel in device.kernels if kernel.skipped or kernel.maybe_skipped]
        found += map(_skipping, skipping[:_MOST_SKIPPING])
        if rest := skipping[_MOST_SKIPPING:]:
            found.append(f"The GPU can skip {counted(len(rest), 'more kernel')}; --json has the counts.")
        if any(kernel.split_evenly for kernel in device.kernels):
            found.append(
                "Some kernels overlap and were never timed alone, so the span that they share is split evenly. "
                "--timing auto also times them alone."
            )
        never = sum(kernel.total is None and kernel.count > kernel.unrecorded for kernel in device.kernels)
        if device.has_timestamps and never:
            found.append(f"{counted(never, 'kernel')} got no timestamps, and the shares leave that work out.")
        if device.has_timestamps and device.untimeable:
            found.append(
                f"{counted(device.untimeable, 'execution')} ran on queues without timestamps. They are counted, but "
                "add nothing to totals or busy time."
            )
        if device.unexplained_wait > _NOTABLE * device.usage.busy:
            found.append(
                f"The program waited {duration(device.unexplained_wait)} longer for untimed submits than the estimates "
                "explain. Either some executions were far slower than the samples, or the CPU was busy elsewhere. "
                "--timing barriers times every submit."
            )
        if device.unfinished:
            found.append(
                f"The program had not seen {counted(device.unfinished, 'batch', 'batches')} end when the trace did. "
                "That work is counted, but was not timed."
            )
    return list(dict.fromkeys(found))


def cost_sentence(report: Report) -> str:
    cost = report.cost
    sentence = f"Profiling ({', then '.join(report.modes) or 'auto'}) cost about {duration(cost.time)}"
    if cost.run:
        sentence += f", {percent(cost.time / cost.run, 1)} of the run"
    if cost.possible_lost_overlap:
        sentence += f", and up to {duration(cost.possible_lost_overlap)} more in lost overlap"
    return sentence + "."
