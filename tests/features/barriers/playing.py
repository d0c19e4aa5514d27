"""Runs programs.py's programs in a player, and reads what validation and the barrier check say of them."""

import pickle
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from features.barriers.programs import KERNELS, Dispatch, Program, Record
from vkpulse import analyse, open_trace
from vkpulse.features.profile.json_report import report_json
from vkpulse.target.environment import profiling_environment


class Played(NamedTuple):
    checksum: str
    complaints: list[str]  # the ids of validation's messages


@cache
def kernel_code(name):
    declarations, body, _ = KERNELS[name]
    extensions = {"chase": "GL_EXT_buffer_reference", "pick": "GL_EXT_nonuniform_qualifier"}
    head = f"#extension {extensions[name]} : require\n" if name in extensions else ""
    source = (
        f"#version 460\n{head}layout(local_size_x = 64) in;\n{declarations}\n"
        f"void main() {{ uint i = gl_LocalInvocationID.x; {body} }}\n"
    )
    with tempfile.NamedTemporaryFile() as output:
        command = ["glslangValidator", "--stdin", "-S", "comp", "--target-env", "vulkan1.2", "-o", output.name]
        subprocess.run(command, input=source.encode(), stdout=subprocess.PIPE, check=True)
        return Path(output.name).read_bytes()


def player_command(programs: list[Program], folder: Path, *, apart: bool = False) -> list[str]:
    """With `apart`, each program gets a device of its own, and its name before its kernels' names."""
    records = [step for program in programs for step in program.steps if isinstance(step, Record)]
    kernels = {each.kernel for record in records for each in record.commands if isinstance(each, Dispatch)}
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".pickle", delete=False) as file:
        pickle.dump(([*map(tuple, programs)], {name: kernel_code(name) for name in kernels}, apart), file)
    return [sys.executable, str(Path(__file__).with_name("player.py")), file.name]


def play(programs, environment, folder, *, apart=False, timeout=300):
    """By each program's name."""
    unlimited = {
        "VK_KHRONOS_VALIDATION_DUPLICATE_MESSAGE_LIMIT": "0",
        "VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT": "0",
    }
    command = player_command(programs, folder, apart=apart)
    done = subprocess.run(command, env=environment | unlimited, capture_output=True, timeout=timeout, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr)[-2000:].decode(errors="replace")
    return played_in(done.stdout.decode(errors="replace"))


def played_in(output):
    return {
        name: Played(checksum, re.findall(r"Validation (?:Error|Warning): \[ (\S+) \]", text))
        for text, name, checksum in re.findall(r"(.*?)^played (\S+) (\w+)$", output, re.MULTILINE | re.DOTALL)
    }


def play_checked(programs, environment, folder, *, apart=False):
    """Under --check-barriers: what `play` gives, and the report's `dependencies`."""
    trace = Path(tempfile.mkdtemp(dir=folder), "trace.vkp")
    variables = {"VKPULSE_OUTPUT": str(trace), "VKPULSE_CHECK_BARRIERS": "1", "VKPULSE_LISTEN": "off"}
    played = play(programs, profiling_environment(environment) | variables, folder, apart=apart)
    return played, report_json(analyse(open_trace(trace)))["dependencies"]


def verdicts_in(dependencies):
    """By label: the name of the list that a barrier is in, and its entry there."""
    lists = {"unneeded": "unneeded", "wider": "wider", "needed": "needed", "unknown_places": "unknown"}
    return {each["label"]: (verdict, each) for key, verdict in lists.items() for each in dependencies[key]}
