"""Presses Tab in real shells."""

import shutil
import sys
from pathlib import Path

import pytest

from cli.shell import ONE_DISPATCH
from live.terminal import Terminal
from support.synthetic import Synthetic, chain
from vkpulse.target.environment import profiling_environment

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


def asking_for(line):
    return {"_VKPULSE_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}


def test_a_name_that_a_shell_would_run_is_offered_as_its_id(shell):
    program = Synthetic()
    program.submit(chain(program.work("blur", 1000), program.work("$(touch x)", 1000)), 1000)
    (shell.folder / "t.vkp").write_bytes(program.to_bytes())
    offered = shell.vkpulse(env=asking_for("vkpulse export t.vkp --kernel ")).stdout.split()
    assert set(offered) == {"blur", program.trace().kernels[1].id[:8]}


def test_connect_offers_the_running_programs(shell):
    """In namespaces of its own, so that it sees no other program."""
    private = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
    if shell.run(*private, "true").returncode:
        pytest.skip("cannot make a process namespace, which takes root")
    script = """
        for folder in /tmp/vkpulse-0 /run/user/0; do [ -d $folder ] && mount -t tmpfs -o mode=700 none $folder; done
        mkfifo in out
        VKPULSE=1 VKPULSE_LISTEN=ipc://s "$0" "$1" 0<>in >out &
        read line <out; echo $!; exec "$0" -m vkpulse
    """
    environment = profiling_environment(shell.environment) | asking_for("vkpulse top --connect ")
    program = Path(__file__).parents[1] / "target" / "scripted_program.py"
    started, offered = shell.run(*private, "sh", "-c", script, sys.executable, program, env=environment).stdout.split()
    assert offered == started
