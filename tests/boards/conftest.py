import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.boards import AARCH64, ARMHF, Architecture, Board, make_board, tarball, unpack


@pytest.fixture(scope="session")
def aarch64(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Board]:
    yield from _board(AARCH64, tmp_path_factory.mktemp("aarch64"))


@pytest.fixture(scope="session")
def armhf(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Board]:
    yield from _board(ARMHF, tmp_path_factory.mktemp("armhf"))


def _board(architecture: Architecture, folder: Path) -> Iterator[Board]:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory_folder:
        yield make_board(architecture, unpack(tarball(architecture), folder), Path(memory_folder))
