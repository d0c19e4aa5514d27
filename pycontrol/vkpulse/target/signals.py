"""Hold back the signals meant for a launched program, and tell which of them it has had already."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ENDING = frozenset({signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM})
RELAYED = ENDING | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
_HELD = RELAYED | {signal.SIGCHLD}
_SI_KERNEL = 0x80


class Received(NamedTuple):
    number: int
    by_whole_group: bool


class HeldSignals:
    """Blocks the signals and hands them out one by one. No handler is set, so a child inherits no change."""

    def __enter__(self) -> "HeldSignals":
        self.original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or the kernel would discard the program's status
        self._witness = _Witness()
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss_witness()
        while signal.sigtimedwait(_HELD, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self.original_mask)

    def receive(self, timeout: float) -> Received | None:
        """The next signal to pass on; None when the time is up or a child has changed state."""
        info = signal.sigtimedwait(_HELD, timeout)
        if info is None or info.si_signo not in RELAYED:
            return None
        witnessed = self._witness.has(info.si_signo)
        if witnessed:
            # A pending signal cannot be cleared from outside. Others that are pending stay on record.
            self._witness = self._witness.successor(info.si_signo)
        return Received(info.si_signo, info.si_code == _SI_KERNEL if witnessed is None else witnessed)

    def dismiss_witness(self) -> None:
        self._witness.end()


class _Witness:
    """An idle member of our process group, in which signals stay pending.

    Ctrl-C and `kill -- -GROUP` reach the program directly, and passing them on would deliver them twice.
    Nothing in a signal says whether it went to the group, but if it did, the witness has it too.
    """

    def __init__(self, carried: int = 0) -> None:
        self._carried = carried
        self._pid: int | None = None
        reader, self._lifeline = os.pipe()  # cat ends with us, however we end
        with suppress(OSError):
            self._pid = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)])
        os.close(reader)

    def has(self, number: int) -> bool | None:
        pending = self._pending()
        return None if pending is None else bool(pending >> (number - 1) & 1)

    def successor(self, handled: int) -> "_Witness":
        successor = _Witness((self._pending() or 0) & ~(1 << (handled - 1)))
        self.end()
        return successor

    def end(self) -> None:
        if self._lifeline >= 0:
            os.close(self._lifeline)
            self._lifeline = -1
        if self._pid is not None:
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
            self._pid = None

    def _pending(self) -> int | None:
        with suppress(OSError):
            for line in Path(f"/proc/{self._pid}/status").read_text().splitlines():
                if line.startswith("ShdPnd:"):
                    return int(line.split()[1], 16) | self._carried
        return None
