"""Checks an edit before it runs in the program: the layer lifts an execution of each shape, and waits while both
shaders are replayed on it in a child process. For draws, the layer runs both on copies of a render pass's
attachments, and sends the pictures."""

import math
import tempfile
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from enum import IntEnum
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.results import BenchResult
from vkpulse.features.bench.session import Bench
from vkpulse.features.capture.lifted import write_lifted
from vkpulse.features.capture.transfer import pieces
from vkpulse.features.replace.pictures import picture_differences
from vkpulse.features.replace.shapes import MOST_CHECKS, Decision, ShapeKey, decision_for
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Source
from vkpulse.substitution.order import Order
from vkpulse.substitution.substitutes import Substitute
from vkpulse.target.connection import Connection
from vkpulse.target.selector import Selector
from vkpulse.text import as_text
from vkpulse.trace.records import join_fields, packed, split_fields, unpacked
from vkpulse.trace.tables import GRID_WORDS, Check, Kernel

_SECONDS_OF_TIMING = 0.2
_LONGEST_TIMING = 10.0
_ROUNDS = 20  # with the warm-up
# A hang costs the whole timeout, and may reset the GPU.
_MOST_FAILURES = 1
_MOST_ERRORS = 3
_BY_ANOTHER_CHECK = b"null"


class _Clearance(IntEnum):
    UNCHECKED = 0
    PASSED = 1
    REFUSED = 2


class CheckedOrder(Order):
    """The layer runs its substitutes only at shapes that have passed."""

    def __init__(
        self,
        endpoint: str,
        keys: Path | None,
        selector: Selector,
        nth: int,
        substitution: Replacing,
        notify: Callable[[str], object],
    ) -> None:
        super().__init__(endpoint, keys, selector, nth, substitution, notify)
        self.flags |= _decoder.CHECKED | _decoder.APPLIED * substitution.applies
        self.ends_by_itself = not substitution.applies
        self._replacing, self._keys = substitution, keys
        self._bench = Bench(timeout=substitution.timeout)
        self._closing = False
        # Only the worker's thread uses the rest.
        self._checked: dict[ShapeKey, Decision] = {}
        self._open: dict[int, ShapeKey] = {}
        self._failures = self._errors = self._pictures = 0
        self._wrong_pipelines: set[tuple[str, int]] = set()
        self._told: set[str] = set()

    @property
    def progress(self) -> int:
        return super().progress + len(self._checked) + self._pictures

    def close(self) -> None:
        self._closing = True
        super().close()
        self._bench.close()

    def _start_answer(self, question: bytes) -> Future[bytes]:
        head, _, about, refusal = split_fields(question, 4)[:4]
        if not about:
            return super()._start_answer(question)
        variant = int(unpacked(_decoder.REPLACE_QUESTION, head)["variant"])
        size, shape, x, y, z = unpacked(_decoder.SHAPE_QUESTION, about).item()
        kernel, words = self.matcher.kernel_of(variant), self.matcher.words_of(variant)
        if not kernel or not (edit := self._replacing.edit_for(kernel)):
            return self._worker.submit(_answer, shape, _Clearance.REFUSED)
        if kernel.kind == "draw":
            area = words[0][0], words[1][0], 1
            check = Check(edit.name, "unchecked", as_text(refusal), area, applies=self._replacing.applies)
            return self._worker.submit(self._decide_on_pass, shape, check, kernel, size)
        groups = None if words[GRID_WORDS - 1][0] & _decoder.INDIRECT else (x, y, z)
        key = ShapeKey((kernel.id, kernel.gpu), groups, words[GRID_WORDS:])
        return self._worker.submit(self._decide, shape, key, kernel, edit, size, as_text(refusal))

    def _decide(self, shape: int, key: ShapeKey, kernel: Kernel, edit: Substitute, size: int, refusal: str) -> bytes:
        """`size` is that of the lifted execution. With neither that nor a refusal, the shape has only been recorded."""
        check = Check(edit.name, "unchecked", groups=key.groups, applies=self._replacing.applies)
        if not (size or refusal) or self._why_no_more() or decision_for(key, self._checked):
            if answer := self._without_check(shape, key, check):
                return answer
            self._open[shape] = key
            waiting = replace(check, detail="no execution was lifted before the end")
            return _answer(shape, _Clearance.UNCHECKED, notes=msgspec.json.encode(waiting))

        check = replace(check, detail=refusal) if refusal else self._replay(check, kernel, edit, size)
        self._tell(check, kernel)
        passed = check.outcome == "passed"
        self._checked[key] = Decision(shape, passed)
        self._open.pop(shape, None)
        own = _answer(shape, _Clearance.PASSED if passed else _Clearance.REFUSED, shape, msgspec.json.encode(check))
        return own + b"".join(self._without_check(*other, check) for other in list(self._open.items()))

    def _decide_on_pass(self, shape: int, check: Check, kernel: Kernel, size: int) -> bytes:
        """A pass is checked again and again, until the edit is found wrong."""
        if (kernel.id, kernel.gpu) in self._wrong_pipelines and not size:
            return _answer(shape, _Clearance.REFUSED, notes=_BY_ANOTHER_CHECK)
        if not (size or check.detail):
            waiting = replace(check, detail="no picture was read back before the end")
            return _answer(shape, _Clearance.UNCHECKED, notes=msgspec.json.encode(waiting))
        if size:
            check = self._compare_pictures(check, size)
        self._pictures += 1
        self._tell(check, kernel)
        if check.outcome == "wrong":
            self._wrong_pipelines.add((kernel.id, kernel.gpu))
        passed = check.outcome == "passed" and (kernel.id, kernel.gpu) not in self._wrong_pipelines
        return _answer(shape, _Clearance.PASSED if passed else _Clearance.REFUSED, shape, msgspec.json.encode(check))

    def _compare_pictures(self, check: Check, size: int) -> Check:
        try:
            with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
                self._fetch(path := Path(folder, "pictures"), size)
                with closing(picture_differences(path, self._replacing.tolerance)) as differences:
                    detail = next(differences, "")
        except (VkpulseError, OSError) as error:
            return replace(check, detail=str(error))
        return replace(check, outcome="wrong" if detail else "passed", detail=detail)

    def _without_check(self, shape: int, key: ShapeKey, like: Check) -> bytes:
        """The answer for a shape that needs no check of its own, or gets none. Otherwise nothing."""
        decision, reason = decision_for(key, self._checked), self._why_no_more()
        if not decision and not reason:
            return b""
        was_open = self._open.pop(shape, None) is not None
        if decision:
            clearance = _Clearance.PASSED if decision.passed else _Clearance.REFUSED
            return _answer(shape, clearance, decision.shape, _BY_ANOTHER_CHECK if was_open else b"")
        check = Check(like.name, "unchecked", reason, is_rest=True, applies=like.applies)
        return _answer(shape, _Clearance.REFUSED, notes=msgspec.json.encode(check))

    def _why_no_more(self) -> str:
        if self._failures >= _MOST_FAILURES:
            return "it hung or crashed at another shape"
        if self._errors >= _MOST_ERRORS:
            return "too many other shapes could not be replayed"
        if len(self._checked) >= MOST_CHECKS:
            return f"a run checks at most {MOST_CHECKS} shapes. Choose others with --groups or --push"
        return ""

    def _replay(self, check: Check, kernel: Kernel, edit: Substitute, size: int) -> Check:
        try:
            with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
                lifted, snapshot = Path(folder, "lifted"), Path(folder, "the original.vksnap")
                self._fetch(lifted, size)
                write_lifted(lifted, kernel, snapshot)
                lifted.unlink()
                result = self._compare(snapshot, edit)
        except (VkpulseError, OSError) as error:
            self._errors += 1
            return replace(check, detail=str(error))
        original, edited = result.variants
        detail = "" if edited.outputs_match else edited.reason or "the outputs could not be compared"
        check = replace(check, detail=detail, device=result.device)
        if edited.verdict == "failed":
            self._failures += 1
            # The advice that follows the cause is about options of bench.
            return replace(check, outcome="wrong", detail=detail.partition(". ")[0])
        return replace(
            check,
            outcome="unchecked" if edited.outputs_match is None else "passed" if edited.outputs_match else "wrong",
            original=_whole(original.median_ns),
            replaced=_whole(edited.median_ns),
            ratio=edited.ratio,
            interval=edited.ratio_interval,
        )

    def _compare(self, snapshot: Path, edit: Substitute) -> BenchResult:
        """Briefly, since the program waits. A kernel too long for a verdict in that time gets a second go."""
        source = Source(Path(edit.name), "spirv", code=edit.code)
        compare = partial(
            self._bench.compare,
            snapshot,
            source,
            entry=edit.entry_point,
            tolerance=self._replacing.tolerance,
            outputs=False,
        )
        result = compare(seconds=_SECONDS_OF_TIMING)
        edited, seconds = result.variants[1], _ROUNDS * sum(each.median_ns for each in result.variants) / 1e9
        if edited.outputs_match and not edited.ratio_interval and _SECONDS_OF_TIMING < seconds < _LONGEST_TIMING:
            return compare(seconds=seconds)
        return result

    def _fetch(self, path: Path, size: int) -> None:
        """On a connection of its own, since the order has to be repeated meanwhile."""
        with closing(Connection(self.connection.endpoint, self._keys)) as connection, path.open("wb") as file:
            for piece in pieces(connection, self.id, size):
                if self._closing:
                    raise VkpulseError("the request was withdrawn.")
                file.write(piece)

    def _tell(self, check: Check, kernel: Kernel) -> None:
        """The first of each kind, since the program may run on for long."""
        if check.outcome in self._told:
            return
        self._told.add(check.outcome)
        if check.outcome == "wrong" and kernel.kind == "draw":
            self._notify(f"{check.name} draws another picture than {kernel.name}, and does not take its place.")
        elif check.outcome == "wrong":
            self._notify(f"{check.name} is wrong at a shape of {kernel.name}, and does not run there.")
        elif check.applies and check.outcome == "passed":
            self._notify(f"from the next submit, {check.name} replaces {kernel.name} at each shape that has passed.")


def _answer(shape: int, clearance: _Clearance, check: int = 0, notes: bytes = b"") -> bytes:
    return join_fields(packed(_decoder.SHAPE_ANSWER, shape=shape, clearance=clearance, check=check), notes)


def _whole(nanoseconds: float) -> int | None:
    return round(nanoseconds) if math.isfinite(nanoseconds) else None
