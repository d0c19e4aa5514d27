"""How long each export of a large trace takes, and how the page then behaves in Chromium."""

import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.reporting import VKPULSE, timed, write_sampled_trace, write_trace
from benchmarks.running import TRACE, print_heading, print_row

_TRACES = {"1 million timed dispatches": write_trace, "1 million one-dispatch submits, 1% timed": write_sampled_trace}
_ZOOMS = """async () => {
    const chart = document.querySelector(".load");
    const [start, end] = chart.layout.xaxis.range;
    const times = [];
    for (let step = 1; step <= 21; step++) {
        const began = performance.now();
        await Plotly.relayout(chart, {"xaxis.range": [start, start + (end - start) / step]});
        await new Promise(requestAnimationFrame);
        times.push(performance.now() - began);
    }
    return times;
}"""


def print_page_times(pages: dict[str, Path]) -> None:
    from support.browser import chromium

    print_heading("Page of", "Until the load is drawn", "A zoom")
    with chromium() as browser:
        for what, path in pages.items():
            page = browser.new_page()
            page.goto(path.as_uri())
            page.wait_for_selector(".load.drawn")
            opened = page.evaluate("performance.now()")
            print_row(what, f"{opened / 1000:.1f} s", f"{statistics.median(page.evaluate(_ZOOMS)):.0f} ms")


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
