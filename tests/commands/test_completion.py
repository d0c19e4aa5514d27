"""Presses Tab in real shells."""

import shutil
import sys
from pathlib import Path

import pytest

from commands.shell import ONE_DISPATCH
from tui.terminal import Terminal

SHELLS = {
    "bash": (["bash", "--norc"], 'eval "$(vkpulse completion bash)"'),
    "zsh": (["zsh", "-f"], 'autoload compinit; compinit -D -u; eval "$(vkpulse completion zsh)"'),
    "fish": (["fish", "--no-config", "--private"], "vkpulse completion fish | source"),
}
TYPED_AND_COMPLETED = {
    "vkpulse ben": "vkpulse bench",
    "vkpulse run --frame-": "vkpulse run --frame-label",
    "vkpulse run --timing ba": "vkpulse run --timing barriers",
    "vkpulse report tra": "vkpulse report trace.vkp",
    "vkpulse report trace.vkp --kernel pr": "vkpulse report trace.vkp --kernel probe",
}


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes_verbs_options_values_files_and_kernels(shell, name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    command, set_up = SHELLS[name]
    assert shell.vkpulse("run", "-o", "trace.vkp", "--", *ONE_DISPATCH).returncode == 0
    environment = shell.environment | {"PATH": f"{Path(sys.executable).parent}:{shell.environment['PATH']}"}
    with Terminal(["setsid", "--ctty", "--wait", *command], environment, shell.folder) as terminal:
        terminal.press(f"{set_up}; expr 6000 + 789\r")
        terminal.wait_for("6789")
        for typed, completed in TYPED_AND_COMPLETED.items():
            terminal.press(f"{typed}\t")
            terminal.wait_for(completed)
            terminal.press("\x15")
        terminal.press("exit\r")
        terminal.status()
