"""The report's advice and warnings."""

from rich.text import Text

from vkpulse.features.profile.findings import advice, cost_sentence, warnings
from vkpulse.live.canvas import Pane
from vkpulse.live.state import Scene
from vkpulse.text import counted


def warnings_of(scene: Scene) -> list[str]:
    update = scene.update
    found = warnings(update.snapshot.report) if update.snapshot else []
    if update.dropped:
        found = [warning for warning in found if "dropped" not in warning]  # that is of the latest stretch only
        found.insert(
            0,
            f"The program dropped {counted(update.dropped, 'batch', 'batches')} rather than wait for us. "
            "They are still counted, but totals lack that work, and the charts leave it blank.",
        )
    return found


class Notes(Pane):
    TAB = "Notes"

    def captions(self) -> tuple[Text, str]:
        return self.heading(), ""

    def draw(self, width: int, height: int) -> list[Text]:
        snapshot, device = self.scene.update.snapshot, self.scene.device
        notes = [("! ", warning, "yellow") for warning in warnings_of(self.scene)]
        notes += [("- ", sentence, "") for sentence in (advice(device.latest) if device else [])]
        if device and any(kernel.estimated for kernel in device.kernels):
            notes.append(
                ("~ ", "marks an estimate from the executions that were timed. Counts are not estimated.", "dim")
            )
        if snapshot and snapshot.whole_run and snapshot.report.submits:
            notes.append(("  ", cost_sentence(snapshot.report), "dim"))
        return [
            Text.assemble("  " if index else bullet, line, style=style)
            for bullet, note, style in notes or [("", "Nothing to note.", "dim")]
            for index, line in enumerate(self.wrapped(Text(note), width - 2))
        ]
