"""Frame verdicts on planted bottlenecks, geometry with known counts, and the sensors. It needs no display."""

import os
import subprocess
import sys

from benchmarks.running import TRACE, latest_report, print_heading, print_row
from support.programs import build_programs
from vkpulse.features.frames.findings import verdict
from vkpulse.features.frames.tables import geometry_rows
from vkpulse.features.profile.results import Report
from vkpulse.features.sensors.report import memory_rows, sensor_sentence
from vkpulse.target.environment import profiling_environment
from vkpulse.text import duration
from vkpulse.trace import open_trace

_PLANTED = {
    "cpu insert 50": "cpu",
    "cpu boundary 20": "cpu",
    "thread begin 30": "cpu",
    "polled-gpu queue 20": "gpu",
    "timer insert 15": "paced",
    "idle insert 4": "idle",
    "gpu insert 120": "gpu",  # last, and long enough for the sensors
}


def _profile(scenario: str, **variables: str) -> Report:
    environment = profiling_environment(os.environ) | {"VKPULSE_OUTPUT": str(TRACE)} | variables
    command = [str(build_programs().scenarios), *scenario.split()]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True, timeout=60)
    return latest_report()


def _verdicts() -> int:
    wrong = 0
    print_heading("Planted", "Right", "Verdict")
    for scenario, expected in _PLANTED.items():
        frames = _profile(f"frames {scenario}", VKPULSE_FRAME_LABEL="frame *").frames
        found = frames and ("idle" if frames.idle else "paced" if frames.paced else frames.bound)
        wrong += found != expected
        print_row(scenario, "yes" if found == expected else "NO", verdict(frames) if frames else "no frames")
    return wrong


def _sensors() -> None:
    """Of the latest run."""
    sensors, read = latest_report().devices[0].sensors, open_trace(TRACE).sensors
    if not sensors or not read:
        return
    heading, rows = memory_rows(sensors)
    print_heading(heading.name, *heading.cells)
    for row in rows:
        print_row(row.name, *row.cells)
    print(sensor_sentence(sensors) or "No sensor could be read.", *sensors.conditions, sep="\n")
    for series in read.readings:
        print(f"{series.quantity} by {series.source}: {len(series.time)} readings from {duration(series.time[0])} on")


def _geometry() -> int:
    """Each pass has 2 draws, 24 vertices of 40 bytes and 8 triangles, of which 4 cover half of it and 4 lie outside."""
    wrong = 0
    for index, how in enumerate(("inline", "secondaries", "indirect", "simultaneous", "query-inside")):
        geometry = _profile(f"geometry {how}", VKPULSE_GEOMETRY="1").geometry
        if not geometry:
            return wrong + 1
        heading, (row,) = geometry_rows(geometry)
        if index == 0:
            print_heading(heading.name, *heading.cells)
        print_row(how, *row.cells)
        drawn = geometry.passes[0]
        wrong += (drawn.vertices, drawn.primitives, drawn.bytes_per_vertex) != (24, 8, 40)
    return wrong


def main() -> None:
    wrong = _verdicts()
    _sensors()
    if wrong := wrong + _geometry():
        sys.exit(f"{wrong} of the answers are wrong")


if __name__ == "__main__":
    main()
