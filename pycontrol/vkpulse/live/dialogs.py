"""The list of keys, the footer, and the line of input that takes the footer's place."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Label, Static
from textual.widgets._footer import FooterKey

_KEYS = {
    "↑ ↓ PgUp PgDn": "choose a kernel",
    "s  S": "sort by the next column; turn the order round",
    "/  Esc": "filter by name, glob or id; clear the filter",
    "Tab  z": "show the next pane; enlarge it",
    "+ -  ← →": "zoom and move the timeline; moving pauses the view",
    "b  n": "go to the next longest bubble; to a submit timed in detail",
    "[ ]": "scroll the pane: output, explanation, lines or assembly",
    "g": "show the next GPU",
    "p  Space": "pause the view; the program runs on, and is still counted",
    "r  t": "reset the counts and times; switch the timing mode",
    "w": "save a trace of what was received",
    "e": "explain why the kernel is slow; again, to stop",
    "c": "save its snapshot, or another capture; again, to withdraw",
    "i": "measure the kernel's lines; again, to stop",
    "q": "quit",
}
_SIGNS = {
    "share": "a kernel's part of the GPU's busy time",
    "median worst": "of one execution alone, without the first",
    "~": "estimated from the executions that were timed",
    "≥  ≤": "the worst of those; a count that may include skipped work",
    "·": "nothing is known of that time",
}


class Help(ModalScreen[None]):
    def compose(self) -> ComposeResult:
        keys, signs = (
            Text("\n").join(Text.assemble((f"{name:<15}", "bold cyan"), meaning) for name, meaning in table.items())
            for table in (_KEYS, _SIGNS)
        )
        box = Static(Text.assemble(keys, "\n\n", signs))
        box.border_title, box.border_subtitle = "Keys", "any key closes"
        yield box

    def on_key(self, event: events.Key) -> None:
        event.stop()
        self.dismiss()

    def on_click(self) -> None:
        self.dismiss()


class FittingFooter(Footer):
    """Lists as many keys as fit whole, in the order of their bindings."""

    def compose(self) -> ComposeResult:
        room = self.app.size.width + 1
        for key in super().compose():
            assert isinstance(key, FooterKey)
            room -= len(f"{key.key_display} {key.description} ")
            if room >= 0:
                yield key

    def on_resize(self) -> None:
        self.refresh(recompose=True)


Listener = Callable[[str], object]


class Prompt(Horizontal):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "cancel")]
    _when_edited: Listener | None = None
    _when_entered: Listener | None = None

    def compose(self) -> ComposeResult:
        yield Label(markup=False)
        yield Input(compact=True)

    def ask(self, question: str, text: str, on_edit: Listener | None = None, on_enter: Listener | None = None) -> None:
        """Escape counts as an edit that leaves nothing."""
        self._when_edited, self._when_entered = on_edit, on_enter
        self.query_one(Label).update(question)
        field = self.query_one(Input)
        field.value, field.cursor_position = text, len(text)
        self.display = True
        self.screen.set_focus(field)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._when_edited:
            self._when_edited(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close(self._when_entered, event.value)

    def action_cancel(self) -> None:
        self._close(self._when_edited, "")

    def _close(self, listener: Listener | None, text: str) -> None:
        self._when_edited = self._when_entered = None
        self.screen.set_focus(None)
        self.display = False
        if listener:
            listener(text)
