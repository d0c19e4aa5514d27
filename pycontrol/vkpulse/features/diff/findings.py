"""`vkpulse.diff`: compares traces, puts the result into words, and decides the gate."""

import glob
import math
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path

from vkpulse.analysis.phase import Phase
from vkpulse.errors import VkpulseError
from vkpulse.features.diff.comparing import VERDICTS, Changes, added_time, find_changes
from vkpulse.features.diff.noise import CPU_WAKING_NS, ENOUGH_RUNS
from vkpulse.features.diff.results import Diff, Gate
from vkpulse.features.diff.runs import Run, run_of
from vkpulse.features.sensors.report import sensor_differences
from vkpulse.render.verdicts import change_text, floor_text
from vkpulse.text import counted, duration, percent
from vkpulse.trace import open_trace

PathLike = str | os.PathLike[str]

BUSY = "GPU busy time"
_OTHER_TEMPERATURE = 15
_NOTABLE_UNEVENNESS = 0.5
_MOST_NAMES = 5


def diff(
    old: PathLike | Sequence[PathLike],
    new: PathLike | Sequence[PathLike],
    *,
    fail_above: float | None = None,
    floor: float | None = None,
    kernel: str | None = None,
    start: str | None = None,
    end: str | None = None,
    label: str | None = None,
) -> Diff:
    """As `vkpulse diff`, with fractions for percentages. A side is a trace, a folder, a glob, or a list of these."""
    if not all(0 <= fraction < math.inf for fraction in (fail_above, floor) if fraction is not None):
        raise VkpulseError("fail_above and floor are fractions. Give 0.05 for 5%.", 2)
    files = _files(old), _files(new)
    phase = Phase(start, end, label)
    before, after = ([run_of(open_trace(path, *phase.needed), str(path), phase) for path in own] for own in files)
    shared = [str(path) for path in files[0] if any(map(path.samefile, files[1]))]
    return compare_runs(before, after, floor, kernel, fail_above, shared)


def _files(side: PathLike | Sequence[PathLike]) -> list[Path]:
    """A trace that is named twice counts once: it is no second run."""
    names = [os.fspath(name) for name in ([side] if isinstance(side, str | os.PathLike) else side)]
    if not names or "" in names:  # as from an unset variable; Path takes it for "."
        raise VkpulseError("a trace's name is empty. Give a file, a folder or a glob.", 2)
    found: dict[Path, Path] = {}
    for name in names:
        paths = [Path(name)]
        if paths[0].is_dir():
            paths = sorted(paths[0].glob("*.vkp"))
        elif not paths[0].exists() and glob.escape(name) != name:
            paths = sorted(map(Path, glob.glob(name)))  # noqa: PTH207 (pathlib takes no absolute pattern)
        if not paths:
            raise VkpulseError(f"found no trace in {name}. Make one with 'vkpulse run -o'.")
        found |= {path.resolve(): path for path in paths}
    return list(found.values())


def compare_runs(
    old: Sequence[Run],
    new: Sequence[Run],
    floor: float | None = None,
    kernel: str | None = None,
    fail_above: float | None = None,
    shared: Sequence[str] = (),
) -> Diff:
    """`shared` names the traces that are on both sides."""
    changes = find_changes(old, new, floor, kernel)
    flaws = [*_different("devices", changes), *dict.fromkeys(flaw for run in (*old, *new) for flaw in _flaws(run))]
    overlap = [
        f"{name} is on both sides, which hides any change. Give each side its own traces." for name in shared[:1]
    ]
    regressions = gate = None
    if fail_above is not None:
        regressions = _regressions(changes, fail_above)
        # Comparing a side with itself has a right answer. A glob that also takes in the other side has none.
        unchecked = flaws + overlap * (len(shared) < max(len(old), len(new))) or [*_uncompared(changes)]
        gate = Gate(
            not regressions and not unchecked, fail_above, _gate_text(regressions, unchecked, fail_above), unchecked
        )
    return Diff(
        finding=_finding(changes),
        old=[run.name for run in old],
        new=[run.name for run in new],
        floor=changes.noise.floor,
        method=_method(changes),
        warnings=[*flaws, *overlap, *dict.fromkeys(_gaps([*old, *new])), *_other_conditions(changes)],
        kernels=changes.kernels,
        renamed=changes.renamed,
        totals=changes.totals,
        regressions=regressions,
        gate=gate,
    )


def _finding(changes: Changes) -> str:
    kernels, busy = changes.kernels, changes.totals.busy_ns
    for run in (*changes.old, *changes.new):
        if run.left_out and not run.kernels:
            return f"Nothing could be compared: {run.name} shows no kernel, and lacks {duration(run.left_out)}."
    if not kernels:
        narrowed = changes.old[0].report.phase != Phase()
        return f"Neither side ran any kernel{' in the chosen phase' * narrowed}."
    counts = {verdict: sum(kernel.verdict == verdict for kernel in kernels) for verdict in VERDICTS}
    sure = [each for verdict in VERDICTS[:2] for each in (*kernels, *changes.renamed) if each.verdict == verdict]
    sentences = [f"{each.name} is {each.verdict}: it takes {change_text(each.ratio or 1)}." for each in sure[:1]]
    if changes.all_kernels and busy.verdict == "slower" and busy.ratio:
        total = f"The run is slower: its GPU work takes {change_text(busy.ratio)}{_more_work(changes)}."
        explained = 2 * sum(added_time(each) for each in kernels if each.verdict == "slower") > busy.new - busy.old
        sentences.insert(int(explained), total)
    elif counts["same"] == len(kernels):
        return f"Every kernel takes the same time, within {floor_text(changes.noise.floor)}."
    if not sentences:
        compared = any(kernel.ratio_interval for kernel in kernels)
        sentences = ["No kernel is surely slower or faster." if compared else "No kernel could be compared."]
    if len(kernels) > 1:
        sentences.append(f"Kernels: {', '.join(f'{count:,} {verdict}' for verdict, count in counts.items() if count)}.")
    return " ".join(sentences)


def _executions(changes: Changes) -> tuple[int, int]:
    kernels = changes.kernels
    return sum(kernel.count.old or 0 for kernel in kernels), sum(kernel.count.new or 0 for kernel in kernels)


def _more_work(changes: Changes) -> str:
    old, new = _executions(changes)
    return f", in {new:,} executions against {old:,}" if new > (1 + changes.noise.floor) * old else ""


def _regressions(changes: Changes, above: float) -> list[str]:
    """The total is listed where no slower kernel is."""
    names = [kernel.name for kernel in (*changes.kernels, *changes.renamed) if kernel.is_slower_by(above)]
    return names or [BUSY] * (changes.all_kernels and changes.totals.busy_ns.is_slower_by(above))


def _gate_text(regressions: list[str], unchecked: list[str], above: float) -> str:
    sentences = [f"The gate could not check, so it fails. {unchecked[0]}"] if unchecked else []
    if regressions:
        more = f" and {len(regressions) - _MOST_NAMES:,} more" if len(regressions) > _MOST_NAMES else ""
        sentences.insert(
            0, f"Surely more than {floor_text(above)} slower: {', '.join(regressions[:_MOST_NAMES])}{more}."
        )
    return " ".join(sentences) or f"No kernel is surely more than {floor_text(above)} slower."


def _flaws(run: Run) -> Iterator[str]:
    """Why a trace cannot stand for its program."""
    if run.trace.lost_devices:
        yield f"{run.name} is from a run that lost its device. 'vkpulse report' shows what was running."
    if run.trace.failures:
        yield f"{run.name} is from a failed run: {run.trace.failures[0]}. Record one that ends well."
    if not run.report.complete or run.report.dropped:
        yield f"{run.name} lacks a part of its run, so its counts and totals may be too low. Record it again."
    if any(kernel.trials or kernel.checks for kernel in run.trace.kernels):
        yield f"{run.name} is from --lines or --replace, so its times are not the program's own."
    if not all(device.has_timestamps for device in run.report.devices):
        yield f"{run.name} is from a device without timestamps, so only counts can be compared."


def _gaps(runs: Sequence[Run]) -> Iterator[str]:
    """Unlike a flaw, these leave the time of an execution as good as it was."""
    for run in runs:
        if run.left_out and run.report.phase != Phase():
            yield (
                f"{run.name} lacks {duration(run.left_out)} of this phase, which were thinned or not recorded. So its "
                "counts and totals are too low, and a kernel may only seem to be added or removed."
            )
        elif any(device.is_thinned for device in run.report.devices):
            yield f"{run.name} was thinned. Its counts are exact, but its totals get no verdict."


def _uncompared(changes: Changes) -> Iterator[str]:
    """Why the comparison leaves out too much for a gate."""
    kernels = changes.kernels
    if idle := [run.name for run in (*changes.old, *changes.new) if not run.kernels]:
        narrowed = changes.old[0].report.phase != Phase()
        yield f"{idle[0]} ran no kernel{' in the chosen phase. Check --from, --to and --label' * narrowed}."
    elif all(kernel.verdict in ("added", "removed") for kernel in kernels):
        yield "No kernel ran on both sides. Give the pipelines debug names that survive an edit."
    elif not any(kernel.ratio_interval for kernel in kernels):
        reason = next((note for kernel in kernels for note in kernel.notes), "none has times")
        yield f"No kernel could be compared: {reason}."
    else:
        # The total vouches for kernels that could not be compared, but only if the new runs did no less work.
        busy, submits = changes.totals.busy_ns, changes.totals.submits
        if changes.all_kernels and busy.ratio_interval and submits.new * (1 + changes.noise.floor) >= submits.old:
            return
        compared = sum(kernel.total_ns.new or 0 for kernel in (*kernels, *changes.renamed) if kernel.ratio_interval)
        left_out = 1 - compared / max(sum(kernel.total_ns.new or 0 for kernel in kernels), 1)
        if 2 * left_out > 1:
            yield f"Kernels with {percent(left_out)} of the new time could not be compared. --all says why."


_TRAITS: dict[str, Callable[[Run], str]] = {
    "devices": lambda run: " and ".join(device.gpu.name for device in run.report.devices) or "none",
    "drivers": lambda run: " and ".join(device.gpu.driver for device in run.report.devices) or "none",
    "timing modes": lambda run: ", then ".join(run.report.modes) or "auto",
}


def _different(trait: str, changes: Changes) -> list[str]:
    old, new = (sorted({*map(_TRAITS[trait], side)}) for side in (changes.old, changes.new))
    sentence = (
        f"The {trait} differ: {' or '.join(old)} before, {' or '.join(new)} now. That alone can change the times."
    )
    return [sentence] if len({*old, *new}) > 1 else []


def _other_conditions(changes: Changes) -> Iterator[str]:
    """Why times may differ although the program does not. None of these fails a gate."""
    if not _different("devices", changes):
        yield from _different("drivers", changes)
    yield from _different("timing modes", changes)
    yield from _sensor_differences(changes)
    unevenness = changes.noise.unevenness
    if unevenness and abs(unevenness) > _NOTABLE_UNEVENNESS:
        yield (
            f"The {'new' if unevenness > 0 else 'old'} side's times are far more uneven, as when other work takes "
            "the CPU. The intervals allow for that; record again on a quiet machine."
        )


def _sensor_differences(changes: Changes) -> list[str]:
    """Clocks, temperature and memory, of the first pair of runs in which they differ."""
    for old, new in product(changes.old, changes.new):
        found = []
        for before, after in zip(old.report.devices, new.report.devices, strict=False):
            found += sensor_differences(before.sensors, after.sensors)
            was, now = (device.sensors and device.sensors.readings.temperature for device in (before, after))
            if was and now and abs(now.median - was.median) >= _OTHER_TEMPERATURE:
                found.append(f"The GPU's temperature differs: {was.median:.0f} °C before, {now.median:.0f} °C now.")
        if found:
            return found
    return []


def _method(changes: Changes) -> str:
    text = f"{counted(len(changes.old), 'old trace')} and {len(changes.new):,} new. Times are of one execution. "
    text += (
        f"The noise floor is {floor_text(changes.noise.floor)}: a verdict needs the whole interval inside or beyond it."
    )
    if changes.noise.drift:
        text += (
            f" On a CPU, two runs can differ by {floor_text(math.expm1(changes.noise.drift))} and "
            f"{duration(CPU_WAKING_NS)} for no reason, so every interval allows for that. "
            f"{ENOUGH_RUNS} traces a side, or a --floor of your own, narrow them."
        )
    elif min(len(changes.old), len(changes.new)) < ENOUGH_RUNS:
        text += f" With {ENOUGH_RUNS} or more traces a side, the intervals also cover how runs differ."
    return text
