"""A board across a network, watched from a PC with keys while its cable is cut and mended."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.boards import Board
from support.network import Network, private_network
from support.running import DEADLINE_SECONDS, Outcome, Profile, vkpulse
from vkpulse.target.feed import Feed

SAMPLED, SWITCHED, WHILE_CUT, MENDED = 5, 20, 30, 7
SUBMITS = (SAMPLED, SWITCHED, WHILE_CUT, MENDED)


@pytest.fixture
def network() -> Iterator[Network]:
    with private_network() as network:
        yield network


@pytest.mark.parametrize(
    ("architecture", "work", "in_a_submit"),
    [("aarch64", "dispatches", {"light": 2, "heavy": 1}), ("armhf", "fills", {"fill buffer": 1})],
    ids=["aarch64", "armhf"],
)
def test_controllers_switch_timing_and_keep_exact_counts_across_a_cut_link(
    request: pytest.FixtureRequest,
    network: Network,
    tmp_path: Path,
    architecture: str,
    work: str,
    in_a_submit: dict[str, int],
) -> None:
    board: Board = request.getfixturevalue(architecture)
    assert vkpulse("keys", tmp_path / "keys").status == 0
    endpoint, keys = f"tcp://{network.board.address}:7733", tmp_path / "keys" / "controller"
    scenario = f"on-demand {work}"
    settings = {"VKPULSE": "1", "VKPULSE_TIMING": "barriers", "VKPULSE_KEYS": tmp_path / "keys" / "target"}
    program_log, recorder_log = tmp_path / "program.log", tmp_path / "recorder.log"
    record = ["record", "--connect", endpoint, "--keys", keys, "-o", tmp_path / "recorded.vkp"]

    with (
        network.pc.entered(),
        Feed(endpoint, keys) as feed,
        _started([sys.executable, "-m", "vkpulse", *record], recorder_log) as recorder,
        _started(
            network.board.command(board.command(scenario, VKPULSE_LISTEN=endpoint, **settings)), program_log
        ) as program,
    ):

        def until(condition: Callable[[], object]) -> None:
            deadline = time.monotonic() + DEADLINE_SECONDS
            while not condition():
                assert time.monotonic() < deadline, (feed.state, program_log.read_text(), recorder_log.read_text())
                feed.poll(0.05)

        def both_connected() -> bool:
            return feed.state == "connected" and "recording" in recorder_log.read_text().rpartition("is lost")[2]

        def submit(count: int) -> None:
            done = program_log.read_text().count("checksum")
            print(count, file=program.stdin, flush=True)
            until(lambda: program_log.read_text().count("checksum") > done)

        until(both_connected)
        assert feed.timing == "barriers"
        submit(SAMPLED)
        feed.set_timing("each")
        until(lambda: feed.timing == "each")
        submit(SWITCHED)

        network.cut()
        submit(WHILE_CUT)
        until(lambda: feed.state == "lost" and "is lost" in recorder_log.read_text())
        # After a short cut, TCP would just go on. Both controllers must have given their connections up.
        until(lambda: network.pc.connections == 0)
        network.mend()
        until(both_connected)
        assert (feed.generation, feed.timing) == (1, "each")
        submit(MENDED)

        program.stdin.close()
        until(lambda: feed.state == "ended" and None not in (program.poll(), recorder.poll()))
        feed.save(tmp_path / "saved.vkp")

    bare = subprocess.run(
        board.command(scenario),
        input=" ".join(map(str, SUBMITS)),
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=True,
    )
    assert Outcome(program.returncode, program_log.read_text()) == Outcome(0, bare.stdout + bare.stderr)
    assert recorder.returncode == 0, recorder_log.read_text()

    for name in ("saved.vkp", "recorded.vkp"):
        profile = Profile(0, "", tmp_path / name)
        assert profile.counts == {kernel: count * sum(SUBMITS) for kernel, count in in_a_submit.items()}
        assert profile.report["submits"] == sum(SUBMITS)
        assert profile.report["timing"] == ["barriers", "each"]
        # On a slow machine the layer may give up on the silent controllers; then it must say what they missed.
        assert profile.report["dropped"] <= SAMPLED + SWITCHED + WHILE_CUT
        for kernel, count in in_a_submit.items():
            timed_submits = profile.kernels[kernel]["timed"] / count
            assert timed_submits >= SWITCHED + WHILE_CUT + MENDED - profile.report["dropped"]


@contextmanager
def _started(command: Sequence[str | Path], log: Path) -> Iterator[subprocess.Popen[str]]:
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, text=True) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
