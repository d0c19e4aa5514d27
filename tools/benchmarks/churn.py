"""The layer's heap in a program that makes and destroys pipelines or devices. A test layer drops its commands."""

import argparse
from itertools import accumulate

from benchmarks.running import print_heading, print_row
from support.churn import FAULTS, heaps
from support.drivers import system_driver
from support.programs import build_programs
from vkpulse.target.environment import profiling_environment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipelines", type=int, default=65536, help="in each of three rounds")
    parser.add_argument("--devices", type=int, default=300, help="in each of three rounds")
    arguments = parser.parse_args()
    programs = build_programs()
    environment = profiling_environment(system_driver().environment(programs, faults=FAULTS))
    print_heading("Made and destroyed", "MB after each", "With `VKPULSE_LISTEN=off`")
    for kind in ("pipelines", "devices"):
        rounds = [getattr(arguments, kind)] * 3
        found = (heaps(programs, environment | more, kind, rounds) for more in ({}, {"VKPULSE_LISTEN": "off"}))
        sizes = (", ".join(f"{heap / 1e6:.2f}" for heap in each) for each in found)
        print_row(f"{'; '.join(f'{jobs:,}' for jobs in accumulate(rounds))} {kind}", *sizes)


if __name__ == "__main__":
    main()
