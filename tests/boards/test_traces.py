"""A trace written on a board is like one written here."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pytest

from support.boards import Board
from support.cases import CASES
from support.checks import assert_known_answer, assert_unharmed
from support.records import streams_in
from support.running import DEADLINE_SECONDS, Profile, Runner, run
from vkpulse import _decoder
from vkpulse.target.environment import layer_environment

TIMELESS = ("Module", "Kernel", "Name", "Variant", "CommandList")


@pytest.mark.parametrize(
    ("architecture", "scenario"),
    [
        ("aarch64", "secondary-repeated"),
        ("aarch64", "threads"),
        # No shader runs on armhf: there lavapipe crashes in any, with or without a layer.
        ("armhf", "buffer-copies"),
    ],
)
def test_file_has_the_known_answer(
    request: pytest.FixtureRequest, tmp_path: Path, architecture: str, scenario: str
) -> None:
    board: Board = request.getfixturevalue(architecture)
    (case,) = (case for case in CASES if case.scenario == scenario)
    trace = tmp_path / "trace.vkp"
    outcome = run(board.command(scenario, VKPULSE="1", VKPULSE_OUTPUT=trace, VKPULSE_TIMING="each"))
    assert_unharmed(outcome, run(board.command(scenario)))
    assert_known_answer(Profile(outcome.status, outcome.output, trace), case, "each")


@pytest.mark.parametrize("switch", ["VKPULSE=1", "VK_INSTANCE_LAYERS=VK_LAYER_VKPULSE_profiler"])
def test_either_switch_loads_what_cmake_installed_and_was_then_moved(
    aarch64: Board, tmp_path: Path, switch: str
) -> None:
    name, value = switch.split("=")
    trace, folders = tmp_path / "trace.vkp", {"XDG_CONFIG_DIRS": tmp_path, "XDG_DATA_DIRS": aarch64.data_folder}
    outcome = run(aarch64.command("single", VKPULSE_OUTPUT=trace, **folders, **{name: value}))
    assert outcome.status == 0, outcome.output
    assert Profile(outcome.status, outcome.output, trace).counts == {"only": 1}


@pytest.mark.parametrize(("architecture", "work"), [("aarch64", "dispatches"), ("armhf", "fills")])
def test_records_and_kernel_ids_are_the_same_bytes_as_here(
    request: pytest.FixtureRequest, system_runner: Runner, tmp_path: Path, architecture: str, work: str
) -> None:
    board: Board = request.getfixturevalue(architecture)
    scenario = f"on-demand {work}"
    settings = {"VKPULSE": "1", "VKPULSE_TIMING": "each", "VKPULSE_OUTPUT": str(tmp_path / "trace.vkp")}

    def record(command: Sequence[str], environment: Mapping[str, str] | None = None) -> list[tuple[str, bytes]]:
        subprocess.run(command, env=environment, input=b"3", capture_output=True, timeout=DEADLINE_SECONDS, check=True)
        return list(_records((tmp_path / "trace.vkp").read_bytes()))

    here = record(system_runner.command(scenario), layer_environment(system_runner.environment()) | settings)
    there = record(board.command(scenario, **settings))
    assert {name for name, _ in there} >= {*TIMELESS, "Process", "Device", "Submit", "Times", "Seen"}
    assert [record for record in there if record[0] in TIMELESS] == [record for record in here if record[0] in TIMELESS]


def _records(trace: bytes) -> Iterator[tuple[str, bytes]]:
    """Each record's name and bytes. Its fixed part must be as long as it is on this machine."""
    types = {number: (name, layout.itemsize) for name, (number, layout) in _decoder.RECORDS.items()}
    (records,) = streams_in(trace)
    for record in records:
        name, size_here = types[record.type]
        assert len(record.fixed) == size_here, name
        yield name, record.to_bytes()
