"""Writes Perfetto's tracks, slices and counters."""

import hashlib
import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pb

from vkpulse.text import clipped
from vkpulse.trace.tables import Floats, Ints

END = -1  # in place of a look: the innermost slice ends

_LONGEST_TEXT = 300
_EVENTS_AT_ONCE = 100_000
_VARINT_BYTES = 9
# A message for each of a million events would take minutes. So protobuf encodes each kind of event once, with these
# in place of its time and flow, and copies of that are filled in. Both encode to bytes that UTF-8 cannot hold.
_TIME_MARK, _TIME_BYTES = 2**63 - 1, b"\xff" * 8 + b"\x7f"
_FLOW_MARK, _FLOW_BYTES = 0xFEFE_FEFE_FEFE_FEFE, b"\xfe" * 8


@dataclass(frozen=True)
class Look:
    """What a slice shows."""

    name: str
    category: str
    details: Mapping[str, str | int | float | None] = field(default_factory=dict)


class Writer:
    """Times are the trace's. They are written on CLOCK_MONOTONIC, which a system trace can relate to its own clock."""

    def __init__(self, file: BinaryIO, origin: int) -> None:
        self._file, self._origin = file, origin
        # Traces that are joined end to end must not share ids.
        digest = hashlib.sha256(str(origin).encode()).digest()
        self._sequence = int.from_bytes(digest[:3], "little") + (1 << 20)
        self._first_id = self._last_id = int.from_bytes(digest[3:6], "little") << 36
        self._interned: dict[tuple[str, str], int] = {}

        trace, packet = self._packet()
        packet.clock_snapshot.primary_trace_clock = pb.BUILTIN_CLOCK_MONOTONIC
        packet.clock_snapshot.clocks.add(clock_id=pb.BUILTIN_CLOCK_MONOTONIC, timestamp=0)
        _, packet = self._packet(trace)
        packet.sequence_flags = pb.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
        packet.first_packet_on_sequence = True
        packet.trace_packet_defaults.timestamp_clock_id = pb.BUILTIN_CLOCK_MONOTONIC
        self._file.write(trace.SerializeToString())

    def process(self, pid: int, command: Sequence[str]) -> int:
        name = _text(command[0].rpartition("/")[2]) if command else ""
        return self._describe(process={"pid": pid % 2**31, "process_name": name, "cmdline": [*map(_text, command)]})

    def thread(self, pid: int, tid: int, name: str = "") -> int:
        return self._describe(thread={"pid": pid % 2**31, "tid": tid % 2**31, "thread_name": _text(name) or None})

    def track(self, name: str, parent: int | None = None) -> int:
        """Its children keep the order in which they are made."""
        return self._describe(
            name=_text(name),
            parent_uuid=parent,
            child_ordering=pb.TrackDescriptor.EXPLICIT,
            sibling_order_rank=self._last_id - self._first_id,
        )

    def counter(self, name: str, parent: int, unit: str, times: Ints, values: Floats | Ints) -> None:
        track = self._describe(
            name=_text(name),
            parent_uuid=parent,
            counter={"unit_name": unit},
            sibling_order_rank=self._last_id - self._first_id,
        )
        trace = pb.Trace()
        for time, value in zip(times.tolist(), values.tolist(), strict=True):
            _, packet = self._packet(trace)
            packet.timestamp = max(self._origin + time, 0)
            event = packet.track_event
            event.type, event.track_uuid, event.double_counter_value = pb.TrackEvent.TYPE_COUNTER, track, value
        self._file.write(trace.SerializeToString())

    def slices(
        self, track: int, looks: Sequence[Look], look: Ints, start: Ints, end: Ints, flow: Ints | None = None
    ) -> None:
        """Slices in the order of their start, none of which overlaps another."""
        self.events(
            track,
            looks,
            np.stack([look, np.full(len(look), END)], axis=1).ravel(),
            np.stack([start, end], axis=1).ravel(),
            None if flow is None else np.stack([flow, np.zeros_like(flow)], axis=1).ravel(),
        )

    def overlapping_slices(
        self, name: str, parent: int | None, looks: Sequence[Look], look: Ints, start: Ints, end: Ints
    ) -> None:
        """On as many tracks of one name as it takes; Perfetto shows those as one."""
        for rows in lanes(start, end):
            self.slices(self.track(name, parent), looks, look[rows], start[rows], end[rows])

    def events(
        self,
        track: int,
        looks: Sequence[Look],
        look: Ints,
        time: Ints,
        flow: Ints | None = None,
        more_flows: Mapping[int, Sequence[int]] = {},
    ) -> None:
        """Beginnings and ends, properly nested. Slices with the same flow, if it is not 0, are joined by arrows.

        `more_flows` is by event, for those few that have several.
        """
        flow = np.zeros(len(look), np.int64) if flow is None else flow
        kinds, kind = np.unique(look.astype(np.int64) * 2 + (flow != 0), return_inverse=True)
        templates = [
            self._template(track, None if key // 2 == END else looks[key // 2], bool(key % 2)) for key in kinds.tolist()
        ]
        for event, own in more_flows.items():
            kind[event] = len(templates)
            templates.append(self._template(track, looks[look[event]], bool(flow[event]), own))
        for first in range(0, len(look), _EVENTS_AT_ONCE):
            block = slice(first, first + _EVENTS_AT_ONCE)
            times = _varints(np.maximum(time[block] + self._origin, 0))
            flows = (flow[block].astype("<i8") + self._first_id).astype("<i8").view("V8").tolist()
            self._file.write(
                b"".join(
                    front + stamp + (middle + flow_id + back if back else middle)
                    for (front, middle, back), stamp, flow_id in zip(
                        map(templates.__getitem__, kind[block].tolist()), times, flows, strict=True
                    )
                )
            )

    def _template(
        self, track: int, look: Look | None, has_flow: bool, more_flows: Sequence[int] = ()
    ) -> tuple[bytes, bytes, bytes]:
        """The bytes before the time, after it, and after the flow if there is one."""
        trace, packet = self._packet()
        packet.timestamp = _TIME_MARK
        packet.sequence_flags = pb.TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        event = packet.track_event
        event.track_uuid = track
        event.type = pb.TrackEvent.TYPE_SLICE_BEGIN if look else pb.TrackEvent.TYPE_SLICE_END
        if look:
            event.name_iid = self._intern("event_names", look.name)
            event.category_iids.append(self._intern("event_categories", look.category))
            for name, value in look.details.items():
                if value is not None:
                    self._annotate(event.debug_annotations.add(), name, value)
        event.flow_ids.extend(self._first_id + each for each in more_flows)
        if has_flow:
            event.flow_ids.append(_FLOW_MARK)
        front, _, rest = trace.SerializeToString().partition(_TIME_BYTES)
        middle, _, back = rest.rpartition(_FLOW_BYTES) if has_flow else (rest, b"", b"")
        return front, middle, back

    def _annotate(self, annotation: Any, name: str, value: str | float) -> None:
        annotation.name_iid = self._intern("debug_annotation_names", name)
        if isinstance(value, str):
            annotation.string_value_iid = self._intern("debug_annotation_string_values", value)
        elif isinstance(value, float):
            annotation.double_value = value
        else:
            annotation.int_value = value

    def _intern(self, table: str, text: str) -> int:
        if (table, text) not in self._interned:
            number = self._interned[table, text] = len(self._interned) + 1
            trace, packet = self._packet()
            packet.sequence_flags = pb.TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
            content = {"str": _text(text).encode()} if table.endswith("values") else {"name": _text(text)}
            getattr(packet.interned_data, table).add(iid=number, **content)
            self._file.write(trace.SerializeToString())
        return self._interned[table, text]

    def _describe(self, **fields: Any) -> int:
        self._last_id += 1
        trace, packet = self._packet()
        packet.track_descriptor.CopyFrom(pb.TrackDescriptor(uuid=self._last_id, **fields))
        self._file.write(trace.SerializeToString())
        return self._last_id

    def _packet(self, trace: Any = None) -> tuple[Any, Any]:
        """Encoded traces, end to end, are one trace."""
        trace = pb.Trace() if trace is None else trace
        return trace, trace.packet.add(trusted_packet_sequence_id=self._sequence)


def lanes(start: Ints, end: Ints) -> list[Ints]:
    """Deals intervals into as few lists as can be, each in order and free of overlap."""
    order = np.lexsort((end, start))
    if (start[order[1:]] >= end[order[:-1]]).all():
        return [order] if len(order) else []
    dealt: list[list[int]] = []
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for row, began, ended in zip(order.tolist(), start[order].tolist(), end[order].tolist(), strict=True):
        while busy and busy[0][0] <= began:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free) if free else len(dealt)
        if lane == len(dealt):
            dealt.append([])
        dealt[lane].append(row)
        heapq.heappush(busy, (ended, lane))
    return [np.array(rows) for rows in dealt]


def _text(text: str) -> str:
    return clipped(text, _LONGEST_TEXT)


def _varints(values: Ints) -> list[bytes]:
    """Padded to one length, as protobuf allows and Perfetto's own writer does."""
    digits = (values.astype(np.int64)[:, None] >> 7 * np.arange(_VARINT_BYTES) & 0x7F).astype(np.uint8)
    digits[:, :-1] |= 0x80
    encoded: list[bytes] = digits.view(f"V{_VARINT_BYTES}").ravel().tolist()
    return encoded
