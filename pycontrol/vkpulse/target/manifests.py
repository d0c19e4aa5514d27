"""Install, remove and inspect the manifests that let the loader find the layer with no variable set."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.environment import layer_folder

_MANIFESTS = [Path("vulkan", f"{kind}_layer.d", "VkLayer_vkpulse.json") for kind in ("implicit", "explicit")]
_MANIFEST_32 = Path("vulkan/implicit_layer.d/VkLayer_vkpulse_32.json")  # only where it could be built
_SYSTEM_FOLDERS = ("/etc/xdg", "/etc", "/usr/local/share", "/usr/share")


def user_manifests(environment: Mapping[str, str]) -> list[Path]:
    """Where `install` puts the manifests."""
    # The loader searches here after XDG_CONFIG_DIRS, so `run` still uses its own copy of the layer.
    if data_home := environment.get("XDG_DATA_HOME"):
        return [Path(data_home, manifest) for manifest in _MANIFESTS]
    if home := environment.get("HOME"):
        return [Path(home, ".local/share", manifest) for manifest in _MANIFESTS]
    raise VkpulseError("neither HOME nor XDG_DATA_HOME is set. Set one, or use 'vkpulse env' instead.")


def system_manifests() -> list[Path]:
    """Manifests that a plain CMake install has left in the loader's default folders."""
    paths = (Path(folder, manifest) for folder in _SYSTEM_FOLDERS for manifest in _MANIFESTS)
    return [path for path in paths if path.exists()]


def install(environment: Mapping[str, str]) -> list[Path]:
    """Writes copies that name the library by its full path: a relative one fails through a symbolic link."""
    folder, destinations = layer_folder(), user_manifests(environment)
    sources = list(_MANIFESTS)
    if (folder / _MANIFEST_32).exists():
        sources.append(_MANIFEST_32)
        destinations.append(destinations[0].with_name(_MANIFEST_32.name))
    for source, destination in zip(sources, destinations, strict=True):
        manifest = json.loads((folder / source).read_bytes())
        manifest["layer"]["library_path"] = os.path.normpath(folder / source.parent / manifest["layer"]["library_path"])
        text = json.dumps(manifest, indent=4, ensure_ascii=False) + "\n"
        # Every Vulkan program of this user reads the folder, so it must never see half a file.
        draft = destination.with_suffix(".draft")
        try:
            destination.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(text.encode(errors="surrogateescape"))
            draft.replace(destination)
        except OSError as error:
            raise VkpulseError(f"cannot write {destination}: {error.strerror}. Use 'vkpulse env' instead.") from error
    return destinations


def remove(environment: Mapping[str, str]) -> list[Path]:
    """Deletes the user's manifests, and returns those that were there."""
    paths = user_manifests(environment)
    paths.append(paths[0].with_name(_MANIFEST_32.name))
    present = [path for path in paths if path.is_symlink() or path.exists()]
    for path in present:
        path.unlink()
    return present


def library_of(manifest: Path) -> Path | None:
    """The library that a manifest loads; None if either is missing or unreadable."""
    try:
        library: Path = manifest.parent / json.loads(manifest.read_bytes())["layer"]["library_path"]
        return library.resolve(strict=True)
    except (OSError, ValueError, LookupError, TypeError):
        return None
