import pytest

from support.synthetic import Synthetic, Work, chain, report_of
from vkpulse.errors import VkpulseError
from vkpulse.render.shortening import shortened

MS = 1_000_000


def test_first_execution_is_kept_out_of_median_and_worst():
    program = Synthetic()
    blur = program.work("blur", 0)
    for index, takes in enumerate([9000, 100, 300, 200]):
        program.submit([Work(blur.variant, takes)], index * MS)
    kernel = report_of(program)["named"]["blur"]
    figures = [kernel[name] for name in ("count", "timed", "first_ns", "median_ns", "worst_ns", "total_ns", "share")]
    assert figures == [4, 4, 9000, 200, 300, 9600, 1.0]
    assert not kernel["estimated"]


def test_overlapping_pair_divides_its_span_one_to_twenty():
    program = Synthetic()
    pair = [program.work("small", 10_000), program.work("large", 200_000)]
    for index in range(100):
        program.submit(pair, index * MS, timing="each" if index < 3 else "barriers")
    report = report_of(program)
    small, large = report["named"]["small"], report["named"]["large"]
    assert (small["median_ns"], large["median_ns"]) == (10_000, 200_000)
    assert small["share"] == pytest.approx(1 / 21, abs=1e-3)
    assert small["total_ns"] + large["total_ns"] == pytest.approx(100 * 200_000, rel=1e-3)
    [group] = report["device"]["groups"]
    assert (group["count"], group["span_ns"], group["sum_alone_ns"]) == (100, 200_000, 210_000)
    assert report["warnings"] == []


def test_kernels_never_timed_alone_have_no_median_and_say_how_they_were_split():
    program = Synthetic()
    program.submit([program.work("small", 10_000), program.work("large", 200_000)], 0, timing="barriers")
    report = report_of(program)
    assert [(k["median_ns"], k["share"], k["split_evenly"]) for k in report["kernels"]] == [(None, 0.5, True)] * 2
    assert "split evenly" in report["warnings"][0]


def test_serialised_work_is_warned_about_and_a_chain_is_not():
    def warnings(arrange):
        program = Synthetic()
        program.submit(arrange(program.work("a", 1000), program.work("b", 1000)), 0)
        return " ".join(report_of(program)["warnings"])

    assert "serialised 2 executions" in warnings(lambda *works: works)
    assert warnings(chain) == ""


def test_queues_that_run_side_by_side_never_pass_full_utilisation():
    program = Synthetic(queues=2)
    program.submit([program.work("a", 4 * MS)], 0, start=MS)
    program.submit([program.work("b", 2 * MS)], 0, start=2 * MS, queue=1)
    report = report_of(program)
    assert (report["device"]["busy_ns"], report["device"]["idle_ns"]) == (4 * MS, 0)
    assert [(k["median_ns"], k["total_ns"]) for k in report["kernels"]] == [(4 * MS, 3 * MS), (2 * MS, MS)]


def test_push_constant_that_explains_time_makes_shapes_and_a_counter_does_not():
    program = Synthetic()
    for index in range(60):
        size = (100, 800, 100)[index % 3]
        program.submit([program.work("k", 100 * size + index % 7 * 100, push=(size, index))], index * MS)
    shapes = report_of(program)["named"]["k"]["shapes"]
    assert [(list(shape["push_constants"].values()), shape["count"]) for shape in shapes] == [([800], 20), ([100], 40)]


def test_shapes_are_bounded_and_still_add_up():
    program = Synthetic()
    for groups in range(1, 41):
        program.submit([program.work("k", 1000 * groups, groups)], groups * MS)
    shapes = report_of(program)["named"]["k"]["shapes"]
    assert (len(shapes), shapes[0]["groups"], shapes[-1]["is_rest"]) == (16, [40, 1, 1], True)
    assert sum(shape["count"] for shape in shapes) == 40


def test_phase_cuts_through_a_batch_that_was_timed_in_full():
    program = Synthetic()
    program.submit(chain(*[program.work("k", MS)] * 10), 0, start=MS // 2)
    report = report_of(program, start="2ms", end="6ms")
    assert (report["named"]["k"]["count"], report["device"]["busy_ns"]) == (4, 4 * MS)


def test_phase_after_the_end_is_empty():
    program = Synthetic()
    program.submit([program.work("k", MS)], 0)
    report = report_of(program, start="1h")
    assert (report["kernels"], report["submits"], report["device"]["busy_ns"]) == ([], 0, 0)


def test_a_placeholder_name_gives_way_to_what_it_quotes_and_still_selects():
    program, placeholder = Synthetic(), 'Unnamed compute pipeline (program="image:blur")'
    program.submit(chain(program.work(placeholder, 1000), program.work('blur "wide"', 3000)), 0)
    assert list(report_of(program)["named"]) == ['blur "wide"', "image:blur"]
    assert list(report_of(program, placeholder)["named"]) == ["image:blur"]


def test_a_path_is_shortened_from_its_start_and_a_shortened_name_selects():
    names = [
        "lib/shaders/image_processing_library.slang_scale_by<float,3>_call",
        "mul_mat_vec[0]_" + "f32_" * 20 + "add",
    ]
    program = Synthetic()
    program.submit(chain(*(program.work(name, 1000) for name in names)), 0)
    assert shortened(names[0], 30) == "…slang_scale_by<float,3>_call"
    for name in names:
        assert list(report_of(program, shortened(name, 30))["named"]) == [name]


def test_kernel_is_found_by_name_glob_or_id_and_a_miss_lists_the_nearest():
    program = Synthetic()
    program.submit(chain(program.work("blur[0]", 1000), program.work("blur_y", 3000)), 0)
    identity = report_of(program)["named"]["blur_y"]["id"]
    for pattern, names in {"blur[0]": ["blur[0]"], "blur*": ["blur_y", "blur[0]"], identity[:5]: ["blur_y"]}.items():
        assert list(report_of(program, pattern)["named"]) == names
    assert report_of(program, "blur_y")["named"]["blur_y"]["share"] == 0.75
    with pytest.raises(VkpulseError, match="nearest are: blur_y"):
        report_of(program, "blury")


def test_counter_is_not_blamed_for_clocks_that_drop_halfway():
    program = Synthetic()
    for index in range(64):
        size = (100, 10_000)[index % 2]
        program.submit([program.work("k", 100 * size * (1 if index < 32 else 2), push=(size, index))], 3 * index * MS)
    assert [shape["count"] for shape in report_of(program)["named"]["k"]["shapes"]] == [32, 32]


def shapes_when_interrupted(sizes, interrupted, counter=False):
    """The size and the count of each shape, where the executions in `interrupted` take 5 to 11 ms longer."""
    program = Synthetic()
    for index, size in enumerate(sizes):
        takes = 100 * size + index % 7 * 100 + (index in interrupted) * (5 + index % 7) * MS
        program.submit([program.work("k", takes, push=(size, index * counter))], 20 * index * MS)
    shapes = report_of(program)["named"]["k"]["shapes"]
    return sorted((*shape["push_constants"].values(), shape["count"]) for shape in shapes)


@pytest.mark.parametrize("counter", [False, True])
@pytest.mark.parametrize("every", [4, 5, 29])
@pytest.mark.parametrize("large", [150, 400])
def test_interrupted_executions_do_not_merge_unlike_shapes(large, every, counter):
    assert shapes_when_interrupted([100, large, 100] * 20, range(0, 60, every), counter) == [(100, 40), (large, 20)]


def test_rare_size_is_a_shape_among_interrupted_executions():
    sizes = ([100] * 49 + [2000]) * 4
    assert shapes_when_interrupted(sizes, range(0, 200, 10)) == [(100, 196), (2000, 4)]


@pytest.mark.parametrize("interrupted", [[1], [2, 3], [1, 5], range(0, 60, 4)])
def test_counter_is_not_blamed_for_interrupted_executions(interrupted):
    assert shapes_when_interrupted([100] * 60, interrupted, counter=True) == [(60,)]


@pytest.mark.parametrize(("stretch", "slowdown"), [(range(32, 64), 4), (range(64, 150), 1.6), (range(8, 32), 0.3)])
def test_counter_is_not_blamed_for_a_stretch_at_another_speed(stretch, slowdown):
    program = Synthetic()
    for index in range(150):
        program.submit(
            [program.work("k", round(MS * (slowdown if index in stretch else 1)), push=(index,))], 5 * index * MS
        )
    assert [shape["count"] for shape in report_of(program)["named"]["k"]["shapes"]] == [150]


def test_size_that_grows_through_the_run_makes_gathered_shapes():
    shapes = shapes_when_interrupted(range(64, 1024, 8), range(0, 120, 10))
    assert (len(shapes), shapes[0], shapes[-1]) == (16, (64, 2), (896, 16))
