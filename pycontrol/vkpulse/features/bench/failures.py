"""Words for a child process that hung or crashed."""

import signal

from vkpulse.children import last_words
from vkpulse.gpu.child import PATIENCE_SECONDS, Child, RunError

# The steps that a shader can prolong, and so those that the timeout is for.
TIMED_STEPS = ("running", "compiling")

_CHECK_DRIVER = "Check the driver with 'vkpulse doctor'."
_AFTER_A_HANG = {
    "running": "It may loop for ever on these inputs. Check its loops, give it fewer --groups, or raise --timeout.",
    "compiling": "'vkpulse compile' finds out why; or raise --timeout.",
}
_AFTER_A_CRASH = {
    "running": "It may reach outside its buffers: check its indices, or try --robust.",
    "compiling": "Check it with spirv-val.",
}


def ended(child: Child, timeout: float) -> RunError:
    """After a ChildEndedError."""
    outcome, step, doing = child.close(), child.step.name, f"{child.step.name} {child.step.subject}"
    if outcome.ending == "timed_out":
        seconds = timeout + PATIENCE_SECONDS * (step not in TIMED_STEPS)
        return RunError(f"gave up on {doing} after {seconds:g} s. {_AFTER_A_HANG.get(step, _CHECK_DRIVER)}")
    cause = signal.strsignal(-outcome.status) if outcome.status < 0 else f"status {outcome.status}"
    said, remedy = last_words(outcome.message), _AFTER_A_CRASH.get(step, _CHECK_DRIVER)
    if outcome.status == -signal.SIGKILL:
        remedy = "Memory may have run out: give smaller buffers."
    return RunError(f"the driver's process ended while {doing} ({cause}{said and '; '}{said}). {remedy}")
