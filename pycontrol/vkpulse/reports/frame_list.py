"""Every frame, for `report --frames`."""

import json
from pathlib import Path
from typing import TextIO

from vkpulse.analysis.results import Report
from vkpulse.errors import VkpulseError
from vkpulse.reports.frame_findings import verdict
from vkpulse.reports.frame_tables import frame_rows
from vkpulse.reports.frames_json import each_frame_json
from vkpulse.reports.json_report import report_json
from vkpulse.reports.next_steps import after_frames
from vkpulse.reports.page import Page


def print_frame_list(report: Report, file: TextIO, *, as_json: bool, trace_path: Path | None = None) -> None:
    if not report.frames:
        raise VkpulseError("there are no frames here. Without a swapchain, mark them with 'run --frame-label'.")
    if as_json:
        content = report_json(report)
        content["frames"]["each"] = each_frame_json(report.frames)
        print(json.dumps(content, indent=2), file=file)
        return
    page = Page(file)
    page.paragraph(verdict(report.frames), "bold")
    page.table(*frame_rows(report.frames))
    if trace_path:
        page.gap()
        after_frames(page, trace_path)
    page.print()
