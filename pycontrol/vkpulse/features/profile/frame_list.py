"""Every frame, for `report --frames`."""

import json
from pathlib import Path
from typing import Any, TextIO

from vkpulse.errors import VkpulseError
from vkpulse.features.frames.findings import verdict
from vkpulse.features.frames.results import BOUNDS, KEYS, FramesResult
from vkpulse.features.frames.tables import frame_rows
from vkpulse.features.profile.json_report import report_json
from vkpulse.features.profile.next_steps import after_frames
from vkpulse.features.profile.results import Report
from vkpulse.render.page import Page
from vkpulse.trace.tables import NONE


def print_frame_list(report: Report, file: TextIO, *, as_json: bool, trace_path: Path | None = None) -> None:
    if not report.frames:
        raise VkpulseError("there are no frames here. Without a swapchain, mark them with 'run --frame-label'.")
    if as_json:
        content = report_json(report)
        content["frames"]["each"] = _each_frame(report.frames)
        print(json.dumps(content, indent=2), file=file)
        return
    page = Page(file)
    page.paragraph(verdict(report.frames), "bold")
    page.table(*frame_rows(report.frames))
    if trace_path:
        page.gap()
        after_frames(page, trace_path)
    page.print()


def _each_frame(frames: FramesResult) -> list[dict[str, Any]]:
    """The table's whole frames as rows. A pause has no bound."""
    table = frames.table
    keys = {"number": "number", "start": "start_ns", "estimated": "estimated"} | {
        column: key for column, key in KEYS.items() if column in frames.spreads or column == "asleep"
    }
    columns = [getattr(table, column)[table.whole].tolist() for column in keys]
    return [
        {key: None if value == NONE else value for key, value in zip(keys.values(), values, strict=True)}
        | {"bound": None if bound == NONE else BOUNDS[bound]}
        for bound, *values in zip(frames.bounds[table.whole].tolist(), *columns, strict=True)
    ]
