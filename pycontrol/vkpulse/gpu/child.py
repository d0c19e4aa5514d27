"""Asks a child process to use Vulkan, since a broken driver may crash or hang."""

import json
from collections.abc import Mapping
from typing import Any

from vkpulse.children import SAFE_IMPORTS, last_words, module_command
from vkpulse.children.running import Limits, run_child

_PROBE_SECONDS = 60
_ANSWER = '{"probe"'


def probe(task: str, environment: Mapping[str, str], module: str = "vkpulse.gpu.probe") -> dict[str, Any]:
    """The module's answer, in which "error" says what went wrong and "stderr" is what the driver printed."""
    child = run_child(module_command(module, task), Limits(_PROBE_SECONDS), environment={**environment, **SAFE_IMPORTS})
    if child.ending == "timed_out":
        return {"error": f"a test program hung for {_PROBE_SECONDS} s.", "stderr": ""}
    # Drivers and layers print before and after it.
    before, start, rest = child.message.rpartition(_ANSWER)
    if child.done and start:
        answer, end = json.JSONDecoder().raw_decode(start + rest)
        return dict(answer, stderr=before + (start + rest)[end:])
    ending = "ran out of memory" if child.cut_short else f"crashed (status {child.status})"
    return {"error": f"a test program {ending}. {last_words(child.message)}".strip(), "stderr": child.message}
