"""A program that makes and destroys pipelines or devices on request."""

import subprocess
from collections.abc import Iterable, Mapping

from support.programs import Programs

# Without it, lavapipe would compile each pipeline at its dispatch.
FAULTS = ["dropped-commands"]


def heap_after(jobs: int, churn: subprocess.Popen[str]) -> int:
    assert churn.stdin
    assert churn.stdout
    print(jobs, file=churn.stdin, flush=True)
    return int(churn.stdout.readline())


def heaps(programs: Programs, environment: Mapping[str, str], kind: str, rounds: Iterable[int]) -> list[int]:
    """The layer's own bytes, after each round of so many jobs."""
    metered = {**environment, "LD_PRELOAD": str(programs.folder / "libheap_meter.so"), "LP_NUM_THREADS": "0"}
    command = [programs.scenarios, "churn", kind]
    with subprocess.Popen(command, env=metered, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as churn:
        found = [heap_after(jobs, churn) for jobs in rounds]
        churn.communicate()
    assert churn.returncode == 0
    return found
