"""The slowest pipeline creations, for the terminal and as JSON."""

import shlex
from pathlib import Path

from vkpulse.features.profile.creations import Creation, Creations
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration

_MOST_ROWS = 5
_WORTH_A_TABLE = 10_000_000  # in all
_WORTH_A_ROW = 0.02  # of the slowest
_CACHE = {True: "hit", False: "miss", None: "-"}


def creation_table(page: Page, creations: Creations | None, trace_path: Path | None) -> None:
    if not creations or creations.time + sum(one.put_off or 0 for one in creations.slowest) < _WORTH_A_TABLE:
        return
    shown = [one for one in creations.slowest[:_MOST_ROWS] if _cost(one) >= _WORTH_A_ROW * _cost(creations.slowest[0])]
    lazy = any(one.put_off for one in shown)
    page.gap()
    page.paragraph(_summary(creations))
    rows = [
        Row(
            one.title,
            [
                duration(one.start),
                "~" * one.is_even_part + duration(one.duration),
                *[duration(one.put_off)] * lazy,
                _CACHE[one.cache_hit],
                "start-up" if one.before_first_work else duration(one.stall or None),
            ],
        )
        for one in shown
    ]
    page.table(Row("Slowest pipelines", ["at", "creation", *["first run"] * lazy, "cache", "stall"]), rows)
    if lazy:
        page.paragraph("This driver compiles at the first dispatch; 'first run' is how much longer that took.", "dim")
    kernel = shown[0].kernel
    trace = shlex.quote(str(trace_path)) if trace_path else None
    if kernel and kernel.code and trace:
        page.command(f"Why: vkpulse compile {trace} --kernel {kernel.id[:8]}")
    else:
        page.command("Why: vkpulse compile SHADER" + (", or the same with a trace from -o" if kernel else ""))


def _cost(creation: Creation) -> int:
    return creation.duration + (creation.put_off or 0)


def _summary(creations: Creations) -> str:
    sentence = f"Making {counted(creations.count, 'pipeline')} took {duration(creations.time)}"
    if told := creations.hits + creations.misses:
        sentence += f", with {counted(creations.hits, 'cache hit')}"
        sentence += f" among the {told:,} for which the driver says" if told < creations.count else ""
    waits = [f"delayed the first GPU work by up to {duration(creations.before_first_work)}"] * bool(
        creations.before_first_work
    )
    waits += [f"stalled the GPU for {duration(creations.stall)}"] * bool(creations.stall)
    return f"{sentence}. That {' and '.join(waits)}." if waits else f"{sentence}."


def creations_json(creations: Creations | None) -> dict[str, object] | None:
    if creations is None:
        return None
    return {
        "count": creations.count,
        "time_ns": creations.time,
        "cache_hits": creations.hits,
        "cache_misses": creations.misses,
        "stall_ns": creations.stall,
        "before_first_work_ns": creations.before_first_work,
        "slowest": [
            {
                "kernel": one.kernel.id if one.kernel else None,
                "name": one.title,
                "start_ns": one.start,
                "duration_ns": one.duration,
                "even_part": one.is_even_part,
                "cache_hit": one.cache_hit,
                "put_off_ns": one.put_off,
                "stall_ns": one.stall,
                "before_first_work": one.before_first_work,
            }
            for one in creations.slowest
        ],
    }
