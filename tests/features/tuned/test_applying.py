"""The layer runs a winner for what was checked, and for nothing else."""

import gzip
import json
import re
import struct
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from cli.shell import Shell
from features.tuned.marking_program import ALSO_CHECKED, CHECKED, ORIGINAL, OTHER, compiled, source
from support.running import Profile, run
from support.tunings import device_in, unchanged_winner, with_each_winner
from vkpulse.gpu.tuning import Shader, Shape, Tuning, Winner, encode, write_tuning
from vkpulse.target.environment import profiling_environment

PROGRAM = [sys.executable, str(Path(__file__).with_name("marking_program.py"))]
NARROW, CONSTANT = 7, 8  # the winners' marks
AS_IS, NARROWED, RESPECIALIZED = [ORIGINAL, 32, 64], [NARROW, 16, 64], [CONSTANT, 32, 64]
EXPECTED = {
    "shapes": [NARROWED, NARROWED, AS_IS, RESPECIALIZED, NARROWED, [ORIGINAL, 32, 96]],
    "binds": [NARROWED, [OTHER, 32, 64], NARROWED, NARROWED],
    "commands": [NARROWED, AS_IS, NARROWED, RESPECIALIZED, AS_IS],
    "secondaries": [NARROWED, AS_IS, NARROWED, NARROWED],
    "reuse": [NARROWED, AS_IS],
    "recycled_handle": [[OTHER, 32, 64]],
}
EXPECTED["shader_object"] = EXPECTED["shapes"]
SAID = ["applied the tuning of 'mark'.", "'mark' also ran untuned, indirectly or at shapes that were not checked."]
UNTUNED = {"shapes": [AS_IS] * 5 + [[ORIGINAL, 32, 96]]}


def marking_winners():
    def shader(workgroup_size, mark):
        return Shader(compiled(source(workgroup_size)), specialization={3: struct.pack("I", mark)})

    two, four = (2, 1, 1), (4, 1, 1)
    others = [Shape(two, two, {0: ALSO_CHECKED}), Shape(two, two, {0: CHECKED}, (1, 0, 0))]
    overruled = Shape(two, two, {0: CHECKED})
    return [
        Winner("mark", shader(32, ORIGINAL), shader(16, NARROW), [Shape(two, four, {0: CHECKED})]),
        Winner("mark", shader(32, ORIGINAL), shader(32, CONSTANT), [*others, overruled]),
    ]


@pytest.fixture(scope="module")
def shader_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHADER_CACHE", str(tmp_path_factory.mktemp("shaders")))
        yield


@pytest.fixture(scope="module")
def tuning(system_runner, shader_cache):
    return Tuning(device_in(system_runner.environment()), marking_winners())


def tuned(environment, path, command=PROGRAM, **variables):
    """What the program printed, and what the layer said."""
    outcome = run(command, profiling_environment(environment) | {"VKPULSE_TUNED": str(path)} | variables)
    assert (outcome.status, outcome.complaints) == (0, set()), outcome.output
    (printed,) = re.findall(r"^\{.*", outcome.output, re.MULTILINE)
    return json.loads(printed), re.findall(r"^vkpulse: (.*)", outcome.output, re.MULTILINE)


@pytest.mark.parametrize("profiled", [False, True], ids=["alone", "profiled"])
def test_only_checked_dispatches_get_their_winner(runner, shader_cache, tmp_path, profiled):
    write_tuning(path := tmp_path / "t.vktune", Tuning(device_in(runner.environment()), marking_winners()))
    variables = {"VKPULSE_OUTPUT": str(tmp_path / "t.vkp"), "VKPULSE_TIMING": "each"} if profiled else {}
    written, said = tuned(runner.environment(validate=True), path, **variables)

    assert written == {name: EXPECTED[name] for name in written}
    assert len(written) == len(EXPECTED) or runner.driver.name == "system"
    assert said == SAID
    if profiled:
        marks = [each[0] for name in written for each in written[name] * (2 if name == "reuse" else 1)]
        report = Profile(0, "", tmp_path / "t.vkp").report
        counts = sorted(each["count"] for each in report["kernels"] if each["name"].startswith("mark"))
        assert counts == [marks.count(CONSTANT), marks.count(NARROW)]


@pytest.mark.parametrize("options", [(), ("-o", "t.vkp")], ids=["alone", "profiled"])
def test_run_applies_a_file_wherever_the_program_goes_and_profiles_only_on_request(tuning, tmp_path, options):
    shell = Shell(tmp_path)
    write_tuning(tmp_path / "my winners.vktune", replace(tuning, device=device_in(shell.environment)))
    script = ["sh", "-c", 'cd / && "$@"; exit 3', "sh", *PROGRAM, "shapes"]
    result = shell.vkpulse("run", "--tuned", "my winners.vktune", *options, "--", *script)
    assert (result.returncode, json.loads(result.stdout)) == (3, {"shapes": EXPECTED["shapes"]}), result.stderr
    if options:
        assert shell.dispatches("t.vkp") == 6
        assert any("tuning was applied" in each for each in Profile(0, "", tmp_path / "t.vkp").report["warnings"])
    else:
        assert result.stderr.splitlines() == [f"vkpulse: {line}" for line in SAID]


def other_device(**changes):
    return lambda tuning: encode(replace(tuning, device=replace(tuning.device, **changes)))


def other_original(**changes):
    return lambda tuning: encode(with_each_winner(tuning, original=lambda shader: replace(shader, **changes)))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]


REFUSED = {
    "device": (other_device(name="GPU\x1b[2J\x9b"), r"not applied: it was made for 'GPU\?\[2J\?\?', another device"),
    "driver": (other_device(driver_version=12345), "another version of the driver"),
    "build of the driver": (other_device(cache_uuid=b"x" * 16), "another version of the driver"),
    "format": (lambda tuning: flipped(encode(tuning), 8), "has format 3, and this vkpulse reads format 1"),
    "JSON": (lambda tuning: b"{}", "is no tuning file: it is JSON"),
    "compressed": (lambda tuning: gzip.compress(encode(tuning)), "is no tuning file: it is compressed"),
    "UTF-16": (lambda tuning: encode(tuning).decode("latin-1").encode("utf-16"), "it was saved as text"),
    "text mode": (lambda tuning: encode(tuning).replace(b"\n", b"\r\n"), "is damaged: .* in text mode"),
    "missing": (None, "cannot be read: No such file"),
    "code": (
        lambda tuning: other_original(code=flipped(tuning.winners[0].original.code, 8))(tuning),
        "the program made no such shader",
    ),
    "constants": (other_original(specialization={}), "the program made no such shader"),
    "subgroup size": (other_original(subgroup_size=4), "the program made no such shader"),
    "shapes": (
        lambda tuning: encode(with_each_winner(tuning, shapes=lambda _: [Shape((2, 1, 2), (1, 1, 1))])),
        "no dispatch had a shape that was checked",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_with_a_file_that_does_not_fit_the_program_runs_as_it_is(system_runner, tuning, tmp_path, case):
    content, message = REFUSED[case]
    if content:
        (tmp_path / "t.vktune").write_bytes(content(tuning))
    written, (said,) = tuned(system_runner.environment(), tmp_path / "t.vktune", [*PROGRAM, "shapes"])
    assert written == UNTUNED
    assert re.search(message, said)


def test_a_winner_from_a_snapshot_gets_a_subgroup_size_that_the_program_did_not_enable(system_runner, tmp_path):
    command = [str(system_runner.programs.workload), "--dispatches", "3", "--submits", "2"]
    environment = system_runner.environment()
    winner = unchanged_winner(command, "kernel0", tmp_path, environment)
    device = device_in(environment)
    bits = re.search(r"(\d+) bits", device.name)
    winner = replace(winner, tuned=replace(winner.tuned, subgroup_size=int(bits[1]) // 32 if bits else 32))
    write_tuning(path := tmp_path / "t.vktune", Tuning(device, [winner]))

    result, said = tuned(system_runner.environment(validate=True), path, command)
    assert said[0] == "applied the tuning of 'kernel0'."
    assert result["checksum"] == json.loads(run(command, environment).output)["checksum"]
