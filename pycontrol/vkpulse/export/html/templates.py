"""Fills a page's template, in which all text stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from vkpulse import __version__
from vkpulse.export.html.blocks import Listing, Table
from vkpulse.text import clipped

FOLDER = Path(__file__).parent
_LONGEST_TEXT = 1000


def render(template: str, **values: object) -> bytes:
    environment = Environment(
        loader=FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["listing"] = lambda block: isinstance(block, Listing)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    style = Markup((FOLDER / "page.css").read_text(encoding="utf-8"))
    return environment.get_template(template).render(version=__version__, style=style, **values).encode()


def _as_text(value: object) -> object:
    """Applied to all that the template prints, before it is escaped."""
    return clipped(value, _LONGEST_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value
