"""Snapshots as a capture tool: the layer lifts the dispatch, and we write the .vksnap and check it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.session import Bench
from vkpulse.features.capture.lift_file import DamagedError, entries
from vkpulse.features.capture.lifted import write_entry, write_lifted
from vkpulse.features.capture.tool import CaptureError, SavedSnapshot, Tool, unused_path
from vkpulse.files import Output
from vkpulse.gpu.snapshot import SUFFIX, open_snapshot
from vkpulse.target.matching import Matcher
from vkpulse.trace import Trace, open_trace
from vkpulse.trace.tables import ALONE, COLD, NOT_KERNEL_TIME, Kernel

# Bytes. Beyond them, the time in the program is not worth reading the trace, or writing the snapshot again.
_LARGEST_TRACE = 64 << 20
_LARGEST_TO_REWRITE = 256 << 20


class Snapshots(Tool):
    name = "snapshot"
    title = "Snapshots"
    suffix = SUFFIX

    def check(self, environment: Mapping[str, str]) -> str:
        if self.options.buffer_size or self.options.frame:
            raise VkpulseError("--buffer-size and --frame are for rgp. A snapshot holds one dispatch.", 2)
        return "the layer takes them itself"

    def launching(self, environment: Mapping[str, str]) -> AbstractContextManager[dict[str, str]]:
        return nullcontext({})

    def notes(self) -> list[str]:
        return []

    def finish(self, path: Path, kernel: Kernel | None) -> None:
        if not kernel:
            raise DamagedError
        converted = path.with_name(f"{path.name}{SUFFIX}")
        write_lifted(path, kernel, converted)
        converted.replace(path)


def save_each(raw: Path, matcher: Matcher, folder: Path) -> list[SavedSnapshot]:
    saved = []
    with raw.open("rb") as file:
        for entry in entries(file):
            if not (kernel := matcher.kernel_of(entry.facts.variant)):
                raise DamagedError
            own = SavedSnapshot(kernel.name, kernel.id, arguments=arguments_of(matcher, entry.facts.variant))
            try:
                write_entry(entry, kernel, path := unused_path(folder, kernel, SUFFIX))
                saved.append(replace(own, path=path))
            except VkpulseError as error:
                saved.append(replace(own, text=str(error)))
    if not any(each.path for each in saved):
        raise CaptureError(saved[0].text if saved else "the program's submit failed, so there is no snapshot.")
    return saved


def checked(snapshots: list[SavedSnapshot]) -> list[SavedSnapshot]:
    """Replays them, in a child process."""

    def check(saved: SavedSnapshot, path: Path) -> SavedSnapshot:
        try:
            found = session.check(path)
        except VkpulseError as error:
            return replace(saved, text=f"the snapshot could not be checked here: {error}")
        return replace(saved, matches=found.matches, text=found.text)

    with Bench() as session:
        return [check(each, each.path) if each.path else each for each in snapshots]


def add_times(snapshots: list[SavedSnapshot], trace_file: Path, reserved: Output) -> None:
    """Notes in each what its shape took alone in the program, so that `bench` can tell when a replay runs warmer."""
    small = [each for each in snapshots if each.path and each.path.stat().st_size <= _LARGEST_TO_REWRITE]
    if not small or trace_file.stat().st_size > _LARGEST_TRACE:
        return
    trace = open_trace(trace_file)
    for each in small:
        if each.path and (alone := _time_alone(trace, each)):
            snapshot = open_snapshot(each.path, validated=True)
            draft = reserved.new_draft()
            replace(snapshot, origin=msgspec.structs.replace(snapshot.origin, alone_ns=alone)).save(draft)
            if each.path == reserved.given:
                reserved.install(draft)
            else:
                draft.replace(each.path)


def _time_alone(trace: Trace, saved: SavedSnapshot) -> float | None:
    variants, executions = trace.variants, trace.executions
    own = [
        row
        for row, (kernel, words) in enumerate(zip(variants.kernel, variants.words, strict=True))
        if words == saved.arguments and trace.kernels[kernel].id == saved.kernel_id and not words[3]
    ]
    is_warm_and_alone = executions.flags & (ALONE | COLD | NOT_KERNEL_TIME) == ALONE
    times = executions.duration[is_warm_and_alone & np.isin(trace.sites.variant[executions.site], own)]
    return float(np.median(times)) if len(times) else None


def arguments_of(matcher: Matcher, variant: int) -> tuple[int, ...]:
    return tuple(word for word, _ in matcher.words_of(variant))
