"""The entry point of `vkpulse` and `python -m vkpulse`."""

import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds to import, with Ctrl-C unhandled
import gc
import os
import sys

_INTERRUPTED = 130


def main() -> None:
    interrupts: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    def report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        if not interrupts:
            sys.__unraisablehook__(unraisable)

    status = _INTERRUPTED
    try:
        if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
            _signal.signal(_signal.SIGINT, interrupt)
        sys.unraisablehook = report_unraisable  # Ctrl-C may come during a finaliser
        try:
            status = _run()
        finally:
            _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # for the rest of the exit
    except BaseException as error:
        # An import that was interrupted may fail with any exception.
        if not interrupts and not isinstance(error, KeyboardInterrupt):
            raise
    gc.freeze()  # looking for garbage at exit takes long, for nothing
    sys.exit(status)


def _run() -> int:
    # OpenBLAS would start a thread for each core, beside the program that we measure. os.putenv leaves
    # os.environ alone, and so the program does not see the variable.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage; looking for some takes a tenth of a short run.
    gc.set_threshold(200_000)

    from vkpulse.cli.app import run_command_line

    return run_command_line(sys.argv[1:])


if __name__ == "__main__":
    main()
