"""The shell script for boards without Vulkan, and the verdict from its output."""

import codecs
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from cli.shell import error_line
from support.programs import ROOT
from target.live import until
from vkpulse.errors import VkpulseError
from vkpulse.features.board.samples import open_board_samples
from vkpulse.features.board.text import board_json
from vkpulse.features.board.verdict import judge_board

SCRIPT = ROOT / "board/vkpulse-sample"
CLK = "gpu0 mc clock: 528000000 HZ.\ngpu0 sh clock: 594000000 HZ.\ngpu8 mc clock: 264000000 HZ.\n"
NAME_THREAD = "import ctypes, threading, time\nname = lambda text: ctypes.CDLL(None).prctl(15, text)\n"
SPINS = (
    "def spin():\n name(b'a) R (b\\n|c'); print(flush=True)\n while True: pass\nthreading.Thread(target=spin).start()"
)
WAITS = "name(b'%s'); print(flush=True)\nwhile True: time.sleep(0.04)"


def idle_file(on, total, old=False):
    """As galcore prints it. Older versions cover only the time since the last read."""
    times = {"On": on, "Off": (total - on) // 2, "Idle": 0, "Suspend": total - on - (total - on) // 2}
    if old:
        times = {"Start": 5_000_000_000, "End": 5_000_000_000 + total} | times
    return "".join(f"{name + ':':<9}{time if old else format(time, '27,')} ns\n" for name, time in times.items())


@contextmanager
def galcore(folder, share):
    """Like the driver, it makes the text at the moment of each read."""
    path, stopping = folder / "idle", threading.Event()

    def serve():
        while not stopping.is_set():
            with suppress(BrokenPipeError), path.open("w") as reader:
                os.mkfifo(folder / "next")
                (folder / "next").replace(path)
                now = time.monotonic_ns()
                reader.write(idle_file(round(share * now), now))

    os.mkfifo(path)
    (folder / "clk").write_text(CLK)
    (server := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield
    finally:
        stopping.set()
        while server.is_alive():
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
            server.join(0.01)


@contextmanager
def planted(code):
    with subprocess.Popen([sys.executable, "-c", NAME_THREAD + code], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture(params=["dash", "busybox"])
def board(request, shell):
    """Runs the script. Under busybox, no other program is on the PATH."""
    if not (program := shutil.which(request.param)):
        pytest.skip(f"there is no {request.param}; tools/setup installs it")
    if request.param == "dash":
        return lambda *arguments: shell.run(program, SCRIPT, *map(str, arguments))
    for applet in ("ash", "sleep", "tr"):
        (shell.temporary / applet).symlink_to(program)
    path = {"PATH": str(shell.temporary)}
    return lambda *arguments: shell.run(shell.temporary / "ash", SCRIPT, *map(str, arguments), env=path)


def judged(folder, content):
    (folder / "app.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    samples = open_board_samples(folder / "app.txt")
    return samples and board_json(judge_board(samples))


@pytest.mark.quiet
@pytest.mark.parametrize(("bound", "gpu_share"), [("cpu", 0.09), ("gpu", 0.97)])
def test_planted_bottleneck_is_found(board, shell, bound, gpu_share):
    name = f"ui-{os.urandom(4).hex()}-is-long"
    with planted(SPINS if bound == "cpu" else WAITS % name) as program, galcore(shell.folder, gpu_share):

        def is_found():
            result = board("-d", 1, "-i", 0.5, "-g", shell.folder, program.pid if bound == "cpu" else name)
            assert (result.returncode, result.stderr) == (0, "")
            report = judged(shell.folder, result.stdout)
            return report["complete"] and report["samples"]["finding"] == bound

        # A virtual machine's host may take the core away for so long that the samples show it.
        until(is_found)
    report = shell.report("app.txt")
    assert report["frames"] == {"count": None, "fps": None, "bound": bound, "gpu_utilization": pytest.approx(gpu_share)}
    assert report["samples"]["gpu_clock_hz"] == 528_000_000
    assert report["samples"]["threads"][0]["name"] == ("a) R (b |c" if bound == "cpu" else name[:15])
    assert shell.vkpulse("report", "app.txt").stdout.startswith(f"Limited by the {bound.upper()}: ")
    assert "no kernels" in error_line(shell.vkpulse("report", "app.txt", "--kernel", "blur"), status=2)


@pytest.mark.parametrize("ending", ["program", "interrupt"])
def test_piped_into_a_shell_it_ends_early_with_a_whole_file(shell, ending):
    with planted(WAITS % "ui") as program, SCRIPT.open() as script:
        command = ["sh", "-s", "--", "-d", "1000", "-i", "0.1", "-g", shell.folder, str(program.pid)]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, stdin=script, text=True, **pipes) as sampler:
            output = ""
            while output.count("\nsampled ") < 3 and (line := sampler.stdout.readline()):
                output += line
            program.kill() if ending == "program" else sampler.send_signal(signal.SIGTERM)
            output += sampler.stdout.read()
            assert "only the CPU is sampled" in sampler.stderr.read()
    assert sampler.returncode == 0
    assert output.endswith("\nend\n")
    assert judged(shell.folder, output)["samples"]["gpu_basis"] == "unread"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "usage"),
        (["-d", "ten", "app"], 2, "usage"),
        (["-i", "0.0", "app"], 2, "usage"),
        (["no-such-program"], 1, "no process is named"),
        ([99_999_999], 1, "there is no process"),
    ],
)
def test_wrong_use_gets_one_line(board, arguments, status, words):
    result = board(*arguments)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (status, "")
    assert words in line


def written(*steps, old=False, settings="", waiting=0.0, scheduler=True):
    """Each step is a second, with the shares of the GUI thread, the render thread and the GPU."""

    def stat(thread, name, seconds):
        return f"{thread} ({name}) S 1 1 1 0 -1 4194304 9 0 0 0 {round(100 * seconds)} 0" + " 0" * 37

    text = f"vkpulse-samples 1\ncommand ./dash -platform eglfs\nticks 100\n{settings}"
    for second in range(len(steps) + 1):
        gui, render, gpu = (1 + sum(step[part] or 0 for step in steps[:second]) for part in range(3))
        text += f"sample {100 + second}.08\nprocess {stat(7, 'dash', gui + render)}\n"
        if steps[0][2] is not None:
            on, total = (steps[max(second - 1, 0)][2], 1) if old else (gpu, second + 1)
            text += "".join(f"idle {line}\n" for line in idle_file(round(on * 1e9), total * 10**9, old).splitlines())
        for thread, name, seconds, waits in ((7, "dash", gui, waiting * second), (8, "QSGRenderThread", render, 0)):
            schedule = f"{round(seconds * 1e9)} {round(waits * 1e9)} 5" if scheduler else "-"
            text += f"thread {schedule} | {stat(thread, name, seconds)}\n"
        text += f"sampled {100 + second}.08\n"
    return text + "end\n"


@pytest.mark.parametrize("old", [False, True], ids=["new galcore", "old galcore"])
@pytest.mark.parametrize(
    ("step", "options", "finding", "gpu"),
    [
        ((0.95, 0.04, 0.09), {}, "cpu", 0.09),
        ((0.95, 0.04, 0.09), {"scheduler": False}, "cpu", 0.09),
        ((0.45, 0.45, 0.1), {}, "cpu", 0.1),
        ((0.4, 0.02, 0.1), {"waiting": 0.55}, "cpu", 0.1),
        ((0.05, 0.1, 0.96), {}, "gpu", 0.96),
        ((0.05, 0.95, 0.96), {}, "both", 0.96),
        ((0.05, 0.25, 0.68), {}, "gpu_in_turns", 0.68),
        ((0.1, 0.55, 0.3), {}, "cpu_in_turns", 0.3),
        ((0.1, 0.1, 0.3), {}, "neither", 0.3),
        ((0.01, 0.0, 0.01), {}, "idle", 0.01),
        ((0.0, 0.0, 0.95), {}, "idle", 0.95),
        ((0.95, 0.04, None), {}, "cpu", None),
        ((0.01, 0.01, None), {}, "not_cpu", None),
        ((0.1, 0.1, 1), {"settings": "power-management 1\n"}, "gpu", 1),
        ((0.1, 0.1, 1), {"settings": "power-management 0\n"}, "not_cpu", None),
        ((0.95, 0.1, 1), {}, "cpu", None),
    ],
)
def test_verdict(tmp_path, old, step, options, finding, gpu):
    report = judged(tmp_path, written(*[step] * 5, old=old, **options))
    assert (report["samples"]["finding"], report["complete"]) == (finding, True)
    assert report["frames"]["gpu_utilization"] == (gpu and pytest.approx(gpu))


def test_seconds_in_which_nothing_moves_are_left_out(tmp_path):
    samples = judged(tmp_path, written(*[(0, 0, 0)] * 7, *[(0.05, 0.05, 0.95)] * 3))["samples"]
    assert (samples["finding"], samples["paused_ns"]) == ("gpu", 7 * 10**9)


GPU_BOUND = written(*[(0.05, 0.1, 0.96)] * 10)


@pytest.mark.parametrize(
    "copy",
    [
        GPU_BOUND.replace("\n", "\r\n"),
        GPU_BOUND.replace("\n", "\r\r\n"),
        codecs.BOM_UTF8 + GPU_BOUND.encode(),
        GPU_BOUND.replace("\n", "\r\n").encode("utf-16"),
        "\0" + GPU_BOUND,
        f"root@imx6q:~# ./vkpulse-sample dash\n{GPU_BOUND}root@imx6q:~# ",
    ],
    ids=["CRLF", "CRLF twice", "BOM", "UTF-16", "NUL at power-up", "console log"],
)
def test_copy_reads_as_the_original(tmp_path, copy):
    assert judged(tmp_path, copy) == judged(tmp_path, GPU_BOUND)


@pytest.mark.parametrize(
    ("copy", "warning"),
    [
        (GPU_BOUND[: len(GPU_BOUND) // 2], "cut off"),
        (GPU_BOUND.replace("sample 103.08\n", "sample 103.08\n[ 103.1] usb 1-1: new device\n"), "Skipped 1 line"),
        (GPU_BOUND.replace("sampled 103.08\nsample 104.08\n", ""), "Skipped 1 line"),
        (GPU_BOUND.replace("4,840,000,000", "4,840,00,000"), "cannot be right"),
        (GPU_BOUND.replace("thread 1500000000 0 5 | 8", "thread 91500000000 0 5 | 8"), "cannot be right"),
        (GPU_BOUND + written((0.95, 0, 0)), "several runs"),
    ],
    ids=["cut", "kernel message", "lost lines", "lost digit", "added digit", "two runs"],
)
def test_damage_is_named_and_leaves_the_verdict(tmp_path, copy, warning):
    report = judged(tmp_path, copy)
    assert (report["frames"]["bound"], report["frames"]["gpu_utilization"]) == ("gpu", pytest.approx(0.96))
    assert warning in " ".join(report["warnings"])


def test_galcore_file_that_makes_no_sense_gives_no_gpu_verdict(tmp_path):
    report = judged(tmp_path, GPU_BOUND.replace("Suspend:", "Asleep:"))
    assert (report["frames"]["bound"], report["samples"]["gpu_basis"]) == (None, "unreadable")


@pytest.mark.parametrize("copy", [GPU_BOUND[:400], GPU_BOUND.replace("samples 1", "samples 2")])
def test_useless_file_gets_one_line(shell, copy):
    (shell.folder / "app.txt").write_text(copy)
    assert "vkpulse-sample" in error_line(shell.vkpulse("report", "app.txt"))


def test_random_damage_never_crashes_or_turns_the_verdict_round(tmp_path):
    chance = random.Random(1)
    for _ in range(300):
        data = bytearray(GPU_BOUND.encode())
        for _ in range(chance.randrange(1, 6)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 1, 30, 300])] = chance.choice([b"", b"9", chance.randbytes(3)])
        with suppress(VkpulseError):
            report = judged(tmp_path, bytes(data))
            json.dumps(report, allow_nan=False)
            assert report is None or report["frames"]["bound"] != "cpu"


def test_it_has_help_and_takes_seconds_as_vkpulse_does(board):
    assert (board("--help").returncode, "Default: 10" in board("-h").stdout) == (0, True)
    assert "there is no process" in board("-d", "10s", "-i", "0.5s", 99_999_999).stderr
