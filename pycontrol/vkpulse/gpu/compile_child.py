"""The child process in which a driver compiles one shader.

usage: python -m vkpulse.gpu.compile_child PLAN NEWS
It appends a line of JSON to NEWS at each step, so that a step that never ends is known too.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.gpu.plan import Plan

_Tell = Callable[..., None]


def _compile(plan: Plan, tell: _Tell) -> None:
    # A missing loader is one of the outcomes.
    from vkpulse.gpu.executables import read_executables
    from vkpulse.gpu.loader import vk, vulkan_errors
    from vkpulse.gpu.lone_pipeline import LonePipeline
    from vkpulse.gpu.workshop import EXECUTABLES, Workshop

    with vulkan_errors("use the GPU"):
        workshop = Workshop(
            plan.device, [code for code in (plan.code, plan.partner) if code], graphics=plan.stage != "compute"
        )
        if workshop.lacks:
            tell(device=workshop.facts.name, lacks=list(dict.fromkeys(workshop.lacks)))
            return
        pipeline = LonePipeline(workshop, plan)
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    tell(device=workshop.facts.name, idle_memory=resident)
    try:
        _timed("create", pipeline.create, tell)
        if plan.capture != "nothing" and EXECUTABLES in workshop.extensions:
            found = read_executables(workshop.handle, pipeline.handle, with_text=plan.capture == "assembly")
            tell(executables=[asdict(one) for one in found if one.stages & pipeline.stage_bit])
        if plan.submits:
            pipeline.prepare_use()
            _timed("use", pipeline.use, tell)
    except (vk.VkError, vk.VkException) as error:
        print(f"{type(error).__name__}.", flush=True)
        os._exit(1)


def _timed(step: str, work: Callable[[], None], tell: _Tell) -> None:
    tell(**{f"{step}_began": (began := time.monotonic_ns()), f"{step}_cpu_began": (cpu := time.process_time_ns())})
    work()
    tell(**{f"{step}_ns": time.monotonic_ns() - began, f"{step}_cpu_ns": time.process_time_ns() - cpu})


def _main(plan: Path, news: Path) -> None:
    with news.open("a") as file:

        def tell(**facts: object) -> None:
            print(json.dumps(facts), file=file, flush=True)

        try:
            _compile(pickle.loads(plan.read_bytes()), tell)
        except VkpulseError as error:
            tell(error=str(error))
    # Taking a huge shader apart again takes long, and is not compiling.
    os._exit(0)


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
