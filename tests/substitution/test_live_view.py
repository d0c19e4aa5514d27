"""The key i in `vkpulse top`, and the verdict on an edit."""

import sys

from live.terminal import Terminal
from support.replacing import edited_mix
from support.running import vkpulse


def top(runner, *options):
    command = [sys.executable, "-m", "vkpulse", "top", *options, "--", *runner.command("service")]
    return Terminal(command, runner.environment(), runner.folder, size=(120, 36))


def test_key_shows_the_lines_of_the_selected_kernel(system_runner):
    with top(system_runner, "--lines") as terminal:
        terminal.wait_for("Kernels 1/3")
        terminal.press("/infer\r")
        terminal.wait_for("1/1 matching infer")
        terminal.press("iz")
        terminal.wait_for("OpIMul")


def test_key_says_when_other_shaders_are_not_allowed(system_runner):
    with top(system_runner) as terminal:
        terminal.wait_for("Kernels 1/3")
        terminal.press("i")
        terminal.wait_for("VKPULSE_LINES=1")


def test_a_wrong_edit_shows_in_a_tab_of_its_own(system_runner, tmp_path):
    trace, shader = tmp_path / "wrong.vkp", edited_mix(tmp_path, "+ salt", "+ salt + 1")
    command = system_runner.command("never-submitted")
    vkpulse("run", "-o", trace, "--replace", f"used={shader}", "--", *command, environment=system_runner.environment())
    browse = [sys.executable, "-m", "vkpulse", "top", trace]
    with Terminal(browse, system_runner.environment(), system_runner.folder, size=(120, 36)) as terminal:
        terminal.wait_for("Edit")
        terminal.press("\t\t\t")
        terminal.wait_for("edited.comp is wrong")
