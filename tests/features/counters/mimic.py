"""Lets lavapipe pass for an NVIDIA GPU, with the real CUPTI and a mimic of the part that needs the GPU."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

from support.drivers import system_driver
from support.programs import build_programs

_UUID = "from vkpulse.features.explain.worker import *; print(uuid_for_cupti(find_device(None)).hex())"


def wheel():
    return Path(next(iter(import_module("nvidia.cu13").__path__)))


def compile_with_cupti(*arguments, **options):
    includes = ["-isystem", Path(__file__).parent, "-isystem", wheel() / "include"]
    subprocess.run(["c++", "-std=c++20", *includes, *arguments], check=True, **options)


def mimicking_variables(folder):
    (library := folder / "nvidia" / "cu13" / "lib" / "libcupti.so.13").parent.mkdir(parents=True)
    real = wheel() / "lib"
    source = Path(__file__).with_name("device.cpp")
    compile_with_cupti("-shared", "-fPIC", "-o", library, source, real / library.name, f"-Wl,-rpath,{real}")
    (folder / "libcuda.so.1").symlink_to(library)
    environment = system_driver().environment(build_programs(), faults=["nvidia"])
    uuid = subprocess.check_output([sys.executable, "-c", _UUID], env=environment, text=True).strip()
    of_layer = {name: value for name, value in environment.items() if name.startswith("VK")}
    return of_layer | {
        "PYTHONPATH": str(folder),
        "LD_LIBRARY_PATH": str(folder),
        "MIMIC_UUID": uuid,
        "MIMIC_CHIP": "GH100",
    }
