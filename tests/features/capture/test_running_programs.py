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
from features.capture.studio import actor, last_line, perform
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


def test_buffer_recorded_long_before_the_request_is_captured_twice(studio):
    program = studio.serve(studio.runner.command("on-demand dispatches"))
    with busy(program, "50"):
        for _ in range(2):
            outcome = studio.capture(f"--select heavy --connect {program.pid}")
            assert outcome.returncode == 0, outcome.stderr
            replay = studio.replay()
            assert replay.work == "light:1 light:1 heavy:2"
            assert replay.pointed_at(outcome.stderr) == 2
            assert "vkCmdWriteTimestamp" not in replay.calls
            studio.output.unlink()
    studio.await_tidiness()
    assert "vkpulse" not in finish(program)


class SameShader:
    turns = trials_per_grid = 1

    def substitutes(self, kernel, _device):
        return [Substitute("original", kernel.code)]


def test_captured_submit_runs_the_programs_own_shader_and_the_next_is_replaced(studio):
    program = studio.serve(actor(), VKPULSE_LINES=1)
    perform(program, "other:1")
    selector = vkpulse.Selector("blur")
    with (
        ThreadPoolExecutor() as pool,
        closing(Order(studio.endpoint, None, selector, 0, SameShader(), print)) as order,
        closing(Request(studio.endpoint, None, "renderdoc", selector)) as request,
    ):

        def serve_until(condition):
            until(lambda: (order.step(0.02), request.step(0.02), condition())[-1])

        serve_until(lambda: order["request"] and request["request"])
        serve_until(pool.submit(perform, program, "blur:2").done)
        serve_until(lambda: request.file and order["executions"] == 1)
        assert order["trials_begun"] == 0
        captured = shutil.copy(request.file, studio.output)

        serve_until(pool.submit(perform, program, "blur:3").done)
        serve_until(lambda: order["trials_ended"] == 1)
    replay = studio.replay(captured)
    assert replay.work == "blur:2"
    assert not {"vkCmdFillBuffer", "vkCmdWriteTimestamp"} & set(replay.calls)


def test_program_that_exits_at_once_waits_for_the_transfer(studio):
    studio.serve(studio.runner.command("single"), VKPULSE_WAIT=DEADLINE_SECONDS)
    outcome = studio.capture(f"--select only --connect {studio.endpoint} --wait {DEADLINE_SECONDS}")
    assert outcome.returncode == 0, outcome.stderr
    assert studio.replay().work == "only:8"
    studio.await_tidiness()


def test_count_of_a_killed_program_is_a_lower_bound(studio):
    program = studio.serve(actor(8))
    request = Request(studio.endpoint, None, "renderdoc", vkpulse.Selector("blur", nth=1_000_000))
    with busy(program, "blur:1"):
        until(lambda: request.step(0.05) or request["executions"] > 1)
    program.kill()
    with pytest.raises(ProgramEndedError, match=r"'blur' ran at least \d+ times"):
        until(lambda: request.step(0.05))
    request.close()


def test_slower_than_times_the_kernel_and_then_restores_the_mode(studio):
    program = studio.serve(actor(8))
    with busy(program, "blur:20000"), vkpulse.connect(studio.endpoint) as target:
        capture = target.capture(vkpulse.Selector("blur", slower_than=100_000), studio.output)
        assert capture.slow > 100_000
        assert capture.execution >= 2
        assert target.watch(0.1).modes == ["auto", "each"]
        assert target._feed.timing == "auto"


def test_large_capture_crosses_the_network_and_a_failed_transfer_is_repeated(studio, monkeypatch):
    monkeypatch.setattr("vkpulse.features.capture.transfer.PATIENCE", 10)
    make_keys(studio.folder / "keys")
    endpoint, keys = f"tcp://{studio.network.board.address}:7733", studio.folder / "keys/controller"
    program = studio.serve(actor(200), VKPULSE_LISTEN=endpoint, VKPULSE_KEYS=studio.folder / "keys/target")
    with busy(program, "blur:3") as answers, studio.network.desk.entered():
        is_cut = False

        def cut_halfway(received, size):
            nonlocal is_cut
            if received > size / 2 and not is_cut:
                before = len(answers)
                until(lambda: len(answers) > before + 2)  # the program runs on in the middle of the transfer
                studio.network.cut()
                is_cut = True

        with vkpulse.connect(endpoint, keys) as target, pytest.raises(TransferError, match="connection was lost after"):
            target.capture("blur", studio.output, progress=cut_halfway)
        assert studio.files() == []
        (original,) = studio.kept_by_program()
        size, checksum = original.stat().st_size, zlib.crc32(original.read_bytes())
        assert size > 200_000_000

        studio.network.mend()
        outcome = studio.capture(f"--again --connect {endpoint} --keys {keys} --wait {DEADLINE_SECONDS}")
        assert outcome.returncode == 0, outcome.stderr
        assert "of blur" in outcome.stderr
        assert zlib.crc32(studio.output.read_bytes()) == checksum
        studio.output.unlink()
        studio.await_tidiness()


def test_damaged_piece_is_fetched_again(studio, monkeypatch):
    program = studio.serve(actor(2))
    pieces = []

    class Faulty:
        @staticmethod
        def crc32(data):
            pieces.append(data)
            return zlib.crc32(data) ^ (len(pieces) == 2)

    monkeypatch.setattr("vkpulse.features.capture.transfer.zlib", Faulty)
    with busy(program, "blur:3"), vkpulse.connect(studio.endpoint) as target:
        target.capture("blur", studio.output)
    assert studio.output.read_bytes() == b"".join([pieces[0], *pieces[2:]])
    assert pieces[1] == pieces[2]


def test_program_goes_on_when_its_controller_stops_answering(studio):
    program = studio.serve(actor())
    perform(program, "blur:1")
    request = Request(studio.endpoint, None, "renderdoc", vkpulse.Selector("blur"))
    try:
        until(lambda: request.step(0.05) or request.status)
        perform(program, "blur:2")
        with pytest.raises(vkpulse.VkpulseError, match="gave the request up"):
            until(lambda: request.step(0.05))
    finally:
        request.close()
    assert "vkpulse" not in finish(program)


def test_second_controller_is_told_that_the_program_is_busy(studio):
    program = studio.serve(actor())
    perform(program, "blur:1")
    first = Request(studio.endpoint, None, "renderdoc", vkpulse.Selector("blur"))
    try:
        until(lambda: first.step(0.05) or first.status)
        with vkpulse.connect(studio.endpoint) as target, pytest.raises(vkpulse.VkpulseError, match="busy with another"):
            target.capture("blur", studio.output, meanwhile=lambda: first.step(0))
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
def test_refusal_names_its_cause_and_the_program_runs_on(studio, variables, options, message):
    program = studio.serve(actor(), **variables)
    with busy(program, "blur:1"):
        outcome = studio.capture(f"{options} --connect {studio.endpoint}")
    assert (outcome.returncode, studio.files()) == (1, [])
    assert message in last_line(outcome)
    perform(program, "blur:1")


def test_layer_refuses_below_renderdoc_where_it_would_deadlock(studio):
    manifests = studio.folder / "config/vulkan/implicit_layer.d"
    manifests.mkdir(parents=True)
    shutil.copy(next(Path("/usr/share/vulkan/implicit_layer.d").glob("renderdoc*.json")), manifests)
    # Of two manifests with one name, some loaders take the later, so the system's must be out of sight.
    manifests.with_name("icd.d").symlink_to("/usr/share/vulkan/icd.d")
    above = {"XDG_CONFIG_HOME": str(studio.folder / "config"), "XDG_DATA_DIRS": str(studio.temporary)}
    program = studio.serve(actor(), **above)
    with busy(program, "blur:1"):
        assert "is above vkpulse's" in last_line(studio.capture(f"--select blur --connect {studio.endpoint}"))
    launched = studio.capture("--select only", "single", **above)
    assert "puts RenderDoc above vkpulse" in last_line(launched)
    assert not launched.stdout


def test_full_disk_is_named_and_the_program_runs_on(studio):
    small = studio.folder / "small"
    small.mkdir()
    mount = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=2m none {small} && exec "$@"', "sh"]
    if subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("cannot mount a small file system in a namespace of its own")
    program = studio.serve([*mount, *actor(8)], VKPULSE_CAPTURE_FOLDER=small)
    with busy(program, "blur:1"):
        outcome = studio.capture(f"--select blur --connect {studio.endpoint}")
    assert f"the disk that holds {small}" in last_line(outcome)
    assert studio.files() == []
    assert not list(Path(f"/proc/{program.pid}/root{small}").iterdir())
    perform(program, "blur:1")


def test_captured_submit_is_counted_but_not_timed(studio):
    trace = studio.folder / "trace.vkp"
    variables = {"VKPULSE_OUTPUT": trace, "VKPULSE_TIMING": "each", "VKPULSE_WAIT": DEADLINE_SECONDS}
    program = studio.serve(studio.runner.command("reuse 5"), **variables)
    with vkpulse.connect(studio.endpoint) as target:
        target.capture(vkpulse.Selector("first", nth=3), studio.output, timeout=DEADLINE_SECONDS)
    finish(program)
    report = vkpulse.analyse(vkpulse.open_trace(trace))
    assert [(kernel.count, kernel.timed) for kernel in report.devices[0].kernels] == [(5, 4), (5, 4)]
    assert any("A capture was taken" in notice for notice in report.notices)
