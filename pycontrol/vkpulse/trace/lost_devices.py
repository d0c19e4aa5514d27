"""Which batches a device had when it was lost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkpulse.trace.records import Records
from vkpulse.trace.tables import NONE, Ints


@dataclass(frozen=True, eq=False)
class LostDevice:
    """A logical device. Both lists hold rows of batches that have work, in the order of their submits."""

    gpu: int
    time: int  # when the program learned of it
    in_flight: Ints  # not known to have ended by then
    last_ended: Ints  # on each queue


def read_lost_devices(
    decoded: dict[str, Any], records: dict[str, Records], gpu_of_device: Ints, origin: int
) -> list[LostDevice]:
    batches = decoded["batches"]
    has_work = decoded["layouts"]["works"][batches["layout"]] > 0
    ended = (batches["seen"] != NONE) | (batches["harvested"] != NONE)
    lost = []
    for record, _, _ in records["Lost"]:
        in_flight: list[int] = []
        last_ended: list[int] = []
        for queue in np.flatnonzero(records["Queue"].rows["device"] == record["device"]):
            rows = np.flatnonzero((batches["queue"] == queue) & (batches["submitted"] <= record["time"]))
            # A batch that has ended vouches for those before it on its queue.
            before, after = np.split(rows, [np.flatnonzero(ended[rows]).max(initial=NONE) + 1])
            in_flight += after[has_work[after]].tolist()
            last_ended += before[has_work[before]][-1:].tolist()
        in_flight_rows, ended_rows = (np.array(sorted(own), np.int64) for own in (in_flight, last_ended))
        lost.append(
            LostDevice(int(gpu_of_device[record["device"]]), record["time"] - origin, in_flight_rows, ended_rows)
        )
    return lost
