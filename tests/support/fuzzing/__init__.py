"""Bad input for vkpulse's own parsers. docs/internals/testing.md has the method.

Each module here but `damage` and `native` is a target: `seeds()` gives good input, `mutate(seed, chance)` spoils it,
`encode(seed)` gives its bytes, and `check(data)` raises if vkpulse does anything but work or give its own error.
"""

import signal
import warnings
from contextlib import contextmanager, suppress
from random import Random

from vkpulse.errors import VkpulseError

# Of CPU time, so a loaded machine makes no difference. The first input also pays for the imports.
HANG_SECONDS = 30


class Hang(BaseException):
    """No `except` in vkpulse can swallow it."""


def spoiled(target, seed, entropies):
    """The bytes of a seed after one mutation for each entropy."""
    for entropy in entropies:
        seed = target.mutate(seed, Random(entropy))
    return target.encode(seed)


@contextmanager
def watched():
    """Turns a hang into an exception, and so a warning of NumPy's, which the user would see."""

    def interrupt(*_):
        raise Hang

    before = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        with warnings.catch_warnings(), suppress(VkpulseError):
            warnings.simplefilter("error", RuntimeWarning)
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
