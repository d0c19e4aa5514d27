"""What `report` does with the output of vkpulse-sample."""

import sys
from pathlib import Path

from vkpulse.cli.messages import print_json
from vkpulse.errors import VkpulseError
from vkpulse.features.board.samples import open_board_samples


def report_board_samples(path: Path, *, as_json: bool, narrowed: bool) -> bool:
    """False if the file is of another kind. `narrowed` says that kernels or a phase were asked for."""
    samples = open_board_samples(path)
    if samples is None:
        return False
    if narrowed:
        raise VkpulseError(f"{path} holds a board's samples, which have no kernels or phases. Use only --json.", 2)
    from vkpulse.features.board.text import board_json, print_board_report
    from vkpulse.features.board.verdict import judge_board

    result = judge_board(samples)
    if as_json:
        print_json(board_json(result))
    else:
        print_board_report(result, sys.stdout)
    return True
