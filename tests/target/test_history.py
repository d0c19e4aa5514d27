"""A controller's memory stays flat however long it is attached."""

import tracemalloc

from support.synthetic import ORIGIN, chunk, record
from vkpulse.target.history import History, Stretch
from vkpulse.trace import open_trace

SECOND = 10**9


def test_old_stretches_give_way_and_the_saved_trace_marks_their_time_as_missing(tmp_path):
    history = History(ORIGIN)
    definitions = chunk(record("Process", b"app\0", time=ORIGIN))
    tracemalloc.start()
    for second in range(200):
        megabyte = chunk(record("Upkeep", bytes(1_000_000), cost=1))
        begin = ORIGIN + second * SECOND
        history.add(b"" if second else definitions, Stretch(begin, begin + SECOND, second, second + 1, megabyte), b"")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    history.save(tmp_path / "t.vkp")
    trace = open_trace(tmp_path / "t.vkp")

    held = (32 << 20) // 1_000_000
    assert peak < 50_000_000
    assert (trace.upkeep, trace.missing, trace.dropped) == (held, [(0, (200 - held) * SECOND)], 0)
    assert history.recent(5 * SECOND).upkeep == 5
