"""What every chart shares: its look, its data, and a way of showing that needs no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import vl_convert
from PIL import Image

from nbeval.records.interval import Interval
from nbeval.views.browsable import View
from nbeval.views.html import COLOURS
from nbeval.views.units import Unit

INK = "#7a8391"  # Reads on both a light and a dark page.
_RULE = "rgba(128,128,128,0.18)"
_FONT = "Helvetica Neue, Arial, Liberation Sans, sans-serif"
# Labels start with their place, since two long ones may be alike in what is shown of them.
WITHOUT_PLACE = "slice(datum.value, indexof(datum.value, ' ') + 1)"
SHAPES = {"good": "triangle-up", "bad": "triangle-down", "warn": "diamond", "plain": "circle"}


class _ShownOffline:
    """Altair's own output loads its scripts from the web, and is blank on GitHub.

    Front ends that know Vega-Lite get the live chart, and all others a picture.
    """

    def _repr_mimebundle_(self: Any, *args: Any, **kwargs: Any) -> Any:
        spec = self.to_dict(validate=False)
        picture, width = _picture(spec)
        # JupyterLab draws version 5, which these charts keep to.
        live = spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"}
        data = {
            "application/vnd.vegalite.v5+json": live,
            "image/png": base64.b64encode(picture).decode(),
            "text/plain": f"Chart: {_title_of(spec)}",
        }
        options = {"embed_options": {"actions": False, "renderer": "svg"}}
        return data, {"image/png": {"width": width}, "application/vnd.vegalite.v5+json": options}


class LayerChart(_ShownOffline, alt.LayerChart):
    pass


class HConcatChart(_ShownOffline, alt.HConcatChart):
    pass


def _picture(spec: dict[str, Any]) -> tuple[bytes, int]:
    """A sharp PNG and its width on the page. A palette makes it a fifth of the size."""
    if spec.get("background") == "transparent":  # Which would draw tints as greys.
        spec = spec | {"background": "white"}
    png = vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    drawn, packed = Image.open(io.BytesIO(png)).convert("RGB"), io.BytesIO()
    drawn.quantize(128, Image.Quantize.MAXCOVERAGE).save(packed, "png", optimize=True)
    return packed.getvalue(), drawn.width // 2


def _title_of(spec: Mapping[str, Any]) -> str:
    title = spec.get("title", "")
    return str(title.get("text") if isinstance(title, dict) else title)


def source(name: str = "rows") -> Any:
    """A chart of named rows, which Altair neither limits in number nor checks one by one."""
    return alt.Chart(alt.NamedData(name))


def finished(chart: Any, title: str, subtitle: str | Sequence[str], **rows: Sequence[View]) -> Any:
    heading = alt.Title(title, subtitle=subtitle, anchor="start", frame="bounds", offset=12)
    chart = (
        chart.properties(title=heading, background="transparent")
        .configure(font=_FONT, background="transparent")
        .configure_view(stroke=None)
        .configure_title(
            color=INK, subtitleColor=INK, fontSize=14, subtitleFontSize=12, subtitlePadding=4
        )
        .configure_axis(
            labelColor=INK,
            titleColor=INK,
            labelFontSize=11,
            titleFontSize=11,
            titleFontWeight="normal",
            titlePadding=8,
            labelPadding=6,
            labelSeparation=10,
            gridColor=_RULE,
            domain=False,
            ticks=False,
            labelLimit=220,
        )
        .configure_legend(
            labelColor=INK,
            titleColor=INK,
            orient="bottom",
            title=None,
            labelLimit=260,
            labelFontSize=11,
        )
        .configure_text(color=INK, fontSize=11)
    )
    chart.datasets = {name: [_without_nan(row) for row in own] for name, own in rows.items()}
    kind = HConcatChart if isinstance(chart, alt.HConcatChart) else LayerChart
    object.__setattr__(chart, "__class__", kind)  # Altair would take it for a property.
    return chart


def by_tone(channel: Any, legend: Mapping[str, str] | None = None) -> Any:
    """Colour or shape by a row's `reading`, each of which `legend` gives a tone."""
    tones = legend or {}
    looks = SHAPES if channel is alt.Shape else COLOURS
    scale = alt.Scale(domain=list(tones), range=[looks[tone] for tone in tones.values()])
    return channel("reading:N", scale=scale)


def axis_for(unit: Unit, *, change: bool = False) -> Any:
    """An axis for values that have been multiplied by the unit's factor."""
    suffix = "" if change else unit.suffix
    sign = "(datum.value > 0 ? '+' : '') + " if change else ""
    return alt.Axis(
        labelExpr=f"{sign}'{unit.prefix}' + format(datum.value, ',~r') + '{suffix}'", tickCount=6
    )


def ends_of(interval: Interval, unit: Unit) -> View:
    return {end: getattr(interval, end) * unit.factor for end in ("estimate", "low", "high")}


def to_svg(chart: Any) -> str:
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])


def _without_nan(row: View) -> View:
    return {name: None if value != value else value for name, value in row.items()}
