"""Which kernel of the new runs is which of the old."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from vkpulse.features.diff.runs import KernelRun, Run
from vkpulse.features.profile.results import KernelResult
from vkpulse.trace.naming import SHORT_ID

# One kernel in each run of a side that has it.
Side = list[KernelRun]

_OWN_ID = re.compile(rf" #[0-9a-f]{{{SHORT_ID}}}$")


def match_runs(old: Sequence[Run], new: Sequence[Run]) -> Iterator[tuple[Side, Side]]:
    """One side is empty for a kernel that was added or removed. A name that several share pairs none of them."""
    left, right = _by_id(old), _by_id(new)
    for key in [key for key in left if key in right]:
        yield left.pop(key), right.pop(key)
    # Last comes the same shader under another debug name.
    clues: list[Callable[[KernelResult], Hashable]] = [
        lambda result: (_name(result), tuple(sorted(result.kernel.specialization.items()))),
        lambda result: (_name(result), result.kernel.code),
        lambda result: (_name(result), frozenset((shape.groups, shape.bytes) for shape in result.shapes)),
        _name,
        lambda result: result.kernel.shader_id,
    ]
    for clue in clues:
        groups: dict[Hashable, tuple[list[Hashable], list[Hashable]]] = defaultdict(lambda: ([], []))
        for number, side in enumerate((left, right)):
            for key, (first, *_) in side.items():
                groups[first.device, first.result.kernel.kind, clue(first.result)][number].append(key)
        for ours, theirs in groups.values():
            if len(ours) == len(theirs) == 1:
                yield left.pop(ours[0]), right.pop(theirs[0])
    yield from ((side, []) for side in left.values())
    yield from (([], side) for side in right.values())


def _name(result: KernelResult) -> str:
    return _OWN_ID.sub("", result.kernel.name)


def _by_id(runs: Sequence[Run]) -> dict[Hashable, Side]:
    found: dict[Hashable, Side] = defaultdict(list)
    for run in runs:
        for kernel in run.kernels:
            found[kernel.device, kernel.result.kernel.id].append(kernel)
    return found
