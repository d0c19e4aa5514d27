import io
import struct
from pathlib import Path

import pytest
from rich.cells import cell_len

from support.synthetic import Synthetic, chain, text_of
from vkpulse.analysis import analyse
from vkpulse.analysis.results import LabelNode
from vkpulse.reports.terminal import print_report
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
    print_report(report, file := io.StringIO())
    assert "(no name) - 7 -" in " ".join(file.getvalue().split())


def test_terminal_without_unicode_gets_plain_letters():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_report(analyse(idle_program("naïve").trace()), file)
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
    assert text.getvalue().endswith("Next: vkpulse report t.vkp --kernel solve\n")


def test_recording_of_a_program_at_rest_says_so():
    program = Synthetic()
    program.work("draw", 1000)
    program.add("Counts", struct.pack("<IQ", program._kernels["draw"], 3), submits=3, batches=3, device=1)
    text = text_of(program)
    assert text.startswith("No GPU work ran while this was recorded.")
    assert "got no timestamps" not in text
