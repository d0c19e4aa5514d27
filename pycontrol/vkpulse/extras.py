"""Packages that only some commands need."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vkpulse.errors import VkpulseError


@contextmanager
def needing(package: str, purpose: str) -> Iterator[None]:
    """Goes around the imports."""
    try:
        yield
    except ImportError:
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        raise VkpulseError(f"{purpose} needs the package {package}. Install it: {command}") from None
