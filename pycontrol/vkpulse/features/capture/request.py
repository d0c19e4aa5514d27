"""One capture request to one process, from its arming until the program has a file or a reason."""

import os
from pathlib import Path

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.tool import Capture, CaptureError
from vkpulse.target.matching import Matcher, why_no_match
from vkpulse.target.polling import LONGEST_TEXT, PolledRequest, ProgramEndedError, Stage
from vkpulse.target.protocol import Message
from vkpulse.target.selector import Selector
from vkpulse.text import as_text, counted
from vkpulse.trace.records import join_fields, split_fields
from vkpulse.trace.tables import Kernel

__all__ = ["ProgramEndedError", "Request", "Stage"]

_SNAPSHOT = "snapshot"
_MEANT, _MEANT_APART = 1, 2


class Request(PolledRequest):
    """With no selector, it asks for nothing new, and takes up the capture that the program still keeps."""

    REPLY = "CaptureStatus"

    def __init__(self, endpoint: str, keys: Path | None, tool: str | None, selector: Selector | None) -> None:
        super().__init__(endpoint, keys)
        self.selector = selector or Selector()
        self.matcher = Matcher(self.selector)
        self.id = self.id if selector else 0
        self.tool = tool or ""
        self.file = ""  # on the program's machine
        self._asks = selector is not None
        self._answer = (0, b"")

    def close(self, *, keep_file: bool = False) -> None:
        if keep_file:
            self.connection.close()
        else:
            super().close()

    def ended(self) -> VkpulseError:
        if self["stage"] == Stage.CAPTURING:
            return CaptureError("the program ended while the capture was being taken, so there is no file.")
        if not self["executions"]:
            return ProgramEndedError(why_no_match(self.selector, [self.matcher]))
        # A program that crashed or was killed never gave its last count.
        shortfall = self.shortfall(at_least=self["stage"] != Stage.ENDED)
        return ProgramEndedError(f"the program ended first: {shortfall}")

    def shortfall(self, *, at_least: bool = False) -> str:
        """Why there is no capture yet, though the kernel has run."""
        selector = self.selector
        ran = f"{selector} ran {'at least ' * at_least}{counted(self['executions'], 'time')}"
        if self["passed_over"]:
            remedy = "Choose a kernel of the submit that waits; that capture holds the later submits too."
            if self.tool == _SNAPSHOT:
                remedy = "Let the program signal before it submits."
            return (
                f"{ran}, but behind work that waited for a signal from the program, where a capture would have "
                f"deadlocked. {remedy}"
            )
        if selector.slower_than and not self["slow"]:
            return f"{ran}, never after an execution slower than {selector.limit}. Lower the limit."
        return f"{ran}{', too few of them after the slow one' if self['slow'] else ''}. Give a lower --nth."

    def kernel(self) -> Kernel | None:
        return self.matcher.kernel_of(self["variant"])

    def result(self, path: Path) -> Capture:
        kernel = self.kernel()
        return Capture(
            path=path,
            size=self["size"],
            kernel=kernel.name if kernel else "?",
            kernel_id=kernel.id if kernel else "",
            execution=self["execution"],
            position=self["position"],
            works=self["works"],
            marker=f"vkpulse {self['marker']}: kernel {kernel.shader_id[:6]}" if kernel and self["marker"] else None,
            slow=self["slow"] or None,
            later_submits=self["later_submits"],
            passed_over=self["passed_over"],
            next_frame=bool(self["next_frame"]),
            pattern=self.selector.kernel if self.matcher.counts_several() else None,
            conditions=self.selector.conditions,
        )

    def _repeat(self) -> None:
        selector = self.selector
        question, verdicts = self._answer
        self._send(
            "Watch",
            join_fields(self.tool.encode(), str(selector)[:LONGEST_TEXT].encode(errors="replace"), verdicts),
            nth=selector.nth if self._asks else 0,
            slower_than=selector.slower_than or 0,
            question=question,
            flags=_decoder.BY_SHAPE * selector.has_shape
            | _decoder.BY_LABEL * (selector.label is not None)
            | _decoder.EACH_KERNEL * selector.each_kernel,
        )

    def _take(self, status: Message) -> bool:
        definitions, tool, question, remark = split_fields(status.tail, 4)[:4]
        self._check_standing(status, as_text(tool), as_text(remark[:LONGEST_TEXT]))
        self.tool, self.id = as_text(tool), status["request"]
        if (whole := self._accept(status, definitions)) is None:
            return False
        self.matcher.define(whole)

        if status["stage"] == Stage.DONE:
            self.file = os.fsdecode(remark)
            return True
        if status["stage"] == Stage.FAILED:
            raise CaptureError(f"the capture failed: {as_text(remark[:LONGEST_TEXT]).rstrip('.')}.")
        if status["stage"] == Stage.ENDED:
            raise self.ended()
        is_new = bool(question) and status["question"] != self._answer[0]
        if is_new:
            self._answer = status["question"], self._verdicts(question)
        self._pace(has_news=is_new)
        return False

    def _check_standing(self, status: Message, tool: str, remark: str) -> None:
        if status["stage"] == Stage.UNAVAILABLE:
            if remark:
                raise VkpulseError(f"the program cannot take captures: {remark.rstrip('.')}.")
            raise VkpulseError(
                "the program does not allow captures. Launch it with 'vkpulse capture' or 'vkpulse top --capture "
                f"{self.tool or 'snapshot'}', or start it with VKPULSE_CAPTURE={self.tool or 'snapshot'}."
            )
        if self.tool and tool != self.tool:
            raise VkpulseError(
                f"the program allows captures with {tool} only. Start it with VKPULSE_CAPTURE={self.tool}."
            )
        if self.selector.each_kernel and tool != _SNAPSHOT:
            raise VkpulseError("--each is for snapshots. Other captures hold one submit.", 2)
        if not self._asks and status["stage"] != Stage.DONE:
            raise VkpulseError("the program keeps no capture to fetch again. Ask for a new one.")
        if self._asks and status["request"] != self.id:
            if status["stage"] == Stage.ENDED:
                raise self.ended()
            raise VkpulseError("the program is busy with another controller's capture. Ask again when that has ended.")
        if status["stage"] == Stage.IDLE:
            raise VkpulseError("the request was withdrawn. Ask again.")

    def _verdicts(self, question: bytes) -> bytes:
        fields = split_fields(question)
        verdict = _MEANT_APART if self.selector.shapes else _MEANT
        return bytes(
            verdict * self._is_meant(int.from_bytes(variant, "little"), [*map(as_text, path.split(b"\0")[:-1])])
            for variant, path in zip(fields[::2], fields[1::2], strict=False)
        )

    def _is_meant(self, variant: int, labels: list[str]) -> bool:
        if self.tool == _SNAPSHOT and (kernel := self.matcher.kernel_of(variant)) and kernel.kind != "dispatch":
            if self.selector.kernel in (kernel.name, kernel.id):
                raise VkpulseError(f"{kernel.name} is no compute kernel, and only those have snapshots. Choose one.")
            return False
        return self.matcher.is_meant(variant, labels)
