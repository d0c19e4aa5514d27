"""A plugin for CI: a test that skips fails, unless tests/skips.toml lists its message."""

import platform
import re
from pathlib import Path

import pytest
import tomllib

_THIS_MACHINE = {platform.machine(), platform.freedesktop_os_release().get("VERSION_CODENAME")}
_ALLOWED = [
    entry["message"]
    for entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["skip"]
    if entry["reason"] and ("only_on" not in entry or _THIS_MACHINE & {*entry["only_on"]})
]


def _fail_unless_listed(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        message = report.longrepr[2].removeprefix("Skipped: ")
        if not any(re.search(pattern, message) for pattern in _ALLOWED):
            report.outcome = "failed"
            report.longrepr = f"It skipped with a message that tests/skips.toml does not allow here: {message}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_unless_listed((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_unless_listed((yield))
