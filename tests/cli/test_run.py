"""The program runs as it would without vkpulse, and failures are explained."""

import os
import signal
import sys

import pytest

import vkpulse
from cli.shell import ONE_DISPATCH, ONE_DISPATCH_LINE, error_line

OLD = b"VKPULSE\x1a of yesterday"


def test_report_goes_to_standard_error_and_the_streams_stay_the_programs(shell):
    result = shell.vkpulse("run", "--", "sh", "-c", f"cat; {ONE_DISPATCH_LINE} >/dev/null", input="through\n")
    assert (result.returncode, result.stdout) == (0, "through\n")
    assert "probe" in result.stderr


def test_without_output_nothing_is_left_and_the_user_learns_how_to_keep_it(shell):
    result = shell.vkpulse("run", "--", *ONE_DISPATCH)
    assert "-o NAME.vkp" in result.stderr
    assert not list(shell.folder.rglob("*.vkp"))
    assert not list(shell.temporary.iterdir())


@pytest.mark.parametrize(("ending", "status"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_status_is_the_programs_and_the_trace_is_kept(shell, ending, status):
    result = shell.vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", f"{ONE_DISPATCH_LINE}; {ending}")
    assert result.returncode == status
    assert ("killed by SIGKILL" in result.stderr) == (status == 137)
    assert shell.dispatches("t.vkp") == 1


def test_status_survives_a_report_that_nobody_reads(shell):
    reader, writer = os.pipe()
    os.close(reader)
    result = shell.vkpulse("run", "--", "sh", "-c", f"{ONE_DISPATCH_LINE} 2>/dev/null; exit 5", stderr=writer)
    os.close(writer)
    assert result.returncode == 5


def test_closed_streams_stay_closed_for_the_program(shell):
    script = f"test -e /proc/$$/fd/0 -o -e /proc/$$/fd/1 && exit 1; {ONE_DISPATCH_LINE} >/dev/null 2>&1; exit 5"
    result = shell.run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *shell.vkpulse_command, "run", "sh", "-c", script)
    assert result.returncode == 5


def test_options_after_the_programs_name_are_the_programs(shell):
    assert shell.vkpulse("run", "echo", "-o", "x", "--help", "--", "y").stdout == "-o x --help -- y\n"


def test_environment_gains_only_the_layers_variables(shell):
    for name in [name for name in shell.environment if name.startswith(("LC_", "LANG", "OPENBLAS"))]:
        del shell.environment[name]
    shell.environment |= {"VK_INSTANCE_LAYERS": "VK_LAYER_mine", "XDG_CONFIG_DIRS": "/mine", "VKPULSE_TIMING": "each"}
    printed = shell.vkpulse("run", "--budget", "2.5", "--", "env", "-0").stdout
    seen = dict(entry.split("=", 1) for entry in printed.split("\0")[:-1])
    assert seen.pop("XDG_CONFIG_DIRS").endswith("/vkpulse/layer:/mine")
    assert seen.pop("VKPULSE_OUTPUT").startswith(str(shell.temporary))
    del shell.environment["XDG_CONFIG_DIRS"]
    seen.pop("VKPULSE_LIBZMQ", None)  # only where pyzmq brings its own
    assert seen == shell.environment | {"VKPULSE": "1", "VKPULSE_BUDGET": "2.5"}


def test_timing_option_overrides_the_variable(shell):
    result = shell.vkpulse("run", "--timing", "barriers", "printenv", "VKPULSE_TIMING", env={"VKPULSE_TIMING": "each"})
    assert result.stdout == "barriers\n"


def test_program_has_exactly_the_descriptors_that_we_inherited(shell):
    with (shell.folder / "log").open("w") as log:
        command, options = ("ls", "/proc/self/fd"), {"pass_fds": [log.fileno()]}
        listing = shell.vkpulse("run", "--", *command, **options).stdout
        assert listing == shell.run(*command, **options).stdout
        assert str(log.fileno()) in listing.split()


def test_signal_dispositions_and_mask_are_inherited(shell):
    def as_under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    def standard_signals(result):
        return [int(line.split()[1], 16) & (2**31 - 1) for line in result.stdout.splitlines()]

    command = ("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    bare = standard_signals(shell.run(*command, preexec_fn=as_under_nohup))
    assert all(bare)
    assert standard_signals(shell.vkpulse("run", "--", *command, preexec_fn=as_under_nohup)) == bare


def test_script_without_an_interpreter_line_runs_as_in_a_shell(shell):
    (shell.folder / "script").write_text('echo "ran $1"\n')
    (shell.folder / "script").chmod(0o755)
    assert shell.vkpulse("run", "--", "./script", "this").stdout == "ran this\n"


@pytest.mark.parametrize(
    ("program", "content", "mode", "cause"),
    [
        ("./absent", None, 0, "no such file"),
        ("absent\x1b[2J", None, 0, "not found on PATH"),
        ("", None, 0, "name is empty"),
        ("app", b"#!/bin/sh\n", 0o755, "Write ./app"),
        ("./app", b"#!/bin/sh\n", 0o644, "not executable"),
        ("./app", b"#!/no/such/shell\n", 0o755, "interpreter"),
        ("./app", b"\x7fELF\0\0\0\0", 0o755, "not a program for this machine"),
        ("./tmp", None, 0, "folder"),
    ],
)
def test_program_that_cannot_start_leaves_the_old_trace_alone(shell, program, content, mode, cause):
    if content:
        (shell.folder / program).write_bytes(content)
        (shell.folder / program).chmod(mode)
    (shell.folder / "t.vkp").write_bytes(OLD)
    line = error_line(shell.vkpulse("run", "-o", "t.vkp", "--", program))
    assert cause in line
    assert "\x1b" not in line
    assert (shell.folder / "t.vkp").read_bytes() == OLD
    assert not list(shell.temporary.iterdir())


@pytest.mark.parametrize(("code", "status"), [(0, 1), (3, 3)])
def test_program_that_never_loads_the_layer(shell, code, status):
    shell.environment.pop("VK_ICD_FILENAMES", None)
    (shell.folder / "t.vkp").write_bytes(OLD)
    line = error_line(shell.vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", f"exit {code}"), status)
    assert "without loading the layer" in line
    assert "ncnn" not in line
    assert (shell.folder / "t.vkp").read_bytes() == OLD


def test_driver_variable_is_named_as_a_possible_cause(shell):
    line = error_line(shell.vkpulse("run", "--", "true", env={"VK_DRIVER_FILES": "driver.json"}))
    assert "VK_DRIVER_FILES" in line
    assert "ncnn" in line


@pytest.mark.parametrize("output", ["absent/t.vkp", "tmp", "pipe", "file/t.vkp"])
def test_unwritable_output_is_found_before_the_launch(shell, output):
    os.mkfifo(shell.folder / "pipe")
    (shell.folder / "file").touch()
    assert "cannot write the trace" in error_line(shell.vkpulse("run", "-o", output, "--", "touch", "started"))
    assert not (shell.folder / "started").exists()


def test_output_through_a_link_replaces_its_target(shell):
    (shell.folder / "latest.vkp").symlink_to("real.vkp")
    shell.vkpulse("run", "-o", "latest.vkp", "--", *ONE_DISPATCH)
    assert (shell.folder / "latest.vkp").is_symlink()
    assert shell.dispatches("real.vkp") == 1


def test_program_may_change_its_folder(shell):
    shell.vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", f"cd /; {ONE_DISPATCH_LINE}", env={"TMPDIR": "tmp"})
    assert shell.dispatches("t.vkp") == 1


def test_program_starts_before_numpy_and_rich_are_imported(shell):
    """With every verb loaded, as for help and Tab completion."""
    slow = {"numpy", "rich", "pydantic", "vulkan", "zmq", "msgspec", "vkpulse.features"}
    code = f"import sys, vkpulse.cli.app as app; app.command_line(); print(sorted({slow} & set(sys.modules)))"
    assert shell.run(sys.executable, "-c", code).stdout == "[]\n"


def test_launcher_starts_no_threads_beside_the_program(shell):
    shell.environment.pop("OPENBLAS_NUM_THREADS", None)
    script = "until grep -q _decoder /proc/$PPID/maps && grep -q umath /proc/$PPID/maps; do sleep 0.05; done"
    result = shell.vkpulse("run", "--", "sh", "-c", f"{script}; ls /proc/$PPID/task")
    assert len(result.stdout.split()) == 1


def test_launch_from_python_changes_only_the_variables_that_it_is_given(tmp_path, monkeypatch):
    for name in ("KEPT", "CHANGED", "REMOVED"):
        monkeypatch.setenv(name, "old")
    command = ["sh", "-c", 'echo "$KEPT $CHANGED $REMOVED." >"$0"', tmp_path / "seen"]
    with (
        vkpulse.launch(command, environment={"CHANGED": "new", "REMOVED": None}) as program,
        pytest.raises(vkpulse.VkpulseError, match="without loading the layer"),
    ):
        program.wait()
    assert (tmp_path / "seen").read_text() == "old new .\n"
