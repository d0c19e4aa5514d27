"""Each step ends with the next, and the live view has keys for the first two."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from cli.shell import error_line
from live.terminal import Terminal
from support.probe_shaders import build
from support.snapshots import SnapshotBuilder
from vkpulse.features.explain.next_steps import after_snapshot

# The labels stay open across the dispatch, where a snapshot cuts the command buffer.
PROGRAM = """
import sys, time
from pathlib import Path
from vkpulse.gpu.device import open_device

with open_device("app") as device:
    kernel = device.kernel("gather", Path("strided.spv").read_bytes(), [device.buffer(1 << 15) for _ in range(2)])
    for _ in range(int(sys.argv[1])):
        with device.submission() as commands, commands.label("step"):
            with commands.label("first"):
                commands.dispatch(kernel, 16)
            with commands.label("second"):
                commands.barrier()
        time.sleep(0.05)
"""


@pytest.fixture
def app(shell):
    (shell.folder / "strided.spv").write_bytes(build(shell.folder / "strided.comp", "-g0"))
    (shell.folder / "app.py").write_text(PROGRAM)
    return sys.executable, "app.py"


def follow(shell, result):
    """Runs the commands that end a result, as they stand."""
    assert result.returncode == 0, result.stderr
    text = (result.stdout or result.stderr).replace("\\\n", "")
    for command in re.findall(r"(?m)^(?:Next|Then).*?: vkpulse (.*)", text):
        result = shell.vkpulse(*shlex.split(command))
        assert result.returncode == 0, result.stderr
    return result


def test_the_suggested_commands_lead_from_a_run_to_a_checked_edit(shell, app):
    shell.vkpulse("run", "-o", "t.vkp", "--", *app, "3")
    explained = follow(shell, shell.vkpulse("report", "t.vkp"))
    assert "uncoalesced" in explained.stdout
    assert "kernel.comp is right on this snapshot." in follow(shell, explained).stdout


def test_a_snapshot_that_was_not_kept_is_offered_for_the_same_execution(shell, app):
    result = shell.vkpulse("explain", "--select", "gath*", "--nth", "2", "--", *app, "3")
    assert "wrote k.vksnap" in (said := follow(shell, result).stderr)
    assert "execution 2 of gather" in said


@pytest.mark.parametrize(("size", "is_suggested"), [(1, True), (64, False)])
def test_tune_is_suggested_for_a_fault_that_another_size_may_cure(explain, tmp_path, size, is_suggested):
    shader = f"""layout(local_size_x = {size}) in; layout(binding = 0) buffer X {{ float x[]; }};
    void main() {{ x[{1 if is_suggested else 8} * ID] = 1; }}"""
    zeros = np.zeros(8 * 64 * 16, np.float32)
    snapshot = SnapshotBuilder().buffer(zeros, zeros).save(tmp_path / "k.vksnap", shader, 16)
    steps = after_snapshot(explain(snapshot), Path("k.vksnap"), None, [])
    assert steps[-1].endswith("vkpulse tune k.vksnap -o k.vktune") == is_suggested


def test_keep_needs_a_program_and_a_file(shell):
    assert "--select" in error_line(shell.vkpulse("explain", "strided.comp", "--keep", "k.vksnap"), 2)
    assert "folder" in error_line(shell.vkpulse("explain", "--select", "k", "--keep", "tmp", "--", "true"), 2)


def test_keys_explain_the_selected_kernel_and_save_its_snapshot(shell, app):
    del shell.environment["XDG_CACHE_HOME"]
    command = [*shell.vkpulse_command, "top", "--capture", "snapshot", "--", *app, "100000"]
    with Terminal(command, shell.environment, shell.folder, size=(120, 36)) as terminal:
        terminal.wait_for("Kernels 1/1")
        terminal.press("e")
        terminal.wait_for(r"uncoalesced, line \d+: up to 4.5×")
        terminal.press("c")
        terminal.wait_for(r"gather\.vksnap")
    assert [path.name for path in shell.folder.glob("*.vksnap")] == ["gather.vksnap"]
    # Roofs that were measured beside a running program would be too low for ever.
    assert not (shell.folder / ".cache" / "vkpulse").exists()
