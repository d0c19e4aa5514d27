"""How long each export of a large trace takes, and how the page then behaves in Chromium."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.reporting import VKPULSE, timed, write_sampled_trace, write_trace
from benchmarks.running import TRACE, print_heading, print_row

_TRACES = {"1 million timed dispatches": write_trace, "1 million one-dispatch submits, 1% timed": write_sampled_trace}
_ZOOMS = 20
_ZOOM = """async (times) => {
    const chart = document.querySelector(".load");
    const [start, end] = chart.layout.xaxis.range;
    for (let step = 1; step <= times; step++) {
        await Plotly.relayout(chart, {"xaxis.range": [start, start + (end - start) / step]});
        await new Promise(requestAnimationFrame);
    }
}"""


def main_thread_seconds(session: Any) -> float:
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(float(metric["value"]) for metric in metrics if metric["name"] == "TaskDuration")


def print_page_times(pages: dict[str, Path]) -> None:
    from support.browser import PATIENCE, chromium

    print_heading("CPU time of the page's main thread", "Until the load is drawn", "A zoom")
    with chromium() as browser:
        for what, path in pages.items():
            page = browser.new_page()
            page.set_default_timeout(PATIENCE)
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto(path.as_uri())
            page.wait_for_selector(".load.drawn")
            opened = main_thread_seconds(session)
            page.evaluate(_ZOOM, _ZOOMS)
            print_row(what, f"{opened:.1f} s", f"{1000 * (main_thread_seconds(session) - opened) / _ZOOMS:.0f} ms")


def main() -> None:
    print_heading("Trace", "Format", "CPU time", "Peak memory", "Size")
    pages = {}
    with tempfile.TemporaryDirectory() as folder:
        for index, (what, write) in enumerate(_TRACES.items()):
            # A child's peak memory starts from its parent's, so this process must stay small.
            with ProcessPoolExecutor(1, get_context("fork")) as writer:
                writer.submit(write, 1_000_000).result()
            for suffix in ("csv", "parquet", "pftrace", "html"):
                output = Path(folder, f"{index}.{suffix}")
                _, cpu, gigabytes = timed([*VKPULSE, "export", str(TRACE), "-o", str(output)])
                print_row(what, suffix, f"{cpu:.1f} s", f"{gigabytes:.2f} GB", f"{output.stat().st_size / 1e6:.1f} MB")
            pages[what] = output
        print_page_times(pages)


if __name__ == "__main__":
    main()
