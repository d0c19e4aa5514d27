import os
import signal
import sys

import typer

from vkpulse.children import SAFE_IMPORTS, module_command
from vkpulse.cli.options import BudgetOption, OutputOption, TimingOption, environment_with
from vkpulse.cli.run import profile
from vkpulse.errors import VkpulseError
from vkpulse.target.launcher import LayerNeverLoadedError


def demo(output: OutputOption = None, timing: TimingOption = None, budget: BudgetOption = None) -> None:
    """Profile a small built-in workload.

    It has three kernels, a copy, and a pause in every step during which the GPU waits for the CPU.

    \b
    Examples:
      vkpulse demo
      vkpulse demo -o demo.vkp && vkpulse report demo.vkp --kernel smooth
    """
    environment = environment_with(timing, budget) | SAFE_IMPORTS
    # The workload inherits this, and takes Ctrl-C once Python would no longer answer it with a traceback.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        status = profile(module_command("vkpulse.gpu.demo"), environment, output, sys.stdout)
    except LayerNeverLoadedError as error:
        if error.status == 128 + signal.SIGINT:
            raise typer.Exit(error.status) from error
        if error.status != os.EX_UNAVAILABLE:
            raise VkpulseError("the demo did not load the layer. Run 'vkpulse doctor'.") from error
        status = 1  # the workload has said why
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    raise typer.Exit(status if status > 128 else min(status, 1))
