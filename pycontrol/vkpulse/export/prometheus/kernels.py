"""Which of a GPU's kernels get series of their own, and what those series count.

Prometheus takes any fall of a counter for a restart from zero, and any rise for new work. So a series may hold
executions from before the exporter started only if every exporter would give it the same value. That is true of the
kernels that the program created first, which always get a label. All other series start at zero.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from vkpulse.features.profile.results import KernelResult
from vkpulse.live.analysis.figures import KernelFigures
from vkpulse.text import printable
from vkpulse.trace.naming import SHORT_ID

OTHER = "(other)"
_LONGEST_LABEL = 80
_COSTLY = 0.02  # of the work since the last update
_DECAY = 0.98  # each update, so that a kernel's recent cost halves in about 35 s
# To take over a label, a kernel must cost this many times as much as its holder, and have run in this many updates.
_TAKEOVER_FACTOR = 2
_TAKEOVER_UPDATES = 5
_MOST_LABELS_EACH = 4  # a program that renames a pipeline every frame must not make series without end


def label_text(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def unused(name: str, taken: Collection[str]) -> str:
    candidates = (name if number == 1 else f"{name} #{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


@dataclass(eq=False)
class _Kernel:
    result: KernelResult
    is_early: bool  # among those that the program created first
    seen: dict[str, float]  # by metric, the live analysis' highest figure so far
    counters: dict[str, float] = field(default_factory=dict)  # by metric, what was counted under its own label
    increments: dict[str, float] = field(default_factory=dict)  # in the latest update
    recent_cost: float = 0
    active_updates: int = 0
    labels: dict[str, str] = field(default_factory=dict)  # by each title that it has had
    label: str = ""

    def update(self, result: KernelResult) -> None:
        figures: dict[str, float] = {"kernel_executions": result.count, "kernel_timed_executions": result.timed}
        if result.total is not None:
            figures["kernel_seconds"] = result.total / 1e9
        self.result = result
        self.increments = {name: max(value - self.seen.get(name, 0), 0) for name, value in figures.items()}
        self.seen |= {name: max(value, self.seen.get(name, 0)) for name, value in figures.items()}


class KernelSeries:
    """Of one GPU in one run. `earlier` has, by kernel id, the executions from before the exporter started."""

    def __init__(self, most: int, earlier: Mapping[str, int]) -> None:
        self._most, self._earlier = most, earlier
        self._kernels: dict[str, _Kernel] = {}
        self._labelled: list[_Kernel] = []
        self._other: dict[str, float] = {}
        self._used_labels = {OTHER}

    @property
    def counters(self) -> dict[tuple[str, str], float]:
        """By metric and label."""
        series = [(OTHER, self._other), *((kernel.label, kernel.counters) for kernel in self._labelled)]
        return {(name, label): value for label, counters in series for name, value in counters.items()}

    @property
    def medians(self) -> dict[str, int]:
        """By label, of the kernels that ran since the last update."""
        running = (kernel for kernel in self._labelled if kernel.increments["kernel_executions"])
        return {kernel.label: kernel.result.median for kernel in running if kernel.result.median is not None}

    @property
    def skippable(self) -> set[str]:
        """The labels whose executions include some that the GPU may have skipped."""
        kernels = (kernel for kernel in self._kernels.values() if kernel.result.maybe_skipped)
        return {kernel.label if kernel in self._labelled else OTHER for kernel in kernels}

    def follow_renames(self, figures: list[KernelFigures]) -> None:
        """Before `add`. A rename changes the kernel's id, and its earlier work must not count as new."""
        earlier, self._kernels = self._kernels, {}
        for each in sorted(figures, key=lambda each: not (each.carried_over and each.carried_over.earlier_id)):
            identity, held = each.result.kernel.id, each.carried_over
            kernel = earlier.pop((held and held.earlier_id) or identity, None)
            if held:
                kernel = kernel or _Kernel(each.result, False, {})
                kernel.seen = {
                    "kernel_executions": held.count,
                    "kernel_timed_executions": held.timed,
                    "kernel_seconds": round(held.total) / 1e9,
                }
            if kernel:
                self._kernels[identity] = kernel
        self._labelled = [kernel for kernel in self._labelled if kernel not in earlier.values()]

    def add(self, results: list[KernelResult], created: list[str], *, has_timestamps: bool) -> None:
        """`created` has the ids of all the GPU's kernels, in the order in which the program made them."""
        early = set(created[: self._most // 2])
        measure = "kernel_seconds" if has_timestamps else "kernel_executions"
        costs: Counter[_Kernel] = Counter()
        for result in results:
            identity = result.kernel.id
            if identity not in self._kernels:
                before = 0 if identity in early else self._earlier.get(identity, 0)
                self._kernels[identity] = _Kernel(result, identity in early, {"kernel_executions": before})
            kernel = self._kernels[identity]
            kernel.update(result)
            costs[kernel] = round(1e9 * kernel.increments.get(measure, 0))
            kernel.recent_cost = _DECAY * kernel.recent_cost + costs[kernel]
            kernel.active_updates += costs[kernel] > 0

        total = costs.total()
        for kernel in sorted(costs, key=lambda kernel: (not kernel.is_early, -costs[kernel])):
            if kernel not in self._labelled:
                self._offer_label(kernel, is_costly=costs[kernel] > _COSTLY * total)
        for kernel in costs:
            counters = self._other
            if kernel in self._labelled:
                counters = kernel.counters
                self._follow_title(kernel)
            for name, increment in kernel.increments.items():
                counters[name] = counters.get(name, 0) + increment

    def _offer_label(self, kernel: _Kernel, *, is_costly: bool) -> None:
        """Cheap kernels get only half of the labels, so that start-up cannot use them all."""
        if not kernel.is_early and not any(kernel.increments.values()):
            return
        if len(self._labelled) < (self._most if kernel.is_early or is_costly else self._most // 2):
            self._labelled.append(kernel)
        elif kernel.is_early or (is_costly and kernel.active_updates >= _TAKEOVER_UPDATES):
            holders = (other for other in self._labelled if not other.is_early)
            cheapest = min(holders, key=lambda other: other.recent_cost, default=None)
            if cheapest and (kernel.is_early or kernel.recent_cost > _TAKEOVER_FACTOR * cheapest.recent_cost):
                self._labelled[self._labelled.index(cheapest)] = kernel

    def _follow_title(self, kernel: _Kernel) -> None:
        """No label ever passes from one kernel to another. Ids tell them apart, since their order varies."""
        title = kernel.result.title
        if title not in kernel.labels and len(kernel.labels) < _MOST_LABELS_EACH:
            label = label_text(title)
            if label.endswith("…") or label in self._used_labels:
                label = unused(f"{label} #{kernel.result.kernel.id[:SHORT_ID]}", self._used_labels)
            kernel.labels[title] = label
            self._used_labels.add(label)
        kernel.label = kernel.labels.get(title, kernel.label)
