"""What a device can do, as plain data that needs no Vulkan loader."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DeviceFacts:
    name: str
    kind: str  # discrete, integrated, virtual, cpu or other
    api_version: str
    timestamp_period_ns: float
    timestamp_bits: list[int]  # for each queue family
    calibrated_timestamps: bool
