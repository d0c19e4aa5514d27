"""The key i in `vkpulse top`."""

import sys

from live.terminal import Terminal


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
