"""CURVE keys: a folder for the target, and one for each controller."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import zmq

from vkpulse.errors import VkpulseError

TARGET = "target"
CONTROLLER = "controller"
_KEY = re.compile(rb"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


@dataclass(frozen=True)
class ControllerKeys:
    secret: bytes
    public: bytes
    target: bytes


def load_keys(folder: Path) -> ControllerKeys:
    # On one machine, both ends may name the folder that holds both.
    if (folder / CONTROLLER).is_dir():
        folder /= CONTROLLER
    secret = _read_key(folder / "controller.key")
    return ControllerKeys(secret, zmq.curve_public(secret), _read_key(folder / "target.pub"))


def make_keys(folder: Path, controller: str | None = None) -> tuple[Path, Path]:
    """Makes a controller's folder and authorises it; and the target's, unless it is there. Replaces nothing.

    Returns the target's folder and the controller's.
    """
    controller = CONTROLLER if controller is None else controller
    if not re.fullmatch(r"\w[\w.-]*", controller) or controller == TARGET:
        raise VkpulseError(f"'{controller}' cannot name a controller. Use letters, digits and dashes.", status=2)
    if not zmq.has("curve"):
        raise VkpulseError("this pyzmq was built without CURVE. Install its wheel from PyPI.")
    own, target = folder / controller, folder / TARGET
    authorization = target / "authorized" / f"{controller}.pub"
    if own.exists() or authorization.exists():
        raise VkpulseError(f"{folder} already has keys for '{controller}'. Name another folder, or use --add NAME.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not target.exists():
        target.mkdir(0o700)
        _write_key(target / "target.key", zmq.curve_keypair()[1])
    target_public = zmq.curve_public(_read_key(target / "target.key"))
    public, secret = zmq.curve_keypair()
    own.mkdir(0o700)
    _write_key(own / "controller.key", secret)
    _write_key(own / "target.pub", target_public)
    authorization.parent.mkdir(0o700, exist_ok=True)
    _write_key(authorization, public)
    return target, own


def _write_key(path: Path, key: bytes) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(key + b"\n")


def _read_key(path: Path) -> bytes:
    remedy = "Name a controller's folder that 'vkpulse keys' made."
    try:
        with path.open("rb") as file:
            key = file.read(100).strip()
    except OSError as error:
        raise VkpulseError(f"cannot read the key {path}: {error.strerror}. {remedy}") from None
    try:
        if _KEY.fullmatch(key) and zmq.curve_public(key):
            return key
    except zmq.ZMQError:
        pass
    raise VkpulseError(f"{path} holds no key. {remedy}")
