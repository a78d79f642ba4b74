"""Self-contained HTML pages. A page's template extends templates/page.html."""

import functools

import jinja2

from qlearn.pages import charts
from qlearn.pages.numbers import number, short


def render(package: str, template: str, /, **values: object) -> str:
    """Fill in one of a package's templates. Every value is escaped, so a user's text stays text."""
    return _environment(package).get_template(template).render(**values)


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (package, "qlearn.pages")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, short=short, layout=charts.layout)
    return environment
