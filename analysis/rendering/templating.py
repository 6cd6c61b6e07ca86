"""This module fills the templates of web pages, in which users' text stays text."""

from typing import Any

import jinja2
from markupsafe import Markup

from analysis.rendering.escaping import printable


def fill(template: str, **values: Any) -> str:
    """Return the page that a file in `templates` makes of the values."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.rendering"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)


def _as_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
