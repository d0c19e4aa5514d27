"""Memory, clock and temperature: their table and their findings."""

from msgspec.structs import replace

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.features.sensors.analysis import HeapUse, SensorRange, SensorResult, summarise_sensors
from vkpulse.render.page import Page, Row
from vkpulse.text import hertz, percent, size

_THROTTLE_WORDS = {
    "clock_setting": "a clock setting",
    "hardware_slowdown": "a hardware slowdown",
    "sync_boost": "another GPU of its sync boost group",
    "power_brake": "the power supply's brake",
    "display_clock": "the display's clock setting",
    "other": "a reason that vkpulse does not know",
}
# These are findings even while the clock is steady. A busy GPU at its power cap, or at a chosen clock, is normal.
_ABNORMAL_THROTTLES = {"temperature", "hardware_slowdown", "power_brake"}
_OFTEN = 0.1
_NOTABLE_HOST_SHARE = 0.25
_NOTABLE_BYTES = 1_000_000
_OTHER_CLOCK = 0.05
_OTHER_MEMORY = 0.2
_LEAST_OTHER_MEMORY = 16_000_000


def analyse(analysed: AnalysedTrace, gpu: int) -> SensorResult:
    window = analysed.phase.start, analysed.phase.end
    result = summarise_sensors(analysed.trace, analysed.timeline, gpu, window)
    return replace(result, conditions=_conditions(result))


def show(page: Page, result: SensorResult, detailed: bool) -> None:
    if not page.full:
        return  # its findings are among the report's cautions
    if result.heaps:
        page.table(*memory_rows(result))
    if sentence := sensor_sentence(result):
        if not result.heaps:
            page.gap()
        page.paragraph(sentence)


def json_keys(result: SensorResult) -> SensorResult:
    return result


def _heap_name(heap: HeapUse) -> str:
    return f"heap {heap.heap} ({'device' if heap.device_local else 'host'})"


def _clock_dropped(result: SensorResult) -> bool:
    return result.readings.clock is not None and result.readings.clock.slow_share >= _OFTEN


def _throttles(result: SensorResult) -> set[str]:
    return {why for why, share in result.readings.throttled.items() if share >= _OFTEN}


def _throttle_text(reasons: set[str]) -> str:
    return " and ".join(_THROTTLE_WORDS.get(why, why) for why in sorted(reasons))


def _conditions(result: SensorResult) -> list[str]:
    """What may make kernels slow through no fault of their own."""
    found, clock, temperature = [], result.readings.clock, result.readings.temperature
    blamed = _throttle_text(_throttles(result))
    heat = f", at up to {temperature.highest:.0f} °C" if temperature else ""
    if clock and _clock_dropped(result):
        found.append(
            f"The GPU's clock was well below its {hertz(clock.highest)} for {percent(clock.slow_share)} of the "
            f"busy time (lowest: {hertz(clock.lowest)}{heat}). "
            f"{f'The driver blames {blamed}. ' if blamed else ''}That may explain slow kernels."
        )
    elif _throttles(result) & _ABNORMAL_THROTTLES:
        found.append(f"The driver held the GPU's clock down for {blamed}{heat}. That may explain slow kernels.")
    found += [
        f"Memory in {_heap_name(heap)} was over its budget of {size(heap.budget)} by {size(heap.over_budget)}. The "
        "driver may then move it to slower memory, which may explain slow kernels."
        for heap in result.heaps
        if heap.over_budget and heap.budget
    ]
    if _uses_host_storage(result):
        found.append(
            f"{size(result.host_storage)} of storage buffers ({percent(result.host_storage / result.storage)}) are in "
            "host memory, which this GPU reaches over its bus. If kernels use them, that may explain slow ones: "
            "ask for device-local memory."
        )
    return found


def _uses_host_storage(result: SensorResult) -> bool:
    return result.host_storage >= max(_NOTABLE_BYTES, _NOTABLE_HOST_SHARE * result.storage)


def sensor_differences(old: SensorResult | None, new: SensorResult | None) -> list[str]:
    """Why two runs' times may differ although their kernels do not."""
    if old is None or new is None:
        return []
    found = []
    for name, before, after in (
        ("clock", old.readings.clock, new.readings.clock),
        ("memory clock", old.readings.memory_clock, new.readings.memory_clock),
    ):
        if before and after and abs(after.median - before.median) > _OTHER_CLOCK * before.median:
            found.append(f"The GPU's {name} differs: {hertz(before.median)} before, {hertz(after.median)} now.")
    traits = {
        "had its clock drop": [_clock_dropped(result) for result in (old, new)],
        **{
            f"was throttled for {_throttle_text({why})}": [why in _throttles(result) for result in (old, new)]
            for why in sorted(_ABNORMAL_THROTTLES)
        },
        "was over its memory budget": [any(heap.over_budget for heap in result.heaps) for result in (old, new)],
        "kept storage buffers in host memory": [_uses_host_storage(result) for result in (old, new)],
    }
    found += [f"Only the {'new' if now else 'old'} run {trait}." for trait, (was, now) in traits.items() if was != now]
    peaks = [sum(heap.peak for heap in result.heaps) for result in (old, new)]
    if all(peaks) and abs(peaks[1] - peaks[0]) > max(_OTHER_MEMORY * peaks[0], _LEAST_OTHER_MEMORY):
        found.append(f"Peak memory differs: {size(peaks[0])} before, {size(peaks[1])} now.")
    return found


def sensor_sentence(result: SensorResult) -> str:
    def spread(sensor: SensorRange, unit: str, scale: float) -> str:
        median, low, high = (f"{value / scale:,.0f}" for value in (sensor.median, sensor.lowest, sensor.highest))
        return f"{median} {unit}" + (f" ({low} to {high})" if low != high else "")

    parts = [
        f"{name} {spread(sensor, unit, scale)}"
        for name, sensor, unit, scale in (
            ("clock", result.readings.clock, "MHz", 1e6),
            ("memory clock", result.readings.memory_clock, "MHz", 1e6),
            ("temperature", result.readings.temperature, "°C", 1),
        )
        if sensor
    ]
    return f"GPU {', '.join(parts)}." if parts else ""


def memory_rows(result: SensorResult) -> tuple[Row, list[Row]]:
    rows = []
    for heap in result.heaps:
        budget = "-" if heap.budget is None else size(heap.budget)
        cells = (size(heap.used), size(heap.peak), budget, size(heap.size))
        rows.append(Row(_heap_name(heap), cells, "yellow" if heap.over_budget else ""))
        rows += [
            Row(
                f"  type {use.type}: {' '.join(use.properties) or 'plain'}",
                (size(use.used), size(use.peak)),
                "dim",
            )
            for use in heap.types
        ]
    return Row("Memory", ("in use", "peak", "budget", "size")), rows
