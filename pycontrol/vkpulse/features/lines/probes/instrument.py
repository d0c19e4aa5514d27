"""Rewrite a module with probes: choose them, insert them, and wrap the entry point to write them out."""

import gc
import math
from collections.abc import Container, Mapping
from contextlib import nullcontext

from vkpulse.features.lines.probes.counting import Counting, choose_counters
from vkpulse.features.lines.probes.early_exits import exit_before_barrier
from vkpulse.features.lines.probes.editor import Editor
from vkpulse.features.lines.probes.graphics import Invocation, choose_tests
from vkpulse.features.lines.probes.output import Lanes, Output, scattered_workgroup
from vkpulse.features.lines.probes.plan import Layout, Plan, Slot
from vkpulse.features.lines.probes.shader import Shader, read_shader
from vkpulse.features.lines.probes.timers import Costs, Timer, choose_timers
from vkpulse.features.lines.probes.timing import ForcedWaits, Timing
from vkpulse.features.lines.probes.waits import find_waits
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import DAMAGE, Instruction, SpirvError
from vkpulse.spirv.opcodes import ExecutionMode, Op
from vkpulse.spirv.source_text import read_from_disk
from vkpulse.spirv.summary import summarise
from vkpulse.spirv.weights import Weights
from vkpulse.substitution.substitutes import Abilities, CannotInstrument, Instrumented, Measure, tick_of

__all__ = ["Abilities", "CannotInstrument", "Instrumented", "Measure", "instrument"]

_SAMPLED_INVOCATIONS = 1 << 16
_FEWEST_SAMPLED_WORKGROUPS = 256


def instrument(
    code: bytes,
    entry_point: str,
    specialization: Mapping[int, bytes],
    abilities: Abilities,
    measure: Measure,
    binding: tuple[int, int] | None = None,
    live: Container[int] | None = None,
    *,
    stage: str = "compute",
    alpha_to_coverage: bool = False,
) -> Instrumented:
    """Without a clock, "both" only counts, and "time" raises CannotInstrument like any module that defeats us.

    The counters are reached by their address, unless `binding` gives them a set and a number. If it is known
    which blocks will run, only those `live` ones get probes.
    """
    if measure == "time" and not abilities.clock:
        raise CannotInstrument("the device has no shader clock (VK_KHR_shader_clock)")
    # All that we allocate stays in use, and looking for garbage among it would take a third of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        shader = read_shader(bytes(code), entry_point, read_from_disk, stage)
        size = summarise(code, entry_point, specialization).workgroup_size
        plan = Plan(
            entry_point,
            # Lanes that are discarded write out on their own, and none knows which of them leaves last.
            subgroups=abilities.subgroups and not shader.discards,
            has_clock=bool(abilities.clock),
            texts=shader.source.found_texts,
            stage=stage,
            tests=choose_tests(shader, alpha_to_coverage),
        )
        return _instrument(shader, plan, size, specialization, abilities, measure, binding, live)
    except SpirvError as error:
        raise CannotInstrument(str(error).removesuffix(".")) from error
    except DAMAGE as error:
        raise CannotInstrument(
            f"the SPIR-V does not make sense ({type(error).__name__}). Check it with spirv-val"
        ) from error
    finally:
        if collecting:
            gc.enable()


def _instrument(
    shader: Shader,
    plan: Plan,
    workgroup_size: tuple[int, ...] | None,
    specialization: Mapping[int, bytes],
    abilities: Abilities,
    measure: Measure,
    binding: tuple[int, int] | None,
    live: Container[int] | None,
) -> Instrumented:
    constants = Constants(shader.module, specialization)
    weights = Weights(shader.module, constants)
    # On a CPU, a subgroup's lanes are the elements of one vector, and cannot wait for each other.
    branch = None if abilities.on_cpu else exit_before_barrier(shader, weights, workgroup_size or ())
    if branch and measure != "counts":
        location = shader.source.locations.get(branch)
        raise CannotInstrument(
            f"a branch{f' on line {location.line}' if location else ''} may let some invocations end while others "
            "wait at a barrier, which could hang the GPU with probes. Let every invocation reach every barrier"
        )
    costs = Costs(shader, weights, constants)

    counters = choose_counters(shader, costs.frequency, on_cpu=abilities.on_cpu, live=live) if measure != "time" else []
    if branch:  # counting straight to memory is slow, but leaves nothing to write out at the end
        counters = [counter._replace(private=False) for counter in counters]
    plan.counters = [[counter.label, counter.weight] for counter in counters]
    timers, waits = [], {}
    if measure != "counts" and abilities.clock:
        waits = find_waits(shader, weights)
        timers = choose_timers(shader, costs, waits, slow_clock=abilities.slow_clock, deep=measure == "both")
        timers = [each for each in timers if live is None or any(region.label in live for region in each.regions)]
        plan.clock, plan.slots = abilities.clock, _slots(timers)
        plan.sampled_groups = _sampled_workgroups(workgroup_size, abilities) if shader.stage == "compute" else 1

    editor = Editor(shader.module, shader.entry)
    invocation = Invocation(shader, editor) if shader.stage != "compute" else None
    lanes = Lanes(editor, plan.subgroups, invocation.is_real if invocation else 0)
    output = Output(editor, Layout(plan), binding, invocation.scattered if invocation else scattered_workgroup)
    counting = Counting(editor, lanes, output, counters) if counters else None
    timing, forced = None, ForcedWaits(editor, output, costs)
    if plan.clock:
        plan.settled = forced.insert(timers, waits)
        timing = Timing(editor, lanes, output, plan, timers, tick_of(abilities.vendor_id, plan.clock))
    if invocation:
        editor.start_at(_graphics_entry(shader, plan, editor, invocation, lanes, forced, counting, timing))
    elif not branch:
        editor.start_at(_compute_entry(shader, editor, counting, timing))
    if plan.tests in ("early", "twice"):
        early = Instruction(Op.ExecutionMode, (shader.entry.operands[1], ExecutionMode.EarlyFragmentTests))
        shader.module.execution_modes.append(early)
    rewritten = editor.finish()
    return Instrumented(
        rewritten, output.address_words(rewritten), output.layout.bytes, plan.encode(), plan.tests == "twice"
    )


def _sampled_workgroups(workgroup_size: tuple[int, ...] | None, abilities: Abilities) -> int:
    invocations = max(math.prod(workgroup_size or (64,)), 1)
    workgroups = max(_SAMPLED_INVOCATIONS // invocations, _FEWEST_SAMPLED_WORKGROUPS)
    # A CPU runs few workgroups at a time, and pays dearly for each atomic.
    return workgroups // 8 if abilities.on_cpu else workgroups


def _slots(timers: list[Timer]) -> list[Slot]:
    numbers: dict[Timer | None, int] = {None: 0} | {timer: number for number, timer in enumerate(timers, 1)}
    return [
        Slot(timer.body.id, [[region.start, region.end] for region in timer.regions], numbers[timer.parent])
        for timer in timers
    ]


def _compute_entry(shader: Shader, editor: Editor, counting: Counting | None, timing: Timing | None) -> int:
    """A new entry point calls the old one, so that however a lane returns, it goes on to write out with the others."""
    with editor.function() as code:
        start = timing.read_clock(code) if timing else 0
        code.typed(Op.FunctionCall, editor.void, shader.main.id)
        if timing:
            timing.write_out(code, start, timing.read_clock(code))
        if counting:
            counting.write_out(code)
    return code.id


def _graphics_entry(
    shader: Shader,
    plan: Plan,
    editor: Editor,
    invocation: Invocation,
    lanes: Lanes,
    forced: ForcedWaits,
    counting: Counting | None,
    timing: Timing | None,
) -> int:
    """Likewise, but helper invocations write nothing, and a fragment writes out before it is discarded."""
    start = editor.private_of(editor.uvec2, editor.declare(Op.ConstantNull, editor.uvec2))
    with editor.function() as write_out:
        end = timing.read_clock(write_out) if timing else 0
        with (
            write_out.when(write_out.nonzero(write_out.load(invocation.is_real)))
            if invocation.is_real
            else nullcontext()
        ):
            if timing:
                timing.write_out(write_out, write_out.typed(Op.Load, editor.uvec2, start), end)
            if counting:
                counting.write_out(write_out)
    invocation.call_before_discards(write_out.id)

    with editor.function() as code:
        invocation.begin(code, lanes)
        if timing:
            code.store(start, timing.read_clock(code))
        code.call(shader.main.id)
        if timing:
            forced.wait_for(code, invocation.results(code))
        code.call(write_out.id)
        if plan.tests == "twice":
            code.do(Op.Kill)
            code.begin(shader.module.new_id())
    return code.id
