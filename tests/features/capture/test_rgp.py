"""`vkpulse capture rgp` against real RADV, on the drm-shim."""

import re
import shlex
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.programs import Programs
from support.radv import Radv, shimmed_radv
from support.running import DEADLINE_SECONDS, Outcome, run, vkpulse
from vkpulse.features.capture.rgp import Rgp, verify_rgp
from vkpulse.features.capture.tool import CaptureError
from vkpulse.gpu.child import probe

SAVED = "RGP capture saved"
MIB = 1 << 20


@dataclass
class Bench:
    radv: Radv
    programs: Programs
    folder: Path

    @property
    def file(self):
        return self.folder / "out" / "k.rgp"

    @property
    def left(self):
        return [*(self.folder / "out").iterdir(), *(self.folder / "tmp").iterdir()]

    def scenario(self, words, **options):
        return self.radv.command(self.programs.scenarios, *words.split(), **options)

    def vkpulse(self, *arguments, chip="navi21", variables=None, stdin=""):
        """Both streams in one, so that the output keeps its order."""
        result = subprocess.run(
            [*self.radv.vkpulse(), *arguments],
            env=self.radv.environment(chip) | {"TMPDIR": str(self.folder / "tmp")} | (variables or {}),
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=3 * DEADLINE_SECONDS,
            check=False,
        )
        return Outcome(result.returncode, result.stdout)

    def capture(self, options, command, **settings):
        return self.vkpulse("capture", "rgp", *options.split(), "-o", self.file, "--", *command, **settings)


def make_bench(programs, folder):
    for name in ("out", "tmp"):
        (folder / name).mkdir()
    return Bench(shimmed_radv(folder), programs, folder)


@pytest.fixture
def bench(programs, tmp_path):
    return make_bench(programs, tmp_path)


@pytest.fixture(scope="module")
def real_file(programs, tmp_path_factory):
    bench = make_bench(programs, tmp_path_factory.mktemp("rgp"))
    outcome = bench.capture("--select direct", bench.scenario("dispatch-kinds"))
    assert outcome.status == 0, outcome.output
    return bench.file.read_bytes()


@pytest.fixture(scope="module")
def full_buffer(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "full_buffer.so"
    source = Path(__file__).with_name("full_buffer.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


def test_only_the_chosen_submit_is_written_and_nothing_else_is_left(bench):
    stranger = bench.folder / "tmp" / "scenarios_2030.01.01_00.00.00.rgp"
    stranger.write_text("not ours")
    before = set(Path("/tmp").glob("*.rgp"))
    # Each line is one submit with two executions of light, and then a checksum.
    outcome = bench.capture("--select light --nth 5", bench.scenario("on-demand dispatches"), stdin="1\n" * 5)

    assert outcome.status == 0, outcome.output
    assert re.findall(f"{SAVED}|checksum", outcome.output) == ["checksum"] * 2 + [SAVED] + ["checksum"] * 4
    assert "instruction timing: enabled" in outcome.output
    assert "traces every submit" in outcome.output
    verify_rgp(bench.file)
    assert bench.left == [bench.file, stranger]
    assert stranger.read_text() == "not ours"
    assert set(Path("/tmp").glob("*.rgp")) == before


@pytest.mark.parametrize(
    ("chip", "scenario", "kernel"),
    [
        ("polaris10", "empty-submits", "only"),
        ("vega10", "submit2", "second"),
        ("navi21", "instances", "worker1"),
        ("navi21", "instances-in-turn", "worker1"),
        ("navi31", "threads", "worker2"),
    ],
)
def test_one_file_results_on_each_generation_and_with_threads(bench, chip, scenario, kernel):
    outcome = bench.capture(f"--select {kernel}", bench.scenario(scenario), chip=chip)
    assert outcome.status == 0, outcome.output
    assert outcome.output.count(SAVED) == 1
    assert bench.left == [bench.file]


def test_second_process_is_captured_and_the_first_writes_nothing(bench):
    script = f"{shlex.join(bench.scenario('reuse'))} && {shlex.join(bench.scenario('empty-submits'))}"
    outcome = bench.capture("--select only", ["sh", "-c", script])
    assert outcome.status == 0, outcome.output
    assert re.findall(f"{SAVED}|checksum", outcome.output) == ["checksum", SAVED, "checksum"]


def test_full_buffer_is_retried_larger(bench, full_buffer):
    command = bench.scenario("dispatch-kinds", preload=full_buffer)
    outcome = bench.capture("--select direct --buffer-size 2M", command, variables={"TRACE_NEEDS": str(20 * MIB)})
    assert outcome.status == 0, outcome.output
    assert re.findall(r"initial buffer size: (\d+) MiB", outcome.output) == ["2", "8", "32"]
    assert "trace buffer was full" in outcome.output
    assert bench.left == [bench.file]


def test_retries_stop_where_the_gpu_has_too_little_memory(bench, full_buffer):
    # The shim has 4 GiB, and this chip four shader engines.
    command = bench.scenario("dispatch-kinds", preload=full_buffer)
    outcome = bench.capture("--select direct --buffer-size 400M", command, variables={"TRACE_NEEDS": str(1 << 40)})
    assert outcome.status == 1
    assert len(outcome.checksums) == 1
    assert "too little memory" in outcome.output.splitlines()[-1]
    assert bench.left == []


def test_retries_start_from_the_users_size_and_end_at_the_largest():
    sizes, tool = [], Rgp()
    assert tool.retry(CaptureError("the disk is full")) is None
    while tool:
        with tool.launching({"RADV_THREAD_TRACE_BUFFER_SIZE": str(100 * MIB)}):
            sizes.append(tool.options.buffer_size)
        tool = tool.retry(CaptureError("its trace buffer was full"))
    assert sizes == [None, 400 * MIB, 1024 * MIB]


def test_full_disk_is_named_and_not_retried(bench):
    if run(["unshare", "-rm", "true"]).status != 0:
        pytest.skip("this machine allows no mount namespace")
    script = 'mount -t tmpfs -o size=4k none "$0" && "$@"; echo "status $?, left: $(ls -A "$0")"'
    command = [*bench.radv.vkpulse(), "capture", "rgp", "--select", "first", "-o", bench.file, "--"]
    in_namespace = ["unshare", "-rm", "sh", "-c", script, bench.file.parent]
    outcome = run([*in_namespace, *command, *bench.scenario("reuse")], bench.radv.environment())
    assert "status 1, left: \n" in outcome.output
    assert "disk is too full" in outcome.output
    assert len(outcome.checksums) == 1


def test_mesa_still_knows_the_program_by_its_own_name(bench):
    (bench.folder / ".drirc").write_text(
        '<driconf><device><application executable="scenarios">'
        '<option name="radv_report_llvm9_version_string" value="true"/>'
        "</application></device></driconf>"
    )
    variables = {"HOME": str(bench.folder), "VKPULSE_CAPTURE": "rgp"}
    assert "(LLVM 9.0.1)" in bench.vkpulse("run", "--", *bench.scenario("reuse"), variables=variables).output


def test_frame_trigger_gives_one_frame(bench):
    if not (shutil.which("vkcube") and shutil.which("xvfb-run")):
        pytest.skip("there is no vkcube or no xvfb-run; tools/test installs them")
    command = ["xvfb-run", "-a", *bench.radv.command(shutil.which("vkcube"), "--c", "10")]
    outcome = bench.capture("--frame --select * --nth 4", command, variables={"MESA_VK_WSI_DEBUG": "sw,linear"})
    assert outcome.status == 0, outcome.output
    assert outcome.output.count(SAVED) == 1
    assert "the frame after the one with execution 4" in outcome.output
    assert bench.left == [bench.file]


def test_frame_trigger_says_when_the_program_never_presents(bench):
    outcome = bench.capture("--frame --select first", bench.scenario("reuse"))
    assert outcome.status == 1
    assert outcome.checksums
    assert "presented no frame" in outcome.output
    assert bench.left == []


@pytest.mark.parametrize(
    ("chip", "options", "status", "cause"),
    [("pitcairn", "", 1, "RADV cannot trace .*PITCAIRN"), ("navi21", "--buffer-size 5G", 2, "between 1MiB and 1GiB")],
)
def test_program_is_not_started_where_tracing_cannot_work(bench, chip, options, status, cause):
    outcome = bench.capture(f"--select x {options}", ["touch", bench.file], chip=chip)
    assert outcome.status == status
    assert re.fullmatch(f"vkpulse: .*{cause}.*\n", outcome.output)
    assert bench.left == []


def test_other_driver_is_named_before_the_launch(system_runner, tmp_path):
    if not system_runner.is_lavapipe:
        pytest.skip("this machine has a GPU")
    arguments = ("capture", "rgp", "--select", "x", "-o", tmp_path / "k.rgp", "--", "touch", tmp_path / "ran")
    outcome = vkpulse(*arguments, environment=system_runner.environment())
    assert outcome.status == 1
    assert re.fullmatch("vkpulse: RGP needs an AMD GPU .* has llvmpipe.*\n", outcome.output)
    assert not any(tmp_path.iterdir())


def test_old_mesa_is_named_before_the_launch(system_runner, tmp_path):
    manifest = next(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"), None)
    environment = system_runner.environment() | {"VK_DRIVER_FILES": str(manifest), "RADV_FORCE_FAMILY": "navi21"}
    devices = probe("drivers", environment).get("devices", [])
    if not any(device["version"] >> 22 < 25 for device in devices):
        pytest.skip("this machine has no RADV older than 25.0")
    outcome = vkpulse("capture", "rgp", "--select", "x", "-o", tmp_path / "k", "--", "true", environment=environment)
    assert outcome.status == 1
    assert "RGP needs Mesa 25.0 or newer, but found" in outcome.output


@pytest.mark.parametrize(("chip", "line"), [("navi21", "ok rgp .*NAVI21"), ("pitcairn", "note rgp .*cannot trace")])
def test_doctor_says_whether_rgp_works(bench, chip, line):
    assert re.search(line, " ".join(bench.vkpulse("doctor", chip=chip).output.split()))


def test_cut_off_file_is_refused(real_file, tmp_path):
    path = tmp_path / "k.rgp"
    for size in (0, 55, 56, 60, len(real_file) // 2, len(real_file) - 1):
        path.write_bytes(real_file[:size])
        with pytest.raises(CaptureError):
            verify_rgp(path)


@pytest.mark.parametrize(
    ("offset", "word", "complaint"),
    [
        (0, 0, "format"),
        (4, 2, "format"),
        (16, -1, "damaged"),
        (56 + 8, 0, "damaged"),
        (56 + 8, -16, "damaged"),
        (56 + 8, 1 << 30, "damaged"),
    ],
)
def test_damaged_file_is_refused(real_file, tmp_path, offset, word, complaint):
    data = bytearray(real_file)
    struct.pack_into("<i", data, offset, word)
    (tmp_path / "k.rgp").write_bytes(data)
    with pytest.raises(CaptureError, match=complaint):
        verify_rgp(tmp_path / "k.rgp")
