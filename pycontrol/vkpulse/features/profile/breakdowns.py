"""GPU time by the program's labels and by overlap set, and what timing did to the overlap."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from vkpulse.analysis.arrays import median, rows_by_key, sum_by
from vkpulse.analysis.intervals import busy_time
from vkpulse.analysis.kernels import count_by_title
from vkpulse.analysis.model import Model, members_of
from vkpulse.analysis.selection import Selection
from vkpulse.features.profile.results import Cost, LabelNode, OverlapSet
from vkpulse.trace.tables import ALONE, COLD, FIRST_OF_SPAN, NONE, SERIALISED, Bools, Ints, Trace

_MOST_NUMBERED_SIBLINGS = 12
_MOST_SETS = 20
_InPass = tuple[int, tuple[str, ...], float, float]  # the label around a pass, those inside, their draws and time


def label_tree(trace: Trace, selection: Selection, sites: Bools, in_passes: Iterable[_InPass] = ()) -> list[LabelNode]:
    parts = list(in_passes)
    labels, innermost = trace.labels.with_inner(part[:2] for part in parts)
    texts, parents = labels.text, labels.parent.tolist()
    labelled = sites & (trace.sites.label != NONE)
    count, total = (
        sum_by(trace.sites.label[labelled], values[labelled], len(texts)).tolist()
        for values in (selection.count - selection.skipped, selection.total)
    )
    for label, (outer, _, draws, time) in zip(innermost, parts, strict=True):
        if label != NONE:
            count[label] += draws
            total[label] += time
        if outer != NONE:
            total[outer] -= time
    children = defaultdict(list)
    for label, parent in reversed(list(enumerate(parents))):
        if count[label] or total[label]:
            children[parent].append(label)
            if parent != NONE:
                count[parent] += count[label]
                total[parent] += total[label]

    def nodes_under(parents: list[int]) -> list[LabelNode]:
        siblings = [label for parent in parents for label in children[parent]]
        # "frame 1" to "frame 9000" are one label to the reader.
        patterns = {texts[label]: re.sub(r"\d+", "#", texts[label]) for label in siblings}
        spellings = Counter(patterns.values())
        merged = defaultdict(list)
        for label in siblings:
            text = texts[label]
            merged[patterns[text] if spellings[patterns[text]] > _MOST_NUMBERED_SIBLINGS else text].append(label)
        nodes = [
            LabelNode(
                text, round(sum(count[i] for i in same)), round(sum(total[i] for i in same)) or None, nodes_under(same)
            )
            for text, same in merged.items()
        ]
        return sorted(nodes, key=lambda node: (-(node.total or 0), -node.count))

    return nodes_under([NONE])


def overlap_sets(trace: Trace, model: Model, selection: Selection, gpu: int, titles: list[str]) -> list[OverlapSet]:
    """The overlap sets that recur and whose span was measured, by their total."""
    sites, members, executions = trace.sites, trace.members, trace.executions
    if not (selection.cells.flags & ALONE == 0).any():
        return []
    leads = executions.flags & (ALONE | FIRST_OF_SPAN) == FIRST_OF_SPAN
    spans = np.flatnonzero(leads if selection.executions is None else leads & selection.executions)
    spans = spans[trace.batches.gpu[executions.batch[spans]] == gpu]
    count = sum_by(sites.overlap_set, selection.count / sites.set_size, len(model.measured))
    sum_alone = np.bincount(members.overlap_set, members.count * model.alone[members.variant])

    alike: dict[tuple[tuple[str, int], ...], list[tuple[int, Ints]]] = defaultdict(list)
    for set_id, own in rows_by_key(sites.overlap_set[executions.site[spans]]):
        content = count_by_title(titles, *members_of(trace, set_id))
        alike[tuple(sorted(content.items()))].append((set_id, spans[own]))

    found = []
    for key, parts in alike.items():
        sets = [set_id for set_id, _ in parts]
        measured = np.concatenate([own for _, own in parts])
        warm = measured[executions.flags[measured] & COLD == 0]
        alone = float(np.average(sum_alone[sets], weights=count[sets]))
        span = median(executions.duration[warm if len(warm) else measured]) or 0
        found.append(OverlapSet(list(key), round(count[sets].sum()), span, None if np.isnan(alone) else round(alone)))
    recurring = [each for each in found if each.count > 1]
    return sorted(recurring, key=lambda each: -each.count * each.span)[:_MOST_SETS]


def uncorrected(trace: Trace, model: Model, site: Ints, flags: Ints) -> Bools:
    """Which were kept from overlapping, with no sample of their set as the program wrote it to make up for that."""
    found: Bools = (flags & SERIALISED != 0) & ~model.measured[trace.sites.overlap_set[site]]
    return found


def profiling_cost(trace: Trace, model: Model) -> Cost:
    batches, cells, sites = trace.batches, trace.cells, trace.sites
    longest_part = np.zeros(len(model.measured))
    np.maximum.at(longest_part, sites.overlap_set, model.fraction)
    overlaps = np.array([not gpu.is_cpu for gpu in trace.gpus], bool)[batches.gpu]
    unknown = uncorrected(trace, model, cells.site, cells.flags) & overlaps[cells.batch]
    # The lost overlap of a batch includes the time of its timestamps.
    sampling = np.maximum(batches.cost, model.lost_overlap * overlaps).sum()
    end = max(int(column.max(initial=0)) for column in (batches.returned, batches.seen, batches.end))
    missing = busy_time(*trace.holes.clip(0, end))
    return Cost(
        time=round(sampling) + trace.upkeep,
        possible_lost_overlap=round(
            float((cells.time * (1 - longest_part[sites.overlap_set[cells.site]]))[unknown].sum())
        ),
        # What profiling cost while nothing was recorded is unknown.
        run=end - missing,
        partial=missing > 0 or trace.thinned is not None,
    )
