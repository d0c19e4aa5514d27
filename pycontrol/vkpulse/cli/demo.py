import os
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.children import SAFE_IMPORTS, module_command
from vkpulse.cli import lazy
from vkpulse.cli.options import BudgetOption, OutputOption, TimingOption, environment_with
from vkpulse.cli.run import profile
from vkpulse.errors import VkpulseError
from vkpulse.target.environment import inherited_environment
from vkpulse.target.launcher import LayerNeverLoadedError


def demo(
    output: OutputOption = None,
    quick: Annotated[bool, typer.Option("--quick", help="Stop after the report.")] = False,
    timing: TimingOption = None,
    budget: BudgetOption = None,
) -> None:
    """Find, explain and cure a slow kernel in a built-in program.

    It shows each command of the loop with its result, and needs neither a GPU nor a compiler.

    \b
    Examples:
      vkpulse demo
      vkpulse demo --quick -o demo.vkp && vkpulse report demo.vkp --all
    """
    environment, program = environment_with(timing, budget) | SAFE_IMPORTS, module_command("vkpulse.gpu.demo")
    if not quick:
        lazy.announce("1. Find where the GPU time goes", "run -- APP")
    status = _profile(program, environment, output)
    if not status and not quick:
        lazy.show_loop(program, inherited_environment() | SAFE_IMPORTS)
    raise typer.Exit(status if status > 128 else min(status, 1))


def _profile(program: Sequence[str], environment: Mapping[str, str], output: Path | None) -> int:
    # The workload inherits this, and takes Ctrl-C once Python would no longer answer it with a traceback.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return profile(program, environment, output, sys.stdout)
    except LayerNeverLoadedError as error:
        if error.status == 128 + signal.SIGINT:
            raise typer.Exit(error.status) from error
        if error.status != os.EX_UNAVAILABLE:
            raise VkpulseError("the demo did not load the layer. Run 'vkpulse doctor'.") from error
        return 1  # the workload has said why
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
