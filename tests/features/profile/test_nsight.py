import json
import os
import subprocess
import sys

import pytest

from support.synthetic import ORIGIN, Synthetic, text_of
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.nsight import NVIDIA, nsight_command
from vkpulse.features.profile.results import NsightTarget
from vkpulse.trace import read_trace
from vkpulse.trace.tables import Process

MS = 1_000_000


def program_of(*submits, queues=1, vendor=NVIDIA):
    """One submit a millisecond, each of the named kernel, on the queues in turn."""
    program = Synthetic(queues=queues, vendor=vendor)
    works = {name: program.work(name, 1000) for name in dict.fromkeys(submits)}
    for index, name in enumerate(submits):
        program.submit([works[name]], (index + 1) * MS, queue=index % queues)
    return program


def command_in(text):
    (line,) = (line for line in text.splitlines() if line.startswith("ngfx "))
    return line


def test_command_skips_the_submits_before_the_kernels_second_one_on_all_queues():
    text = text_of(program_of("upload", "blur", "upload", "blur", "blur", queues=2), "blur")
    assert command_in(text).endswith("--start-after-submits 3 --limit-to-submits 1")
    assert "submit 4 of process 42)" in text


def test_kernel_that_runs_once_is_traced_in_its_first_submit():
    text = text_of(program_of("only", "other"), "only")
    assert "--start-after-submits 0 " in command_in(text)
    assert "holds its first execution" in " ".join(text.split())


def test_phase_picks_the_submit_but_the_count_starts_with_the_process():
    assert "--start-after-submits 5 " in command_in(text_of(program_of(*["blur"] * 8), "blur", start="5.5ms"))


def test_calls_are_counted_and_not_batches():
    program = program_of("blur")
    for serial in (1001, 1002):
        program.add("Submit", time=ORIGIN + MS, queue=10, serial=serial)
    program.submit([program.work("late", 1000)], 5 * MS)
    assert "--start-after-submits 1 " in command_in(text_of(program, "late"))


def test_submits_of_other_processes_are_not_counted():
    trace = read_trace(program_of(*["other"] * 9).to_bytes() + program_of("upload", "upload", "blur").to_bytes())
    (kernel,) = analyse(trace, kernel="blur").devices[0].kernels
    assert kernel.nsight.submits_before == 2
    assert kernel.nsight.process is trace.processes[1]


def test_other_vendors_get_no_command():
    assert "Nsight" not in text_of(program_of("blur", vendor=0x1002), "blur")


def test_trace_with_missing_submits_gives_no_number():
    program = program_of("blur", "blur")
    program.add("Gap", begin=ORIGIN, end=ORIGIN + 1000, dropped=3)
    text = text_of(program, "blur")
    assert "ngfx" not in text
    assert "every submit must be known" in text


@pytest.mark.parametrize(
    ("command", "executable", "arguments"),
    [
        (("./my app", "-n", "3"), "{folder}/my app", "-n 3"),
        (("ngfx", "two words", "$(touch hacked)", ""), "{folder}/ngfx", '"two words" "$(touch hacked)" ""'),
        (("/bin/ré", "it's\n\x1b[2J"), "/bin/ré", '"it\'s\n\x1b[2J"'),
    ],
)
def test_pasted_command_passes_the_programs_words_on_as_text(tmp_path, command, executable, arguments):
    stand_in = tmp_path / "ngfx"
    stand_in.write_text(f"#!{sys.executable}\nimport json, sys; print(json.dumps(sys.argv[1:]))")
    stand_in.chmod(0o755)
    line = nsight_command(NsightTarget(Process(1, command, 0), 7, is_first_execution=False, several_threads=False))
    assert line.isascii()
    assert line.isprintable()
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONUTF8": "1"}
    words = json.loads(subprocess.check_output(["bash", "-c", line], cwd=tmp_path, env=environment))
    assert words[:4] == ["--activity", "GPU Trace Profiler", "--exe", executable.format(folder=tmp_path)]
    assert f"--args={arguments}" in words
