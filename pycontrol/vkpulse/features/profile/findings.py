"""Says in sentences what the numbers mean."""

from collections.abc import Callable

from msgspec.structs import replace

from vkpulse.analysis.phase import WHOLE_RUN, Phase
from vkpulse.analysis.results import BubblePlace
from vkpulse.features.draws.text import method_warnings
from vkpulse.features.profile.lost_devices import loss_sentence
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.render.shortening import shortened
from vkpulse.text import counted, duration, percent, printable

_MOSTLY_IDLE = 0.7  # a utilisation below this makes idle time the finding
_NOTABLE = 0.2
_FEW = 0.01
_ROUNDS_TO_NONE = 0.005
_MOST_SKIPPING = 3  # kernels that get a warning of their own
_Each = Callable[[KernelResult], float | None]  # the time of one execution
IDLE_REASONS = {
    "cpu": "waiting for the CPU to submit",
    "compiling": "waiting for pipelines to compile",
    "display": "waiting for the display",
    "semaphore": "waiting for semaphores",
    "barrier": "stalled at barriers or between queued batches",
}


def cause_of(place: BubblePlace) -> str:
    return "compiling" if place.compiling else place.cause


def name_of(kernel: KernelResult) -> str:
    return shortened(kernel.title)


def finding(
    device: DeviceResult, phase: Phase = WHOLE_RUN, *, after_verdict: bool = False, costliest: str = ""
) -> list[str]:
    """What matters most on one GPU, in the steady state where there is one, beside a table of medians.

    A verdict on frames has already said how busy the GPU is, and knows better whose fault that is. `costliest` takes
    the place of the sentence on the costliest kernel, beside a table of another period.
    """
    return _finding(device, phase, after_verdict, bool(device.steady), lambda kernel: kernel.median, costliest)


def period_finding(report: Report, device: DeviceResult) -> str:
    """The same of the one-screen report's period, beside a table of means, which add up to its totals."""
    figures, after_startup = device.in_period, bool(device.period and device.period.kind == "steady")

    def each(kernel: KernelResult) -> float | None:
        return None if kernel.warm_up > _FEW * (kernel.total or 0) else kernel.mean

    return " ".join(_finding(replace(figures, steady=None), report.phase, has_verdict(report), after_startup, each))


def _finding(
    device: DeviceResult, phase: Phase, after_verdict: bool, after_startup: bool, each: _Each, costliest: str = ""
) -> list[str]:
    if _ran_only_unrecorded(device):
        return ["No GPU work ran while this was recorded. A program that draws only on change is idle, not slow."]
    if not device.kernels and not device.usage.busy:
        if device.submits:
            return [f"{counted(device.submits, 'submit')} held no GPU work."]
        if device.left_out and phase != WHOLE_RUN:
            return [f"No GPU work is known in this phase, of which {duration(device.left_out)} have no detail."]
        return ["No GPU work ran." if phase == WHOLE_RUN else "No GPU work ran in this phase."]
    if not device.kernels:
        return [f"No kernel started, but the GPU was busy for {duration(device.usage.busy)}."]
    usage = device.steady or device.usage
    subject = _subject(phase, after_startup)
    if not device.has_timestamps:
        basis = "This GPU has no timestamps, so all times are CPU-side, from each submit until the program saw it end."
        if after_verdict or 2 * device.unfinished >= device.submits:
            return [basis]
        return [basis, f"{subject} had work for at most {percent(usage.utilisation)} of the time."]
    if not any(kernel.total for kernel in device.kernels):
        return ["The work was counted, but none of it was timed."]

    if after_verdict:
        return [costliest or "After start-up, " * after_startup + _costliest(device, each)]
    about = "about " if device.estimated else ""
    if usage.utilisation < _MOSTLY_IDLE:
        idle = "over 99%" if 0 < usage.utilisation <= _ROUNDS_TO_NONE else about + percent(1 - usage.utilisation)
        first = f"{subject} was idle {idle} of the time{_why_idle(device)}."
    else:
        first = f"{subject} was busy {about}{percent(usage.utilisation)} of the time ({duration(usage.busy)})."
    return [first, costliest or _costliest(device, each)]


def _subject(phase: Phase, after_startup: bool) -> str:
    """Inside a label, only the gaps within it are idle time, so the GPU seems busier than it was in the whole run."""
    if phase.label is None:
        return "After start-up, the GPU" if after_startup else "The GPU"
    return f"Inside {printable(phase.label)}{' and after start-up' if after_startup else ''}, the GPU"


def has_verdict(report: Report) -> bool:
    """Whether the frames' verdict speaks for the whole report."""
    return bool(report.frames and report.frames.fps and len(report.devices) == 1 and report.phase.label is None)


def _ran_only_unrecorded(device: DeviceResult) -> bool:
    return bool(device.kernels) and not device.usage.busy and all(k.count == k.unrecorded for k in device.kernels)


def longest_idle(device: DeviceResult, cause: str) -> BubblePlace | None:
    places = (place for place in device.bubble_places if not place.in_startup and cause_of(place) == cause)
    return max(places, key=lambda place: place.longest, default=None)


def longest_text(device: DeviceResult, place: BubblePlace) -> str:
    return "≥" * device.is_thinned + duration(place.longest)


def _why_idle(device: DeviceResult) -> str:
    cause = device.main_idle_cause
    if cause is None:
        return ""
    if not (place := longest_idle(device, cause)):
        return f", mostly {IDLE_REASONS[cause]}"
    where = f", before {shortened(place.after)}" if place.after else ""
    return f", mostly {IDLE_REASONS[cause]} (longest: {longest_text(device, place)}{where})"


def leading_share(device: DeviceResult, kernel: KernelResult) -> float:
    """The share that the finding goes by."""
    return (kernel.steady_share if device.steady else kernel.share) or 0


def _top(device: DeviceResult) -> KernelResult:
    return max(device.kernels, key=lambda kernel: leading_share(device, kernel))


def _costliest(device: DeviceResult, time_of: _Each) -> str:
    top = _top(device)
    if top.split_evenly:
        return f"{name_of(top)} and the kernels that overlap with it lead; they were not timed apart."
    about = "an estimated " if top.is_apportioned else "about " if top.share_interval else ""
    each = ""
    if (time := time_of(top)) and not top.is_apportioned and len(top.shapes) == 1 and not _hides_empty_grids(top):
        how_often = "each time that it ran" if top.skipped or top.maybe_skipped else "each"
        each = f", {duration(time)} {how_often if top.count > 1 else 'once'}"
    return f"{name_of(top)} took {about}{percent(leading_share(device, top))} of the kernel time{each}."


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
        found += method_warnings(device.kernels)
        never = sum(k.total is None and k.count > k.unrecorded and k.kernel.kind != "draw" for k in device.kernels)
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
        whole = f"the {duration(cost.run)} that have detail" if cost.partial else "the run"
        sentence += f", {percent(cost.time / cost.run, 1)} of {whole}"
    if cost.possible_lost_overlap:
        sentence += f", and up to {duration(cost.possible_lost_overlap)} more in lost overlap"
    return sentence + "."
