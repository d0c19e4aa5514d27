import sys

import typer

from vkpulse.commands.profiling import BudgetOption, OutputOption, TimingOption, environment_with, profile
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
    # PYTHONSAFEPATH keeps a folder named vulkan in the user's own project from being imported.
    environment = environment_with(timing, budget) | {"PYTHONSAFEPATH": "1"}
    try:
        status = profile([sys.executable, "-m", "vkpulse.gpu.demo"], environment, output, sys.stdout)
    except LayerNeverLoadedError as error:
        from vkpulse.gpu.demo import NO_GPU_STATUS

        if error.status != NO_GPU_STATUS:
            raise VkpulseError("the demo did not load the layer. Run 'vkpulse doctor'.") from error
        status = 1  # the workload has said why
    raise typer.Exit(status if status > 128 else min(status, 1))
