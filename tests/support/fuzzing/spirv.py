"""SPIR-V, spoiled inside well-framed instructions, through all that reads or rewrites a module."""

import zlib
from array import array
from functools import cache
from pathlib import Path

from support.corpus import BARE, EVERYTHING
from support.fuzzing import watched
from support.fuzzing.damage import mutate_list, odd_number, with_one_changed
from support.probe_shaders import build
from support.programs import ROOT
from vkpulse.children.running import Limits
from vkpulse.features.compile.investigation import Investigator, Request
from vkpulse.features.compile.planning import plan_pipeline
from vkpulse.features.compile.results import Investigation
from vkpulse.features.compile.tools import count_instructions
from vkpulse.features.lines.probes.instrument import instrument
from vkpulse.features.lines.profile import analyse_lines
from vkpulse.features.lines.readings import Run
from vkpulse.shaders import Options, Source
from vkpulse.spirv import grammar
from vkpulse.spirv.binary import instructions, read_words
from vkpulse.spirv.fit import misfits
from vkpulse.spirv.opcodes import HEADER_WORDS
from vkpulse.spirv.parser import parse
from vkpulse.spirv.summary import summarise

SPECIALIZATION = {0: (3).to_bytes(4, "little")}


@cache
def seeds():
    slow, programs = ROOT / "tests/features/compile/shaders", ROOT / "tests/programs/shaders"
    modules = [
        build(programs / "mix.comp"),
        build(Path(__file__).with_name("resources.comp"), "--target-env", "vulkan1.2"),
        build("known.comp", "-g", optimise=True),
        build("known.comp", "-gVS"),
        build("known.hlsl", "-g"),
        build("tiles.comp", "-g", SIZE=8),
        build(slow / "filter.comp", "-g"),
        build(slow / "layers.frag"),
        build(slow / "waves.vert"),
    ]
    return [split(code) for code in modules]


def split(code):
    """The header, then each instruction as its opcode and its operands."""
    words = read_words(code)
    return [list(words[:HEADER_WORDS]), *([opcode, *operands] for _, opcode, operands in instructions(words))]


def mutate(module, chance):
    header, *body = module
    kind = chance.random()
    if kind < 0.02 or not body:
        return [with_one_changed(header, chance, lambda word, _: odd_number(chance, 32, word)), *body]
    if kind < 0.15:
        return [header, *mutate_list(body, chance)]
    # By opcode first, or nearly all mutations would fall on loads and stores.
    opcode = chance.choice(sorted({each[0] for each in body}))
    alike = [row for row, each in enumerate(body) if each[0] == opcode]
    row = chance.choice(alike)
    operands = body[row][1:]
    if kind < 0.25:
        opcode = chance.choice(chance.choice((body, [[opcode + 1]], [[opcode - 1]], [[0xFFF0]])))[0] % 0x10000
    elif kind < 0.35:
        operands = mutate_list(operands, chance)
    elif operands:
        at = chance.randrange(len(operands))
        # An id of the same kind, or a definition's own, passes the most checks.
        others = [each[at + 1] for each in (body[chance.choice(alike)], chance.choice(body)) if len(each) > at + 1]
        own = operands[grammar.RESULT_AT.get(opcode, 0) % len(operands)]
        near = _result(body[max(row - chance.randrange(-3, 6), 0) % len(body)])
        odd = [odd_number(chance, 32, operands[at]) for _ in range(2)]
        operands[at] = chance.choice((*others, own, near, _result(chance.choice(body)), *odd))
    return [header, *body[:row], [opcode, *operands], *body[row + 1 :]]


def _result(instruction):
    return (instruction[1 + grammar.RESULT_AT.get(instruction[0], 0) :] or [0])[0]


def encode(module):
    header, *body = module
    words = array("I", header)
    for opcode, *operands in body:
        words.extend((len(operands) + 1 << 16 | opcode, *operands))
    return words.tobytes()


def check(code):
    """Returns how many of the uses succeeded."""
    succeeded = 0
    for use in USES:
        with watched():
            use(code)
            succeeded += 1
    return succeeded


def _summarise(code):
    summarise(code, "main", SPECIALIZATION)


def _rewrite(code):
    count_instructions(code)
    written = parse(code).code()
    assert parse(written).code() == written


def _fit(code):
    misfits(code, "main", code, "main", SPECIALIZATION)


def _predict(code):
    source, limits = Source(Path("fuzzed.spv"), "spirv", code=code), Limits(10, 1 << 30)
    request = Request(source, Options(), specialization=SPECIALIZATION)
    Investigator(request, Investigation("fuzzed", limits), lambda _: lambda _: None).predict()


def _plan(code):
    plan_pipeline(code, None, SPECIALIZATION)


def _probe(code):
    made = instrument(code, "main", SPECIALIZATION, (EVERYTHING, BARE)[zlib.crc32(code) % 2], "both")
    counters = array("I", [3, 0] * (made.counter_bytes // 8)).tobytes()
    analyse_lines(code, [Run(made.plan, counters, 1000, (1, 1, 1))])


USES = (_summarise, _rewrite, _fit, _predict, _plan, _probe)
