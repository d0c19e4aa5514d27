"""The shader compilers that not every machine has."""

import os
import shutil
from pathlib import Path

import pytest

from support.programs import ROOT

# From Slang's own wheel. It lacks the optimiser, so it compiles only at -O0.
_SLANG_FOLDER = ROOT / "build" / "slang" / "slangtorch" / "bin"


def slangc() -> Path:
    """Skips the test where there is none."""
    found = shutil.which("slangc") or shutil.which("slangc", path=_SLANG_FOLDER)
    if not found:
        pytest.skip("no slangc on PATH or in build/slang; tools/test installs one where Slang has a wheel")
    return Path(found)


def path_with_slang() -> str:
    """A value for PATH."""
    return f"{os.environ['PATH']}{os.pathsep}{slangc().parent}"
