"""One line of input, in place of the footer."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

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
