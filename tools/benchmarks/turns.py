"""Keeps several programs alive and lets them take short turns on one core, so that all meet the same machine."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

TURN = 0.02  # seconds


def paced_command(program: str, *arguments: str) -> list[str]:
    """For `ncnn` or `llama`."""
    return [sys.executable, str(Path(__file__).with_name(f"{program}_loop.py")), *arguments]


class Player:
    """A program that takes `--paced`. It has run its first submit, and waits."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        self.first_submit = self._answer()
        self.turns: list[int] = []
        self.submits_a_turn = 1
        # Only its main thread: the layer's and the driver's stay free.
        os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})

    def play(self, submits: int) -> int:
        print(submits, file=self._process.stdin, flush=True)
        return self._answer()

    @property
    def submits(self) -> int:
        return 1 + len(self.turns) * self.submits_a_turn

    @property
    def time(self) -> int:
        return self.first_submit + sum(self.turns)

    def _answer(self) -> int:
        for line in self._process.stdout or ():
            if line.startswith("{"):
                self.answer = json.loads(line)  # the latest
                return int(self.answer["wall_ns"])
        raise RuntimeError(f"{self._process.args!r} ended early")


@contextmanager
def started(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[Player]:
    if trace := environment.get("VKPULSE_OUTPUT"):
        Path(trace).unlink(missing_ok=True)  # or the layer would keep it, under another name
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, "--paced"], env=environment, stdin=pipe, stdout=pipe, text=True) as process:
        yield Player(process)


def submits_a_turn(command: Sequence[str], environment: Mapping[str, str]) -> int:
    with started(command, environment) as player:
        submits = 1
        for _ in range(4):
            submits = max(round(submits * TURN * 1e9 / player.play(submits)), 1)
        return submits


def heat(entries: Mapping[str, tuple[Sequence[str], Mapping[str, str], int]], seconds: float) -> dict[str, Player]:
    """Each entry is a command, its environment and its submits a turn. All have ended when this returns."""
    with ExitStack() as stack:
        players = {}
        for name in random.sample(list(entries), len(entries)):
            command, environment, submits = entries[name]
            players[name] = stack.enter_context(started(command, environment))
            players[name].submits_a_turn = submits
        for _ in range(round(seconds / TURN)):
            for player in random.sample(list(players.values()), len(players)):
                player.turns.append(player.play(player.submits_a_turn))
    return players
