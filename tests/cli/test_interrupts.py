"""Ctrl-C prints no traceback, however early it comes."""

import sys

import pytest

# The signal comes as this module is about to be imported.
STARTER = """
import os, signal, sys

def interrupt(event, arguments):
    if event == "import" and arguments[0] == module and not sent:
        sent.append(True)
        os.killpg(0, signal.SIGINT)

sent, module = [], sys.argv.pop(1)
sys.addaudithook(interrupt)
from vkpulse.__main__ import main
main()
"""


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("vkpulse.cli.app", "--help"),
        ("typer", "run true"),
        ("vkpulse.target.launcher", "run true"),
        ("numpy", "report t.vkp"),
        ("datetime", "report t.vkp"),
        ("numpy", "demo"),
    ],
)
def test_ctrl_c_during_an_import(shell, module, arguments):
    result = shell.run(sys.executable, "-c", STARTER, module, *arguments.split(), start_new_session=True)
    assert (result.returncode, result.stderr) == (130, "")
