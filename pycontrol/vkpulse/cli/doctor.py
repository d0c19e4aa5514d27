import textwrap
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import hint
from vkpulse.target.environment import inherited_environment
from vkpulse.text import printable


def doctor(
    pid: Annotated[
        int | None, typer.Argument(metavar="[PID]", min=1, help="Say why this running program is not visible.")
    ] = None,
) -> None:
    """Check what works here, and say how to fix the rest.

    The status is 1 if something keeps vkpulse from profiling.

    \b
    Examples:
      vkpulse doctor
      vkpulse doctor 4711
    """

    failed = False
    for check in lazy.check_process(pid) if pid else lazy.run_checks(inherited_environment()):
        failed |= check.failed
        margin = f"{check.verdict.value:<6}{check.subject:<13}"
        for text in filter(None, (check.finding, check.remedy)):
            for line in textwrap.wrap(
                printable(text), 80 - len(margin), break_long_words=False, break_on_hyphens=False
            ):
                print(margin + line, flush=True)
                margin = " " * len(margin)
    if not failed:
        hint(f"next: vkpulse top --connect {pid}" if pid else "next: 'vkpulse demo', or 'vkpulse run -- ./app'.")
    raise typer.Exit(1 if failed else 0)
