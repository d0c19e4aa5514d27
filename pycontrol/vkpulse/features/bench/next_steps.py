"""What comes after a comparison: the best edit in the program, or another look at one that did not help."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from vkpulse.features.bench.results import BenchResult, VariantResult


def after_bench(result: BenchResult, shaders: Sequence[Path], compiling: Sequence[str], checking: Sequence[str]) -> str:
    """`compiling` and `checking` are the options that the next command needs again. `shaders` is empty for a sweep."""
    files = dict(zip(map(id, result.variants), map(str, shaders), strict=False))
    is_known = len(shaders) == len(result.variants)
    best, edits = result.best, result.variants[1:]

    def options(edit: VariantResult) -> list[str]:
        is_implied = edit.entry_point == "main" or "--entry" in compiling
        return [*(() if is_implied else ("--entry", edit.entry_point)), *compiling]

    if best.verdict == "faster":
        if best.workgroup_size != result.baseline.workgroup_size or not is_known:
            return "Next, build it into the program, then: vkpulse diff OLD.vkp NEW.vkp"
        # Without a snapshot, all that we know is the source file, after which an unnamed kernel is called.
        words = ["--replace", f"{result.kernel or shaders[0].name}={files[id(best)]}", *options(best), *checking]
        where = "in the program" if result.snapshot else "on real data"
        return f"Next, {where}: vkpulse run {shlex.join(words)} -- APP"
    if not result.snapshot or not is_known or not result.passed:
        return ""
    if not edits:
        return f"Next, for what limits it: vkpulse explain {shlex.quote(str(shaders[0]))}"
    nearest = min(edits, key=lambda each: each.ratio)
    words = [str(shaders[0]), files[id(nearest)], *options(nearest)]
    return f"Next, for what limits the edit: vkpulse explain {shlex.join(words)}"
