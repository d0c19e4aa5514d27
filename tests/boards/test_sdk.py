"""A Yocto SDK, imitated around Debian's compiler: its variables, its names for the tools and its bare Python."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.boards import ARMHF, make_board, needs_beyond_libc, unpack
from support.cases import CASES
from support.checks import assert_known_answer
from support.programs import ROOT
from support.running import Profile, run

# A fixed place, so that the build is kept from one run to the next.
SDK = ROOT / "build" / "boards" / "imitation-sdk"
TUNE = "cortexa9t2hf-neon-poky-linux-gnueabi"
PREFIX = "arm-poky-linux-gnueabi-"

ENVIRONMENT_SETUP = f"""
export SDKTARGETSYSROOT={SDK}/sysroots/{TUNE}
export OECORE_NATIVE_SYSROOT={SDK}/sysroots/native OECORE_TARGET_SYSROOT=$SDKTARGETSYSROOT OECORE_TARGET_ARCH=arm
export PATH=$OECORE_NATIVE_SYSROOT/usr/bin:$PATH
arch="-mthumb -mfpu=neon -mfloat-abi=hard -mcpu=cortex-a9 -fstack-protector-strong -Wformat -Werror=format-security"
export CC="{PREFIX}gcc $arch -D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64 --sysroot=$SDKTARGETSYSROOT"
export CXX="{PREFIX}g++ $arch -D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64 --sysroot=$SDKTARGETSYSROOT"
export CXXFLAGS=" -O2 -pipe -feliminate-unused-debug-types "
export LDFLAGS="-Wl,-O1 -Wl,--hash-style=gnu -Wl,--as-needed -Wl,-z,relro,-z,now"
"""

# Like the real one, it works only with a sysroot. Debian's finds its libraries without, and -O0 saves time.
COMPILER = f"""
case " $* " in *" --sysroot={SDK}/"*) ;; *) echo "no sysroot" >&2; exit 1 ;; esac
case " $* " in *" -static-libstdc++ "*) [ -z "$NO_STATIC" ] || exit 1 ;; esac
exec {ARMHF.compiler} "$@" --sysroot=/ -O0
"""


def test_sdk_build_uses_the_sdks_flags_and_runs(tmp_path: Path) -> None:
    package, _ = _package(tmp_path)
    library = package / "lib" / "libVkLayer_vkpulse.so"
    described = run(["readelf", "--dynamic", "--dyn-syms", "--wide", library]).output
    assert "BIND_NOW" in described, "LDFLAGS were ignored"
    assert "__clock_gettime64" in described, "the flags inside CXX were ignored"
    assert needs_beyond_libc(library) == []

    (case,) = (case for case in CASES if case.scenario == "buffer-copies")
    trace = tmp_path / "trace.vkp"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory_folder:
        board = make_board(ARMHF, package, Path(memory_folder))
        outcome = run(board.command(case.scenario, VKPULSE="1", VKPULSE_OUTPUT=trace, VKPULSE_TIMING="each"))
    assert outcome.status == 0, outcome.output
    assert_known_answer(Profile(outcome.status, outcome.output, trace), case, "each")


def test_sdk_without_static_libstdcxx_links_the_shared_one_and_says_so(tmp_path: Path) -> None:
    package, output = _package(tmp_path, "NO_STATIC=1")
    assert "libstdc++-staticdev" in output
    assert "libstdc++.so.6" in needs_beyond_libc(package / "lib" / "libVkLayer_vkpulse.so")


def _package(folder: Path, variables: str = "") -> tuple[Path, str]:
    ARMHF.require()
    (SDK / "sysroots" / TUNE).mkdir(parents=True, exist_ok=True)
    _tool(f"{PREFIX}g++", COMPILER)
    _tool(f"{PREFIX}strip", f'exec {shutil.which(f"{ARMHF.triplet}-strip")} "$@"')
    _tool("python3", f'exec {sys.executable} -I -S "$@"')
    script = f'{ENVIRONMENT_SETUP}\n{variables} "$0" sdk "$1"'
    command = ["bash", "-c", script, ROOT / "tools" / "board-package", folder / "sdk.tar.gz"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return unpack(Path(result.stdout.strip()), folder), result.stderr


def _tool(name: str, script: str) -> None:
    path = SDK / "sysroots" / "native" / "usr" / "bin" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
