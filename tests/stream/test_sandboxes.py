"""ZeroMQ aborts the whole process where it cannot get what it needs, so the layer has to look first."""

import errno

import pytest

from stream.live import free_endpoint
from support.running import run
from vkpulse.target.environment import profiling_environment

NO_INTERFACES = f"""
#include <errno.h>
extern "C" int getifaddrs(void*) {{ errno = {errno.EAFNOSUPPORT}; return -1; }}
"""


def test_program_runs_on_where_the_interfaces_cannot_be_listed(system_runner, tmp_path):
    source, library = tmp_path / "fault.cpp", tmp_path / "fault.so"
    source.write_text(NO_INTERFACES)
    assert run(["c++", "-shared", "-fPIC", source, "-o", library]).status == 0
    variables = {"LD_PRELOAD": str(library), "VKPULSE_LISTEN": free_endpoint()}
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
