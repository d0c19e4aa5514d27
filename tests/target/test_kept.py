"""What the layer keeps for controllers that join late does not grow with what a program or its controllers repeat."""

from contextlib import closing

from support.generated.controlling import Controllers
from support.records import NUMBERS
from target.live import reach, saved, until
from vkpulse.features.lines.substitutes import Probing
from vkpulse.substitution.order import Order
from vkpulse.target.feed import Feed
from vkpulse.target.selector import Selector
from vkpulse.trace.records import split_fields
from vkpulse.trace_parts import split_chunks

TRIALS = 4


def probe(processes, *feeds):
    """Returns the order's id."""
    substitution = Probing(trials_per_grid=TRIALS)
    with closing(Order(processes.endpoint, None, Selector("infer"), 0, substitution, lambda _: None)) as order:
        until(lambda: order.step(0.02) or order["trials_ended"] == TRIALS, *feeds)
    return order.id


def orders_of_trials(feed):
    return [trial.substitute.order for kernel in feed.recent(0).kernels for trial in kernel.trials]


def service(processes):
    program = processes.start(processes.runner.command("service 2"), VKPULSE_LINES=1)
    assert program.stdout.readline() == "ready\n"


def test_attached_controller_keeps_every_orders_trials_and_a_late_one_gets_the_latest(processes):
    service(processes)
    with Feed(processes.endpoint) as early:
        reach("connected", early)
        first, second = probe(processes, early), probe(processes, early)
        until(lambda: len(orders_of_trials(early)) >= 2 * TRIALS, early)
        arrived = early.now
        until(lambda: early.now > arrived, early)
        assert orders_of_trials(early) == [first] * TRIALS + [second] * TRIALS
        with Feed(processes.endpoint) as late:
            reach("connected", late)
            assert orders_of_trials(late) == [second] * TRIALS


def test_controller_that_does_not_count_the_records_of_orders_gets_each_once(processes):
    service(processes)
    probe(processes)
    place, types = {"session": 0, "definitions": 0, "segment": 0}, []
    with Controllers(processes.endpoint) as older:
        for _ in range(3):
            update = older.ask("Fetch", **place)
            definitions, records = split_fields(update.tail)[:2]
            types += [number for number, _ in split_chunks(definitions + records)]
            defined = place["definitions"] + len(definitions)
            place = {"session": update["session"], "definitions": defined, "segment": update["next_segment"]}
    assert types.count(NUMBERS["Trial"]) == TRIALS


def test_changes_of_mode_are_kept_once_each(processes):
    processes.scripted()
    with Controllers(processes.endpoint) as controllers:
        sizes = []
        for mode in [0, 1, 2] * 3:
            controllers.serve(mode)
            sizes.append(controllers.ask("Watch")["defined"])
    assert set(sizes[2:]) == {sizes[2]}


def test_kernel_that_is_compiled_without_end_crowds_out_no_other_and_a_late_controller_is_told(processes):
    program = processes.scripted()
    program.do("compile again 1400")
    with Controllers(processes.endpoint) as controllers:
        before = controllers.ask("Watch")["defined"]
        program.do("compile again 100")
        assert controllers.ask("Watch")["defined"] == before
    program.do("submit work 1")
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        report = saved(feed, processes.folder)
    assert any("compile times may lack" in warning for warning in report["warnings"])
    assert next(kernel["compile_ns"] for kernel in report["kernels"] if kernel["name"] == "work") > 0
