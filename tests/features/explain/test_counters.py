"""VK_KHR_performance_query, under a layer that mimics it."""

import json
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def mimicking(shell):
    library = shell.folder / "counters_layer.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("counters_layer.c")], check=True)
    layer = {
        "name": "VK_LAYER_VKPULSE_counters",
        "type": "GLOBAL",
        "library_path": str(library),
        "api_version": "1.3.0",
        "implementation_version": "1",
        "description": "Mimics performance queries",
        "functions": {"vkGetInstanceProcAddr": "mimic_of_instance", "vkGetDeviceProcAddr": "mimic_of_device"},
        "device_extensions": [{"name": "VK_KHR_performance_query", "spec_version": "1"}],
    }
    (shell.folder / "layer.json").write_text(json.dumps({"file_format_version": "1.0.0", "layer": layer}))
    shell.environment |= {"VK_LAYER_PATH": str(shell.folder), "VK_INSTANCE_LAYERS": layer["name"]}
    return shell


def test_counters_are_read_in_several_passes_under_the_lock(mimicking, explained):
    found = explained("strided.comp", "--groups", "16", "--buffer", "0=32K", "-o", "page.html")
    # Eight passes hold sixteen: the one about a cache, and the first of the others but the one for draws.
    assert found["counters"] == {f"Other {n}": 16 * (n + 1) for n in (0, *range(2, 16))} | {"Cache 39": 16 * 40}
    assert (found["counter_units"]["Other 2"], found["counter_units"]["Cache 39"]) == ("%", "bytes")
    assert "<td>Cache 39</td><td>640 bytes</td>" in (mimicking.folder / "page.html").read_text()


def test_a_lock_that_is_held_costs_only_the_counters(mimicking, explained):
    found = explained("strided.comp", "--groups", "16", "--buffer", "0=32K", env={"LOCK_IS_HELD": "1"})
    assert (found["counters"], found["findings"][0]["kind"]) == (None, "uncoalesced")
    assert found["notes"][-1].startswith("No hardware counters: the driver refused its profiling lock.")
