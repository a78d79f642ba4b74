"""Self-contained HTML pages. A page's template extends templates/page.html."""

import functools
from typing import Any

import jinja2

from qlearn.views import charts
from qlearn.views.numbers import number, short


def render(template: str, **values: Any) -> str:
    """Fill in a template. Every value is escaped, so a user's text stays text."""
    return _environment().get_template(template).render(**values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qlearn.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, short=short, layout=charts.layout)
    return environment
