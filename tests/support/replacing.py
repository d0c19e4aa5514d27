"""Runs a scenario with an order for substitutes standing, from this process."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from support.programs import ROOT
from support.running import DEADLINE_SECONDS, Profile, Runner
from vkpulse.substitution.order import Order
from vkpulse.substitution.substitutes import Substitution
from vkpulse.target.connection import NotListeningError
from vkpulse.target.endpoints import private_endpoint
from vkpulse.target.polling import ProgramEndedError
from vkpulse.target.selector import Selector

MIX = ROOT / "tests" / "programs" / "shaders" / "mix.comp"


def run_replaced(
    runner: Runner,
    scenario: str,
    substitution: Substitution,
    *,
    kernel: str = "*",
    nth: int = 0,
    faults: Sequence[str] = (),
    validate: bool = True,
    may_stop_listening: bool = False,
    make_order: type[Order] = Order,
) -> Profile:
    """Validation goes below the layer."""
    runner.bare(scenario, validate=validate, faults=faults)
    trace = runner.new_trace()
    base = runner.environment(validate=validate, faults=faults) | {"VKPULSE_LINES": "1", "VKPULSE_OUTPUT": str(trace)}
    log = trace.with_suffix(".log")
    with (
        private_endpoint(base) as (endpoint, environment),
        log.open("w") as output,
        subprocess.Popen(runner.command(scenario), env=environment, stdout=output, stderr=output) as process,
    ):
        deadline = time.monotonic() + DEADLINE_SECONDS
        try:
            order = make_order(endpoint, None, Selector(kernel), nth, substitution, lambda _: None)
            with closing(order), suppress(ProgramEndedError, *[NotListeningError] * may_stop_listening):
                while process.poll() is None and time.monotonic() < deadline and not order.step(0.02):
                    pass
            process.wait(DEADLINE_SECONDS)
        finally:
            process.kill()
    return Profile(process.returncode, log.read_text(errors="replace"), trace)


def edited_mix(folder: Path, old: str, new: str) -> Path:
    text = MIX.read_text()
    assert old in text
    path = folder / "edited.comp"
    path.write_text(text.replace(old, new))
    return path
