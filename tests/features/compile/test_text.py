import io

import pytest

from vkpulse.children.running import Limits, Outcome
from vkpulse.features.compile.results import Investigation, Stage, driver_stage
from vkpulse.features.compile.text import print_measurements, print_prediction


@pytest.mark.parametrize(("seconds", "slowest"), [(11, "the driver: 10.0 s"), (20, "the driver after -O: 20.0 s")])
def test_optimising_is_blamed_only_for_a_clear_difference(seconds, slowest):
    found, text = Investigation("a.comp", Limits()), io.StringIO()
    for level, ns in ((None, 10 * 10**9), ("-O", seconds * 10**9)):
        found.stages.append(Stage(driver_stage(level), "a driver", Outcome("done", ns, ns), None))
    print_measurements(found, text, findings_shown=False, all_passes=False, assembly=False)
    assert f"The slowest stage is {slowest}." in text.getvalue()


def test_no_cause_is_ruled_out_where_nothing_was_predicted():
    found, text = Investigation("a.comp", Limits(5)), io.StringIO()
    found.stages.append(Stage("front end", "glslc", Outcome("timed_out", 5 * 10**9)))
    print_measurements(found, text, findings_shown=False, all_passes=False, assembly=False)
    assert text.getvalue().splitlines()[1] == "The slowest stage is the front end: over 5 s."


def test_a_prediction_without_findings_promises_no_quick_compile():
    text = io.StringIO()
    print_prediction(Investigation("a.comp", Limits(), predicted_instructions=1802), text)
    said = " ".join(text.getvalue().split())
    assert said.startswith("No loop, call or copy makes a.comp large: it has about 1,802 instructions")
    assert "Only timing can rule out other causes" in said
