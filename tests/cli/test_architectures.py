"""A 32-bit program is profiled where there is a layer for it, and is named as the cause where there is none."""

import platform
import shlex
import shutil
from pathlib import Path

import pytest

import vkpulse
from cli.shell import ONE_DISPATCH_LINE, error_line
from support.debian import debian_root
from support.programs import build_programs
from vkpulse.target.environment import layer_folder

CAUSE = "is a 32-bit x86 program, and this vkpulse has no layer for that."


@pytest.fixture(scope="module")
def program_32():
    """A line for the shell, to which a scenario is added."""
    if platform.machine() != "x86_64" or not shutil.which("i686-linux-gnu-g++"):
        pytest.skip("it takes an x86-64 machine with i686-linux-gnu-g++, which tools/test installs")
    root = debian_root(["mesa-vulkan-drivers", "libvulkan1"], architecture="i386")
    libraries = root / "usr/lib/i386-linux-gnu"
    driver = root / "lavapipe.json"
    text = next(root.glob("usr/share/vulkan/icd.d/lvp_icd*.json")).read_text()
    driver.write_text(text.replace('"/usr/lib', f'"{root}/usr/lib'))
    loader = [libraries / "ld-linux.so.2", "--library-path", libraries]
    return shlex.join(map(str, ["env", f"VK_ICD_FILENAMES={driver}", *loader, build_programs("i686").scenarios]))


@pytest.fixture
def without_layer_32(shell):
    """A copy of the package, as it is built without the compiler."""
    for folder in vkpulse.__path__:
        ignored = shutil.ignore_patterns("i686", "*_32.json")
        shutil.copytree(folder, shell.folder / "site/vkpulse", ignore=ignored, dirs_exist_ok=True)
    # An editable install's finder would come first.
    code = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in type(f).__module__]; "
    code += "sys.path.insert(0, 'site'); from vkpulse.__main__ import main; main()"
    shell.vkpulse_command[1:] = ["-c", code]


def seen_running(program):
    """Lines for the shell. The program lives on until the launcher, which looks after each sleep, has slept often."""
    return f"""
        sleeps() {{ sed -n 's/^voluntary_ctxt_switches://p' /proc/$PPID/status; }}
        mkfifo started
        {{
            echo 1; read line <started
            enough=$(($(sleeps) + 20)); until [ $(sleeps) -gt $enough ]; do sleep 0.05; done
        }} | {program} on-demand fills 1<>started
    """


def script(shell, text):
    path = Path(shell.folder, "start")
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return "./start"


def test_32_bit_and_64_bit_processes_share_one_trace(shell, program_32):
    if not (layer_folder() / "i686").exists():
        pytest.skip("this build has no 32-bit layer")
    result = shell.vkpulse("run", "-o", "t.vkp", script(shell, f"{program_32} reuse 30 && {ONE_DISPATCH_LINE}"))
    assert (result.returncode, "32-bit" in result.stderr) == (0, False), result.stderr
    report = shell.report("t.vkp")
    counts = {kernel["name"]: kernel["count"] for kernel in report["kernels"] if kernel["timed"]}
    assert (counts, report["complete"]) == ({"first": 30, "second": 30, "probe": 1}, True)


@pytest.mark.usefixtures("without_layer_32")
class TestWithoutItsLayer:
    def test_program_is_named(self, shell, program_32):
        assert CAUSE in error_line(shell.vkpulse("run", "--", *shlex.split(program_32), "single"))

    def test_program_is_named_though_its_script_hides_it(self, shell, program_32):
        start = script(shell, seen_running('eval "$PROGRAM"'))
        assert CAUSE in error_line(shell.vkpulse("run", start, env={"PROGRAM": program_32}))

    def test_missing_work_is_named_beside_that_of_other_processes(self, shell, program_32):
        result = shell.vkpulse("run", script(shell, f"{ONE_DISPATCH_LINE}; {seen_running(program_32)}"))
        assert (result.returncode, CAUSE in result.stderr, "probe" in result.stderr) == (0, True, True)


def test_program_that_this_machine_cannot_run_is_named(shell):
    program = bytearray(Path("/bin/true").read_bytes())
    program[18:20] = (0x7777).to_bytes(2, "little")
    (shell.folder / "app").write_bytes(program)
    (shell.folder / "app").chmod(0o755)
    assert "64-bit machine 30583 program" in error_line(shell.vkpulse("run", "./app"))
