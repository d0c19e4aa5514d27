import io
import struct
from dataclasses import replace
from pathlib import Path

import pytest
from rich.cells import cell_len

from support.synthetic import ORIGIN, Synthetic, chain, text_of
from vkpulse.analysis.phase import Phase
from vkpulse.analysis.results import Shape
from vkpulse.analysis.shapes import shape_text
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.results import LabelNode
from vkpulse.features.profile.terminal import print_report
from vkpulse.text import duration, printable

MS = 1_000_000


def idle_program(*names):
    program = Synthetic(lanes=100_000)
    works = [program.work(name, MS * (index + 1)) for index, name in enumerate(names)]
    for index in range(20):
        program.submit(chain(*works), 12 * MS * index, timing="each" if index % 2 == 0 else None)
    return program


def test_report_leads_with_the_finding():
    finding = " ".join(text_of(idle_program("load", "blur_x")).split())
    assert finding.startswith(
        "After start-up, the GPU was idle about 75% of the time, mostly waiting for the CPU to submit "
        "(longest: 9.00 ms, before load). blur_x took about 67% of the kernel time, 2.00 ms each."
    )


@pytest.mark.parametrize("kernel", [None, "*"])
def test_report_fits_80_columns_whatever_the_names(kernel):
    text = text_of(idle_program("x" * 500, "幅" * 60, "mul_mat_vec_f32_f32_f32_subgroup_no_shmem"), kernel)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "mul_mat_vec_f32_f32_f32_subgroup_no_shmem" in text


def test_markup_and_escapes_in_names_stay_text():
    text = text_of(idle_program("[bold]a[/bold] :smile:", "\x1b[2Jb\n\u202e"))
    assert "[bold]a[/bold] :smile:" in text
    assert r"\x1b[2Jb\n\u202e" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_empty_label_has_a_row_that_says_so():
    report = analyse(idle_program("blur").trace())
    report.devices[0].labels.append(LabelNode("", 7, None, []))
    print_report(report, file := io.StringIO(), full=True)
    assert "(no name) - 7 -" in " ".join(file.getvalue().split())


def test_terminal_without_unicode_gets_plain_letters():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_report(analyse(idle_program("naïve").trace()), file, full=True)
    file.seek(0)
    text = file.read()
    assert r"na\xefve -> na\xefve" in text
    assert "1.00 us" in text


@pytest.mark.parametrize(
    ("nanoseconds", "text"),
    [(0, "0 ns"), (999, "999 ns"), (9996, "10.0 µs"), (999_600, "1.00 ms"), (41e6, "41.0 ms"), (7.2e12, "7200 s")],
)
def test_durations_have_three_digits(nanoseconds, text):
    assert duration(nanoseconds) == text


def test_stray_byte_of_a_file_name_is_spelled_out():
    assert printable("a\udcffb") == r"a\xffb"


def test_next_command_names_the_kernel_that_the_finding_does():
    program = Synthetic()
    program.submit(chain(program.work("solve", 9_000_000)), 1_000_000)
    for submit in (1, 2):
        program.submit(chain(program.work("read_back", 1000)), 50_000_000 * submit)
    print_report(analyse(program.trace()), text := io.StringIO(), Path("t.vkp"))
    assert "solve took" in " ".join(text.getvalue().split())
    assert text.getvalue().endswith(
        "More: vkpulse report t.vkp --all\nNext: vkpulse explain --select solve --keep k.vksnap -- APP\n"
    )


def test_recording_of_a_program_at_rest_says_so():
    program = Synthetic()
    program.work("draw", 1000)
    program.add("Counts", struct.pack("<IQ", program._kernels["draw"], 3), submits=3, batches=3, device=1)
    text = text_of(program)
    assert text.startswith("No GPU work ran while this was recorded.")
    assert "got no timestamps" not in text


def sentences(program, **options):
    return " ".join(text_of(program, **options).split())


def test_cost_is_a_part_of_the_time_that_was_recorded():
    program = Synthetic()
    program.add("Gap", begin=ORIGIN, end=ORIGIN + 900 * MS)
    program.add("Upkeep", cost=10 * MS)
    program.submit([program.work("k", 99 * MS)], 900 * MS, start=901 * MS, seen_after=0)
    assert "cost about 10.0 ms, 10.0% of the 100 ms that have detail" in sentences(program)


def test_gpu_that_did_work_is_not_idle_all_the_time():
    program = Synthetic()
    for index in range(5):
        program.submit([program.work("k", 1000)], index * MS)
    assert "the GPU was idle over 99% of the time" in sentences(program)


def test_empty_phase_does_not_speak_for_the_run():
    assert sentences(idle_program("blur"), start="10s").startswith("No GPU work ran in this phase.")


def test_finding_and_barriers_of_a_label_say_what_they_cover():
    report = analyse(idle_program("blur").trace())
    print_report(replace(report, phase=Phase(label="shadows")), file := io.StringIO(), full=True)
    assert file.getvalue().startswith("Inside shadows and after start-up, the GPU was")
    assert "Barriers anywhere in these submits: 20." in file.getvalue()


def test_gathered_shape_of_an_indirect_dispatch_reads_as_a_phrase():
    shape = Shape(None, None, {"rows": 96}, True, True, False, 1, None, None, 0)
    assert shape_text(shape) == "indirect, from rows=96"


@pytest.mark.parametrize(("first", "rule"), [("barriers", "evenly"), ("each", "in proportion to their times alone")])
def test_note_on_overlap_names_the_rule_that_was_used(first, rule):
    program = Synthetic()
    pair = [program.work("light", MS), program.work("heavy", 20 * MS)]
    for index in range(6):
        program.submit(pair, 30 * MS * index, timing=first if index < 2 else "barriers")
    assert f"divide the span {rule}." in sentences(program)


@pytest.mark.parametrize("kernel", [None, "k"])
def test_sampled_median_of_a_shape_is_marked(kernel):
    program = Synthetic()
    steps = chain(program.work("k", MS, groups=1), program.work("k", 3 * MS, groups=3))
    for index in range(10):
        program.submit(steps, 5 * MS * index, timing="each" if index < 4 else None)
    assert "3 groups 10 ~3.00 ms ~30.0 ms" in sentences(program, kernel=kernel)


def test_phase_without_a_sample_says_where_its_estimates_come_from():
    assert "estimated from the rest of the run" in sentences(idle_program("blur"), start="35ms", end="45ms")
