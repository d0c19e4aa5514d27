"""The table of verbs, and the one place where failures become a line of text and a status."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from vkpulse import __version__
from vkpulse.cli import completion
from vkpulse.cli.console import flush_or_discard, replace_closed_streams, say
from vkpulse.errors import VkpulseError

# Each is a function of that name, in a module of that name.
_TASKS = {
    "Find where the time goes": ("run", "top", "record", "report"),
    "Speed up a kernel": ("capture", "explain", "bench", "tune", "compile"),
    "Compare and share": ("diff", "export", "metrics"),
    "Set up": ("demo", "doctor", "env", "install", "keys", "completion"),
}
_VERBS = tuple(verb for verbs in _TASKS.values() for verb in verbs)
# Whatever follows the program's name belongs to the program, even without "--".
_LAUNCHING_VERBS = ("run", "top")


class _VerbsByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _VERBS))
        for task, verbs in _TASKS.items():
            room = formatter.width - width - 6
            with formatter.section(task):
                formatter.write_dl(
                    [(verb.ljust(width), self.commands[verb].get_short_help_str(room)) for verb in verbs]
                )


def vkpulse(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Find, explain and cure what is slow on the GPU in a Vulkan program.

    \b
    The loop, which 'vkpulse demo' shows:
      vkpulse run -o app.vkp -- ./app                         # where?
      vkpulse explain --select blur --keep k.vksnap -- ./app  # why?
      vkpulse bench k.vksnap edited.comp                      # right? faster?
      vkpulse run --replace blur=edited.comp -- ./app         # in the program
    """
    if version:
        print(f"vkpulse {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(2)


def command_line(arguments: Sequence[str] = ()) -> Any:
    """With only the verb that is asked for, if any: a short program's run must not wait for the others to load."""
    app = typer.Typer(
        cls=_VerbsByTask,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(vkpulse)
    for verb in [verb for verb in arguments[:1] if verb in _VERBS] or _VERBS:
        function = getattr(import_module(f"vkpulse.cli.{verb}"), verb)
        app.command(verb, context_settings={"allow_interspersed_args": verb not in _LAUNCHING_VERBS})(function)
    return typer.main.get_command(app)


def run_command_line(arguments: Sequence[str]) -> int:
    """Runs one command and returns the exit status."""
    replace_closed_streams()
    status = _run_and_explain(arguments)
    for stream in (sys.stdout, sys.stderr):
        flush_or_discard(stream)
    return status


def _run_and_explain(arguments: Sequence[str]) -> int:
    try:
        status = _invoke(arguments)
        sys.stdout.flush()
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        say(f"{_one_line(error.format_message())} See '{context.command_path if context else 'vkpulse'} --help'.")
        return error.exit_code
    except VkpulseError as error:
        say(str(error))
        return error.status
    except MemoryError:
        say("there is not enough memory for this. Free some, or give it less to read.")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (BrokenPipeError, SystemExit):  # Rich turns the first into the second
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
        return 1
    return status


def _one_line(message: str) -> str:
    """Typer's messages, in the form of ours. It lists an argument's choices on lines of their own."""
    message = message.replace(":\n\t", ": ").replace(",\n\t", ", ")
    return message[:1].lower() + message[1:] + "." * (not message.endswith((".", "?", "?)")))


def _invoke(arguments: Sequence[str]) -> int:
    command = command_line(arguments)
    if not arguments and (request := os.environ.get(completion.VARIABLE)):
        return completion.answer_shell(command, request)
    try:
        with command.make_context("vkpulse", list(arguments)) as context:
            command.invoke(context)
    except typer.Exit as exit_:
        return exit_.exit_code
    return 0
