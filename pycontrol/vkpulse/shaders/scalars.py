"""Numbers as users write them, in the bytes that a shader takes."""

import math
import re
from typing import Any

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.spirv.layouts import DType
from vkpulse.units import parse_count


def encode(value: Any, scalar: DType, count: int, what: str) -> bytes:
    """One number stands for all the components."""
    parts = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
    if len(parts) not in (1, count):
        raise VkpulseError(f"{what} takes {count} number{'s' * (count > 1)}, and {len(parts)} were given.", status=2)
    try:
        numbers = [_number(part, scalar) for part in parts]
    except (ValueError, TypeError, OverflowError, VkpulseError):
        message = f"{what} is {scalar.name}, which cannot hold '{value}'. Give a number of that type."
        raise VkpulseError(message, status=2) from None
    return np.array(numbers * (count // len(parts)), scalar).tobytes()


def _number(value: Any, scalar: DType) -> float:
    if isinstance(value, str):
        text = value.strip().lower()
        if text in ("true", "false"):
            value = text == "true"
        elif re.fullmatch(r"[+-]?(0x[\da-f]+|\d+)u?", text):
            value = int(text.removesuffix("u"), 16 if "x" in text else 10)
        else:
            value = parse_count(text, "") if text[-1:] in "kmg" else float(re.sub(r"(?<=[\d.])f$", "", text))
    if scalar.kind == "f":
        if math.isfinite(value) and abs(value) > float(np.finfo(scalar).max):
            raise OverflowError
        return float(value)
    if int(value) != value or not np.iinfo(scalar).min <= value <= np.iinfo(scalar).max:
        raise ValueError
    return int(value)
