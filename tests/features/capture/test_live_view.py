"""The key c in `vkpulse top`."""

import sys

from live.terminal import Terminal


def top(capturer, *arguments):
    command = [sys.executable, "-m", "vkpulse", "top", *arguments]
    return Terminal(command, capturer.bare_environment(), capturer.output.parent, size=(120, 30))


def test_key_captures_the_selected_kernel(capturer):
    with top(capturer, "--capture", "renderdoc", "--", *capturer.runner.command("service")) as terminal:
        terminal.wait_for("Press c to capture")
        terminal.press("/infer\r")
        terminal.wait_for("1/1 matching infer")
        terminal.press("c")
        terminal.wait_for(r"Wrote infer\.rdc")
    assert capturer.files() == ["infer.rdc"]
    assert capturer.replay(capturer.output.with_name("infer.rdc")).work == "decode:8 infer:8 encode:8"


def test_key_says_when_captures_are_not_allowed(capturer):
    with top(capturer, "--", *capturer.runner.command("service")) as terminal:
        terminal.wait_for("Kernels 1/3")
        terminal.press("c")
        terminal.wait_for("does not allow captures")
    assert capturer.files() == []
