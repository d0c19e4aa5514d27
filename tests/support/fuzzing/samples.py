"""What the board sampler prints, spoiled, through its reader and its report."""

import io
import json
import re
import tempfile
from pathlib import Path

from support.fuzzing import watched
from support.fuzzing.damage import mutate_bytes, mutate_list, odd_number, with_one_changed
from vkpulse.features.board.samples import open_board_samples
from vkpulse.features.board.text import board_json, print_board_report
from vkpulse.features.board.verdict import judge_board


def seeds():
    return [_lines(galcore=True), _lines(galcore=False)]


def _lines(galcore):
    def stat(thread, name, ticks):
        return f"{thread} ({name}) S" + " 0" * 10 + f" {ticks} 0" + " 0" * 36

    lines = ["vkpulse-samples 1", "command app --fast", "ticks 100", "power-management 1"]
    lines += ["clk gpu0 mc clock: 528000000 HZ."] * galcore
    for second in range(1, 5):
        times = {"On": second * 300_000_000, "Off": second * 700_000_000, "Idle": 0, "Suspend": 0}
        lines += [f"sample {second}.00", f"process {stat(7, 'app', 60 * second)}"]
        lines += [f"idle {state}: {time:27,} ns" for state, time in times.items() if galcore]
        lines.append(f"cpu  {60 * second} 0 0 {140 * second} 0 0 0 0 0 0")
        lines.append(f"thread {second * 500_000_000} {second * 1000} 9 | {stat(7, 'app', 50 * second)}")
        lines += [f"thread - | {stat(8, 'render', 10 * second)}", f"sampled {second}.00"]
    return [line.encode() for line in (*lines, "end")]


def mutate(lines, chance):
    if chance.random() < 0.2:
        return mutate_list(lines, chance)
    return with_one_changed(lines, chance, chance.choice((mutate_bytes, _renumbered, _renumbered)))


def _renumbered(line, chance):
    numbers = [found for found in re.finditer(rb"[\d,]+", line) if found[0] != b"0" or chance.random() < 0.05]
    if not numbers:
        return line
    start, end = chance.choice(numbers).span()
    return line[:start] + b"%d" % odd_number(chance, chance.choice((8, 32, 64, 96))) + line[end:]


def encode(lines):
    return b"\n".join(lines) + b"\n"


def check(data):
    """Returns the verdict."""
    with tempfile.TemporaryDirectory() as folder, watched():
        (path := Path(folder, "samples.txt")).write_bytes(data)
        if samples := open_board_samples(path):
            verdict = judge_board(samples)
            print_board_report(verdict, io.StringIO())
            json.dumps(board_json(verdict), allow_nan=False)
            return verdict
    return None
