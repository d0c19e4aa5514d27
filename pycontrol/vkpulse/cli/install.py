import os
from typing import Annotated

import typer

from vkpulse.target import manifests
from vkpulse.text import printable


def install(remove: Annotated[bool, typer.Option("--remove", help="Undo an earlier install.")] = False) -> None:
    """Register the layer for this user.

    'vkpulse run' does not need this. It is for programs that something else starts, such as an IDE. The layer stays
    off until VKPULSE=1 or VK_INSTANCE_LAYERS=VK_LAYER_VKPULSE_profiler is set.

    \b
    Examples:
      vkpulse install
      VKPULSE=1 VKPULSE_OUTPUT=app.vkp ./app
    """

    if remove:
        lines = [f"Removed {path}" for path in manifests.remove(os.environ)] or ["Nothing was installed."]
    else:
        lines = [f"Wrote {path}" for path in manifests.install(os.environ)]
        lines.append("Profile a program with: VKPULSE=1 VKPULSE_OUTPUT=app.vkp ./app")
    print(*map(printable, lines), sep="\n")
