from enum import Enum
from typing import Annotated, Any

import typer

from vkpulse.cli import lazy

# Typer's scripts call vkpulse with this variable set to what they want.
VARIABLE = "_VKPULSE_COMPLETE"


class Shell(str, Enum):
    bash = "bash"
    zsh = "zsh"
    fish = "fish"


def completion(
    context: typer.Context,
    shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
) -> None:
    """Print the script that makes Tab complete vkpulse's commands.

    It completes options too, the kernels of a trace, and the running programs for --connect.

    \b
    Examples:
      eval "$(vkpulse completion bash)"    # in ~/.bashrc
      eval "$(vkpulse completion zsh)"     # in ~/.zshrc, after compinit
      vkpulse completion fish > ~/.config/fish/completions/vkpulse.fish
    """
    raise typer.Exit(answer_shell(context.find_root().command, f"source_{shell.value}"))


def answer_shell(command: Any, request: str) -> int:
    lazy.get_completion_inspect_parameters()  # registers the shells
    try:
        return lazy.shell_complete(command, {}, "vkpulse", VARIABLE, request)
    except SystemExit as exit_:  # fish gets one of its answers as a status
        return int(exit_.code or 0)
