"""The driver's hottest functions, from `perf`."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from vkpulse.children.running import Limits, Outcome, Running, run_child
from vkpulse.features.compile.results import HotFunction
from vkpulse.text import as_text

_ATTACH_AFTER = 0.3  # seconds; a shorter compile is over before perf has started
_HERTZ = 299
_GRACE = 10  # seconds
_FEWEST_SAMPLES = 50
_MOST_FUNCTIONS = 10
_SAMPLE = re.compile(r"^\s*[0-9a-f]+ (.*) \(([^()]*)\)$", re.MULTILINE)


class Sampler:
    """A watcher that attaches perf to the child. perf ends by itself when the child does."""

    def __init__(self, limits: Limits) -> None:
        self._limits = Limits(limits.seconds + _GRACE, limits.memory)
        self._folder = tempfile.TemporaryDirectory(prefix="vkpulse-")
        self._data = Path(self._folder.name, "perf.data")
        self._perf = shutil.which("perf")
        # perf would fetch symbols from the network, and keep copies of libraries in the user's home.
        self._environment = {**os.environ, "DEBUGINFOD_URLS": "", "PERF_BUILDID_DIR": self._folder.name}
        self._thread: threading.Thread | None = None
        self._recorded: Outcome | None = None
        self._end_by = float("inf")

    def __enter__(self) -> "Sampler":
        return self

    def __exit__(self, *_: object) -> None:
        self._join(grace=0)
        self._folder.cleanup()

    def __call__(self, child: Running) -> None:
        if self._perf and not self._thread and time.monotonic() - child.began > _ATTACH_AFTER:
            self._thread = threading.Thread(target=self._record, args=(self._perf, child.pid))
            self._thread.start()

    def hottest(self) -> tuple[list[HotFunction], str | None]:
        """Or why there are none."""
        if not self._perf:
            return [], "perf would list the driver's hottest functions. Install it (Debian: linux-perf)."
        self._join(_GRACE)
        samples = self._samples(self._perf) if self._recorded and self._recorded.done else Counter()
        if samples.total() < _FEWEST_SAMPLES:
            refused = self._recorded is not None and self._recorded.ending == "failed"
            hint = "perf could not watch the driver. It needs kernel.perf_event_paranoid at 2 or below."
            return [], hint if refused else None
        ranked = samples.most_common(_MOST_FUNCTIONS)
        return [HotFunction(name, library, count / samples.total()) for (name, library), count in ranked], None

    def _record(self, perf: str, pid: int) -> None:
        def end_if_overdue(child: Running) -> None:
            child.began = min(child.began, self._end_by - self._limits.seconds)

        options = f"record --no-buildid --no-buildid-cache -e cpu-clock:u -F {_HERTZ} -p {pid} -o".split()
        self._recorded = run_child([perf, *options, self._data], self._limits, end_if_overdue, self._environment)

    def _join(self, grace: float) -> None:
        self._end_by = time.monotonic() + grace
        if self._thread:
            self._thread.join()

    def _samples(self, perf: str) -> Counter[tuple[str | None, str]]:
        try:
            script = subprocess.run(
                [perf, "script", "-F", "ip,sym,dso", "-i", self._data],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._limits.seconds,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired):
            return Counter()
        text = as_text(script.stdout)
        return Counter((None if name == "[unknown]" else name, Path(path).name) for name, path in _SAMPLE.findall(text))
