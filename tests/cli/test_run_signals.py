import os
import signal
import sys

import pytest

from cli.shell import ONE_DISPATCH_LINE, TIMEOUT

# Prints the name of each signal as it arrives, and ends at SIGTERM.
LISTENER = """
import os, signal, sys
if sys.argv[1:] == ["own group"]:
    os.setpgid(0, 0)
    signal.alarm(60)
wanted = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (received := signal.sigwait(wanted)) != signal.SIGTERM:
    print(received.name, flush=True)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_signal_ends_the_program_and_the_report_still_comes(shell, number):
    script = f"{ONE_DISPATCH_LINE} >/dev/null; echo ready; exec env --default-signal cat"
    with shell.start_vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", script) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        launcher.send_signal(number)
        assert launcher.wait(TIMEOUT) == 128 + number
        assert "probe" in launcher.stderr.read()
    assert shell.dispatches("t.vkp") == 1


@pytest.mark.parametrize("group", ["our group", "own group"])
def test_each_signal_arrives_once_whether_sent_to_us_or_to_the_group(shell, group):
    with shell.start_vkpulse("run", "--", sys.executable, "-c", LISTENER, group) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        for send in (os.killpg, os.kill, os.killpg, os.killpg, os.kill):
            send(launcher.pid, signal.SIGINT)
            assert launcher.stdout.readline() == "SIGINT\n"
            # This one follows the same route as a second SIGINT would, and cannot overtake it.
            launcher.send_signal(signal.SIGUSR1)
            assert launcher.stdout.readline() == "SIGUSR1\n"
        launcher.terminate()
        assert launcher.stdout.read() == ""
