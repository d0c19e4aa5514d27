"""Headless Chromium, which can look up no host."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from support.running import DEADLINE_SECONDS

_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
]  # fmt: skip
PATIENCE = 2000 * DEADLINE_SECONDS  # milliseconds


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("there is no chromium; tools/setup installs it")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS, timeout=PATIENCE)
        try:
            yield browser
        finally:
            browser.close()
