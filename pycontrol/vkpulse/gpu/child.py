"""Asks a child process to use Vulkan, since a broken driver may crash or hang."""

import json
import subprocess
from collections.abc import Mapping
from typing import Any

from vkpulse.children import SAFE_IMPORTS, last_words, module_command

_PROBE_SECONDS = 60


def probe(task: str, environment: Mapping[str, str], module: str = "vkpulse.gpu.probe") -> dict[str, Any]:
    """The module's answer, in which "error" says what went wrong and "stderr" is what the driver printed."""
    try:
        child = subprocess.run(
            module_command(module, task),
            env={**environment, **SAFE_IMPORTS},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return {"error": f"a test program hung for {_PROBE_SECONDS} s.", "stderr": ""}
    # Drivers and layers print to standard output too.
    answers = [line for line in child.stdout.splitlines() if line.startswith('{"probe"')]
    if child.returncode == 0 and answers:
        return dict(json.loads(answers[-1]), stderr=child.stderr)
    return {
        "error": f"a test program crashed (status {child.returncode}). {last_words(child.stderr)}".strip(),
        "stderr": child.stderr,
    }
