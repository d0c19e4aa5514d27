import os
import shlex
import sys

from vkpulse.target.environment import search_paths


def env() -> None:
    """Print shell lines that let the loader find the layer.

    They do not switch it on: VKPULSE=1 or VK_INSTANCE_LAYERS=VK_LAYER_VKPULSE_profiler does.

    \b
    Examples:
      eval "$(vkpulse env)"
      VKPULSE=1 VKPULSE_OUTPUT=app.vkp ./app
    """
    for variable, value in search_paths(os.environ).items():
        sys.stdout.buffer.write(os.fsencode(f"export {variable}={shlex.quote(value)}\n"))
