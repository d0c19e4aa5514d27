"""The coarse verdict from a board's samples, for a terminal and as JSON."""

from typing import TextIO

from vkpulse.analysis.results import Json, joined, without
from vkpulse.features.board.verdict import SATURATED, BoardVerdict, ThreadLoad
from vkpulse.features.profile.json_report import SCHEMA
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, hertz, percent, printable

_MOST_THREADS = 8
_LEAST_SHARE = 0.005
_NOTABLE_WAIT = 0.05
_STARVED = 0.2
_MISSES_A_REFRESH = 0.45
_WHY_NO_GPU = {
    "unread": "galcore's files were not read. With Vivante's driver, sample as root with debugfs mounted.",
    "unreadable": "galcore's 'idle' file made no sense.",
    "always_on": "galcore had the GPU on without a break, as it does whatever the load when power management is off. "
    "Load it with powerManagement=1.",
}


def _name(load: ThreadLoad, result: BoardVerdict) -> str:
    return f"{printable(load.name)} {load.thread}" + (" (main)" if load.thread == result.source.pid else "")


def verdict(result: BoardVerdict) -> str:
    cpu = f"the program uses {percent(result.process_share)} of a core"
    if result.threads and (busiest := result.threads[0]).demand >= SATURATED:
        waits = busiest.runnable_share or 0
        cpu = f"thread {_name(busiest, result)} runs {percent(busiest.share)} of the time"
        cpu += f" and waits for a core {percent(waits)}" if waits >= _NOTABLE_WAIT else ""
    gpu = f"the GPU is on {percent(result.gpu_share)} of the time"
    both = cpu if result.gpu_share is None else f"{cpu}, and {gpu}"
    return {
        "cpu": f"Limited by the CPU: {both}.",
        "gpu": f"Limited by the GPU: {gpu}, and {cpu}.",
        "both": f"Limited by the GPU, and perhaps by the CPU too: {gpu}, and {cpu}.",
        "cpu_in_turns": f"Probably limited by the CPU, which takes turns with the GPU: {both}.",
        "gpu_in_turns": f"Probably limited by the GPU, which takes turns with the CPU: {gpu}, and {cpu}.",
        "neither": f"Neither the CPU nor the GPU is saturated: {both}.",
        "not_cpu": f"The CPU is not saturated: {cpu}. The GPU's load is unknown.",
        "idle": f"The program is idle, not slow: {both}.",
    }[result.finding]


def advice(result: BoardVerdict) -> list[str]:
    found = []
    names = [load.name for load in result.threads]
    if result.bound == "cpu" and result.threads:
        busiest = result.threads[0]
        if (busiest.runnable_share or 0) >= _STARVED:
            found.append("The busiest thread often waits for a free core: see what else runs on the board.")
        if busiest.name.startswith("llvmpipe"):
            found.append("The llvmpipe threads draw on the CPU: the program does not use the GPU's driver.")
        elif busiest.name.startswith("QSGRenderThread"):
            found.append("Qt's render thread leads. That is usually a QQuickPaintedItem, uploads or too many draws.")
        elif busiest.thread == result.source.pid and any(name.startswith(("QSG", "QQml")) for name in names):
            found.append(
                "Qt's GUI thread leads. That is usually JavaScript, bindings or layout; see Qt's QML profiler."
            )
        else:
            found.append("A CPU profiler such as perf shows what the busiest thread works on.")
    elif result.finding == "both":
        found.append("A driver may spin while it waits for the GPU. A CPU profiler such as perf tells that from work.")
    elif result.finding in ("neither", "not_cpu"):
        also = "the GPU, " if result.gpu_share is None else ""
        found.append(f"It may keep up with the display, or wait for {also}a timer, a lock, I/O or another process.")
        side, share = max(("CPU", result.process_share), ("GPU", result.gpu_share or 0), key=lambda pair: pair[1])
        if share >= _MISSES_A_REFRESH:
            found.append(
                f"If it runs at half the display's rate, look at the {side}: work that just misses one refresh waits "
                "for the next."
            )
    elif result.finding == "idle":
        found.append("Sample again while the slow animation runs.")
    return found


def warnings(result: BoardVerdict) -> list[str]:
    source, found = result.source, []
    if result.gpu_basis != "galcore":
        found.append(f"The GPU's load is unknown: {_WHY_NO_GPU[result.gpu_basis]}")
    elif result.gpu_share == 1 and not source.power_management:
        found.append("The GPU was never off. That also happens after a tool has switched its power management off.")
    if len(set(source.clocks)) > 1:
        found.append(f"The GPU's clock changed from {hertz(source.clocks[0])} to {hertz(source.clocks[-1])}.")
    if not source.ended:
        found.append("The file is cut off; the figures cover what could be read.")
    if source.damaged_lines:
        found.append(f"Skipped {counted(source.damaged_lines, 'line')} that made no sense.")
    if result.implausible:
        found.append(f"Left out readings that cannot be right, in {counted(result.implausible, 'step')}.")
    if source.has_later_runs:
        found.append("The file holds several runs of vkpulse-sample. This is the first.")
    return found


def _basis(result: BoardVerdict) -> str:
    also = " and on galcore's power states, which count every process" if result.gpu_basis == "galcore" else ""
    return (
        f"This rests on the threads' CPU times{also}. The sampler sees no frames, so it says what would hold the "
        "frame rate back, not whether that is too low."
    )


def print_board_report(result: BoardVerdict, file: TextIO) -> None:
    page = Page(file)
    page.paragraph(verdict(result), "bold")
    for sentence in advice(result):
        page.paragraph(sentence, bullet="- ")
    page.gap()
    scope = f"{result.source.command or 'The program'}: sampled for {duration(result.duration)}"
    scope += f", of which {duration(result.paused)} were idle and are left out." if result.paused else "."
    if result.machine_share is not None:
        scope += f" All cores together were {percent(result.machine_share)} busy."
    if result.source.clocks:
        scope += f" The GPU's clock is {hertz(result.source.clocks[-1])}."
    page.paragraph(scope)
    rows = [
        Row(_name(load, result), [percent(load.share), percent(load.runnable_share)])
        for load in result.threads[:_MOST_THREADS]
        if load.demand >= _LEAST_SHARE
    ]
    if rows:
        page.table(Row("Thread", ["of a core", "waiting for a core"]), rows)
    page.gap()
    for warning in warnings(result):
        page.paragraph(warning, "yellow", bullet="! ")
    page.paragraph(_basis(result), "dim")
    page.print()


def board_json(result: BoardVerdict) -> Json:
    """With the keys that every report has, so that one script can read both kinds."""
    source = result.source
    return joined(
        {"schema": SCHEMA, "dropped": 0, "submits": None, "draws": None},
        {key: [] for key in ("devices", "kernels", "replacements", "bubbles")},
        complete=source.ended and not source.damaged_lines and not result.implausible,
        warnings=warnings(result),
        frames={"count": None, "fps": None, "bound": result.bound, "gpu_utilization": result.gpu_share},
        samples=joined(
            without(result, "source", "gpu_share", "implausible"),
            verdict=verdict(result),
            command=source.command,
            gpu_clock_hz=source.clocks[-1] if source.clocks else None,
        ),
    )
