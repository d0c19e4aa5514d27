"""Asks a child process to use Vulkan, since a broken driver may crash or hang."""

import json
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

_PROBE_SECONDS = 60


def probe(task: str, environment: Mapping[str, str], module: str = "vkpulse.gpu.probe") -> dict[str, Any]:
    """The module's answer, in which "error" says what went wrong and "stderr" is what the driver printed."""
    try:
        child = subprocess.run(
            [sys.executable, "-m", module, task],
            env={**environment, "PYTHONSAFEPATH": "1"},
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
    last_words = "".join(child.stderr.strip().splitlines()[-1:])
    return {
        "error": f"a test program crashed (status {child.returncode}). {last_words}".strip(),
        "stderr": child.stderr,
    }
