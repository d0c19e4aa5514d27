"""Which of a run's processes ended badly."""

from collections import Counter
from collections.abc import Iterator, Mapping
from signal import Signals

from vkpulse.trace.records import Records
from vkpulse.trace_parts import State

_SIGNAL_NAMES = {signal.value: signal.name for signal in Signals}


def read_failures(records: Mapping[str, Records]) -> Iterator[str]:
    """A clause for each, the command first. A stream without states, as from `record`, has none.

    A process that made no device does not count, since a script may well try one that fails.
    """
    states = [
        (State(row["state"]), row, stream) for row, stream, _ in records["ProcessState"] if row["state"] in {*State}
    ]
    # The command's ending is told first, and not again for its process.
    ended = {row["pid"]: row["code"] for state, row, _ in states if state == State.EXITED}
    ended |= {row["pid"]: 0 for _, row, _ in states if row["is_command"]}
    for state, row, _ in states:
        if row["is_command"] and (code := row["code"]):
            killed = f"was killed by {_SIGNAL_NAMES.get(code, f'signal {code}')}"
            yield f"its command {killed if state == State.KILLED else f'exited with status {code}'}"

    devices = Counter(stream for _, stream, _ in records["Device"])
    destroyed = Counter(stream for state, _, stream in states if state == State.DESTROYED_DEVICE)
    started = {stream for state, _, stream in states if state == State.RUNNING}
    # A process that calls exec writes a second stream, and the last one tells its end.
    last_streams = {
        row["pid"]: stream for row, stream, _ in sorted(records["Process"], key=lambda each: each[0]["time"])
    }
    for pid, stream in last_streams.items():
        if devices[stream] and ended.get(pid):
            yield f"process {pid} exited with status {ended[pid]}"
        elif stream in started and pid not in ended and destroyed[stream] < devices[stream]:
            yield f"process {pid} crashed, was killed or still runs: it has neither exited nor destroyed its device"
