"""Our side of the child process: a shader may hang or crash it, and must not take the caller along."""

import os
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from vkpulse.children import SAFE_IMPORTS, last_words, module_command
from vkpulse.errors import VkpulseError

# For steps that no shader of the user's can prolong.
_PATIENCE_SECONDS = 120.0
_REMEDIES = {
    "running": "It may loop for ever on made-up data. Set its inputs, give it fewer --groups, or raise --timeout.",
    "compiling": "'vkpulse compile' finds out why; or raise --timeout.",
}
_AFTER_A_CRASH = {
    "running": "It may reach outside its buffers: try larger ones, or --robust.",
    "compiling": "Check it with spirv-val.",
}


class Child:
    """Starts at once, so that it opens the device while the shaders compile."""

    def __init__(self, device: str | int | None, *, robust: bool) -> None:
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._reported = 0
        with theirs:
            arguments = [str(theirs.fileno()), "" if device is None else str(device), "1" * robust]
            self._process = subprocess.Popen(
                module_command("vkpulse.benching.worker", *arguments),
                env={**os.environ, **SAFE_IMPORTS, "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for us
            )
        self._connection = Connection(ours.detach())

    def ask(self, plan: object, timeout: float) -> Any:
        """After an error the child is of no further use."""
        with suppress(OSError):  # if it has ended, it has said why
            self._connection.send(plan)
        step, subject = "opening", "the device"
        while True:
            seconds = timeout if step in _REMEDIES else max(timeout, _PATIENCE_SECONDS)
            if not self._connection.poll(seconds):
                remedy = _REMEDIES.get(step, "Check the driver with 'vkpulse doctor'.")
                raise VkpulseError(f"gave up on {step} {subject} after {seconds:g} s. {remedy}")
            try:
                message = self._connection.recv()
            except (EOFError, OSError):
                raise self._crash(step, subject) from None
            if isinstance(message, VkpulseError):
                raise message
            if not isinstance(message, tuple):
                return message
            step, subject = message

    def output(self) -> str:
        """What it has printed since the last call."""
        data = os.pread(self._log.fileno(), 1 << 20, self._reported)
        self._reported += len(data)
        return data.decode(errors="replace")

    def close(self) -> None:
        self._process.kill()
        # A process stuck in the kernel's driver ends only once the GPU has been reset.
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)
        self._connection.close()
        self._log.close()

    def _crash(self, step: str, subject: str) -> VkpulseError:
        status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        said = last_words(self.output())
        remedy = _AFTER_A_CRASH.get(step, "Check the driver with 'vkpulse doctor'.")
        if status == -signal.SIGKILL:
            remedy = "Memory may have run out: give smaller buffers."
        return VkpulseError(
            f"the driver's process ended while {step} {subject} ({cause}{said and '; '}{said}). {remedy}"
        )
