"""Instruments every compute shader in traces, SPIR-V files and binaries, and checks each result with spirv-val."""

import argparse
import sys
from multiprocessing import Pool
from pathlib import Path

from benchmarks.running import print_heading, print_row
from support.corpus import BARE, EVERYTHING, Sample, complaint, in_binary, in_trace, trouble
from vkpulse.text import size

_ALL_VERSIONS = (("both", EVERYTHING), ("time", EVERYTHING), ("counts", EVERYTHING), ("both", BARE))


def judge(work: tuple[Sample, bool]) -> tuple[str, str]:
    sample, thorough = work
    if not (found := trouble(sample, _ALL_VERSIONS if thorough else _ALL_VERSIONS[:1])):
        return "valid", ""
    return ("invalid already", "") if complaint(sample.code) else ("failed", f"{sample.name}: {found}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="such as libggml-vulkan.so, or a trace")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth shader")
    parser.add_argument("--thorough", action="store_true", help="each version, and one without subgroups")
    parser.add_argument("--jobs", type=int, default=None)
    arguments = parser.parse_args()
    failures: list[str] = []
    print_heading("File", "Shaders", "Largest", "Valid with probes", "Invalid already", "Failed")
    with Pool(arguments.jobs) as pool:
        for path in arguments.files:
            samples = list(in_trace(path) if path.suffix == ".vkp" else in_binary(path))[:: arguments.every]
            verdicts = pool.map(judge, [(each, arguments.thorough) for each in samples], chunksize=4)
            failures += (text for _, text in verdicts if text)
            tally = (sum(each == kind for each, _ in verdicts) for kind in ("valid", "invalid already", "failed"))
            print_row(path.name, len(samples), size(max((len(each.code) for each in samples), default=0)), *tally)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
