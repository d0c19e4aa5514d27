"""What a long run takes of the disk, and its report of memory."""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.reporting import VKPULSE, timed
from benchmarks.running import TRACE, latest_report, mean_and_margin, print_heading, print_row, workload
from support.synthetic import Synthetic
from vkpulse import _decoder
from vkpulse.text import size
from vkpulse.trace.records import sealed, stream_header
from vkpulse.trace_parts import CHUNK_HEADER, RECORD_HEADER

_REPEATED = "--dispatches 1 --record reuse --submits"
_SUBMITS_IN_CHUNK = 100
_PERIOD = 45_000  # ns, for 22,000 submits a second
_CHUNKS_AT_ONCE = 2000


def bytes_for_a_submit(submits: int, **variables: str) -> float:
    """The growth from one run to one twice as long, which leaves start-up out."""
    sizes = []
    for count in (submits, 2 * submits):
        workload(f"{_REPEATED} {count}", "auto", **variables)
        sizes.append(TRACE.stat().st_size)
    return (sizes[1] - sizes[0]) / submits


def print_sizes(submits: int) -> None:
    for name, budget in (("A repeated untimed submit", "0.0001"), ("The same with the default's samples", "1")):
        mean, margin = mean_and_margin([bytes_for_a_submit(submits, VKPULSE_BUDGET=budget) for _ in range(3)])
        print_row(name, f"{mean:.1f} ± {margin:.1f} bytes")
    workload(f"{_REPEATED} {2 * submits}", "each", VKPULSE_MAX_SIZE="1M")
    (kernel, *_) = latest_report().devices[0].kernels
    print_row(
        f"{2 * submits + 1:,} timed submits under a limit of 1 MiB",
        f"{size(TRACE.stat().st_size)}, with {kernel.count:,} counted and {kernel.thinned:,} thinned",
    )


def write_format_1(length: int) -> None:
    """One dispatch a submit, of which one in a hundred is timed. One chunk recurs, with later times and serials."""
    program = Synthetic()
    kernels = [program.work(f"kernel{index}", 3000 + 1000 * index) for index in range(20)]
    for index, kernel in enumerate(kernels):
        program.submit([kernel], index * _PERIOD)
    start, first = b"".join(program.chunks), len(program.chunks)
    for index in range(_SUBMITS_IN_CHUNK):
        program.submit([random.choice(kernels)], (20 + index) * _PERIOD, timing=None if index else "each")
    records = [chunk[CHUNK_HEADER.size :] for chunk in program.chunks[first:]]

    types, rows, growing = dict(_decoder.RECORDS.values()), np.arange(_CHUNKS_AT_ONCE, dtype=np.uint32), []
    block, at = np.tile(np.frombuffer(b"".join(records), np.uint8), (_CHUNKS_AT_ONCE, 1)), RECORD_HEADER.size
    for record in records:
        dtype = types[record[0]]
        fixed = np.ndarray(_CHUNKS_AT_ONCE, dtype, block, at, block.strides[:1])
        for name in {"time", "wait_began", "first_tick", "serial"}.intersection(dtype.names or ()):
            step = dtype[name].type(_SUBMITS_IN_CHUNK * (1 if name == "serial" else _PERIOD))
            fixed[name] += rows.astype(dtype[name]) * step
            growing.append((fixed[name], step * dtype[name].type(_CHUNKS_AT_ONCE)))
        at += len(record)
    with TRACE.open("wb") as file:
        file.write(stream_header(0) + start)
        while file.tell() < length:
            file.writelines(sealed(row.tobytes()) for row in block)
            for column, step in growing:
                np.add(column, step, out=column)
        header = stream_header(file.tell() - len(stream_header(0)))
        file.seek(0)
        file.write(header)


def print_reports(gigabytes: float) -> None:
    # A child's peak memory starts from its parent's, so this process must stay small.
    with ProcessPoolExecutor(1, get_context("fork")) as writer:
        writer.submit(write_format_1, round(gigabytes * 1e9)).result()
    for options in ([], ["--to", "1s"]):
        _, cpu, peak = timed([*VKPULSE, "report", str(TRACE), *options])
        what = f"`{' '.join(['report', *options])}` on {size(TRACE.stat().st_size)} of format 1"
        print_row(what, f"{cpu:.1f} s of CPU time, {peak:.2f} GB of memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submits", type=int, default=50_000, help="in the shorter run; 0 for no runs")
    parser.add_argument("--gigabytes", type=float, nargs="*", default=[0.15, 1], help="of traces, written to TMPDIR")
    arguments = parser.parse_args()

    print_heading("What", "Measured")
    for gigabytes in arguments.gigabytes:
        print_reports(gigabytes)
    if arguments.submits:
        print_row("The device", workload("--submits 1")["device"])
        print_sizes(arguments.submits)


if __name__ == "__main__":
    main()
