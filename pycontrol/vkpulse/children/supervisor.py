"""Stands between vkpulse and one program: measures it, and ends it when told to or when vkpulse dies.

It runs as a script on a bare interpreter, and imports next to nothing, because Linux counts the memory of the process
that starts a program into that program's peak.

usage: supervisor.py LIFELINE REPORT PROGRAM [ARGUMENT]...
Closing the pipe LIFELINE ends the program. The pipe REPORT gets its pid, then its status and what it used.
"""

import _thread
import os
import resource
import sys
import time

_SIGKILL, _SIGPIPE = 9, 13


def _supervise(lifeline: int, report: int, command: list[str]) -> None:
    for pipe in (lifeline, report):
        os.set_inheritable(pipe, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    began = time.monotonic_ns()
    try:
        pid = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=[_SIGPIPE])
    except OSError as error:
        sys.exit(f"cannot start {command[0]}: {error.strerror}")

    unreaped = _thread.allocate_lock()

    def end_when_cut() -> None:
        os.read(lifeline, 1)
        with unreaped:
            os.killpg(pid, _SIGKILL)

    try:
        _thread.start_new_thread(end_when_cut, ())
        os.write(report, b"%d\n" % pid)
        _offer_to_oom_killer(pid)
        # Unreaped, it keeps its group's id from being reused while we end whatever it started.
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        wall = time.monotonic_ns() - began
    finally:
        os.killpg(pid, _SIGKILL)
    unreaped.acquire()
    _, status, usage = os.wait4(pid, 0)
    cpu = round((usage.ru_utime + usage.ru_stime) * 1e9)
    os.write(report, b"%d %d %d %d\n" % (os.waitstatus_to_exitcode(status), wall, cpu, usage.ru_maxrss * 1024))


def _offer_to_oom_killer(pid: int) -> None:
    """If memory runs out all the same, the compiler should go rather than the user's editor."""
    try:
        with open(f"/proc/{pid}/oom_score_adj", "w") as score:  # noqa: PTH123
            score.write("1000")
    except OSError:
        pass


if __name__ == "__main__":
    _supervise(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
