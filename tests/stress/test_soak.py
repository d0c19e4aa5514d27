"""A short form of `tools/benchmark soak`. Its rounds are all alike, so that no pool has a reason to grow."""

from support.generated.soaking import round_of, soak, what_grows

# Pools take some 60 rounds to reach their size, and the records of the latest order vary by about 12 kB.
LAYER_ALLOWANCE = 32 << 10


def rounds(count):
    return [round_of(0, is_first=number == 0)[:4] for number in range(count)]


def test_memory_threads_and_descriptors_stay_flat(system_runner):
    # What is kept for a controller that vanishes goes only after 10 s, which is longer than this may take.
    controller_kinds = ("probing", "watching", "none")
    readings, _ = soak(system_runner, rounds(72), system_runner.new_trace(), controller_kinds=controller_kinds)
    assert min(reading.layer for reading in readings) > 100_000, "the meter does not see the layer"
    assert what_grows(readings, LAYER_ALLOWANCE) == [], readings


def test_objects_that_are_never_destroyed_show_as_growth(system_runner):
    leaking = rounds(16)
    for program in (program for programs in leaking for program in programs):
        program.lines = [line for line in program.lines if " destroy " not in line]
    readings, _ = soak(system_runner, leaking, system_runner.new_trace(), controller_kinds=("none",))
    assert "layer" in what_grows(readings, LAYER_ALLOWANCE)
