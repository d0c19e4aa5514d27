import shlex
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.text import printable


def keys(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to put them.")] = Path("vkpulse-keys"),
    add: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make keys for one more controller, and authorise it.")
    ] = None,
) -> None:
    """Make the keys that a connection over the network needs.

    \b
    Examples:
      vkpulse keys
      vkpulse keys --add laptop
    """

    target, controller = (printable(shlex.quote(str(end))) for end in lazy.make_keys(folder, add))
    print(f"Copy {target} to the target, readable only by the program's user:")
    print(f"  scp -rp {target}/. BOARD:/etc/vkpulse")
    print("Start the program there, with the layer's tarball unpacked in /usr/local:")
    print("  export XDG_CONFIG_DIRS=/usr/local/vkpulse/share:/etc/xdg")
    print("  VKPULSE=1 VKPULSE_LISTEN=tcp://0.0.0.0:7733 VKPULSE_KEYS=/etc/vkpulse ./app")
    print(f"Keep {controller} here, and connect:")
    print(f"  vkpulse top --connect tcp://BOARD:7733 --keys {controller}")
