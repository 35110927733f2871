"""Templates, with everything that they are given escaped."""

from functools import cache
from typing import Any

# Mid-tones, which read on both a light and a dark page. Each has a mark, for those who see no hue.
COLOURS = {"good": "#1f9468", "bad": "#dc4a4a", "warn": "#bd7d0a", "plain": "#7b8594"}
MARKS = {"good": "✓", "bad": "✗", "warn": "!", "plain": "·"}


def render(template: str, **values: object) -> str:
    return str(_environment().get_template(template).render(**values))


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("nbeval.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(colours=COLOURS, marks=MARKS)
    return environment
