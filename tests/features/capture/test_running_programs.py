"""Captures from a program that is already running: here, or across a cable."""

import shutil
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import vkpulse
from features.capture.capturer import last_line, perform, submit_program
from support.running import DEADLINE_SECONDS
from target.live import finish, until
from vkpulse.features.capture.request import ProgramEndedError, Request
from vkpulse.features.capture.transfer import TransferError
from vkpulse.substitution.order import Order
from vkpulse.substitution.substitutes import Substitute
from vkpulse.target.keys import make_keys


@contextmanager
def busy(program, line):
    """Keeps the program submitting, and gives the list of its answers."""
    answers, stop = [], threading.Event()

    def drive():
        while not stop.wait(0.02):
            answers.append(perform(program, line))

    perform(program, line)
    with ThreadPoolExecutor() as pool:
        driving = pool.submit(drive)
        try:
            yield answers
        finally:
            stop.set()
            driving.result(DEADLINE_SECONDS)


def test_buffer_recorded_long_before_the_request_is_captured_twice(capturer):
    program = capturer.serve(capturer.runner.command("on-demand dispatches"))
    with busy(program, "50"):
        for _ in range(2):
            outcome = capturer.capture(f"--select heavy --connect {program.pid}")
            assert outcome.returncode == 0, outcome.stderr
            replay = capturer.replay()
            assert replay.work == "light:1 light:1 heavy:2"
            assert replay.pointed_at(outcome.stderr) == 2
            assert "vkCmdWriteTimestamp" not in replay.calls
            capturer.output.unlink()
    capturer.await_tidiness()
    assert "vkpulse" not in finish(program)


class SameShader:
    turns = trials_per_grid = 1

    def substitutes(self, kernel, _device):
        return [Substitute("original", kernel.code)]


def test_captured_submit_runs_the_programs_own_shader_and_the_next_is_replaced(capturer):
    program = capturer.serve(submit_program(), VKPULSE_LINES=1)
    perform(program, "other:1")
    selector = vkpulse.Selector("blur")
    with (
        ThreadPoolExecutor() as pool,
        closing(Order(capturer.endpoint, None, selector, 0, SameShader(), print)) as order,
        closing(Request(capturer.endpoint, None, "renderdoc", selector)) as request,
    ):

        def serve_until(condition):
            until(lambda: (order.step(0.02), request.step(0.02), condition())[-1])

        serve_until(lambda: order["request"] and request["request"])
        serve_until(pool.submit(perform, program, "blur:2").done)
        serve_until(lambda: request.file and order["executions"] == 1)
        assert order["trials_begun"] == 0
        captured = shutil.copy(request.file, capturer.output)

        serve_until(pool.submit(perform, program, "blur:3").done)
        serve_until(lambda: order["trials_ended"] == 1)
    replay = capturer.replay(captured)
    assert replay.work == "blur:2"
    assert not {"vkCmdFillBuffer", "vkCmdWriteTimestamp"} & set(replay.calls)


def test_program_that_exits_at_once_waits_for_the_transfer(capturer):
    capturer.serve(capturer.runner.command("single"), VKPULSE_WAIT=DEADLINE_SECONDS)
    outcome = capturer.capture(f"--select only --connect {capturer.endpoint} --wait {DEADLINE_SECONDS}")
    assert outcome.returncode == 0, outcome.stderr
    assert capturer.replay().work == "only:8"
    capturer.await_tidiness()


def test_count_of_a_killed_program_is_a_lower_bound(capturer):
    program = capturer.serve(submit_program(8))
    request = Request(capturer.endpoint, None, "renderdoc", vkpulse.Selector("blur", nth=1_000_000))
    with busy(program, "blur:1"):
        until(lambda: request.step(0.05) or request["executions"] > 1)
    program.kill()
    with pytest.raises(ProgramEndedError, match=r"'blur' ran at least \d+ times"):
        until(lambda: request.step(0.05))
    request.close()


def test_slower_than_times_the_kernel_and_then_restores_the_mode(capturer):
    program = capturer.serve(submit_program(8))
    with busy(program, "blur:20000"), vkpulse.connect(capturer.endpoint) as target:
        capture = target.capture(vkpulse.Selector("blur", slower_than=100_000), capturer.output)
        assert capture.slow > 100_000
        assert capture.execution >= 2
        assert target.watch(0.1).modes == ["auto", "each"]
        assert target._feed.timing == "auto"


def test_large_capture_crosses_the_network_and_a_failed_transfer_is_repeated(capturer, monkeypatch):
    monkeypatch.setattr("vkpulse.features.capture.transfer.PATIENCE", 10)
    make_keys(capturer.folder / "keys")
    endpoint, keys = f"tcp://{capturer.network.board.address}:7733", capturer.folder / "keys/controller"
    program = capturer.serve(submit_program(200), VKPULSE_LISTEN=endpoint, VKPULSE_KEYS=capturer.folder / "keys/target")
    with busy(program, "blur:3") as answers, capturer.network.pc.entered():
        is_cut = False

        def cut_halfway(received, size):
            nonlocal is_cut
            if received > size / 2 and not is_cut:
                before = len(answers)
                until(lambda: len(answers) > before + 2)  # the program runs on in the middle of the transfer
                capturer.network.cut()
                is_cut = True

        with vkpulse.connect(endpoint, keys) as target, pytest.raises(TransferError, match="connection was lost after"):
            target.capture("blur", capturer.output, progress=cut_halfway)
        assert capturer.files() == []
        (original,) = capturer.kept_by_program()
        size, checksum = original.stat().st_size, zlib.crc32(original.read_bytes())
        assert size > 200_000_000

        capturer.network.mend()
        outcome = capturer.capture(f"--again --connect {endpoint} --keys {keys} --wait {DEADLINE_SECONDS}")
        assert outcome.returncode == 0, outcome.stderr
        assert "of blur" in outcome.stderr
        assert zlib.crc32(capturer.output.read_bytes()) == checksum
        capturer.output.unlink()
        capturer.await_tidiness()


def test_damaged_piece_is_fetched_again(capturer, monkeypatch):
    program = capturer.serve(submit_program(2))
    pieces = []

    class Faulty:
        @staticmethod
        def crc32(data):
            pieces.append(data)
            return zlib.crc32(data) ^ (len(pieces) == 2)

    monkeypatch.setattr("vkpulse.features.capture.transfer.zlib", Faulty)
    with busy(program, "blur:3"), vkpulse.connect(capturer.endpoint) as target:
        target.capture("blur", capturer.output)
    assert capturer.output.read_bytes() == b"".join([pieces[0], *pieces[2:]])
    assert pieces[1] == pieces[2]


def test_program_goes_on_when_its_controller_stops_answering(capturer):
    program = capturer.serve(submit_program())
    perform(program, "blur:1")
    request = Request(capturer.endpoint, None, "renderdoc", vkpulse.Selector("blur"))
    try:
        until(lambda: request.step(0.05) or request.status)
        perform(program, "blur:2")
        with pytest.raises(vkpulse.VkpulseError, match="gave the request up"):
            until(lambda: request.step(0.05))
    finally:
        request.close()
    assert "vkpulse" not in finish(program)


def test_second_controller_is_told_that_the_program_is_busy(capturer):
    program = capturer.serve(submit_program())
    perform(program, "blur:1")
    first = Request(capturer.endpoint, None, "renderdoc", vkpulse.Selector("blur"))
    try:
        until(lambda: first.step(0.05) or first.status)
        with (
            vkpulse.connect(capturer.endpoint) as target,
            pytest.raises(vkpulse.VkpulseError, match="busy with another"),
        ):
            target.capture("blur", capturer.output, meanwhile=lambda: first.step(0))
    finally:
        first.close()


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ({"VKPULSE_CAPTURE": None}, "--select blur", "does not allow captures"),
        ({"VKPULSE_CAPTURE": "pix"}, "--select blur", "names no tool"),
        ({"ENABLE_VULKAN_RENDERDOC_CAPTURE": None}, "--select blur", "RenderDoc's layer is not loaded"),
        ({"VKPULSE_CAPTURE_FOLDER": "/nowhere"}, "--select blur", "cannot write to /nowhere"),
        ({}, "--select blub", "no kernel matches 'blub'. The nearest are: blur."),
        ({}, "--again", "keeps no capture"),
    ],
)
def test_refusal_names_its_cause_and_the_program_runs_on(capturer, variables, options, message):
    program = capturer.serve(submit_program(), **variables)
    with busy(program, "blur:1"):
        outcome = capturer.capture(f"{options} --connect {capturer.endpoint}")
    assert (outcome.returncode, capturer.files()) == (1, [])
    assert message in last_line(outcome)
    perform(program, "blur:1")


def test_layer_refuses_below_renderdoc_where_it_would_deadlock(capturer):
    manifests = capturer.folder / "config/vulkan/implicit_layer.d"
    manifests.mkdir(parents=True)
    shutil.copy(next(Path("/usr/share/vulkan/implicit_layer.d").glob("renderdoc*.json")), manifests)
    # Of two manifests with one name, some loaders take the later, so the system's must be out of sight.
    manifests.with_name("icd.d").symlink_to("/usr/share/vulkan/icd.d")
    above = {"XDG_CONFIG_HOME": str(capturer.folder / "config"), "XDG_DATA_DIRS": str(capturer.temporary)}
    program = capturer.serve(submit_program(), **above)
    with busy(program, "blur:1"):
        assert "is above vkpulse's" in last_line(capturer.capture(f"--select blur --connect {capturer.endpoint}"))
    launched = capturer.capture("--select only", "single", **above)
    assert "puts RenderDoc above vkpulse" in last_line(launched)
    assert not launched.stdout


def test_full_disk_is_named_and_the_program_runs_on(capturer):
    small = capturer.folder / "small"
    small.mkdir()
    mount = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=2m none {small} && exec "$@"', "sh"]
    if subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("cannot mount a small file system in a namespace of its own")
    program = capturer.serve([*mount, *submit_program(8)], VKPULSE_CAPTURE_FOLDER=small)
    with busy(program, "blur:1"):
        outcome = capturer.capture(f"--select blur --connect {capturer.endpoint}")
    assert f"the disk that holds {small}" in last_line(outcome)
    assert capturer.files() == []
    assert not list(Path(f"/proc/{program.pid}/root{small}").iterdir())
    perform(program, "blur:1")


def test_captured_submit_is_counted_but_not_timed(capturer):
    trace = capturer.folder / "trace.vkp"
    variables = {"VKPULSE_OUTPUT": trace, "VKPULSE_TIMING": "each", "VKPULSE_WAIT": DEADLINE_SECONDS}
    program = capturer.serve(capturer.runner.command("reuse 5"), **variables)
    with vkpulse.connect(capturer.endpoint) as target:
        target.capture(vkpulse.Selector("first", nth=3), capturer.output, timeout=DEADLINE_SECONDS)
    finish(program)
    report = vkpulse.analyse(vkpulse.open_trace(trace))
    assert [(kernel.count, kernel.timed) for kernel in report.devices[0].kernels] == [(5, 4), (5, 4)]
    assert any("A capture was taken" in notice for notice in report.notices)
