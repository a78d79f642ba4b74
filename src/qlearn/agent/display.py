"""How an agent shows itself in a notebook. The views lie above this, so the package says."""

from collections.abc import Callable

as_html: Callable[[object], str] = repr
