"""The view's sentences: what is being watched, the finding, and the pane of advice and warnings."""

from pathlib import PurePath

from rich.text import Text

from vkpulse.features.frames.findings import verdict
from vkpulse.features.frames.results import FramesResult
from vkpulse.features.profile.advice import advice
from vkpulse.features.profile.findings import cost_sentence, finding, name_of, warnings
from vkpulse.live.analysis.figures import DeviceFigures
from vkpulse.live.canvas import Canvas, Pane
from vkpulse.live.drawing import shown
from vkpulse.live.frames import frames_of
from vkpulse.live.state import Scene
from vkpulse.text import counted, duration, number, printable

_BADGES = {
    "file": ("trace", "cyan"),
    "waiting": ("waiting", "yellow"),
    "connected": ("live", "green"),
    "lost": ("link lost", "red"),
    "ended": ("ended", "magenta"),
}


def _clock(nanoseconds: int) -> str:
    minutes, seconds = divmod(nanoseconds // 10**9, 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class StatusLine(Canvas):
    def draw(self, width: int, height: int) -> list[Text]:
        left, right = self._subject(), self._state()
        left.truncate(max(width - right.cell_len - 2, 0), overflow="ellipsis", pad=True)
        return [Text.assemble(left, "  ", right)]

    def _subject(self) -> Text:
        figures, device = self.scene.update.figures, self.scene.device
        text = Text.assemble((" vkpulse ", "bold cyan"))
        if figures and figures.report.processes:
            first, *others = figures.report.processes
            text.append(shown(PurePath(first.command[0]).name), "bold")
            text.append(f" {first.pid}" + (f" +{len(others)}" if others else ""), "dim")
        else:
            text.append(shown(self.scene.update.where), "bold")
        if figures and device:
            count = len(figures.devices)
            text.append(f"  GPU {self.scene.gpu % count + 1}/{count} " if count > 1 else "  ")
            text.append(shown(device.latest.gpu.name))
        return text

    def _state(self) -> Text:
        update, figures = self.scene.update, self.scene.update.figures
        parts = []
        if update.dropped:
            parts.append(Text(f"{number(update.dropped)} dropped", "bold yellow"))
        if warnings := warnings_of(self.scene):
            parts.append(Text(f"! {counted(len(warnings), 'note')}", "yellow"))
        if update.restarts:
            parts.append(Text(f"run {update.restarts + 1}"))
        if timing := update.timing or (figures and "+".join(figures.report.modes)):
            parts.append(Text.assemble(("timing ", "dim"), printable(timing)))
        if figures:
            parts.append(Text(duration(figures.end) if figures.whole_run else _clock(figures.end)))
        badge, colour = _BADGES[update.link]
        if update.exit_status is not None:
            badge, colour = f"exit {update.exit_status}", "red" if update.exit_status else colour
        if self.scene.paused:
            badge, colour = "paused", "yellow"
        return Text("  ").join([*parts, Text(f" {badge} ", f"bold reverse {colour}")])


class Finding(Canvas):
    def draw(self, width: int, height: int) -> list[Text]:
        lines = self.wrapped(finding_of(self.scene), width)
        if len(lines) > height > 0:
            lines[height - 1].rstrip()
            lines[height - 1] = Text(" ").join(lines[height - 1 : height + 1])
            lines[height - 1].truncate(width, overflow="ellipsis")
        return lines


def finding_of(scene: Scene) -> Text:
    update, device = scene.update, scene.device
    if update.problem:
        return Text(printable(update.problem), "bold red")
    if update.link == "lost":
        return Text(f"{shown(update.where)} does not answer. These are its last figures; trying again.", "bold")
    if device:
        return _about(device, frames_of(scene), scene.whole_run)
    if update.link == "waiting":
        return Text(f"Waiting for {shown(update.where)} to load the layer.", "bold")
    if update.figures and not update.figures.report.complete:
        return Text("No work was recorded before the program was cut short. 'vkpulse run' keeps such work.", "bold")
    return Text(f"The program has created no Vulkan device{' yet' if update.link == 'connected' else ''}.", "bold")


def _about(device: DeviceFigures, frames: FramesResult | None, whole_run: bool) -> Text:
    if device.running_for:
        return Text(f"A submit has been in flight for {duration(device.running_for)}. The figures wait for it.", "bold")
    if device.quiet_for:
        return Text(f"The program has given the GPU no work for {duration(device.quiet_for)}.", "bold")
    scope = "" if whole_run or not device.stretch else f"Last {duration(device.stretch)}: "
    sentences = finding(device.latest, after_verdict=bool(frames), costliest=_costliest(device))
    if frames and frames.basis == "timestamps":
        sentences = [verdict(frames), *sentences]
    elif frames:
        sentences = [verdict(frames), "This rests on submit times and waits, not on GPU timestamps."]
    return Text.assemble((scope, "dim"), (" ".join(sentences), "bold"))


def _costliest(device: DeviceFigures) -> str:
    """As the table has it, which covers more than the latest stretch, and start-up too."""
    top = max(device.kernels, key=lambda kernel: kernel.result.share or 0, default=None)
    if not top or not top.result.share or top.result.split_evenly:
        return ""
    return f"In all, {name_of(top.result)} took {top.cells['share']} of the kernel time."


def warnings_of(scene: Scene) -> list[str]:
    update = scene.update
    found = warnings(update.figures.report) if update.figures else []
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

    def draw(self, width: int, height: int) -> list[Text]:
        figures, device = self.scene.update.figures, self.scene.device
        notes = [("! ", warning, "yellow") for warning in warnings_of(self.scene)]
        notes += [("- ", sentence, "") for sentence in (advice(device.latest) if device else [])]
        if device and any(kernel.estimated for kernel in device.kernels):
            notes.append(
                ("~ ", "marks an estimate from the executions that were timed. Counts are not estimated.", "dim")
            )
        if figures and figures.whole_run and figures.report.submits:
            notes.append(("  ", cost_sentence(figures.report), "dim"))
        return [
            Text.assemble("  " if index else bullet, line, style=style)
            for bullet, note, style in notes or [("", "Nothing to note.", "dim")]
            for index, line in enumerate(self.wrapped(Text(note), width - 2))
        ]
