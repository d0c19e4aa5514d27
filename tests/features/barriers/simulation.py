"""A second judge of random programs, which replays each barrier on the state of each slot.

Synchronization validation lets one dispatch write what another has written, and takes a dispatch that reads and writes
for one that only writes. This one shares no code with the check, and knows only what the generator makes.
"""

from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from features.barriers import programs as p

STAGES = (p.INDIRECT, p.COMPUTE, p.TRANSFER)
WRITES = p.WRITE | p.TRANSFER_WRITE


@dataclass(eq=False)
class Past:
    """An access, and what it has been ordered before."""

    resource: str
    stage: int
    access: int
    reaches: int = 0  # a write reaches stages only through a barrier that makes it available
    visible: set = field(default_factory=set)
    events: dict = field(default_factory=dict)  # what it reached when each was set


def accesses_of(command):
    """Each is a place, a stage and an access."""
    match command:
        case p.Dispatch(kernel, places, arguments):
            own = [
                (place, p.COMPUTE, does) for place, (_, does) in zip(places, p.KERNELS[kernel][2], strict=True) if does
            ]
            return own + [(arguments, p.INDIRECT, p.INDIRECT_READ)] * bool(arguments)
        case p.Copy(source, target):
            return [(source, p.TRANSFER, p.TRANSFER_READ), (target, p.TRANSFER, p.TRANSFER_WRITE)]
        case p.Fill(target):
            return [(target, p.TRANSFER, p.TRANSFER_WRITE)]
    return []


def slots_of(place):
    return [(place.resource.replace("alias", "a"), slot) for slot in range(place.first, place.first + place.count)]


def has_hazard(program):
    simulation, recorded = Simulation(), {}
    for step in program.steps:
        if isinstance(step, p.Record):
            recorded[step.name] = step.commands
        elif isinstance(step, p.Wait) or step.waits:  # the generator's semaphores cover all stages in use
            simulation.writes, simulation.reads = {}, {}
        for command in (each for name in getattr(step, "command_buffers", ()) for each in recorded[name]):
            for own in recorded[command.secondary] if isinstance(command, p.Execute) else [command]:
                simulation.run(own)
    return simulation.has_hazard


class Simulation:
    def __init__(self):
        self.writes, self.reads, self.has_hazard = {}, {}, False

    def everything(self):
        return [*self.writes.items(), *((slot, read) for slot, own in self.reads.items() for read in own)]

    def run(self, command):
        if isinstance(command, p.SetEvent):
            for _, past in self.everything():
                past.events[command.event] = past.reaches
        elif isinstance(command, p.Barrier):
            self.barrier(command)
        accesses = accesses_of(command)
        for place, stage, access in accesses:
            for slot in slots_of(place):
                self.check(slot, place.resource, stage, access)
        for place, stage, access in accesses:
            for slot in slots_of(place):
                if access & WRITES:
                    self.writes[slot], self.reads[slot] = Past(place.resource, stage, access & WRITES), []
                else:
                    self.reads.setdefault(slot, []).append(Past(place.resource, stage, 0))

    def check(self, slot, resource, stage, access):
        reads = self.reads.get(slot, []) if access & WRITES else []
        self.has_hazard |= any(not read.reaches & stage for read in reads)
        needed = access & ~WRITES if reads else access
        if write := self.writes.get(slot):
            given = (
                bits for own_stage, bits, through in write.visible if own_stage == stage and through in (None, resource)
            )
            self.has_hazard |= bool(needed & ~reduce(or_, given, 0))

    def barrier(self, barrier):
        masks = barrier.masks
        if barrier.generation == 1:
            src, dst = (reduce(or_, (each[index] for each in masks)) for index in (0, 2))
            masks = [each._replace(src_stages=src, dst_stages=dst) for each in masks]
        for slot, past in self.everything():
            if barrier.event is None or barrier.event in past.events:
                # The memory barriers of one command form no chain.
                before = past.reaches if barrier.event is None else past.events[barrier.event]
                for each in masks:
                    is_ordered = apply(each, slot, past, before)
                    self.has_hazard |= (
                        each.layouts[0] != each.layouts[1] and slot in slots_of(each.place) and not is_ordered
                    )
        for each in masks:
            if each.layouts[0] != each.layouts[1]:
                for slot in slots_of(each.place):
                    self.writes[slot], self.reads[slot] = Past(each.place.resource, 0, 0), []
                    apply(each, slot, self.writes[slot], p.ALL - 1)


def apply(masks, slot, past, reached):
    """False if the access is not in the first scope."""
    src, dst = (sum(STAGES) if stages & p.ALL else stages for stages in (masks.src_stages, masks.dst_stages))
    first_scope = src | (p.INDIRECT if src & p.COMPUTE else 0)
    if not (past.stage | reached) & first_scope:
        return False
    in_range = masks.place is None or slot in slots_of(masks.place)
    through = masks.place and masks.place.resource
    flushes = (
        in_range
        and through in (None, past.resource)
        and past.stage & src
        and masks.src_access & (past.access | p.MEMORY_WRITE)
    )
    if past.access and not (reached & first_scope or flushes):
        return False
    past.reaches |= dst | (p.COMPUTE if dst & p.INDIRECT else 0)
    bits = masks.dst_access | (p.MEMORY_READ - 1 if masks.dst_access & p.MEMORY_READ else 0)
    past.visible |= {(stage, bits, through) for stage in STAGES if stage & dst and in_range}
    return True
