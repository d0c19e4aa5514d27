"""One order for substitutes to one process, for as long as it stands."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import numpy as np

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.substitution.substitutes import Abilities, Device, Substitute, Substitution
from vkpulse.target.matching import Matcher, why_no_match
from vkpulse.target.polling import AnsweringRequest, Stage
from vkpulse.target.protocol import Message
from vkpulse.target.selector import Selector
from vkpulse.text import as_text
from vkpulse.trace.records import join_fields, packed, split_fields, unpacked
from vkpulse.trace.tables import Kernel

_SLOW_ON_A_CPU = 128 << 10  # bytes of SPIR-V
_STAGE_BITS = {"compute": 0, "vertex": 0x1, "fragment": 0x10}


class Order(AnsweringRequest):
    """`step` is true once the layer takes no more trials. With `nth` 0, any execution will do."""

    REPLY = "ReplaceStatus"
    ends_by_itself = True  # once it makes no more progress

    def __init__(
        self,
        endpoint: str,
        keys: Path | None,
        selector: Selector,
        nth: int,
        substitution: Substitution,
        notify: Callable[[str], object],
    ) -> None:
        super().__init__(endpoint, keys)
        self.matcher = Matcher(selector)
        self.flags = _decoder.BY_SHAPE * selector.has_shape
        self.found = False  # the program has recorded an execution that is meant
        self._selector, self._nth, self._substitution, self._notify = selector, nth, substitution, notify

    @property
    def progress(self) -> int:
        return self["trials_ended"]

    @property
    def is_busy(self) -> bool:
        return self._answer is not None or self["trials_begun"] > self["trials_ended"]

    def _repeat(self) -> None:
        self._send_answer(
            "Replace",
            nth=self._nth,
            flags=self.flags,
            turns=self._substitution.turns,
            trials_per_grid=self._substitution.trials_per_grid,
        )

    def _take(self, status: Message) -> bool:
        if status["stage"] == Stage.UNAVAILABLE:
            raise VkpulseError(
                "the program does not allow other shaders in its kernels' place. Start it with VKPULSE_LINES=1."
            )
        if status["request"] != self.id:
            raise VkpulseError("the program is busy with another controller's shaders. Ask again when that has ended.")
        definitions, question = split_fields(status.tail, 2)[:2]
        if (whole := self._accept(status, definitions)) is None:
            return False
        self.matcher.define(whole)
        self._follow(question, self._start_answer)
        return status["stage"] == Stage.DONE and status["trials_begun"] == status["trials_ended"]

    def _start_answer(self, question: bytes) -> Future[bytes]:
        head, label = split_fields(question, 2)[:2]
        asked = unpacked(_decoder.REPLACE_QUESTION, head)
        variant = int(asked["variant"])
        meant = self.matcher.is_meant(variant, [as_text(label)] if label else [])
        self.found |= meant
        if meant and asked["needs_code"] and (kernel := self.matcher.kernel_of(variant)):
            return self._worker.submit(self._with_substitutes, kernel, _device(asked))
        ready: Future[bytes] = Future()
        ready.set_result(join_fields(bytes([meant])))
        return ready

    def _with_substitutes(self, kernel: Kernel, device: Device) -> bytes:
        try:
            substitutes = self._substitution.substitutes(kernel, device)
            sizes = [len(each.code) for each in substitutes if each.role == "probes"]
            if device.abilities.on_cpu and max(sizes, default=0) > _SLOW_ON_A_CPU:
                self._notify(f"{kernel.name} is large, and this driver may take minutes to compile it with probes.")
            return join_fields(b"\1", b"", *map(_encoded, substitutes))
        except VkpulseError as error:
            obstacle = str(error).rstrip(".")
            self._notify(f"{kernel.name} runs untouched: {obstacle}.")
            return join_fields(b"\1", obstacle.encode(errors="backslashreplace"))


def why_no_trial(selector: Selector, nth: int, orders: list[Order], counted: int | None = None) -> str:
    """For orders that came to nothing, though no kernel gave a reason.

    `counted` is the trace's number of executions. An order's own lacks those that came just before the program's end.
    """
    if not any(order.status for order in orders):
        return "the program never took the order. Its output, or 'vkpulse doctor', says why."
    if not any(order.found or order["executions"] for order in orders):
        return why_no_match(selector, [order.matcher for order in orders])
    if counted and counted < nth:
        return f"{selector} ran only {counted:,} time{'s' * (counted > 1)}. Give a lower --nth."
    if max(order["executions"] for order in orders) < nth:
        return f"{selector} did not run {nth:,} time{'s' * (nth > 1)}. Give a lower --nth."
    if any(order["trials_begun"] for order in orders):
        return f"the program ended before {selector} did."
    return f"{selector} ran only where no other shader can take its place. See docs/limitations.md."


def _device(asked: np.void) -> Device:
    has = {name: bool(asked["abilities"] & bit) for name, bit in _decoder.ABILITIES.items()}
    has_addresses, alpha_to_coverage = has.pop("addresses"), has.pop("alpha_to_coverage")
    stores_in, subgroups_in = (
        tuple(stage for stage in ("vertex", "fragment") if has.pop(f"{stage}_{what}"))
        for what in ("stores", "subgroups")
    )
    numbers = (int(asked[name]) for name in ("api_version", "subgroup_size", "subgroup_operations"))
    version, size, operations = numbers
    abilities = Abilities(version, size, operations, vendor_id=int(asked["vendor"]), **has)
    shared = int(asked["most_shared_bytes"]) or None
    return Device(abilities, has_addresses, shared, stores_in, subgroups_in, alpha_to_coverage)


def _encoded(substitute: Substitute) -> bytes:
    low, high = substitute.address_words
    head = packed(
        _decoder.SUBSTITUTE_HEAD,
        counter_bytes=substitute.counter_bytes,
        address_low=low,
        address_high=high,
        output_set=substitute.output_set,
        stage=_STAGE_BITS[substitute.stage],
        flags=_decoder.BEFORE_ORIGINAL * substitute.before_original
        | _decoder.ONLY_ON_COPIES * substitute.only_on_copies,
    )
    outputs = b"".join(packed(_decoder.OUTPUT, **output._asdict()) for output in substitute.outputs)
    return join_fields(head, substitute.code, substitute.entry_point.encode(), substitute.notes, outputs)
