import pytest

from target.live import Processes


@pytest.fixture
def processes(system_runner, monkeypatch):
    with Processes(system_runner) as processes:
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(processes.folder))
        monkeypatch.delenv("VKPULSE_KEYS", raising=False)
        yield processes
