"""Radeon GPU Profiler traces, taken by RADV. The layer switches RADV's tracing on; docs/guides/captures.md says how."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.rgp_checks import check_radv
from vkpulse.features.capture.rgp_file import verify_rgp
from vkpulse.features.capture.tool import CaptureError, Tool

_MIB = 1 << 20
_RADVS_DEFAULT = 32 * _MIB
_LARGEST = 1024 * _MIB
_GROWTH = 4
_SIZE_VARIABLE = "RADV_THREAD_TRACE_BUFFER_SIZE"
_OVERFLOW = "trace buffer was full"  # in the layer's reason


class Rgp(Tool):
    name = "rgp"
    title = "RGP"
    suffix = ".rgp"
    viewer = "AMD's Radeon GPU Profiler"

    _launched_size = _RADVS_DEFAULT

    def check(self, environment: Mapping[str, str]) -> str:
        if self.options.buffer_size is not None and not _MIB <= self.options.buffer_size <= _LARGEST:
            raise VkpulseError("--buffer-size must be between 1MiB and 1GiB.", 2)
        return check_radv({**environment, **self._variables()})

    def launching(self, environment: Mapping[str, str]) -> AbstractContextManager[dict[str, str]]:
        variables = self._variables()
        try:
            self._launched_size = max(int({**environment, **variables}[_SIZE_VARIABLE], 0), _MIB)
        except (KeyError, ValueError):
            self._launched_size = _RADVS_DEFAULT
        return nullcontext(variables)

    def notes(self) -> list[str]:
        if self.options.frame:
            notes = ["RADV starts tracing at a present, so the file will hold the frame after the chosen execution's."]
        else:
            notes = ["RADV traces every submit and waits for it, so the whole program runs slower. One trace is kept."]
        if size := self.options.buffer_size:
            notes.append(f"the trace buffer has {size / _MIB:g} MiB for each shader engine.")
        return notes

    def verify(self, path: Path) -> None:
        verify_rgp(path)

    def retry(self, error: CaptureError) -> "Rgp | None":
        if _OVERFLOW not in str(error) or self._launched_size >= _LARGEST:
            return None
        return Rgp(replace(self.options, buffer_size=min(self._launched_size * _GROWTH, _LARGEST)))

    def _variables(self) -> dict[str, str]:
        variables = {"VKPULSE_RGP_FRAME": str(int(self.options.frame))}
        if size := self.options.buffer_size:
            # A full buffer of cache counters loses the trace just the same.
            variables |= {_SIZE_VARIABLE: str(size), "RADV_CACHE_COUNTERS_BUFFER_SIZE": str(max(size, _RADVS_DEFAULT))}
        return variables
