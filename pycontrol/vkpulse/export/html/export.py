"""Fills the template, and puts the styles and the scripts into it."""

import base64
import hashlib
import shlex
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from vkpulse import __version__
from vkpulse.analysis.analysed import analyse_trace
from vkpulse.export.html.blocks import Listing, Table, sections_of
from vkpulse.export.html.content import device_view, leading_views
from vkpulse.extras import needing
from vkpulse.features.profile.analysis import report_of
from vkpulse.features.profile.findings import cost_sentence, warnings
from vkpulse.features.profile.terminal import show_features
from vkpulse.files import HTML, replacing
from vkpulse.text import clipped
from vkpulse.trace.tables import Trace

_FOLDER = Path(__file__).parent
_LONGEST_TEXT = 1000


def write_html(trace: Trace, path: Path) -> None:
    scripts = [_chart_library(), (_FOLDER / "page.js").read_text(encoding="utf-8")]
    analysed = analyse_trace(trace)
    report = report_of(analysed)
    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["listing"] = lambda block: isinstance(block, Listing)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template("page.html.jinja").render(
        version=__version__,
        program=report.processes[0].command[0].rpartition("/")[2] if report.processes else "A trace",
        commands=list(dict.fromkeys(shlex.join(process.command) for process in report.processes)),
        complete=report.complete,
        warnings=warnings(report),
        cost=cost_sentence(report) if report.submits else "",
        leading=leading_views(analysed, report),
        devices=[device_view(analysed, report, device) for device in report.devices],
        trailing=sections_of(show_features, report.features, leading=False),
        style=Markup((_FOLDER / "page.css").read_text(encoding="utf-8")),
        scripts=[*map(Markup, scripts)],
        script_hashes=Markup(" ".join(f"'sha256-{_digest(script)}'" for script in scripts)),
    )
    with replacing(path, HTML) as file:
        file.write(page.encode())


def _chart_library() -> str:
    """Importing plotly itself would take a second, for nothing."""
    with needing("plotly", "HTML"):
        if not (spec := find_spec("plotly")) or not spec.origin:
            raise ImportError
    script = (Path(spec.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")
    return script.replace("</script", r"<\/script")


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _as_text(value: object) -> object:
    """Applied to all that the template prints, before it is escaped."""
    return clipped(value, _LONGEST_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value
