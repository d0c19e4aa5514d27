"""Whether `vkpulse compile` finds what makes slow shaders slow, and leaves ordinary ones alone."""

import argparse
import json
import re
import resource
import statistics
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.running import TRACE, print_heading, print_row, run
from support.slow_shaders import SLOW
from vkpulse.children.running import Limits, Outcome
from vkpulse.features.compile import tools as front_end
from vkpulse.features.compile.driver import Driver
from vkpulse.features.compile.findings import predict
from vkpulse.features.compile.planning import plan_pipeline
from vkpulse.features.compile.results import SLOW_NS
from vkpulse.features.compile.tools import optimise
from vkpulse.shaders import Options, read_source
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.parser import parse
from vkpulse.trace import open_trace


class Shader(NamedTuple):
    code: bytes
    entry_point: str = "main"
    specialization: Mapping[int, bytes] = {}


def seconds(outcome: Outcome) -> str:
    """Of CPU time, so that a busy machine does not make a shader look slow."""
    figure = f"{outcome.cpu_ns / 1e9:.2f}"
    return figure if outcome.done else f">{figure}" if outcome.cut_short else outcome.ending


def stage_times(path: Path, defines: dict[str, str], driver: Driver, limits: Limits) -> str:
    built = front_end.build(read_source(path), Options(defines=defines), limits, None)
    outcomes = [built.outcome]
    if built.code:
        outcomes.append(optimise("spirv-opt", built.code, ["-O"], limits, None)[0])
        outcomes.append(driver.compile(plan_pipeline(built.code, built.entry_point, {}), limits).outcome)
    return " / ".join(map(seconds, outcomes))


def slow_shaders(paths: Sequence[Path], driver: Driver, limits: Limits) -> None:
    print("\nCPU seconds: front end / spirv-opt -O / driver")
    print_heading("Shader", "First finding", "Found after", "As written", "With FIXED defined")
    for path in paths:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "vkpulse", "compile", str(path), "--predict-only", "--json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        took = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        if result.returncode:
            print_row(path.name, result.stderr.strip(), "", "", "")
            continue
        first = [f"{one['kind']}, {one['function']}:{one['line']}" for one in json.loads(result.stdout)["findings"][:1]]
        times = (stage_times(path, defines, driver, limits) for defines in ({}, {"FIXED": "1"}))
        print_row(path.name, *(first or ["none"]), f"{took:.2f}", *times)


def from_trace(path: Path) -> list[Shader]:
    return [Shader(one.code, one.entry_point, one.specialization) for one in open_trace(path).kernels if one.code]


def from_library(path: Path) -> list[Shader]:
    return [Shader(code) for code in dict.fromkeys(_embedded(path.read_bytes()))]


def _embedded(data: bytes) -> Iterator[bytes]:
    """A module ends with the first function that no other follows."""
    for header in re.finditer(rb"\x03\x02\x23\x07\x00[\x00-\x06]\x01\x00", data):
        at, end = header.start() + 20, 0
        while at + 4 <= len(data):
            opcode, words = struct.unpack_from("<HH", data, at)
            if not words or (at == end and opcode not in (Op.Function, Op.Line)):
                break
            at += 4 * words
            end = at if opcode == Op.FunctionEnd else end
        if end:
            yield data[header.start() : end]


def ordinary_shaders(name: str, shaders: list[Shader], driver: Driver, limits: Limits, sample: int) -> None:
    predictions = [predict(parse(one.code), one.entry_point, one.specialization, "spirv") for one in shaders]
    ranked = [(prediction, one) for prediction, one in zip(predictions, shaders, strict=True) if prediction]
    if len(ranked) < len(shaders):
        print_row(name, "needs --spec", len(shaders) - len(ranked), "", "", "", "")
    ranked.sort(key=lambda pair: pair[0].instructions)
    for alarmed in (True, False):
        group = [shader for prediction, shader in ranked if bool(prediction.findings) == alarmed]
        # Evenly over the predicted sizes.
        chosen = group[:: max(-(-len(group) // sample), 1)]
        outcomes = [driver.compile(plan_pipeline(*shader), limits).outcome for shader in chosen]
        timed = sorted((one for one in outcomes if one.done or one.cut_short), key=lambda one: one.cpu_ns)
        middle = statistics.median_low(range(len(timed))) if timed else 0
        spread = " / ".join(seconds(timed[index]) for index in (0, middle, -1)) if timed else ""
        quick = sum(one.done and one.cpu_ns < SLOW_NS for one in timed)
        print_row(name, "yes" if alarmed else "no", len(group), len(timed), len(outcomes) - len(timed), spread, quick)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shaders", nargs="*", type=Path, help="further slow shaders")
    parser.add_argument("--trace", action="append", default=[], type=Path, help="with ordinary kernels")
    parser.add_argument("--library", action="append", default=[], type=Path, help="such as libggml-vulkan.so")
    parser.add_argument("--only", choices=["slow", "ordinary"])
    parser.add_argument("--sample", type=int, default=40, help="the most shaders of a group to compile")
    parser.add_argument("--timeout", type=float, default=20)
    parser.add_argument("--amd", metavar="CHIP")
    arguments = parser.parse_args()
    driver, limits = Driver(arguments.amd), Limits(arguments.timeout)

    if arguments.only != "ordinary":
        slow_shaders([*(case.path for case in SLOW), *arguments.shaders], driver, limits)
    if arguments.only != "slow":
        sets = {path.name: from_trace(path) for path in arguments.trace}
        sets |= {path.name: from_library(path) for path in arguments.library}
        if find_spec("ncnn"):
            run([sys.executable, str(Path(__file__).with_name("ncnn_layers.py"))], "auto")
            sets["ncnn"] = from_trace(TRACE)
        print_heading("From", "Findings", "Shaders", "Timed", "Refused", "CPU s: least / median / most", "Under 1 s")
        for name, shaders in sets.items():
            ordinary_shaders(name, shaders, driver, limits, arguments.sample)


if __name__ == "__main__":
    main()
