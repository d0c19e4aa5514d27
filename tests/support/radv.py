"""Real RADV without a GPU: Debian 13's Mesa on the drm-shim, whose submits run nothing and whose waits all succeed."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from support.debian import debian_root

# The checks before a launch start sys.executable, which has to be on the shim too.
_VKPULSE = "import sys; sys.executable = sys.argv.pop(1); from vkpulse.__main__ import main; main()"


@dataclass(frozen=True)
class Radv:
    root: Path
    folder: Path

    @property
    def libraries(self) -> Path:
        return next(self.root.glob("usr/lib/*/libamdgpu_noop_drm_shim.so")).parent

    def environment(self, chip: str = "navi21") -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("VK", "MESA", "RADV", "XDG"))}
        return inherited | {
            "VK_DRIVER_FILES": str(next(self.root.glob("usr/share/vulkan/icd.d/radeon_icd*.json"))),
            "AMDGPU_GPU_ID": chip,
            "NODEVICE_SELECT": "1",
            "MESA_SHADER_CACHE_DISABLE": "true",
        }

    def command(self, *command: str | Path, preload: Path | None = None) -> list[str]:
        """Starts a program of this machine's with the root's own C library."""
        preloaded = filter(None, [preload, self.libraries / "libamdgpu_noop_drm_shim.so"])
        linker = next(self.libraries.glob("ld-linux-*.so*"))
        options = ["--library-path", self.libraries, "--preload", ":".join(map(str, preloaded))]
        return [str(word) for word in (linker, *options, *command)]

    def python(self) -> Path:
        """An interpreter on the shim."""
        python = self.folder / "python"
        python.write_text(f'#!/bin/sh\nexec {shlex.join(self.command(sys.executable))} "$@"\n')
        python.chmod(0o755)
        return python

    def vkpulse(self) -> list[str]:
        return [sys.executable, "-c", _VKPULSE, str(self.python())]


def shimmed_radv(folder: Path) -> Radv:
    return Radv(debian_root(["mesa-vulkan-drivers", "mesa-drm-shim", "libvulkan1"], suite="trixie"), folder)
