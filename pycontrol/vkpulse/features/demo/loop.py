"""The demo's steps after the first. Each runs the real command, on files in a temporary folder."""

import difflib
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

from rich.text import Text

from vkpulse.children import module_command
from vkpulse.errors import VkpulseError
from vkpulse.gpu.demo import SHADERS
from vkpulse.render.page import Page
from vkpulse.text import as_text

_EDIT = "edited.spv"


def announce(title: str, command: str = "") -> None:
    page = Page(sys.stdout)
    page.paragraph(title, "bold cyan")
    if command:
        page.command(f"$ vkpulse {command}")
    page.print()
    print(flush=True)


def show_loop(program: Sequence[str], environment: Mapping[str, str]) -> None:
    with tempfile.TemporaryDirectory(prefix="vkpulse-demo-") as folder:
        shutil.copy(SHADERS / _EDIT, folder)

        def step(title: str, command: str, shorten: Callable[[str], str] = str) -> None:
            print()
            announce(title, command)
            words = [word for each in shlex.split(command) for word in (program if each == "APP" else [each])]
            done = subprocess.run(
                module_command("vkpulse", *words),
                cwd=folder,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            )
            output = as_text(done.stdout).rstrip()
            print(output if done.returncode else shorten(output), flush=True)
            if done.returncode:
                raise VkpulseError(f"the demo stopped at 'vkpulse {command}'. Run 'vkpulse doctor'.")

        step("2. Learn why the costliest kernel is slow", "explain --select solve --keep k.vksnap -- APP", _findings)
        print()
        announce(f"3. Edit it. {_EDIT} is solve.comp, compiled with this change:")
        _print_edit()
        # On a busy CPU, the default time is too short for a verdict.
        step("4. Prove the edit right, and faster", f"bench k.vksnap {_EDIT} --time 3")
        step("5. Try it in the program, with no rebuild", f"run --replace solve={_EDIT} -- APP")
    print()
    announce("Now your own program:", "run -o app.vkp -- ./app")


def _findings(explanation: str) -> str:
    summary, *rest, next_step = explanation.split("\n\n")
    findings = takewhile(lambda paragraph: paragraph.startswith("- "), rest)
    return "\n\n".join([summary, *findings, "[Its roofline, accesses and lines are left out here.]", next_step])


def _print_edit() -> None:
    page = Page(sys.stdout)
    old, new = ((SHADERS / name).read_text(encoding="utf-8").splitlines() for name in ("solve.comp", "edited.comp"))
    for line in list(difflib.unified_diff(old, new, n=1, lineterm=""))[3:]:
        page.unwrapped(Text(line, {"-": "red", "+": "green"}.get(line[0], "")))
    page.print()
