"""Child processes for compilers and for our own use of the driver, since either may crash or hang."""

import sys

# Keeps a folder named vulkan in the user's own project from being imported.
SAFE_IMPORTS = {"PYTHONSAFEPATH": "1"}


def module_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", module, *arguments]


def last_words(output: str) -> str:
    """The last line of what a child printed, which usually says why it ended."""
    return "".join(output.strip().splitlines()[-1:])
