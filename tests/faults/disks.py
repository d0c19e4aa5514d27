"""A small file system that only one command sees."""

import pytest

from support.running import run

_NAMESPACE = ["unshare", "--map-root-user", "--mount"]
# Files that are in the folder beforehand are on the disk, and what is on the disk afterwards is in the folder.
_SCRIPT = """
disk=$1 kept=$2 size=$3 preparation=$4; shift 4
mount -t tmpfs -o "size=$size" none "$disk" && cp -r "$kept/." "$disk" && (cd "$disk" && eval "$preparation") || exit 99
"$@"; status=$?
rm -rf "$kept" && cp -r --preserve=links "$disk" "$kept" && rm -f "$kept/filler"
exit $status
"""
_FILL = "cat /dev/zero >filler 2>/dev/null || true"


class SmallDisk:
    def __init__(self, folder):
        self.path, self.kept = folder / "disk", folder / "kept"
        self.path.mkdir()
        self.kept.mkdir()
        if run([*_NAMESPACE, "mount", "-t", "tmpfs", "none", self.path]).status != 0:
            pytest.skip("this machine allows no mount namespace")

    def with_room(self, size):
        """What to put before the command."""
        return self._mounted(size, "true")

    def full(self):
        return self._mounted("1m", _FILL)

    def read_only(self):
        return self._mounted("1m", "mount -o remount,ro,bind .")

    def files(self):
        return {path.name: path.read_bytes() for path in self.kept.iterdir() if path.is_file()}

    def _mounted(self, size, preparation):
        return [*_NAMESPACE, "sh", "-c", _SCRIPT, "sh", str(self.path), str(self.kept), size, preparation]
