"""Controllers show a running program's pipelines under their last names."""

import pytest

from target.live import counts, executed, reach, saved, until
from vkpulse.export.prometheus.totals import Totals
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.target.feed import Feed


@pytest.fixture
def tell(processes):
    process = processes.start(processes.runner.command("named-on-request"), VKPULSE_TIMING="each")

    def told(*lines):
        for line in lines:
            process.stdin.write(line + "\n")
            assert process.stdout.readline() == line + "\n"

    return told


def ran(feed):
    return {name: count for name, count in executed(feed).items() if count}


def test_late_joiner_gets_the_last_of_many_names(processes, tell):
    tell("0 name same", "1 name same", "0 run 2", "1 run 3", *(f"1 name frame{frame}" for frame in range(100)))
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        assert counts(saved(feed, processes.folder)) == {"same": 2, "frame99": 3}
        tell("1 name last")
        until(lambda: ran(feed) == {"same": 2, "last": 3}, feed)


def test_live_view_and_metrics_follow_renames_and_count_nothing_twice(processes, tell):
    accumulator, totals = Accumulator(), Totals(32)
    tell("0 name a", "1 name b", "0 run 2", "1 run 3")
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)

        def after(lines, expected):
            """Returns the counters of executions."""
            tell(*lines)
            until(lambda: ran(feed) == expected, feed)
            trace = feed.recent(600)
            # Late enough for all work to have settled.
            figures = accumulator.advance(trace, 0, feed.now + 10**9)
            totals.add(figures, trace)
            results = [kernel.result for kernel in figures.devices[0].kernels]
            assert {result.title: result.count for result in results} == expected
            series = totals.counters.items()
            return {labels[1]: value for (name, labels), value in series if name == "kernel_executions" and value}

        assert after([], {"a": 2, "b": 3}) == {"a": 2, "b": 3}
        assert after(["0 name c", "0 run 4"], {"c": 6, "b": 3}) == {"c": 6, "b": 3}
        # Where pipelines join or part, a counter rises only by what is new.
        assert after(["1 name c", "1 run 1"], {"c": 10}) == {"c": 7}
        assert after(["1 name d", "1 run 5"], {"c": 6, "d": 9}) == {"c": 7, "d": 5}
