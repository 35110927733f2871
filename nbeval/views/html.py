"""Templates, with everything that they are given escaped."""

import re
from functools import cache
from pathlib import Path
from typing import Any

# Mid-tones, which read on both a light and a dark page. Each has a mark, for those who see no hue.
COLOURS = {
    "good": "#1f9468",
    "bad": "#dc4a4a",
    "warn": "#bd7d0a",
    "plain": "#7b8594",
    "accent": "#3f7fe0",
}
MARKS = {"good": "✓", "bad": "✗", "warn": "!", "plain": "·"}

_CODE = re.compile(
    r"(\b(?:ws|nb|change|run|ranking|calibration|result)(?:\.\w+(?:\([^()]*\))?)+|\b\w+=[\w']+)"
)


def render(template: str, **values: object) -> str:
    return str(_environment().get_template(template).render(**values))


def page_script(*more: str) -> str:
    """The explorer's code, which the widget and the report share."""
    return script_of("diff.js", "detail.js", "explorer.js", *more)


def script_of(*names: str) -> str:
    return "\n".join(map(_static, names))


def page_style(*more: str) -> str:
    colours = " ".join(f"--{tone}: {colour};" for tone, colour in COLOURS.items())
    return f".nbx-root {{ {colours} }}\n{script_of('explorer.css', *more)}"


def _static(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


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
    environment.filters["with_code"] = _with_code
    return environment


def _with_code(advice: str) -> Any:
    """Advice with the calls in it set as code."""
    from markupsafe import Markup

    style = "font-size:12px;padding:1px 4px;border-radius:4px;background:rgba(128,128,128,0.15)"
    code = Markup(f'<code style="{style};color:inherit">{{}}</code>')
    pieces = enumerate(_CODE.split(advice))
    return Markup().join(code.format(piece) if index % 2 else piece for index, piece in pieces)
