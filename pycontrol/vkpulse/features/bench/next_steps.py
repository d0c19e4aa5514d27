"""What comes after a comparison: the best edit in the program, or another look at one that did not help."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from vkpulse.features.bench.results import BenchResult


def after_bench(result: BenchResult, shaders: Sequence[Path], compiling: Sequence[str], checking: Sequence[str]) -> str:
    """`compiling` and `checking` are the options that the next command needs again. `shaders` is empty for a sweep."""
    files = dict(zip(map(id, result.variants), map(str, shaders), strict=False))
    is_known = len(shaders) == len(result.variants)
    best, edits = result.best, result.variants[1:]
    if not result.snapshot:
        wins = any(each.verdict in ("faster", "slower") for each in edits if each.is_candidate)
        return "Next, on real data: vkpulse run --replace KERNEL=SHADER -- APP" * wins
    if best.verdict == "faster":
        if best.workgroup_size != result.baseline.workgroup_size or not is_known:
            return "Next, build it into the program, then: vkpulse diff OLD.vkp NEW.vkp"
        words = ["--replace", f"{result.kernel}={files[id(best)]}", *compiling, *checking]
        return f"Next, in the program: vkpulse run {shlex.join(words)} -- APP"
    if not is_known or not result.passed:
        return ""
    if not edits:
        return f"Next, for what limits it: vkpulse explain {shlex.quote(str(shaders[0]))}"
    words = [str(shaders[0]), files[id(min(edits, key=lambda each: each.ratio))], *compiling]
    return f"Next, for what limits the edit: vkpulse explain {shlex.join(words)}"
