import pytest

from target.live import Stage


@pytest.fixture
def stage(system_runner, monkeypatch):
    with Stage(system_runner) as stage:
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(stage.folder))
        monkeypatch.delenv("VKPULSE_KEYS", raising=False)
        yield stage
