"""Seeded random programs that are correctly synchronised, with needless barriers planted in them, and their proof.

The generator knows nothing of the check. It orders every pair of accesses that conflict, in one of many ways, and so
also leaves barriers that are needless by chance.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple

from features.barriers import programs as p
from features.barriers.playing import play, play_checked, verdicts_in
from features.barriers.programs import Barrier, Copy, Dispatch, Fill, Masks, Place
from features.barriers.simulation import accesses_of, has_hazard

EVERYTHING = Masks(p.ALL, p.MEMORY_WRITE, p.ALL, p.MEMORY_READ | p.MEMORY_WRITE)
USUAL = Masks(p.COMPUTE, p.WRITE, p.COMPUTE, p.READ | p.WRITE)
WORKING = p.COMPUTE | p.TRANSFER | p.INDIRECT
BITS = {
    **{"DRAW_INDIRECT": p.INDIRECT, "COMPUTE_SHADER": p.COMPUTE, "TRANSFER": p.TRANSFER, "HOST": p.HOST},
    **{"INDIRECT_COMMAND_READ": p.INDIRECT_READ, "UNIFORM_READ": p.UNIFORM_READ, "HOST_READ": p.HOST_READ},
    **{"SHADER_READ": p.READ, "SHADER_WRITE": p.WRITE},
    **{"TRANSFER_READ": p.TRANSFER_READ, "TRANSFER_WRITE": p.TRANSFER_WRITE},
}


@dataclass(eq=False)
class Access:
    place: Place
    stage: int
    access: int
    is_transition: bool = False
    commands: list | None = None  # that it is in, and where
    index: int = 0
    ordered_for: set = field(default_factory=set)

    @property
    def writes(self):
        return self.is_transition or bool(self.access & (p.WRITE | p.TRANSFER_WRITE))

    def conflicts_with(self, other):
        (ours, first, slots), (theirs, other_first, other_slots) = self.place, other.place
        is_same = ours.replace("alias", "a") == theirs.replace("alias", "a")
        return (
            is_same
            and first < other_first + other_slots
            and other_first < first + slots
            and (self.writes or other.writes)
        )


class Generator:
    def __init__(self, seed, queues):
        self.random, self.name, self.queues = random.Random(seed), f"p{seed}", queues
        self.numbers, self.spare, self.event_numbers = count(), count(), count()
        self.steps, self.commands, self.pending = [], [], []
        self.planted = []  # the labels of a needless barrier, and of the one that makes it so
        self.queue, self.waits, self.may_repeat, self.follows_work = 0, (), False, False
        for _ in range(self.random.randint(1, 3)):
            self.command_buffer()
        self.commands.append(self.barrier([Masks(p.ALL, p.MEMORY_WRITE, p.HOST, p.HOST_READ)]))
        self.submit()
        self.program = p.Program(self.name, self.steps)

    def label(self):
        return f"{self.name}b{next(self.numbers)}"

    def barrier(self, masks, event=None):
        return Barrier(self.label(), tuple(dict.fromkeys(masks)), self.random.choice((1, 2)), event)

    def command_buffer(self):
        repeats = self.may_repeat = self.random.random() < 0.25
        self.follows_work |= repeats
        if repeats:
            self.synchronise_all()
        for _ in range(self.random.randint(2, 7)):
            self.work()
            if self.random.random() < 0.15:
                self.plant()
        ending = self.random.choice(["nothing", "nothing", "wait", "semaphore"])
        self.submit(repeats=self.random.randint(2, 3) if repeats else 1, signals=ending == "semaphore")
        if ending == "wait":
            self.steps.append(p.Wait())
        self.follows_work = ending == "nothing"
        if ending != "nothing":
            self.pending = []

    def submit(self, repeats=1, *, signals=False):
        commands, self.commands = self.commands, []
        name = self.label()
        if len(commands) > 2 and self.random.random() < 0.3:
            begin, end = sorted(self.random.sample(range(len(commands) + 1), 2))
            # Synchronization validation applies a secondary's barriers to no earlier submit, nor its events.
            has_barriers = any(isinstance(each, Barrier) for each in commands[begin:end])
            if not (has_barriers and self.follows_work) and not any(isinstance(each, p.SetEvent) for each in commands):
                self.steps.append(p.Record(f"{name}s", commands[begin:end], is_secondary=True))
                commands = [*commands[:begin], p.Execute(f"{name}s"), *commands[end:]]
        self.steps.append(p.Record(name, commands))
        for turn in range(repeats):
            signal = ((f"s{len(self.steps)}", 0, p.ALL),) if signals and turn == repeats - 1 else ()
            self.steps.append(p.Submit((name,), self.queue, self.waits, signal, self.random.choice((1, 2))))
            self.waits = tuple((semaphore, 0, self.random.choice((p.ALL, WORKING))) for semaphore, _, _ in signal)
        if signals:
            self.queue = self.random.randrange(self.queues)

    def synchronise_all(self):
        self.commands.append(self.barrier([EVERYTHING]))
        self.pending = []

    def plant(self):
        """Before a barrier that does all that it does, with only independent work between the two."""
        masks = self.random.choice([USUAL, EVERYTHING, Masks(p.TRANSFER, p.TRANSFER_WRITE, p.COMPUTE, p.READ)])
        needless = self.barrier([self.random.choice([masks, masks._replace(place=self.slots())])])
        self.commands.append(needless)
        if self.random.random() < 0.5:
            # It only reads, what nothing writes.
            self.commands.append(Dispatch("peek", (Place("spare", next(self.spare)),)))
        self.commands.append(self.barrier([self.random.choice([masks, EVERYTHING])]))
        self.planted.append((needless.label, self.commands[-1].label))

    def slots(self, size=None):
        size = size or self.random.choice((1, 1, 1, 2, 4))
        name = self.random.choice(("a", "a", "b", "b", "c", "alias"))
        return Place(name, self.random.randint(0, 4 - size), size)

    def two_apart(self, size=None):
        while True:
            source, target = self.slots(size), self.slots(size)
            if not Access(source, 0, p.WRITE).conflicts_with(Access(target, 0, 0)):
                return source, target

    def work(self):
        kind = self.random.choice(["dispatch"] * 6 + ["indirect", "arguments", "copy", "fill", "image", "image copy"])
        layer, arguments = Place("picture", self.random.randrange(2)), Place("arguments", self.random.randrange(2))
        if kind in ("dispatch", "indirect"):
            kernel = self.random.choice(["step", "step", "bump", "bump", "scale"])
            places = (self.slots(),) if kernel == "bump" else self.two_apart()
            self.add(Dispatch(kernel, places, arguments if kind == "indirect" else None))
        elif kind == "arguments" and self.random.random() < 0.5:
            self.add(Dispatch("ones", (arguments,)))
        elif kind in ("arguments", "fill"):
            self.add(Fill(arguments if kind == "arguments" else self.slots()))
        elif kind == "copy":
            self.add(Copy(*self.two_apart(self.random.choice((1, 2)))))
        elif kind == "image":
            self.add(Dispatch(*self.random.choice([("paint", (self.slots(), layer)), ("look", (layer, self.slots()))])))
        else:
            self.image_copy(layer)

    def image_copy(self, layer):
        to_image = self.random.random() < 0.5
        ends = (self.slots(1), layer) if to_image else (layer, self.slots(1))
        if self.random.random() < 0.5:
            self.add(Copy(*ends))
            return
        layout, access = (p.TRANSFER_TARGET, p.TRANSFER_WRITE) if to_image else (p.TRANSFER_SOURCE, p.TRANSFER_READ)
        # The transition's own first scope does not suffice, and has to carry on from an earlier barrier.
        self.order([Access(layer, p.TRANSFER, p.TRANSFER_WRITE)], in_place=True)
        self.commands.append(self.barrier([Masks(p.TRANSFER, 0, p.TRANSFER, access, layer, (p.GENERAL, layout))]))
        self.pending = [each for each in self.pending if each.place != layer]
        self.add(Copy(*ends, layout))
        self.pending = [each for each in self.pending if each.place != layer]
        written = access & p.TRANSFER_WRITE
        self.commands.append(self.barrier([Masks(p.TRANSFER, written, p.COMPUTE, p.READ, layer, (layout, p.GENERAL))]))
        self.pending.append(Access(layer, p.COMPUTE, 0, is_transition=True))

    def add(self, command):
        accesses = [Access(*each) for each in accesses_of(command)]
        self.order(accesses)
        self.commands.append(command)
        for access in accesses:
            access.commands, access.index = self.commands, len(self.commands)
        self.pending += accesses

    def order(self, accesses, *, in_place=False):
        pairs = [
            (earlier, later)
            for later in accesses
            for earlier in self.pending
            if earlier.conflicts_with(later) and (later.stage, later.access) not in earlier.ordered_for
        ]
        if not pairs:
            return
        masks = [
            Masks(
                earlier.stage, earlier.access & (p.WRITE | p.TRANSFER_WRITE), later.stage, later.access * earlier.writes
            )
            for earlier, later in pairs
        ]
        way = self.random.choice(["everything", "global", "global", "ranged", "ranged", "chain", "event"])
        if way == "everything":
            self.synchronise_all()
        elif way == "chain":
            middle = self.random.choice((p.COMPUTE, p.TRANSFER))
            self.commands.append(self.barrier([each._replace(dst_stages=middle, dst_access=0) for each in masks]))
            self.commands.append(self.barrier([each._replace(src_stages=middle, src_access=0) for each in masks]))
        elif (
            way == "event"
            and not self.may_repeat
            and not in_place
            and all(each.commands is self.commands for each, _ in pairs)
        ):
            wait = self.barrier(masks, next(self.event_numbers))
            at = max(each.index for each, _ in pairs)
            self.commands.insert(at, p.SetEvent(wait.event, wait.masks, wait.generation))
            for each in self.pending:
                each.index += each.index > at
            self.commands.append(wait)
        else:
            if way == "ranged":
                masks = [
                    own._replace(place=earlier.place) if earlier.place.resource == later.place.resource else own
                    for own, (earlier, later) in zip(masks, pairs, strict=True)
                ]
            self.commands.append(self.barrier(masks))
        if way != "ranged":
            for earlier, later in pairs:
                earlier.ordered_for.add((later.stage, later.access))


class Proof(NamedTuple):
    """Each list of failures should be empty."""

    verdicts: Counter[str]
    planted: int
    removed_needed: int
    seen_by_validation: int  # of those removals
    kept_for_validation: list[str]  # those that neither judge misses, and that stand between two writes
    faulty: list  # programs that have a hazard as they are, or in which the check sees a race or a doubt
    harmed: list  # without the barriers that are called unneeded, or with the masks that "would do" too
    missed: list  # planted barriers
    unnoticed: list  # needed barriers whose removal raises no hazard


def narrowed(barrier, verdicts):
    verdict, entry = verdicts[barrier.label]
    if verdict != "wider":
        return barrier
    masks = {field: sum(BITS[name] for name in names) for field, names in entry["would_do"].items()}
    return barrier._replace(masks=tuple(each._replace(**masks) for each in barrier.masks))


def prove(
    seeds: range, environment: dict[str, str], validating: dict[str, str], folder: Path, queues: int = 1
) -> Proof:
    generated = [Generator(seed, queues) for seed in seeds]
    programs = [each.program for each in generated]
    as_written = play(programs, validating, folder)
    checked, dependencies = play_checked(programs, environment, folder)
    verdicts = verdicts_in(dependencies)
    verdicts.pop("setup")
    faulty = [
        name for name, played in as_written.items() if played.complaints or played.checksum != checked[name].checksum
    ]
    faulty += [program.name for program in programs if has_hazard(program)]
    faulty += dependencies["missing"] + [each for each in dependencies["unknown_places"] if each["reason"] != "event"]

    unneeded = {label for label, (verdict, _) in verdicts.items() if verdict == "unneeded"}
    stripped = [program.without(unneeded) for program in programs]
    without = play(stripped, validating, folder)
    harmed = [name for name, played in as_written.items() if without[name] != played]
    harmed += [program.name for program in stripped if has_hazard(program)]
    advised = [program.with_barriers(lambda barrier: narrowed(barrier, verdicts)) for program in stripped]
    harmed += [name for name, played in play(advised, validating, folder).items() if played != as_written[name]]
    harmed += [program.name for program in advised if has_hazard(program)]
    missed = [pair for each in generated for pair in each.planted if unneeded.isdisjoint(pair)]

    # Validation knows nothing of the host's reads, and a program without a transition is no longer the same.
    def can_go(command):
        verdict, entry = verdicts[command.label] if isinstance(command, Barrier) and command.event is None else ("", {})
        return verdict in ("needed", "wider") and entry["range"] and entry["later"] != "(host)"

    chosen, chooser = {}, random.Random(0)
    for program in stripped:
        records = [step for step in program.steps if isinstance(step, p.Record)]
        if labels := [command.label for record in records for command in record.commands if can_go(command)]:
            chosen[chooser.choice(labels)] = program
    broken = {label: program.without({label}) for label, program in chosen.items()}
    outcomes = play(list(broken.values()), validating, folder)
    unseen = [label for label, program in broken.items() if "HAZARD" not in str(outcomes[program.name].complaints)]
    unnoticed = [label for label in unseen if not has_hazard(broken[label])]
    # Where validation may overlook a read between two writes, the check orders the writes too.
    cautious = [label for label in unnoticed if verdicts[label][1]["reason"] == "write after write"]
    unnoticed = [label for label in unnoticed if label not in cautious]
    counts, planted = Counter(verdict for verdict, _ in verdicts.values()), sum(len(each.planted) for each in generated)
    return Proof(counts, planted, len(broken), len(broken) - len(unseen), cautious, faulty, harmed, missed, unnoticed)
