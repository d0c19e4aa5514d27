"""Moves time from passes to their pipelines. All else in the live analysis treats a pass as a whole."""

from collections.abc import Sequence

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import sum_by
from vkpulse.live.analysis.steps import parts_of
from vkpulse.live.analysis.tally import Tally
from vkpulse.trace.tables import Floats


class DrawTallies:
    def __init__(self) -> None:
        self._latest: dict[tuple[int, str], dict[str, float]] = {}  # by GPU and pass: each pipeline's part of it

    def take_from_passes(
        self,
        analysed: AnalysedTrace,
        window: tuple[int, int],
        tallies: Sequence[Tally | None],
        before: Sequence[float],
        times: Floats,
    ) -> Floats:
        """Changes the tallies and `times`, which have just had the window's work added. Returns the draws by kernel.

        `before` has the tallies' earlier totals. A pass of which the stretch has no sample divides as it last did.
        """
        kernels = analysed.trace.kernels
        row_of = {(kernel.gpu, kernel.id): row for row, kernel in enumerate(kernels)}
        counts = np.zeros(len(kernels))
        for parts in parts_of(analysed, *window):
            draws, gpu = parts.of, kernels[parts.of.row].gpu
            count = parts.draws * ~draws.is_rest
            drawn, timed = (sum_by(draws.kernel, each, len(kernels)) for each in (count, count * ~np.isnan(draws.time)))
            counts += drawn
            if draws.method:
                own = sum_by(draws.kernel, parts.warm * ~draws.is_rest, len(kernels))
                self._latest[gpu, kernels[draws.row].id] = {kernels[row].id: own[row] for row in np.flatnonzero(own)}
            if (whole := tallies[draws.row]) is None:
                continue
            added, time = whole.total - before[draws.row], times[draws.row]
            for id_, part in self._latest.get((gpu, kernels[draws.row].id), {}).items():
                if (row := row_of.get((gpu, id_))) is not None and drawn[row] and (tally := tallies[row]):
                    tally.total += added * part
                    tally.timed += round(timed[row])
                    tally.estimated |= whole.estimated or bool(timed[row] < drawn[row])
                    whole.estimated |= tally.estimated
                    whole.total -= added * part
                    times[row] += time * part
                    times[draws.row] -= time * part
        return counts
