"""Fills the template, and puts the styles and the scripts into it."""

import base64
import hashlib
import shlex
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from vkpulse.analysis.analysed import analyse_trace
from vkpulse.errors import VkpulseError
from vkpulse.export.html.blocks import blocks_of, sections_of
from vkpulse.export.html.content import device_view, leading_views
from vkpulse.export.html.templates import FOLDER, render
from vkpulse.extras import needing
from vkpulse.features.profile.analysis import report_of, with_periods
from vkpulse.features.profile.findings import cost_sentence, warnings
from vkpulse.features.profile.summary import show_advice
from vkpulse.features.profile.terminal import all_advice, show_features
from vkpulse.files import HTML, replacing
from vkpulse.trace.tables import Trace

if TYPE_CHECKING:
    from vkpulse.export.html.explanation import ExplanationView


def write_html(trace: Trace, path: Path, snapshots: Sequence[Path] = ()) -> None:
    """The snapshots are of the trace's kernels, and are explained here and now."""
    scripts = [_chart_library(), (FOLDER / "page.js").read_text(encoding="utf-8")]
    analysed = analyse_trace(trace)
    report = with_periods(analysed, report_of(analysed))
    page = render(
        "page.html.jinja",
        program=report.processes[0].command[0].rpartition("/")[2] if report.processes else "A trace",
        commands=list(dict.fromkeys(shlex.join(process.command) for process in report.processes)),
        complete=report.complete,
        warnings=warnings(report),
        cost=cost_sentence(report) if report.submits else "",
        advice=blocks_of(show_advice, all_advice(report)),
        leading=leading_views(analysed, report),
        devices=[device_view(analysed, report, device) for device in report.devices],
        explanations=_explained(trace, snapshots) if snapshots else [],
        trailing=sections_of(show_features, report.features, leading=False),
        scripts=[*map(Markup, scripts)],
        script_hashes=Markup(" ".join(f"'sha256-{_digest(script)}'" for script in scripts)),
    )
    with replacing(path, HTML) as file:
        file.write(page)


def _explained(trace: Trace, paths: Sequence[Path]) -> "list[ExplanationView]":
    from vkpulse.export.html.explanation import explanation_view
    from vkpulse.features.explain.session import Explainer
    from vkpulse.gpu.snapshot import open_snapshot

    snapshots, ran = [*map(open_snapshot, paths)], {kernel.id for kernel in trace.kernels if kernel.executed}
    for path, snapshot in zip(paths, snapshots, strict=True):
        if snapshot.origin.kernel_id not in ran:
            raise VkpulseError(
                f"the kernel of {path} did not run in this trace. 'vkpulse explain -o' gives it a page of its own."
            )
    with Explainer() as session:
        return [explanation_view(session.explain(snapshot)) for snapshot in snapshots]


def _chart_library() -> str:
    """Importing plotly itself would take a second, for nothing."""
    with needing("plotly", "HTML"):
        if not (spec := find_spec("plotly")) or not spec.origin:
            raise ImportError
    script = (Path(spec.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")
    return script.replace("</script", r"<\/script")


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
