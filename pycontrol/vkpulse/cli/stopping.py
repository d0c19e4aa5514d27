"""For the verbs that go on until they are told to stop."""

import signal


def note_stop_signals() -> list[int]:
    """From now on, signals that ask us to end are added to this list. An exception could come between two writes."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: received.append(number))
    return received
