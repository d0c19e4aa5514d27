"""Random programs, held against their model. `tools/benchmark generated` runs many more."""

import pytest

from support.generated.generator import PROGRAMS_PER_PROCESS, generate, generate_process
from support.generated.model import Work
from support.generated.setting import Setting, draw_setting
from support.generated.trial import fit_for_validation, run_bare, run_profiled, unexcused_messages

SETTINGS = {
    "each": Setting(timing="each", rendering="dynamic"),
    "barriers": Setting(timing="barriers", rendering="classic", geometry=True, ending="vanish"),
    "sampled": Setting(queues=3, rendering="dynamic", budget=100, controller="early"),
    "switching": Setting(queues=2, timing="each", switches=True, controller="late"),
    "lines": Setting(queues=2, controller="lines"),
    "1.0": Setting(device="1.0", queues=2, rendering="classic", switches=True, gates=False),
    "transfer": Setting(device="transfer", queues=2, timing="each"),
    "draws": Setting(queues=2, rendering="dynamic", budget=100, switches=True, draws=True),
}


@pytest.mark.parametrize("seed", range(0, 30 * PROGRAMS_PER_PROCESS, PROGRAMS_PER_PROCESS))
def test_programs_do_what_the_model_says(runner, seed):
    setting = draw_setting(seed)
    run_profiled(runner, generate_process(seed, setting), runner.new_trace())


@pytest.mark.parametrize("name", SETTINGS)
def test_programs_are_valid_with_and_without_the_layer(runner, name):
    if not runner.driver.has_validation:
        pytest.skip("the Khronos validation layer is not installed")
    programs = generate_process(1000 * list(SETTINGS).index(name), fit_for_validation(runner, SETTINGS[name]))
    run_bare(runner, programs, validate=True)
    run_profiled(runner, programs, runner.new_trace(), validate=True)


@pytest.mark.parametrize(
    ("commands", "setting", "is_excused"),
    [
        ("vkCmdDispatch vkCmdDispatchIndirect", Setting(queues=2), True),
        ("vkCmdDispatch vkCmdDispatch", Setting(), False),
        ("vkCmdFillBuffer vkCmdFillBuffer", Setting(queues=2), False),
        ("vkCmdFillBuffer vkCmdCopyBuffer", SETTINGS["lines"], True),
        ("vkCmdFillBuffer vkCmdDispatch", SETTINGS["lines"], False),
    ],
)
def test_only_the_known_races_are_excused(commands, setting, is_excused):
    output = f"Validation Error: [ SYNC-HAZARD-WRITE-RACING-WRITE ] {commands}\nValidation Warning: [ other ]\n"
    assert unexcused_messages(output, setting) == ["SYNC-HAZARD-WRITE-RACING-WRITE"] * (not is_excused) + ["other"]


def test_a_seed_always_gives_the_same_program():
    assert generate(7, Setting()).script == generate(7, Setting()).script != generate(8, Setting()).script


def test_an_output_that_lacks_some_dispatches_is_noticed(system_runner):
    programs = generate_process(0, Setting())
    for program in programs:
        program.lines = [line for line in program.lines if " dispatch-indirectly " not in line]
    with pytest.raises(AssertionError, match=r"output of program \d differs"):
        run_bare(system_runner, programs)


def test_work_that_the_trace_lacks_is_noticed(system_runner):
    programs = generate_process(0, Setting())
    programs[2].batches[0][0].works.append(Work("fill buffer", amount=4))
    with pytest.raises(AssertionError, match="the work of batch"):
        run_profiled(system_runner, programs, system_runner.new_trace())


def test_work_in_another_order_is_noticed(system_runner):
    programs = generate_process(0, Setting(timing="each"))
    for program in programs:
        for batch in program.batches[0]:
            batch.works.reverse()
    with pytest.raises(AssertionError, match="was timed as"):
        run_profiled(system_runner, programs, system_runner.new_trace())
