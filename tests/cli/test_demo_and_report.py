import csv
import os
import re
import shutil
import struct
import sys

import pytest

import vkpulse
from cli.shell import Shell, error_line
from support.screen import check_screen
from vkpulse.cli.app import command_line
from vkpulse.gpu.demo import SHADERS

STEPS = 40


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A shell that holds demo.vkp, and the demo's result. It ran with nothing on PATH, so with no compiler."""
    shell = Shell(tmp_path_factory.mktemp("demo"))
    result = shell.vkpulse("demo", "--quick", "-o", "demo.vkp", "--timing", "each", env={"PATH": str(shell.temporary)})
    assert result.returncode == 0, result.stderr
    return shell, result


def dispatch_counts(report):
    return {kernel["name"]: kernel["count"] for kernel in report["kernels"] if kernel["kind"] == "dispatch"}


def test_demo_prints_its_kernels(demo):
    _, result = demo
    assert [word for word in ("predict", "smooth", "solve", "idle") if word not in result.stdout] == []
    check_screen(result.stdout)


def test_demo_goes_through_the_loop_with_no_compiler_and_leaves_nothing(shell):
    tools = shell.folder / "bin"
    tools.mkdir()
    (tools / "spirv-val").symlink_to(shutil.which("spirv-val"))
    result = shell.vkpulse("demo", env={"PATH": str(tools)})
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.findall(r"(?m)^\$ vkpulse (\w+)", result.stdout) == ["run", "explain", "bench", "run", "run"]
    text = " ".join(result.stdout.split())
    for said in (
        "divergence, line 13: up to 8.0× as fast",
        "Next, edit the shader, then: vkpulse bench k.vksnap solve.comp",
        "+ relax(gl_GlobalInvocationID.x);",
        "edited.spv is right on this snapshot.",
        "Its outputs match the original's.",
    ):
        assert said in text
    assert [*shell.temporary.iterdir(), *shell.folder.glob("*.vk*")] == []


@pytest.mark.parametrize("name", ["solve", "edited"])
def test_demos_shaders_were_compiled_from_the_sources_that_it_shows(name):
    assert (SHADERS / f"{name}.comp").read_bytes() in (SHADERS / f"{name}.spv").read_bytes()


def test_demo_has_known_counts_two_shapes_a_copy_and_cpu_bubbles(demo):
    report = demo[0].report("demo.vkp")
    assert dispatch_counts(report) == {"predict": STEPS, "smooth": 2 * STEPS, "solve": STEPS}
    (smooth,) = (kernel for kernel in report["kernels"] if kernel["name"] == "smooth")
    assert [shape["count"] for shape in smooth["shapes"]] == [STEPS, STEPS]
    assert sum(kernel["count"] for kernel in report["kernels"] if kernel["kind"] == "copy") == STEPS + 1
    assert "cpu" in {bubble["cause"] for bubble in report["bubbles"]}


def test_demo_without_a_driver(shell):
    assert "mesa-vulkan-drivers" in error_line(shell.vkpulse("demo", env={"VK_ICD_FILENAMES": "absent.json"}))


def test_demo_workload_satisfies_the_validation_layer(shell):
    validation = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        "VK_LOADER_DEBUG": "layer",
    }
    result = shell.run(sys.executable, "-m", "vkpulse.gpu.demo", env=validation)
    assert result.returncode == 0
    assert 'Inserted device layer "VK_LAYER_KHRONOS_validation"' in result.stderr
    assert "Validation Error" not in result.stdout + result.stderr


def test_compute_wrapper_runs_the_shader_as_documented(shell):
    code = """
import struct
from vkpulse.gpu.device import open_device
from vkpulse.gpu.scramble import ROUNDS_ID, scramble_shader
with open_device("test") as device:
    data = device.buffer(256, mapped=True)
    data.memory[:] = struct.pack("64I", *range(64))
    kernel = device.kernel("k", scramble_shader(), [data], {ROUNDS_ID: struct.pack("I", 5)})
    with device.submission() as commands:
        commands.dispatch(kernel, 1)
        commands.barrier()
    print(data.memory.hex())
"""
    expected = list(range(64))
    for i in range(5):
        expected = [((x ^ x >> 15) * 2654435761 + i) % 2**32 for x in expected]
    assert shell.run(sys.executable, "-c", code).stdout.strip() == struct.pack("64I", *expected).hex()


def test_report_prints_to_standard_output(demo):
    result = demo[0].vkpulse("report", "demo.vkp")
    assert (result.returncode, result.stderr) == (0, "")
    assert "solve" in result.stdout


def test_report_options_pick_a_kernel_a_label_and_a_time(demo):
    shell, _ = demo
    assert dispatch_counts(shell.report("demo.vkp", "--kernel", "sol*")) == {"solve": STEPS}
    assert dispatch_counts(shell.report("demo.vkp", "--label", "press*")) == {"smooth": 2 * STEPS, "solve": STEPS}
    assert dispatch_counts(shell.report("demo.vkp", "--from", "0s", "--to", "1000s"))["solve"] == STEPS


def test_export_writes_a_row_for_each_execution(demo):
    shell, _ = demo
    assert shell.vkpulse("export", "demo.vkp", "-o", "demo.csv").returncode == 0
    with (shell.folder / "demo.csv").open() as file:
        assert sum(row["name"] == "smooth" for row in csv.DictReader(file)) == 2 * STEPS


@pytest.mark.parametrize(
    "arguments",
    [
        ("report", "absent.vkp"),
        ("report", "tmp"),
        ("report", "demo.vkp", "--kernel", "absent"),
        ("export", "demo.vkp", "-o", "demo.vkp"),
        ("export", "demo.vkp", "-o", "absent/demo.csv"),
    ],
    ids=" ".join,
)
def test_failure_is_one_line_that_quotes_the_culprit(demo, arguments):
    assert arguments[-1].rpartition(".")[2] in error_line(demo[0].vkpulse(*arguments))


@pytest.mark.parametrize("arguments", [("report", "demo.vkp", "--from", "soon"), ("export", "demo.vkp", "-o", "x.doc")])
def test_malformed_value_is_wrong_usage(demo, arguments):
    assert arguments[-1] in error_line(demo[0].vkpulse(*arguments), status=2)


@pytest.mark.parametrize("format_", [(), ("--json",)])
def test_broken_pipe_is_quiet(demo, format_):
    reader, writer = os.pipe()
    os.close(reader)
    result = demo[0].vkpulse("report", "demo.vkp", *format_, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize(
    "arguments",
    [("run",), ("run", "--timing", "fast", "true"), ("run", "--budget", "nan", "true"), ("export", "t"), ("profile",)],
    ids=" ".join,
)
def test_wrong_usage_is_one_line_with_status_2(shell, arguments):
    assert "--help" in error_line(shell.vkpulse(*arguments), status=2)


@pytest.mark.parametrize("verb", ["run", "report", "export", "demo", "doctor", "env", "install"])
def test_help_has_an_example(shell, verb):
    assert f"vkpulse {verb}" in shell.vkpulse(verb, "--help").stdout.partition("Example")[2]


def test_help_lists_every_verb_under_a_task_within_80_columns(shell):
    text = shell.vkpulse("--help").stdout
    tasks = dict(re.findall(r"(?m)^(\w[\w ]+):\n((?:  .*\n)+)", text.partition("Options:")[2]))
    verbs = {task: re.findall(r"(?m)^  (\w+)", rows) for task, rows in tasks.items()}
    assert verbs["Find where the time goes"][0] == "run"
    assert {"explain", "bench"} <= set(verbs["Speed up a kernel"])
    assert sorted(verb for own in verbs.values() for verb in own) == sorted(command_line().commands)
    assert max(map(len, text.splitlines())) <= 80
    assert "...\n" not in "".join(tasks.values())


def test_version(shell):
    assert shell.vkpulse("--version").stdout == f"vkpulse {vkpulse.__version__}\n"
