"""The top of the view: what is being watched, and the finding."""

from pathlib import PurePath

from rich.text import Text

from vkpulse.features.frames.findings import verdict
from vkpulse.features.frames.results import FramesResult
from vkpulse.features.profile.findings import finding
from vkpulse.live.analysis.snapshot import DeviceFigures
from vkpulse.live.canvas import Canvas
from vkpulse.live.drawing import shown
from vkpulse.live.frames import frames_of
from vkpulse.live.notes import warnings_of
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
        snapshot, device = self.scene.update.snapshot, self.scene.device
        text = Text.assemble((" vkpulse ", "bold cyan"))
        if snapshot and snapshot.report.processes:
            first, *others = snapshot.report.processes
            text.append(shown(PurePath(first.command[0]).name), "bold")
            text.append(f" {first.pid}" + (f" +{len(others)}" if others else ""), "dim")
        else:
            text.append(shown(self.scene.update.where), "bold")
        if snapshot and device:
            count = len(snapshot.devices)
            text.append(f"  GPU {self.scene.gpu % count + 1}/{count} " if count > 1 else "  ")
            text.append(shown(device.latest.gpu.name))
        return text

    def _state(self) -> Text:
        update, snapshot = self.scene.update, self.scene.update.snapshot
        parts = []
        if update.dropped:
            parts.append(Text(f"{number(update.dropped)} dropped", "bold yellow"))
        if warnings := warnings_of(self.scene):
            parts.append(Text(f"! {counted(len(warnings), 'note')}", "yellow"))
        if update.restarts:
            parts.append(Text(f"run {update.restarts + 1}"))
        if timing := update.timing or (snapshot and "+".join(snapshot.report.modes)):
            parts.append(Text.assemble(("timing ", "dim"), printable(timing)))
        if snapshot:
            parts.append(Text(duration(snapshot.end) if snapshot.whole_run else _clock(snapshot.end)))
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
    if update.snapshot and not update.snapshot.report.complete:
        return Text("No work was recorded before the program was cut short. 'vkpulse run' keeps such work.", "bold")
    return Text(f"The program has created no Vulkan device{' yet' if update.link == 'connected' else ''}.", "bold")


def _about(device: DeviceFigures, frames: FramesResult | None, whole_run: bool) -> Text:
    if device.running_for:
        return Text(f"A submit has been in flight for {duration(device.running_for)}. The figures wait for it.", "bold")
    if device.quiet_for:
        return Text(f"The program has given the GPU no work for {duration(device.quiet_for)}.", "bold")
    scope = "" if whole_run or not device.stretch else f"Last {duration(device.stretch)}: "
    sentences = finding(device.latest, after_verdict=bool(frames))
    if frames and frames.basis == "timestamps":
        sentences = [verdict(frames), *sentences]
    elif frames:
        sentences = [verdict(frames), "This rests on submit times and waits, not on GPU timestamps."]
    return Text.assemble((scope, "dim"), (" ".join(sentences), "bold"))
