"""A board's samples past the limits in docs/limitations.md."""

import json

from support.fuzzing import samples
from support.oversized import capped
from vkpulse.features.board.samples import MOST_BYTES, read_board_samples


def test_file_beyond_the_limit_is_not_read(tmp_path):
    with (path := tmp_path / "samples.txt").open("wb") as file:
        file.write(samples.encode(samples.seeds()[0]))
        file.truncate(MOST_BYTES + 1)
    outcome = capped("report", path)
    assert (outcome.status, outcome.output.count("\n")) == (1, 1), outcome.output
    assert "at most 512 MiB" in outcome.output


def test_endless_lines_and_endless_idle_files_cost_neither_memory_nor_time(tmp_path):
    lines = samples.seeds()[0]
    at = lines.index(b"sampled 1.00")
    flood = [b"\n" * 1_000_000, b"idle " + b"x" * 100, b"process " + b"1 (" * 100_000]
    (path := tmp_path / "samples.txt").write_bytes(
        samples.encode([*lines[:at], flood[0], *[flood[1]] * 100_000, flood[2], *lines[at:]])
    )
    outcome = capped("report", path, "--json")
    assert outcome.status == 0, outcome.output
    assert json.loads(outcome.output)["frames"]["gpu_utilization"] == 0.3


def test_long_line_is_cut():
    assert read_board_samples("vkpulse-samples 1\ncommand " + "x" * 10_000).command == "x" * 4088
