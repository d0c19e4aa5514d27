"""`vkpulse metrics`, scraped by a real Prometheus."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from collections import Counter
from contextlib import suppress
from inspect import signature
from itertools import pairwise

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cli.shell import error_line
from support.programs import ROOT
from target.live import OWN_PROGRAMS_ONLY, Processes, finish, free_endpoint, until
from vkpulse.cli.metrics import metrics
from vkpulse.export.prometheus.server import COUNTERS, GAUGES, HISTOGRAMS
from vkpulse.target.keys import make_keys

MANUAL = (ROOT / "docs/guides/prometheus.md").read_text()
QUERIES = re.findall(r"```promql\n(.*?)```", MANUAL, re.DOTALL)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    with _DIRECT.open(url, timeout=30) as response:
        return response.read().decode()


class Exporter:
    def __init__(self, processes, *arguments, address="127.0.0.1:0"):
        command = [sys.executable, "-c", OWN_PROGRAMS_ONLY, "metrics", "--listen", address, *map(str, arguments)]
        self.process = processes.start(command, VKPULSE=None)
        self.address = self.says(r"serving http://(127\.0\.0\.1:\d+)/metrics")[1]

    def says(self, pattern):
        for line in self.process.stderr:
            if found := re.search(pattern, line):
                return found
        raise AssertionError(f"it ended without saying '{pattern}'")

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        finish(self.process)

    def page(self):
        return fetch(f"http://{self.address}/metrics")

    def values(self, metric, *labels):
        families = text_string_to_metric_families(self.page())
        samples = (sample for family in families for sample in family.samples if sample.name == f"vkpulse_{metric}")
        return {"/".join(sample.labels[label] for label in labels): sample.value for sample in samples}

    def executions(self):
        return self.values("kernel_executions_total", "target", "kernel")


class Prometheus:
    """With the manual's configuration."""

    def __init__(self, processes, exporter):
        if not shutil.which("prometheus"):
            pytest.skip("there is no prometheus; tools/setup installs it")
        self.address = free_endpoint().removeprefix("tcp://")
        (configuration,) = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
        assert "127.0.0.1:9733" in configuration
        file = processes.folder / "prometheus.yml"
        file.write_text(
            "global: {scrape_interval: 500ms}\n" + configuration.replace("127.0.0.1:9733", exporter.address)
        )
        flags = [f"--config.file={file}", f"--storage.tsdb.path={processes.folder}/data", "--log.level=error"]
        processes.start(["prometheus", *flags, f"--web.listen-address={self.address}"], VKPULSE=None)

    def query(self, expression, *labels):
        rows = self.rows(expression)
        return {"/".join(row["metric"][label] for label in labels): float(row["value"][1]) for row in rows}

    def rows(self, expression):
        with suppress(OSError):  # it may still be starting
            answer = json.loads(fetch(f"http://{self.address}/api/v1/query?query={urllib.parse.quote(expression)}"))
            return answer["data"]["result"]
        return []


@pytest.fixture
def processes(system_runner):
    with Processes(system_runner) as processes:
        yield processes


def test_prometheus_follows_two_programs_that_come_and_go(processes):
    left, right = processes.endpoint, f"{processes.endpoint}2"
    exporter = Exporter(processes, "--connect", f"left={left}", f"right={right}")
    prometheus = Prometheus(processes, exporter)

    def executions():
        return prometheus.query("vkpulse_kernel_executions_total", "target", "kernel")

    first, second = processes.scripted(VKPULSE_TIMING="each"), processes.scripted(VKPULSE_LISTEN=right)
    until(lambda: prometheus.query("vkpulse_target_up", "target") == {"left": 1, "right": 1})
    first.do("submit blur 30")
    second.do('submit a"b\\c{\x1b 7')
    until(lambda: executions() == {"left/blur": 30, 'right/a"b\\c{\\x1b': 7})
    until(lambda: prometheus.query('vkpulse_kernel_timed_executions_total{target="left"}', "kernel") == {"blur": 30})
    assert exporter.values("submits_total", "target")["left"] == 30
    busy = exporter.values("gpu_busy_seconds_total", "target", "basis")
    assert busy["left/estimated"] == 0
    assert 0 < exporter.values("kernel_seconds_total", "target")["left"] <= busy["left/measured"]
    assert exporter.values("memory_used_bytes", "target")["left"] > 0
    for expression in [query for query in QUERIES if "frame" not in query]:
        until(lambda expression=expression: "left" in prometheus.query(expression, "target"))
    subprocess.run(["promtool", "check", "metrics"], input=exporter.page(), text=True, check=True)

    first.do("submit blur 5")
    first.end()
    until(lambda: prometheus.query("vkpulse_target_up", "target") == {"left": 0, "right": 1})
    assert executions()["left/blur"] == 35
    assert set(exporter.values("gpu_stuck_seconds", "target")) == {"right"}

    processes.scripted().do("submit sharpen 3")
    until(lambda: executions() == {"left/sharpen": 3, 'right/a"b\\c{\\x1b': 7})
    assert prometheus.query("vkpulse_target_runs_total", "target") == {"left": 2, "right": 1}
    exporter.stop()


def test_prometheus_counts_no_work_twice_and_misses_no_run_across_restarts(processes):
    arguments = "--connect", f"app={processes.endpoint}", "--kernels", "2"
    exporter = Exporter(processes, *arguments)
    prometheus = Prometheus(processes, exporter)

    def increases(metric, label):
        """From each series' first sample, by Prometheus' rule that a fall is a restart from zero."""
        found = {}
        for row in prometheus.rows(f"vkpulse_{metric}_total[1h]"):
            values = [float(value) for _, value in row["values"]]
            found[row["metric"][label]] = values[0] + sum(b - a if b >= a else b for a, b in pairwise(values))
        return found

    def work(program, total):
        # New names each time: which of them gets the second label depends on timing.
        for kernel in ("first", f"a{total}", f"b{total}", f"c{total}"):
            program.do(f"submit {kernel} 10")
        until(lambda: increases("submits", "target") == {"app": total})
        for metric in ("kernel_executions", "kernel_timed_executions"):
            until(lambda metric=metric: sum(increases(metric, "kernel").values()) == total)

    program = processes.scripted(VKPULSE_TIMING="each")
    until(lambda: prometheus.query("vkpulse_target_up", "target") == {"app": 1})
    work(program, 40)
    exporter.stop()
    Exporter(processes, *arguments, address=exporter.address)
    until(lambda: prometheus.query("vkpulse_submits_total", "target") == {"app": 0})
    work(program, 80)
    program.end()
    program = processes.scripted(VKPULSE_TIMING="each", VKPULSE_WAIT=30)
    work(program, 120)
    assert increases("kernel_executions", "kernel")["first"] == 30
    assert increases("target_runs", "target") == {"app": 2}

    program.do("submit first 5")
    program.end()
    until(lambda: sum(increases("kernel_timed_executions", "kernel").values()) == 125)


def test_prometheus_gets_a_real_programs_frames_and_their_verdict(processes):
    exporter = Exporter(processes, "--connect", f"ui={processes.endpoint}")
    prometheus = Prometheus(processes, exporter)
    processes.start(processes.runner.command("frames cpu insert 100000"), VKPULSE_FRAME_LABEL="frame*")
    for expression in [query for query in QUERIES if "frame" in query]:
        until(lambda expression=expression: prometheus.query(expression, "target").get("ui", 0) > 0)
    until(lambda: max((bounds := exporter.values("frames_total", "bound")), key=bounds.get) == "cpu")
    subprocess.run(["promtool", "check", "metrics"], input=exporter.page(), text=True, check=True)


def test_without_targets_it_finds_programs_and_reuses_their_names(processes):
    exporter = Exporter(processes)
    name = sys.executable.rpartition("/")[2]
    first = processes.scripted(VKPULSE_LISTEN=None)
    first.do("submit one 1")
    until(lambda: exporter.executions() == {f"{name}/one": 1})
    processes.scripted(VKPULSE_LISTEN=None).do("submit two 2")
    until(lambda: exporter.executions() == {f"{name}/one": 1, f"{name} #2/two": 2})
    first.end()
    until(lambda: not exporter.values("target_up", "target").get(name))
    processes.scripted(VKPULSE_LISTEN=None).do("submit three 3")
    until(lambda: exporter.executions() == {f"{name}/three": 3, f"{name} #2/two": 2})
    assert exporter.values("target_runs_total", "target") == {name: 2, f"{name} #2": 1}

    exporter.stop()
    restarted = Exporter(processes)
    until(lambda: restarted.executions() == {f"{name}/three": 3, f"{name} #2/two": 2})
    assert restarted.values("target_runs_total", "target") == {name: 0, f"{name} #2": 0}


def test_list_of_targets_may_change_and_one_bad_target_harms_no_other(processes):
    def list_targets(text):
        (processes.folder / "draft").write_bytes(text.encode())
        (processes.folder / "draft").replace(processes.folder / "targets")

    make_keys(processes.folder / "keys")
    locked = free_endpoint()
    processes.scripted(VKPULSE_LISTEN=locked, VKPULSE_KEYS=processes.folder / "keys/target")
    program = processes.scripted()
    list_targets(f"\ufeff# boards\r\n\r\nlocked = {locked}\r\n")
    exporter = Exporter(processes, "--targets", processes.folder / "targets", "--kernels", "4")
    exporter.says("locked: .* It may need keys")

    list_targets(f"locked={locked}\nopen={processes.endpoint}\n")
    for kernel in range(10):
        program.do(f"submit k{kernel} 3")
    until(lambda: sum(exporter.executions().values()) == 30)
    assert Counter(name == "open/(other)" for name in exporter.executions()) in ({True: 1, False: n} for n in (2, 3, 4))

    list_targets("nonsense\n")
    exporter.says("'nonsense' is not an endpoint.* The targets stay as they were")
    assert exporter.values("target_up", "target") == {"locked": 0, "open": 1}
    list_targets("")
    until(lambda: exporter.values("target_up", "target") == exporter.executions() == {})


def test_target_without_a_name_is_called_as_it_was_written(processes):
    other = f"{processes.endpoint}=2"
    program = processes.scripted()
    exporter = Exporter(processes, "--connect", program.pid, "--connect", other)
    until(lambda: exporter.values("target_up", "target") == {str(program.pid): 1, other: 0})


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--listen", "9733"], 2, "HOST:PORT"),
        (["--connect", "nonsense"], 2, "not an endpoint"),
        (["--connect", "a=ipc://one", "a=ipc://two"], 2, "of its own"),
        (["--targets", "absent.txt"], 1, "cannot read absent.txt"),
    ],
)
def test_wrong_use_gets_one_line(shell, arguments, status, words):
    assert words in error_line(shell.vkpulse("metrics", *arguments), status)


def test_taken_port_gets_one_line(shell):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        assert f"cannot listen on {address}" in error_line(
            shell.vkpulse("metrics", "--listen", address, "--connect", "ipc://absent")
        )


def test_default_is_loopback_and_the_manual_lists_every_metric():
    assert signature(metrics).parameters["listen"].default == "127.0.0.1:9733"
    listed = set(re.findall(r"^\| `vkpulse_(\w+)`", MANUAL, re.MULTILINE))
    assert listed == {f"{name}_total" for name in COUNTERS} | {*GAUGES, *HISTOGRAMS}
