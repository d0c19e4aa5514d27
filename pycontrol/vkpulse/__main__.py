"""The entry point of `vkpulse` and `python -m vkpulse`."""

import gc
import os
import sys


def main() -> None:
    # OpenBLAS would start a thread for each core, beside the program that we measure. os.putenv leaves
    # os.environ alone, and so the program does not see the variable.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage; looking for some takes a tenth of a short run.
    gc.set_threshold(200_000)

    from vkpulse.commands.app import run_command_line

    status = run_command_line(sys.argv[1:])
    gc.freeze()  # the same goes for the collection at exit
    sys.exit(status)


if __name__ == "__main__":
    main()
