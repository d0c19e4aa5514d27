"""Gives each kernel the executables that the driver made of it, and its substitutes' trials and checks."""

import json
import struct
from collections import Counter
from typing import get_args

import msgspec
from msgspec.structs import replace

from vkpulse.executables import Executable, Representation, Statistic, Value
from vkpulse.text import as_text
from vkpulse.trace.records import LONGEST_NAME, Records, short_text, split_fields
from vkpulse.trace.tables import Check, CheckedShape, Ints, Kernel, Role, Substitute, Trial

_STATISTIC_FORMATS = ("<?", "<q", "<Q", "<d")


def add_executables_and_trials(kernels: list[Kernel], records: dict[str, Records], kernel_of_record: Ints) -> None:
    def kernel_of(record: dict[str, int]) -> Kernel:
        return kernels[int(kernel_of_record[record["kernel"]])]

    for record, _, tail in records["Executable"]:
        # Each process that makes the kernel describes it again.
        if record["index"] == len(kernel_of(record).executables):
            kernel_of(record).executables.append(_executable(record["stages"], record["subgroup_size"], tail))
    for record, _, tail in records["Obstacle"]:
        kernel_of(record).obstacles[short_text(tail)] = record["order"]

    substitutes = [
        _substitute(record["order"], record["id"], stream, tail) for record, stream, tail in records["Substitute"]
    ]
    for record, _, counters in records["Trial"]:
        if substitute := substitutes[record["substitute"]]:
            # One substitute serves several pipelines, which may get different names afterwards.
            kernel = kernel_of(records["Variant"].rows[record["variant"]])
            duration = record["duration"] if record["duration"] >= 0 else None
            kernel.trials.append(Trial(substitute, record["variant"], record["execution"], duration, counters))

    for checked in _checked_shapes(records):
        kernel_of(records["Variant"].rows[checked.variant]).checks.append(checked)


def _checked_shapes(records: dict[str, Records]) -> list[CheckedShape]:
    """A later record for a shape takes the place of an earlier one."""
    checks = {(stream, record["shape"]): (record, tail) for record, stream, tail in records["Check"]}
    shapes = {
        key: CheckedShape(record["order"], record["shape"], record["variant"], check)
        for key, (record, tail) in checks.items()
        if (check := _check(tail))
    }
    for (stream, _), record in {(stream, each["shape"]): each for each, stream, _ in records["Applied"]}.items():
        if checked := shapes.get((stream, record["check"])):
            checked.applied += record["count"]
            checked.applied_is_final &= bool(record["is_final"])
    return list(shapes.values())


def _check(notes: bytes) -> Check | None:
    """None for a shape that goes by another's check, and for notes that we cannot read."""
    try:
        check = msgspec.json.decode(notes, type=Check)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    return replace(check, **{name: getattr(check, name)[:LONGEST_NAME] for name in ("name", "detail", "device")})


def keep_only_order(kernels: list[Kernel], order: int) -> None:
    """A running program remembers the trials of earlier orders too."""
    for kernel in kernels:
        kernel.trials = [trial for trial in kernel.trials if trial.substitute.order == order]
        kernel.checks = [checked for checked in kernel.checks if checked.order == order]
        kernel.obstacles = {reason: own for reason, own in kernel.obstacles.items() if own == order}


def _substitute(order: int, id_: int, stream: int, notes: bytes) -> Substitute | None:
    """None for one whose notes we cannot read: any controller may have written them."""
    head, _, plan = notes.partition(b"\n")
    try:
        known = json.loads(head)
        name = short_text(str(known["name"]).encode(errors="backslashreplace"))
        return Substitute(order, stream, known["role"], name, plan, id_) if known["role"] in get_args(Role) else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def _executable(stages: int, subgroup_size: int, tail: bytes) -> Executable:
    name, description, statistics, representations = split_fields(tail, 4)[:4]
    return Executable(
        short_text(name),
        short_text(description),
        stages,
        subgroup_size,
        tuple(
            Statistic(short_text(title), short_text(about), value)
            for title, about, raw in _triples(statistics)
            if (value := _value(raw)) is not None
        ),
        tuple(Representation(*map(as_text, parts)) for parts in _triples(representations)),
    )


def _triples(tail: bytes) -> list[tuple[bytes, bytes, bytes]]:
    parts = split_fields(tail)
    return list(zip(parts[::3], parts[1::3], parts[2::3], strict=False))


def _value(raw: bytes) -> Value | None:
    kind = int.from_bytes(raw[:4], "little")
    if len(raw) < 12 or kind >= len(_STATISTIC_FORMATS):
        return None
    value: Value = struct.unpack_from(_STATISTIC_FORMATS[kind], raw, 4)[0]
    return value


def warm_trials(trials: list[Trial]) -> list[Trial]:
    """Those with a time, without each substitute's first: caches are cold then, and a driver may still compile."""
    firsts = {id(trial.substitute): trial for trial in reversed(trials)}
    return [trial for trial in trials if trial.duration is not None and firsts[id(trial.substitute)] is not trial]


def latest_trials(kernel: Kernel, role: Role) -> list[Trial]:
    """Those of the latest order that had such a substitute, from the process that has the most.

    Trials of two processes are not comparable.
    """
    latest = next((each.substitute.order for each in reversed(kernel.trials) if each.substitute.role == role), None)
    own = [trial for trial in kernel.trials if trial.substitute.order == latest]
    streams = Counter(trial.substitute.stream for trial in own)
    busiest = max(streams, key=streams.__getitem__, default=None)
    return [trial for trial in own if trial.substitute.stream == busiest]


def latest_checks(kernel: Kernel) -> list[CheckedShape]:
    """Those of the latest order that had any, from every process."""
    return [checked for checked in kernel.checks if checked.order == kernel.checks[-1].order]
