"""The rules of the verdict, on frames whose times are exact."""

import json

import pytest

from features.frames.synthetic import FIFO, MAILBOX, MS, WAITS, Window, galcore_idle
from support.running import vkpulse
from support.synthetic import ORIGIN, Synthetic, report_of, text_of
from vkpulse.trace.sensors import busy_share, parse_clock, parse_idle

PROGRAMS = {
    "slow CPU": ("cpu", {"cpu": 40 * MS, "gpu": 4 * MS}),
    "slow GPU": ("gpu", {"cpu": 4 * MS, "gpu": 40 * MS}),
    "GPU just slower": ("gpu", {"cpu": 30 * MS, "gpu": 40 * MS}),
    "CPU just slower": ("cpu", {"cpu": 40 * MS, "gpu": 37 * MS}),
    "serial, more CPU": ("cpu", {"cpu": 25 * MS, "gpu": 15 * MS, "serial": True}),
    "serial, more GPU": ("gpu", {"cpu": 15 * MS, "gpu": 25 * MS, "serial": True}),
    "waits in acquire": ("display", {"cpu": 2 * MS, "gpu": 3 * MS, "vsync": "acquire"}),
    "waits in present": ("display", {"cpu": 2 * MS, "gpu": 3 * MS, "vsync": "present"}),
    "keeps up, but only just": ("display", {"cpu": 14 * MS, "gpu": 12 * MS, "vsync": "present"}),
    "CPU misses a refresh": ("cpu", {"cpu": 20 * MS, "gpu": 2 * MS, "vsync": "acquire", "serial": True}),
    "GPU misses a refresh": ("gpu", {"cpu": 2 * MS, "gpu": 20 * MS, "vsync": "acquire", "serial": True}),
}


@pytest.mark.parametrize("timestamps", [True, False], ids=["timestamps", "none"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_verdict(name, timestamps):
    bound, how = PROGRAMS[name]
    frames = report_of(Window(timestamps=timestamps).frames(40, **how))["frames"]
    assert (frames["count"], frames["bound"]) == (40, bound)
    assert frames["basis"] == ("timestamps" if timestamps else "submits")


@pytest.mark.parametrize(
    ("name", "cause"), [("waits in acquire", "display"), ("waits in present", "display"), ("slow CPU", "cpu")]
)
def test_idle_time_has_the_cause_that_the_verdict_has(name, cause):
    report = report_of(Window().frames(40, **PROGRAMS[name][1]))
    assert {bubble["cause"] for bubble in report["bubbles"]} == {cause}
    assert ("waiting for the display" in report["device"]["finding"]) == (cause == "display")


def test_without_timestamps_a_long_wait_in_present_is_not_put_down_to_the_gpu_alone():
    window = Window(timestamps=False)
    work = window.work("draw", MS)
    for _ in range(20):
        window.submit([work], window.now, timing=None, seen_after=39 * MS)
        window.add("Blocked", time=ORIGIN + window.now, duration=40 * MS, device=1, kind=WAITS["present"])
        window.now += 41 * MS
        window.add("Frame", time=ORIGIN + window.now, device=1, present_mode=FIFO)
    assert "limited by the GPU or a slow display" in report_of(window)["frames"]["finding"]
    on_fences = Window(timestamps=False).frames(20, cpu=MS, gpu=40 * MS)
    assert "limited by the GPU:" in report_of(on_fences)["frames"]["finding"]


def test_report_leads_with_the_verdict():
    text = text_of(Window().frames(30, cpu=43_478_000, gpu=3_913_000))
    assert text.startswith("23 fps, limited by the CPU: the GPU is busy 9% of each frame.\n")
    assert max(map(len, text.splitlines())) <= 80


def test_untimed_frames_are_estimated_and_say_so():
    window = Window()
    for index in range(60):
        window.frame(40 * MS, 10 * MS, timed=index % 10 < 2)
    frames = report_of(window)["frames"]
    assert (frames["estimated"], frames["gpu_utilization"]) == (True, pytest.approx(0.25, abs=0.01))
    assert "busy about 25%" in frames["finding"]


def test_fence_waits_show_a_slowdown_that_no_sample_saw():
    window = Window().frames(10, cpu=40 * MS, gpu=4 * MS).frames(40, cpu=3 * MS, gpu=30 * MS, timed=False)
    assert report_of(window)["frames"]["bound"] == "gpu"


def test_report_lists_each_frame(tmp_path):
    (trace := tmp_path / "t.vkp").write_bytes(Window().frames(3, cpu=40 * MS, gpu=4 * MS, uploaded=2000).to_bytes())
    assert "3 CPU 40.0 ms 4.00 ms 40.0 ms 0 ns 2.00 kB 0 0" in " ".join(
        vkpulse("report", trace, "--frames").output.split()
    )
    each = json.loads(vkpulse("report", trace, "--frames", "--json").output)["frames"]["each"]
    assert [(frame["number"], frame["gpu_ns"], frame["bound"]) for frame in each] == [
        (2, 4 * MS, "cpu"),
        (3, 4 * MS, "cpu"),
    ]
    refused = vkpulse("report", trace, "--frames", "--from", "9s")
    assert (refused.status, "--frame-label" in refused.output) == (1, True)


def test_percentiles_low_and_worst_frame():
    window = Window(MAILBOX).frames(100, cpu=10 * MS, gpu=MS)
    window.add("Compile", time=ORIGIN + window.now, duration=70 * MS, device=1, pipelines=1)
    window.frame(cpu=100 * MS, gpu=MS, uploaded=8_000_000)
    frames = report_of(window.frames(99, cpu=10 * MS, gpu=MS).frames(1, cpu=25 * MS, gpu=MS))["frames"]
    times = {name: round(time / MS) for name, time in frames["time_ns"].items()}
    assert times == {"mean": 11, "median": 10, "p90": 10, "p99": 10, "worst": 100}
    assert frames["low_1_percent_fps"] == pytest.approx(2 / 0.125, rel=0.001)
    assert frames["worst"][0]["number"] == 101
    texts = [difference["text"] for difference in frames["worst"][0]["differences"]]
    assert texts == ["pipeline compile (70.0 ms)", "8.00 MB upload", "CPU +90.0 ms"]


@pytest.mark.parametrize("timestamps", [True, False])
def test_program_that_draws_on_change_is_idle(timestamps):
    frames = report_of(Window(timestamps=timestamps).frames(8, cpu=3 * MS, gpu=MS, sleep=500 * MS))["frames"]
    assert (frames["idle"], frames["bound"], frames["worst"]) == (True, None, [])
    assert "idle, not slow" in frames["finding"]


def test_pauses_between_animations_do_not_lower_the_rate():
    window = Window()
    for _ in range(3):
        window.frames(1, cpu=MS, gpu=MS, sleep=2000 * MS, vsync="present").frames(30, cpu=MS, gpu=MS, vsync="present")
    frames = report_of(window)["frames"]
    assert (frames["bound"], frames["pauses"], frames["fps"]) == ("display", 2, pytest.approx(60))


@pytest.mark.parametrize(("gpu", "fps"), [(2, 60), (11, 30)])
def test_a_rate_below_any_display_s_is_no_dead_end(gpu, fps):
    frames = report_of(Window().frames(40, cpu=7 * MS, gpu=gpu * MS, vsync="present", serial=True))["frames"]
    assert (frames["bound"], frames["fps"]) == ("display", pytest.approx(fps))
    assert any("miss a refresh" in sentence for sentence in frames["advice"]) == (fps == 30)


def test_long_work_is_no_pause():
    assert report_of(Window().frames(8, cpu=500 * MS, gpu=MS))["frames"]["bound"] == "cpu"
    assert report_of(Window().frames(8, cpu=MS, gpu=500 * MS))["frames"]["bound"] == "gpu"


def test_timer_is_not_called_a_slow_cpu():
    frames = report_of(Window().frames(20, cpu=3 * MS, gpu=MS, sleep=47 * MS))["frames"]
    assert frames["paced"]
    assert frames["finding"].startswith("20 fps, paced by the program")


def test_phase_picks_frames():
    window = Window(MAILBOX).frames(25, cpu=40 * MS, gpu=MS).frames(50, cpu=MS, gpu=40 * MS)
    assert report_of(window, end="1s")["frames"]["bound"] == "cpu"
    assert report_of(window, start="1.2s")["frames"]["bound"] == "gpu"
    assert report_of(window, start="9s")["frames"] is None


def test_frame_across_missing_records_is_not_judged():
    window = Window().frames(10, cpu=40 * MS, gpu=MS)
    window.add("Gap", begin=ORIGIN + window.now, end=ORIGIN + window.now + 900 * MS)
    frames = report_of(window.frames(1, cpu=940 * MS, gpu=MS).frames(10, cpu=40 * MS, gpu=MS))["frames"]
    assert frames["time_ns"]["worst"] == pytest.approx(40 * MS, rel=0.001)


def test_single_frame_gives_no_verdict():
    window = Window().frames(1, cpu=MS, gpu=MS)
    assert (report_of(window)["frames"]["count"], report_of(window)["frames"]["bound"]) == (1, None)
    assert text_of(window).startswith("1 frame: too few")


@pytest.mark.parametrize(("on", "basis"), [(0.09, "galcore"), (1, "submits")], ids=["managed", "always on"])
def test_galcore_bounds_the_gpu_time(on, basis):
    window = Window(timestamps=False).frames(50, cpu=40 * MS, gpu=3 * MS)
    for time in range(0, 2000 * MS, 250 * MS):
        text = galcore_idle(round(on * time), round((1 - on) * time))
        window.add("Reading", text.encode(), time=ORIGIN + time, device=1, quantity=4, source=5)
    frames = report_of(window)["frames"]
    assert (frames["bound"], frames["basis"]) == ("cpu", basis)
    assert ("at most 9%" in frames["finding"]) == ("galcore" in frames["advice"][0]) == (basis == "galcore")


def test_galcore_files():
    earlier, later = parse_idle(galcore_idle(5_000_000_000, 7)), parse_idle(galcore_idle(5_000_001_000, 3007))
    assert (busy_share(earlier, later), busy_share(later, earlier), busy_share(later, later)) == (0.25, None, None)
    older = parse_idle("Start: 9 ns\nEnd: 109 ns\nOn: 40 ns\nOff: 30 ns\nIdle: 20 ns\nSuspend: 10 ns\n")
    assert busy_share(older, older) == 0.4
    assert parse_clock("gpu0 mc clock: 800000000 HZ.\ngpu0 sh clock: 1000000000 HZ.\n") == 800_000_000
    assert (parse_idle("On: 5 ns\n"), parse_clock("query gpu0 clock fail.\n")) == (None, None)


def test_a_slow_gpu_points_to_its_kernel():
    assert "Next: vkpulse explain --select " in text_of(Window().frames(30, cpu=4 * MS, gpu=40 * MS))


def test_start_up_is_not_put_down_to_the_thread_that_marks_frames():
    window = Window()
    window.now = 200 * MS
    window.frames(10, cpu=2 * MS, gpu=MS, sleep=8 * MS)
    window.add("ThreadTime", b"ui", begin=ORIGIN, end=ORIGIN + window.now, cpu=220 * MS)
    (thread,) = report_of(window)["frames"]["threads"]
    assert (thread["per_frame_ns"], thread["share"]) == pytest.approx((2 * MS, 0.2), rel=0.001)


def read_threads(window, after, cpu=MS):
    """As the layer does when the device ends."""
    window.add("ThreadTime", b"ui", begin=ORIGIN + window.now, end=ORIGIN + window.now + after, cpu=cpu, thread=7)
    return window


@pytest.mark.parametrize(
    ("count", "cpu", "idle"), [(3, MS, True), (3, 3900 * MS, False), (60, MS, False)], ids=["still", "busy", "animated"]
)
@pytest.mark.parametrize("timestamps", [True, False])
def test_screen_that_stands_still_after_its_first_frames_is_idle(count, cpu, idle, timestamps):
    window = Window(timestamps=timestamps).frames(count, cpu=2 * MS, gpu=MS)
    window.add("Seen", time=ORIGIN + window.now + 4000 * MS, queue=10, serial=count)
    frames = report_of(read_threads(window, 4000 * MS, cpu))["frames"]
    assert (frames["idle"], "idle, not slow" in frames["finding"]) == (idle, idle)
    assert frames["fps"] == pytest.approx(0.5 if idle else 500, rel=0.01)
    assert any("only 2 frames" in sentence for sentence in frames["advice"]) == (count == 3 and not idle)


@pytest.mark.parametrize(("cpu", "gpu", "side"), [(300 * MS, MS, "CPU"), (MS, 300 * MS, "GPU")])
def test_rare_frames_that_take_long_are_not_called_fast(cpu, gpu, side):
    frames = report_of(Window().frames(8, cpu=cpu, gpu=gpu, sleep=2000 * MS, serial=True))["frames"]
    assert frames["idle"]
    assert f"but the {side} works 300 ms for each frame" in frames["finding"]


def test_gpu_that_takes_turns_with_the_program_is_explained_and_the_cpu_not_blamed():
    text = " ".join(text_of(Window().frames(30, cpu=15 * MS, gpu=25 * MS, serial=True)).split())
    assert "takes turns with the program, which waits for it" in text
    assert "waiting for the CPU" not in text
    assert "takes turns" not in text_of(Window().frames(30, cpu=4 * MS, gpu=40 * MS))


def test_slow_frame_of_a_paced_program_does_not_blame_the_cpu():
    window = Window().frames(20, cpu=MS, gpu=MS, sleep=40 * MS).frames(1, cpu=MS, gpu=MS, sleep=80 * MS)
    assert "took 81.0 ms (paced): asleep +40.0 ms" in text_of(window)


def test_run_says_when_an_option_found_nothing(system_runner):
    command, environment = system_runner.command("frames cpu begin 2"), system_runner.environment()
    output = vkpulse("run", "--frame-label", "Frame", "--geometry", "--", *command, environment=environment).output
    assert "no debug label matched 'Frame'" in output
    assert "--geometry found no render pass" in output


def test_upper_limits_hold_for_rare_frames_without_timestamps():
    frames = report_of(Window(timestamps=False).frames(8, cpu=3 * MS, gpu=50 * MS, sleep=500 * MS))["frames"]
    assert frames["gpu_ns"]["median"] >= 50 * MS
    assert frames["finding"].endswith("a frame takes 3.00 ms on the CPU.")


def test_upper_limits_hold_for_frames_that_are_seen_to_end_together():
    program = Synthetic(bits=0, calibrated=False)
    work = program.work("draw", 5 * MS)
    for frame in range(1, 9):
        program.submit([work], frame * 20 * MS, timing=None, seen_after=None)
        program.add("Frame", time=ORIGIN + frame * 20 * MS + 10 * MS, device=1, process_cpu=frame * 20 * MS)
    program.add("Seen", time=ORIGIN + 200 * MS, queue=10, serial=8)
    assert report_of(program)["frames"]["gpu_ns"]["median"] >= 5 * MS
