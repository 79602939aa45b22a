"""Filling in the templates."""

from functools import cache
from typing import Any


@cache
def _environment() -> Any:
    import jinja2  # slow to import

    return jinja2.Environment(
        loader=jinja2.PackageLoader("jointmodels.display.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, **contents: Any) -> str:
    return str(_environment().get_template(template).render(contents))
