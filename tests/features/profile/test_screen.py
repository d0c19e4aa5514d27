"""The default report: one screen, of one period, with advice only where it applies."""

import io
import random
import shlex
import subprocess
from pathlib import Path

import pytest

from features.frames.synthetic import Window
from support.screen import check_screen
from support.synthetic import BARRIER, ORIGIN, Synthetic, chain, report_of, screen_of, text_of
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.terminal import print_report
from vkpulse.render.page import Row, table_lines

US, MS = 1000, 1_000_000
LONG = "mul_mat_vec_f32_f32_f32_subgroup_no_shmem"


def words(text):
    return " ".join(text.split())


def compiled(program, name, at, takes):
    program.add("Compile", time=ORIGIN + at, duration=takes, kernel=program._kernels[name], device=1, pipelines=1)


def random_program(seed):
    pick = random.Random(seed)
    program = Synthetic(lanes=pick.choice([0, 100_000]), cpu=pick.random() < 0.3)
    names = [pick.choice(["blur", LONG, "weight bias"]) + f"_{index}" for index in range(pick.choice([1, 3, 25]))]
    scale = pick.choice([US, 100 * US])
    works = [
        program.work(name, pick.randint(2, 50) * scale, groups=groups)
        for name in names
        for groups in pick.sample([1, 64, 4096], pick.randint(1, 2))
    ]
    for index in range(pick.choice([0, 0, 30])):
        compiled(program, names[0], index * 2 * MS, MS)
    arrange = pick.choice([lambda own: chain(*own), lambda own: [*own[::2], BARRIER, *own[1::2]]])
    pause, sampled, now = pick.choice([10 * US, 30 * scale, 20 * MS]), pick.random() < 0.5, 100 * MS
    for index in range(pick.choice([1, 2, 40])):
        slower = pick.choice([1, 200]) if index == 0 else pick.uniform(1, 1.5)
        timing = pick.choice(["each", "barriers", "whole", None]) if sampled and index > 2 else "each"
        now = program.submit(arrange(works), now + pause, timing=timing, speed=1 / slower, stamp=100, barrier=300)
    return program


@pytest.mark.parametrize("seed", range(40))
def test_every_figure_in_a_sentence_is_in_a_table_and_the_tables_add_up(seed, monkeypatch):
    width = (80, 100)[seed % 2]
    monkeypatch.setenv("COLUMNS", str(width))
    assert "Kernel" in check_screen(screen_of(random_program(seed)), width)


@pytest.mark.parametrize(("cpu", "gpu", "serial"), [(40, 4, False), (4, 40, False), (15, 25, True)])
def test_frames_and_kernels_cover_the_same_time(cpu, gpu, serial):
    tables = check_screen(screen_of(Window().frames(30, cpu=cpu * MS, gpu=gpu * MS, serial=serial)))
    (kernel,) = tables["Kernel"].values()
    assert kernel["mean"] == tables["Each frame"]["GPU busy"]["mean"]


def test_the_check_notices_a_headline_that_the_table_does_not_bear_out():
    with pytest.raises(AssertionError, match="82% is in no table"):
        check_screen(screen_of(slow_start()).replace("took 75%", "took 82%"))


def slow_start(*, cpu=False):
    program = Synthetic(cpu=cpu)
    light, heavy = program.work("light", MS), program.work("heavy", 3 * MS)
    now = program.submit(chain(light._replace(takes=500 * MS), heavy), 0)
    for _ in range(10):
        now = program.submit(chain(light, heavy), now, start=now)
    return program


def test_headline_and_table_both_leave_start_up_out_and_say_so():
    text = words(screen_of(slow_start()))
    assert "heavy took 75% of the kernel time, 3.00 ms each." in text
    assert "Dummy GPU: the 40.0 ms after start-up." in text
    assert "heavy 75.0% 10 3.00 ms 30.0 ms light 25.0% 10 1.00 ms 10.0 ms" in text
    assert report_of(slow_start())["named"]["heavy"]["count"] == 11
    assert "the whole run" in text_of(slow_start())


def test_only_a_driver_that_compiles_in_first_executions_is_said_to():
    assert "1. 499 ms Start sooner: this driver compiles" in words(screen_of(slow_start(cpu=True)))
    assert "Start sooner" not in screen_of(slow_start())


def submitting(*, sees_after, pause):
    program = Synthetic()
    work, now = program.work("k", 20 * US), 0
    for _ in range(100):
        now = program.submit([work], now + pause, seen_after=sees_after)
    return words(screen_of(program))


def test_waiting_less_often_is_advised_only_where_waits_keep_the_gpu_idle():
    assert "wait less often" in submitting(sees_after=100 * US, pause=101 * US).partition("2. ")[0]
    assert "wait less often" not in submitting(sees_after=600 * US, pause=100 * US)
    busy_elsewhere = submitting(sees_after=5 * US, pause=MS)
    assert "wait less often" not in busy_elsewhere
    assert "Submit sooner" in busy_elsewhere


@pytest.mark.parametrize("times", [2, 30])
def test_a_pipeline_that_is_built_again_and_again_is_told(times):
    program = Synthetic()
    work = program.work("blur", MS)
    for index in range(times):
        compiled(program, "blur", index * 3 * MS, 2 * MS)
    program.submit([work], 100 * MS)
    told = "1. 58.0 ms The program builds the same pipeline for blur 30 times." in words(screen_of(program))
    assert told == (times == 30)
    assert (
        report_of(program)["device"]["pipelines"]["repeated"]
        == [{"name": "blur", "count": 30, "time_ns": 60 * MS, "wasted_ns": 58 * MS}] * told
    )


def test_warnings_are_never_cut():
    program = random_program(3)
    program.add("Gap", begin=ORIGIN, end=ORIGIN + MS)
    program.submit([program.work("late", MS)], 10**11, timing=None, seen_after=None)
    warnings = report_of(program)["warnings"]
    assert warnings
    assert [each for each in warnings if each not in words(screen_of(program))] == []


@pytest.mark.parametrize("program", [["./app", "--size", "a b", "$(x)"], ["./app", *["--option=" + "x" * 30] * 2]])
def test_next_command_has_the_program_and_can_be_pasted(program):
    print_report(analyse(slow_start().trace()), text := io.StringIO(), Path("t.vkp"), program=program)
    check_screen(text.getvalue())
    command = text.getvalue().partition("Next: ")[2]
    echoed = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True, check=True)
    assert echoed.stdout.splitlines() == [*shlex.split("vkpulse explain --select heavy --keep k.vksnap --"), *program]


def test_a_program_that_cannot_be_pasted_is_left_to_the_user():
    print_report(analyse(slow_start().trace()), text := io.StringIO(), program=["./app", "\x1b[2J"])
    assert text.getvalue().endswith("Next: vkpulse explain --select heavy --keep k.vksnap -- APP\n")


def test_long_names_break_between_words_and_leave_the_columns_alone():
    def lines(names, **options):
        rows = [Row(name, ["1"]) for name in names]
        return [line.plain for line in table_lines(Row("Kernel", ["count"]), rows, 30, **options)[1:]]

    assert lines([LONG]) == ["mul_mat_vec_f32_f32_f32_     1", "  subgroup_no_shmem"]
    assert lines([LONG], shorten=True) == ["mul_mat_vec_…no_shmem        1"]
    assert len(lines([LONG, LONG.replace("subgroup", "workgroup")], shorten=True)) == 4
