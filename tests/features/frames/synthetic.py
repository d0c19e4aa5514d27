"""Traces of programs with frames, written by hand."""

from support.synthetic import ORIGIN, Synthetic
from vkpulse.trace.tables import IN_ACQUIRE, IN_FENCE, IN_PRESENT, PRESENT

MS = 1_000_000
REFRESH = 1_000_000_000 // 60
MAILBOX, FIFO = 1, 2
WAITS = {"fence": IN_FENCE, "acquire": IN_ACQUIRE, "present": IN_PRESENT}


class Window(Synthetic):
    """One thread that waits, works on the CPU, submits and presents, with two frames in flight."""

    def __init__(self, mode=FIFO, timestamps=True):
        super().__init__(bits=64 * timestamps, calibrated=timestamps)
        self.now = MS
        self._mode, self._timestamps = mode, timestamps
        self._cpu = self._uploaded = self._gpu_free = 0
        self._in_flight = []
        self._works = {}
        self._serial = 0

    def frame(self, cpu, gpu, *, sleep=0, vsync=None, uploaded=0, timed=True, serial=False):
        """`vsync` names the call that waits for the display. A `serial` program waits for its own frame."""
        self.now += sleep
        self._see_all_but(1)
        self.now += cpu
        self._cpu += cpu
        self._uploaded += uploaded
        if gpu not in self._works:
            self._works[gpu] = self.work("draw", gpu, push=(len(self._works),))
        timing = "each" if timed and self._timestamps else None
        start = max(self.now + 3000, self._gpu_free)
        self._gpu_free = self.submit([self._works[gpu]], self.now, timing=timing, start=start, seen_after=None)
        self._serial += 1
        self._in_flight.append((self._serial, self._gpu_free))
        self.now += 2000
        if serial:
            self._see_all_but(0)
        if vsync:
            self._block(vsync, (self.now // REFRESH + 1) * REFRESH)
        clocks = {"process_cpu": self._cpu, "thread_cpu": self._cpu, "uploaded": self._uploaded}
        window = {"source": PRESENT, "present_mode": self._mode, "width": 800, "height": 480}
        self.add("Frame", time=ORIGIN + self.now, device=1, **clocks, **window)

    def frames(self, count, cpu, gpu, **how):
        for _ in range(count):
            self.frame(cpu, gpu, **how)
        return self

    def _see_all_but(self, most):
        while len(self._in_flight) > most:
            (serial, end), began = self._in_flight.pop(0), self.now
            self._block("fence", end + 1000)
            self.add("Seen", time=ORIGIN + self.now, wait_began=ORIGIN + began, queue=10, serial=serial)

    def _block(self, call, until):
        if until > self.now:
            self.add("Blocked", time=ORIGIN + self.now, duration=until - self.now, device=1, kind=WAITS[call])
            self.now = until


def galcore_idle(on, off):
    times = {"On:": on, "Off:": off, "Idle:": 0, "Suspend:": 0}
    return "".join(f"{state:<9}{time:>27,} ns\n" for state, time in times.items())
