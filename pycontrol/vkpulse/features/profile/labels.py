"""GPU time by the program's own labels."""

import re
from collections import Counter, defaultdict

from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.results import LabelNode
from vkpulse.analysis.selection import Selection
from vkpulse.trace.tables import NONE, Bools, Trace

_MOST_NUMBERED_SIBLINGS = 12


def label_tree(trace: Trace, selection: Selection, sites: Bools) -> list[LabelNode]:
    labels = trace.labels
    labelled = sites & (trace.sites.label != NONE)
    count, total = (
        sum_by(trace.sites.label[labelled], values[labelled], len(labels.text)).tolist()
        for values in (selection.count - selection.skipped, selection.total)
    )
    children = defaultdict(list)
    for label, parent in reversed(list(enumerate(labels.parent.tolist()))):
        if count[label] or total[label]:
            children[parent].append(label)
            if parent != NONE:
                count[parent] += count[label]
                total[parent] += total[label]

    def nodes_under(parents: list[int]) -> list[LabelNode]:
        siblings = [label for parent in parents for label in children[parent]]
        # "frame 1" to "frame 9000" are one label to the reader.
        patterns = {labels.text[label]: re.sub(r"\d+", "#", labels.text[label]) for label in siblings}
        spellings = Counter(patterns.values())
        merged = defaultdict(list)
        for label in siblings:
            text = labels.text[label]
            merged[patterns[text] if spellings[patterns[text]] > _MOST_NUMBERED_SIBLINGS else text].append(label)
        nodes = [
            LabelNode(
                text, round(sum(count[i] for i in same)), round(sum(total[i] for i in same)) or None, nodes_under(same)
            )
            for text, same in merged.items()
        ]
        return sorted(nodes, key=lambda node: (-(node.total or 0), -node.count))

    return nodes_under([NONE])
