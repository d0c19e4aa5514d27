"""Reads what board/vkpulse-sample printed. It may have come through a serial console, or been saved on Windows."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.files import TRACE
from vkpulse.text import file_text
from vkpulse.trace.sensors import PowerTimes, parse_clock, parse_idle

_HEADER = re.compile(r"(?:^|\s)vkpulse-samples (\d{1,9})\s*?\n")
_HEADER_WITHIN = 1 << 16
_VERSION = 1
MOST_BYTES = 512 << 20
_LONGEST_LINE = 4096
_LONGEST_IDLE_FILE = 4096
_LINE = re.compile(r"[^\n]+")
_STAT = re.compile(r"(\d{1,10}) \((.*)\) [A-Za-z]((?: -?\d{1,20}){35,})", re.ASCII)
_USER_TIME, _SYSTEM_TIME = 10, 11  # among the numbers after the state
_THREAD = re.compile(r"(?:(\d{1,20}) (\d{1,20}) \d+|-) \| (.*)", re.ASCII)
_UPTIME = re.compile(r"\d{1,10}\.\d\d", re.ASCII)


@dataclass(frozen=True)
class ThreadReading:
    """Nanoseconds since the thread began."""

    name: str
    cpu: int
    runnable: int | None  # waiting for a core


@dataclass
class Sample:
    time: int
    process_cpu: int | None = None
    threads: dict[int, ThreadReading] = field(default_factory=dict)
    machine: tuple[int, int] | None = None  # busy and all ticks, over all cores
    power: PowerTimes | None = None
    idle_file: str = ""


@dataclass
class BoardSamples:
    command: str = ""
    pid: int | None = None
    samples: list[Sample] = field(default_factory=list)
    clocks: list[int] = field(default_factory=list)
    power_management: bool | None = None
    damaged_lines: int = 0
    ended: bool = False
    has_later_runs: bool = False
    tick: int = 10_000_000


def open_board_samples(path: Path) -> BoardSamples | None:
    """None for any other file, which is left for the trace's reader to open or to complain about."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(_HEADER_WITHIN).lstrip(b"\0")  # as a serial line gives while the board powers up
            if TRACE.is_in(path) or not _HEADER.search(file_text(start)):
                return None
            if path.stat().st_size > MOST_BYTES:
                raise VkpulseError(
                    f"{path} is too large: vkpulse reads at most {MOST_BYTES >> 20} MiB of samples. "
                    "Run vkpulse-sample with a shorter -d or a longer -i."
                )
            return read_board_samples(file_text(start + file.read()), str(path))
    except OSError:
        return None


def read_board_samples(text: str, source: str = "the samples") -> BoardSamples:
    header = _HEADER.search(text)
    if not header or int(header[1]) != _VERSION:
        raise VkpulseError(f"{source} is from another version of vkpulse-sample. Use the one that came with vkpulse.")
    result, sample = BoardSamples(), None
    lines = (found[0][:_LONGEST_LINE].rstrip() for found in _LINE.finditer(text, header.end()))
    for line in filter(None, lines):
        keyword, _, rest = line.partition(" ")
        if _HEADER.search(line + "\n"):
            result.has_later_runs = True
            break
        if result.ended:
            continue
        if keyword == "sample" and _UPTIME.fullmatch(rest):
            result.damaged_lines += sample is not None
            sample = Sample(_nanoseconds(rest))
        elif keyword == "sampled":
            # Its time comes twice, so that lost lines cannot join two samples into one.
            if sample and _UPTIME.fullmatch(rest) and _nanoseconds(rest) == sample.time:
                sample.power = parse_idle(sample.idle_file)
                result.samples.append(sample)
            else:
                result.damaged_lines += 1
            sample = None
        elif not (_take_setting(result, keyword, rest) or (sample and _take_reading(result, sample, keyword, rest))):
            result.damaged_lines += 1
    return result


def _nanoseconds(uptime: str) -> int:
    return int(uptime.replace(".", "")) * 10_000_000


def _take_setting(result: BoardSamples, keyword: str, rest: str) -> bool:
    if keyword == "command":
        result.command = rest
    elif keyword == "ticks" and rest in ("100", "250", "1000", "1024"):
        result.tick = 10**9 // int(rest)
    elif keyword == "power-management":
        result.power_management = {"0": False, "1": True}.get(rest)
    elif keyword == "clk":
        # The other cores' clocks follow the first one's.
        if rest.startswith("gpu0 ") and (hertz := parse_clock(rest)):
            result.clocks.append(hertz)
    elif keyword == "end":
        result.ended = True
    else:
        return False
    return True


def _take_reading(result: BoardSamples, sample: Sample, keyword: str, rest: str) -> bool:
    if keyword == "idle" and len(sample.idle_file) < _LONGEST_IDLE_FILE:
        sample.idle_file += rest + "\n"
    elif keyword == "cpu" and re.fullmatch(r"(?: +\d{1,20}){7,}", f" {rest}", re.ASCII):
        ticks = [int(number) for number in rest.split()[:8]]
        sample.machine = sum(ticks) - ticks[3] - ticks[4], sum(ticks)
    elif keyword == "process" and (stat := _STAT.fullmatch(rest)):
        result.pid, sample.process_cpu = int(stat[1]), _ticks(stat) * result.tick
    elif keyword == "thread" and (thread := _THREAD.fullmatch(rest)) and (stat := _STAT.fullmatch(thread[3])):
        # The scheduler's own count is exact, but some kernels lack it or leave it at 0.
        running = int(thread[1] or 0)
        sample.threads[int(stat[1])] = ThreadReading(
            stat[2], running or _ticks(stat) * result.tick, int(thread[2]) if running else None
        )
    else:
        return False
    return True


def _ticks(stat: re.Match[str]) -> int:
    numbers = stat[3].split()
    return int(numbers[_USER_TIME]) + int(numbers[_SYSTEM_TIME])
