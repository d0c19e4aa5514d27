"""ZeroMQ aborts the whole process where it cannot get what it needs, so the layer has to look first."""

import errno
import resource
import socket

import pytest

from support.running import DEADLINE_SECONDS, run
from target.live import counts, free_endpoint, reach, report_of, saved, until
from vkpulse.target.environment import profiling_environment
from vkpulse.target.feed import Feed

NO_INTERFACES = f"""
#include <errno.h>
extern "C" int getifaddrs(void*) {{ errno = {errno.EAFNOSUPPORT}; return -1; }}
"""


def test_program_runs_on_where_the_interfaces_cannot_be_listed(system_runner, tmp_path):
    source, library = tmp_path / "fault.cpp", tmp_path / "fault.so"
    source.write_text(NO_INTERFACES)
    assert run(["c++", "-shared", "-fPIC", source, "-o", library]).status == 0
    variables = {"LD_PRELOAD": str(library), "VKPULSE_LISTEN": free_endpoint().replace("127.0.0.1", "lo")}
    outcome = run(system_runner.command("single"), profiling_environment(system_runner.environment()) | variables)
    assert (outcome.status, outcome.checksums) == (0, system_runner.bare("single").checksums)
    assert "allow AF_NETLINK" in outcome.output


@pytest.mark.parametrize("limit", [7, 10])
def test_program_runs_on_with_few_descriptors_to_spare(system_runner, limit):
    limited = ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh", *system_runner.command("single")]
    if run(limited, system_runner.environment()).status != 0:
        pytest.skip(f"the driver itself needs more than {limit} descriptors")
    outcome = run(limited, profiling_environment(system_runner.environment()))
    assert (outcome.status, outcome.checksums) == (0, system_runner.bare("single").checksums)
    assert "near its limit of threads or descriptors" in outcome.output


def connected(processes):
    connection = processes.enter_context(socket.socket(socket.AF_UNIX))
    connection.settimeout(DEADLINE_SECONDS)
    connection.connect(processes.endpoint.removeprefix("ipc://"))
    return connection


def test_connections_that_would_use_up_the_descriptors_are_turned_away(processes):
    program = processes.scripted()
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        resource.prlimit(program.pid, resource.RLIMIT_NOFILE, (60, 60))
        for number in range(100):
            connection = connected(processes)
            # Some fit. The others are greeted at most, and then the layer hangs up.
            while connection.recv(64) and number >= 30:
                pass
        program.do("submit work 3")
        assert program.end() == []
        reach("ended", feed)
        assert counts(saved(feed, processes.folder)) == {"work": 3}


@pytest.mark.parametrize("limit", [0, 2, 10])
def test_program_may_lower_its_limit_of_descriptors_as_sandboxes_do(processes, limit):
    program = processes.scripted(VKPULSE_OUTPUT=processes.folder / "t.vkp")
    program.do("submit work 1")
    resource.prlimit(program.pid, resource.RLIMIT_NOFILE, (limit, limit))
    until(lambda: refuses(processes))
    program.do("submit work 2")
    assert program.end() == []
    report = report_of(processes.folder / "t.vkp")
    assert counts(report) == {"work": 3}
    assert any("stopped listening" in warning for warning in report["warnings"])


def refuses(processes):
    try:
        connected(processes).close()
    except (ConnectionRefusedError, FileNotFoundError):
        return True
    return False
