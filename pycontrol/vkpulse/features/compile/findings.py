"""Puts the suspects in the terms of the source: a function, a line, a size and a remedy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from vkpulse.features.compile.copies import parameters_of
from vkpulse.features.compile.growth import Call, Growth, Loop
from vkpulse.features.compile.results import Finding
from vkpulse.features.compile.suspects import Suspect, rank_suspects
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.source_map import Location, map_source
from vkpulse.spirv.source_text import read_from_disk

# docs/measurements.md has the compile times behind this.
_ALARMING_EFFORT = 20_000
_CROWDED_LINE = 200  # instructions
_MOST_NAMED = 6
_SMALLEST_MATRIX = 4
_KEEP_LOOP = {"glsl": "[[dont_unroll]]", "hlsl": "[loop]", "slang": "[loop]"}
_ANY_KEEP_LOOP = "[[dont_unroll]] (GLSL) or [loop] (HLSL, Slang)"


@dataclass(frozen=True)
class Prediction:
    instructions: int  # once inlined and unrolled
    is_large: bool
    findings: list[Finding]
    lesser: list[Finding]  # the largest causes in a shader that looks harmless, should it be slow all the same
    has_lines: bool


def predict(module: Module, entry_point: str, specialization: Mapping[int, bytes], language: str) -> Prediction | None:
    """None if the specialization values are mere placeholders, which would only give false alarms."""
    growth = Growth(module, entry_point, specialization)
    if _has_impossible_matrix(growth):
        return None
    suspects, effort, instructions = rank_suspects(growth)
    describer = _Describer(growth, effort, _KEEP_LOOP.get(language, _ANY_KEEP_LOOP))
    described = [(suspect.whole, describer.finding(suspect)) for suspect in suspects] or describer.crowded_lines()
    findings = [finding for whole, finding in described if whole >= _ALARMING_EFFORT]
    lesser = [] if findings else [finding for _, finding in described[:2]]
    return Prediction(
        round(instructions), effort >= _ALARMING_EFFORT, findings, lesser, bool(describer.source.locations)
    )


def _has_impossible_matrix(growth: Growth) -> bool:
    """llama.cpp's tile sizes default to those of its plain kernels, which no cooperative matrix can have."""
    matrices = (Op.TypeCooperativeMatrixKHR, Op.TypeCooperativeMatrixNV)
    ids = (id_ for each in growth.module.globals if each.opcode in matrices for id_ in each.operands[3:5])
    return any(isinstance(side := growth.globals.constants.value(id_), int) and side < _SMALLEST_MATRIX for id_ in ids)


class _Describer:
    def __init__(self, growth: Growth, effort: float, keep_loop: str) -> None:
        self._growth, self._module, self._effort, self._keep_loop = growth, growth.module, effort, keep_loop
        self.source = map_source(growth.module, growth.flows.values(), read_from_disk)
        self._names = self.source.function_names

    def finding(self, suspect: Suspect) -> Finding:
        function, place = self._names[suspect.function], self._start_of(suspect.function)
        if suspect.kind == "unroll":
            function, place = self._place_of_loop(suspect.function, suspect.detail)
        file, line = place or (None, None)
        share = suspect.saving / self._effort
        bare = Finding(suspect.kind, function, file, line, round(suspect.size), share, "", "", suspect=suspect)
        return {"unroll": self._unroll, "inline": self._inline, "inout-copy": self._copy}[suspect.kind](suspect, bare)

    def crowded_lines(self) -> list[tuple[float, Finding]]:
        """For a module that an optimiser has inlined and unrolled already, and which kept its lines."""
        lines: dict[str, Counter[Location]] = defaultdict(Counter)
        efforts: dict[str, float] = defaultdict(float)
        copies = defaultdict(set)
        for id_, flow in self._growth.flows.items():
            for each in flow.function.instructions():
                if (place := self.source.locations.get(each)) and (work := self._growth.weights.work(each)).effort:
                    frames = self.source.frames.get(each, ())
                    name = frames[-1].function if frames else self._names[id_]
                    lines[name][place] += round(work.instructions)
                    efforts[name] += work.effort
                    copies[name].add(frames[-1:])
        if not efforts:
            return []
        name = max(efforts, key=efforts.__getitem__)
        (((file, line), count),) = lines[name].most_common(1)
        if count < _CROWDED_LINE:
            return []
        cause = f"Line {line} has already become {count:,} instructions, by unrolling, inlining or a macro."
        advice = (
            f"Keep a loop around it with {self._keep_loop}, or reach it from fewer places. "
            "The unoptimised source lets vkpulse tell which."
        )
        kind: Literal["inline", "unroll"] = "inline" if len(copies[name]) > 1 else "unroll"
        share = min(efforts[name] / max(self._effort, 1), 1)
        return [(self._effort, Finding(kind, name, file, line, lines[name].total(), share, cause, advice))]

    def _unroll(self, suspect: Suspect, finding: Finding) -> Finding:
        assert suspect.loop
        loop, nest = suspect.loop, [suspect.loop]
        while inner := [part for part in nest[-1].body.parts if isinstance(part, Loop) and part.times > 1]:
            nest.append(max(inner, key=lambda part: part.times * part.body.total))
        name = f"the loop at line {finding.line}" if finding.line else f"the loop at %{loop.header}"
        cause = f"{name.capitalize()} unrolls {loop.times:,} times"
        if nest[1:]:
            cause += f" ({' × '.join(f'{one.times:,}' for one in nest)} with the loops inside it)"
        if calls := [part for one in nest for part in one.body.parts if isinstance(part, Call)]:
            cause += f", inlining {self._names[max(calls, key=lambda call: call.body.total).body.function]} each time"
        inner_asks = any(one.asked for one in nest[1:])
        verb = "Replace its unroll attribute with" if loop.asked else "Mark it"
        return replace(
            finding,
            cause=f"{cause}: about {finding.size:,} instructions.",
            advice=f"{verb} {self._keep_loop}{', and likewise for the loops inside it' if inner_asks else ''}.",
            trial=f"without unrolling {name}",
        )

    def _inline(self, suspect: Suspect, finding: Finding) -> Finding:
        steps = [(self._names[function], calls) for function, calls in suspect.path]
        # HLSL compilers wrap the entry point in a function of the same name.
        steps = steps[1:] if steps[1:2] == steps[:1] else steps
        chain = " → ".join(name + (f" ×{calls}" if calls > 1 else "") for name, calls in steps)
        repeating = [(caller, callee) for (caller, _), (callee, calls) in pairwise(steps) if calls > 1]
        if len(repeating) == 1:
            advice = f"Let {repeating[0][0]} call {repeating[0][1]} from one place, in a loop marked {self._keep_loop}."
        elif repeating:
            callers = _listed(caller for caller, _ in repeating)
            advice = f"In {callers}, turn the repeated calls into one call in a loop marked {self._keep_loop}."
        else:
            advice = f"Gather the arguments first, and call it from one place, in a loop marked {self._keep_loop}."
        return replace(
            finding,
            cause=f"{finding.function} is inlined {round(suspect.count):,} times ({chain}): "
            f"about {finding.size:,} instructions.",
            advice=advice,
            trial=f"with an empty body for {finding.function}",
        )

    def _copy(self, suspect: Suspect, finding: Finding) -> Finding:
        module, first = self._module, next(iter(suspect.copies))
        parameter = module.names.get(parameters_of(module.functions[suspect.function])[suspect.detail].result)
        name = f"'{parameter}'" if parameter else f"parameter {suspect.detail + 1}"
        is_struct = module.definitions[first.type].opcode == Op.TypeStruct
        noun = "members" if is_struct else "elements"
        members, touched = self._growth.weights.members(first.type), suspect.touched
        way = "in and out" if first.inward and first.outward else "in" if first.inward else "out"
        cause = (
            f"Every call of {finding.function} copies all {members:,} {noun} of {name} {way}: "
            f"{round(suspect.count):,} copies once inlined, about {finding.size:,} instructions. "
        )
        as_global = "make it a global variable instead of a parameter"
        if touched is None or 2 * len(touched) > members:
            cause += f"It may touch any of the {noun}." if touched is None else f"It touches {len(touched)} of them."
            advice = f"{as_global.capitalize()}, here and in the functions that pass it on."
        else:
            used = _listed(module.member_names.get((first.type, member), f"[{member}]") for member in sorted(touched))
            cause += f"It touches only {len(touched)} of the {members:,} {noun}."
            advice = f"Pass only {used}, or {as_global}" if touched else "Remove the parameter"
            advice += ", here and in the functions that pass it on."
        return replace(
            finding,
            cause=cause,
            advice=advice,
            trial=f"without copying {name} for {finding.function}",
            members=members,
            touched=None if touched is None else len(touched),
        )

    def _start_of(self, id_: int) -> Location | None:
        function = self._module.functions[id_]
        first = self._first_place(function.instructions())
        declared = [each.operands[1] for each in (*function.lead, *function.parameters) if each.opcode == Op.Line]
        return first._replace(line=declared[0]) if first and declared and declared[0] else first

    def _place_of_loop(self, id_: int, header: int) -> tuple[str, Location | None]:
        flow = self._growth.flows[id_]
        loop = flow.constructs[header]
        inside = [each for label in flow.order[loop.start : loop.end] for each in flow.blocks[label].instructions]
        merge = next(each for each in inside if each.opcode == Op.LoopMerge)
        placed = next((each for each in (merge, *inside) if each in self.source.locations), merge)
        frames = self.source.frames.get(placed)
        return frames[-1].function if frames else self._names[id_], self.source.locations.get(placed)

    def _first_place(self, instructions: Iterable[Instruction]) -> Location | None:
        return next(filter(None, map(self.source.locations.get, instructions)), None)


def _listed(names: Iterable[str]) -> str:
    listed = list(names)
    if len(listed) > _MOST_NAMED:
        listed[_MOST_NAMED - 1 :] = [f"{len(listed) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))
