"""Memory and sensors: what the layer reads, from sample files, and what the report makes of it."""

import subprocess
from pathlib import Path

import pytest

from features.frames.synthetic import MS, galcore_idle
from support.synthetic import ORIGIN, Synthetic, report_of, text_of
from target.live import Processes, saved, until
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.sensors.report import sensor_differences
from vkpulse.target.feed import Feed

MIB = 1 << 20
GB = 1_000_000_000
CARD = "class/drm/renderD128/device"
LAVAPIPE = {f"{CARD}/vendor": "0x10005", f"{CARD}/device": "0x0000"}
MACHINES = {
    "hwmon": LAVAPIPE | {f"{CARD}/hwmon/hwmon3/freq1_input": "800000000", f"{CARD}/hwmon/hwmon3/temp1_input": "61000"},
    "drm": LAVAPIPE | {f"{CARD}/drm/card0/gt_act_freq_mhz": "800", f"{CARD}/hwmon/hwmon1/temp2_input": "61000"},
    "devfreq": {
        "class/devfreq/3d400000.memory/cur_freq": "1",
        "class/devfreq/4d900000.gpu/cur_freq": "800000000",
        "class/thermal/thermal_zone0/type": "cpu-thermal",
        "class/thermal/thermal_zone0/temp": "99000",
        "class/thermal/thermal_zone1/type": "gpu-thermal",
        "class/thermal/thermal_zone1/temp": "61000",
    },
    "galcore": {
        "kernel/debug/gc/clk": "gpu0 mc clock: 800000000 HZ.\ngpu0 sh clock: 1000000000 HZ.",
        "class/thermal/thermal_zone1/type": "gpu-thermal",
        "class/thermal/thermal_zone1/temp": "61000",
    },
}


@pytest.fixture
def processes(system_runner):
    if not system_runner.is_lavapipe:
        pytest.skip("the sample files describe lavapipe")
    with Processes(system_runner) as processes:
        yield processes


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "next").write_text(text + "\n")
        (root / "next").replace(root / name)


def watch(processes, enough, **variables):
    """The report of a program that runs until the sensors that it has read are enough."""
    processes.start(processes.runner.command("frames cpu insert 100000"), VKPULSE_FRAME_LABEL="frame*", **variables)
    with Feed(processes.endpoint) as feed:
        until(lambda: enough({series.quantity for series in feed.recent(60).sensors.readings}), feed)
        return saved(feed, processes.folder)


def with_faults(runner, *faults):
    return {name: value for name, value in runner.environment(faults=faults).items() if name.startswith("VK")}


def test_memory_in_use_and_peak(runner):
    heaps = runner.profile("memory", "auto").report["devices"][0]["memory"]
    assert sum(heap["used_bytes"] for heap in heaps) // MIB == 8
    assert sum(heap["peak_bytes"] for heap in heaps) // MIB == 24
    assert sum(use["storage_peak_bytes"] for heap in heaps for use in heap["types"]) == 16384
    if runner.driver.name == "newer":
        assert 24 * MIB < heaps[0]["budget_bytes"] <= heaps[0]["size_bytes"]


@pytest.mark.parametrize("source", MACHINES)
def test_clock_and_temperature_from_files(processes, source):
    write_files(root := processes.folder / "s[y]s", MACHINES[source])
    report = watch(processes, lambda read: read >= {"clock", "temperature"}, VKPULSE_SENSORS=root)
    clock, temperature = (report["devices"][0]["sensors"][name] for name in ("clock_hz", "temperature_celsius"))
    assert (clock["source"], clock["median"], temperature["median"]) == (source, 800e6, 61)


def test_verdict_from_galcore_without_timestamps(processes):
    steps = iter(range(1, 10**9))

    def advance(read):
        step = next(steps)
        write_files(processes.folder, {"kernel/debug/gc/idle": galcore_idle(9 * step * MS, 91 * step * MS)})
        return "busy" in read

    advance(set())
    frames = watch(
        processes, advance, VKPULSE_SENSORS=processes.folder, **with_faults(processes.runner, "no-timestamps")
    )["frames"]
    assert (frames["bound"], frames["basis"]) == ("cpu", "galcore")
    assert frames["gpu_utilization"] == pytest.approx(0.09, abs=0.01)


def test_nvml(processes):
    library = processes.folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("nvml.c")], check=True)
    report = watch(
        processes,
        lambda read: len(read) == 4,
        LD_LIBRARY_PATH=processes.folder,
        **with_faults(processes.runner, "nvidia"),
    )
    sensors = report["devices"][0]["sensors"]
    read = [sensors[name]["median"] for name in ("clock_hz", "memory_clock_hz", "temperature_celsius")]
    assert read == [1410e6, 2619e6, 88]


def program(*, megahertz=lambda step: 1500, busy=lambda step: True, local=GB, host=0, budget=8 * GB, reasons=0):
    """Twenty steps of 250 ms on a discrete GPU."""
    synthetic = Synthetic()
    for heap, size in enumerate((local, host)):
        levels = dict.fromkeys(("used", "peak", "storage_peak", "heap_used", "heap_peak"), size)
        place = {"type": heap, "heap": heap, "heap_flags": 1 - heap, "heap_size": 16 * GB}
        synthetic.add("Memory", time=ORIGIN, device=1, **place, **levels)
    synthetic.add("HeapBudget", time=ORIGIN, device=1, budget=budget, usage=local)
    work = synthetic.work("solve", 240 * MS)
    for step in range(20):
        if busy(step):
            synthetic.submit([work], step * 250 * MS)
        for quantity, value in ((0, megahertz(step) * 1_000_000), (2, 91_000), (3, reasons)):
            synthetic.add("Reading", time=ORIGIN + (step * 250 + 120) * MS, device=1, quantity=quantity, value=value)
    return synthetic


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"megahertz": lambda step: 1500 if step < 12 else 900},
            "for 40% of the busy time (lowest: 900 MHz, at up to 91",
        ),
        ({"reasons": 0x40}, "clock down for temperature"),
        ({"reasons": 0x08}, "clock down for a hardware slowdown"),
        ({"reasons": 0x88}, "the power supply's brake"),
        ({"local": 9 * GB}, "over its budget of 8.00 GB by 1.00 GB"),
        ({"host": GB}, "1.00 GB of storage buffers (50%) are in host memory"),
    ],
    ids=["clock", "heat", "hardware", "brake", "budget", "host"],
)
def test_finding_and_difference(changes, words):
    (condition,) = report_of(program(**changes))["device"]["conditions"]
    assert words in condition
    assert "may explain slow" in " ".join(text_of(program(**changes)).split())
    old, new = (analyse(synthetic.trace()).devices[0].sensors for synthetic in (program(), program(**changes)))
    assert sensor_differences(old, old) == []
    assert sensor_differences(old, new) != []


@pytest.mark.parametrize(
    ("reasons", "keys", "blamed"),
    [
        (0x01, [], None),
        (0x02, ["clock_setting"], "a clock setting"),
        (0x04, ["power"], "power"),
        (0x10, ["sync_boost"], "another GPU"),
        (0x100, ["display_clock"], "the display's"),
        (0x200, ["other"], "a reason"),
    ],
)
def test_ordinary_throttle_reason_is_named_only_where_the_clock_drops(reasons, keys, blamed):
    steady = report_of(program(reasons=reasons))["device"]
    assert (steady["sensors"]["throttled"], steady["conditions"]) == (dict.fromkeys(keys, 1), [])
    (drop,) = report_of(program(reasons=reasons, megahertz=lambda step: 1500 - 40 * step))["device"]["conditions"]
    assert f"blames {blamed}" in drop if blamed else "blames" not in drop


def test_idle_gpu_that_slows_down_is_no_finding():
    resting = program(megahertz=lambda step: 1500 if step < 12 else 200, busy=lambda step: step < 12)
    assert report_of(resting)["device"]["conditions"] == []
