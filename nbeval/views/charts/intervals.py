"""Changes with their intervals: of the whole, of checks and slices, and between variants."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from nbeval.records.errors import clip
from nbeval.views.card import Bar
from nbeval.views.charts.base import (
    INK,
    WITHOUT_PLACE,
    axis_for,
    by_tone,
    ends_of,
    finished,
    source,
)
from nbeval.views.units import Unit

_MAX_BARS = 40


def interval_chart(
    bars: Sequence[Bar],
    unit: Unit,
    title: str,
    subtitle: str,
    *,
    band: tuple[float, float] | None = None,
) -> Any:
    """A row for each bar, against zero. `band` shades the changes that noise alone could make."""
    if len(bars) > _MAX_BARS:
        subtitle += f" The first {_MAX_BARS} of {len(bars):,} are shown."
    rows = [
        {
            "row": f"{place} {clip(bar.label, 50)}",
            "label": bar.label,
            "figure": bar.figure,
            "reading": bar.reading,
        }
        | ends_of(bar.interval, unit)
        for place, bar in enumerate(bars[:_MAX_BARS])
    ]
    tones = {bar.reading: bar.tone for bar in bars[:_MAX_BARS]}
    labels = alt.Axis(labelExpr=WITHOUT_PLACE, labelFontSize=12)
    x = alt.X(
        "low:Q",
        title=f"change{unit.change_suffix and ' in' + unit.change_suffix}",
        axis=axis_for(unit, change=True),
    )
    each = source().encode(
        y=alt.Y("row:N", sort=[row["row"] for row in rows], title=None, axis=labels),
        tooltip=[alt.Tooltip("label:N", title="what"), "figure:N", "reading:N"],
    )
    colour, zero = by_tone(alt.Color, tones).legend(symbolOpacity=1), source("zero")
    shaded = zero.mark_rect(color=INK, opacity=0.14).encode(x=x, x2="high:Q")
    chart = alt.layer(
        *([shaded] if band else []),
        zero.mark_rule(color=INK).encode(x="estimate:Q"),
        each.mark_bar(height=9, cornerRadius=4, opacity=0.35).encode(
            x=x, x2="high:Q", color=colour
        ),
        each.mark_point(filled=True, size=110, opacity=1).encode(
            x="estimate:Q", color=colour, shape=by_tone(alt.Shape, tones)
        ),
        each.mark_text(align="left", x="width", dx=14).encode(text="figure:N"),
    )
    low, high = (end * unit.factor for end in band or (0, 0))
    chart = chart.properties(width=340, height=alt.Step(34 if len(rows) < 5 else 24))
    return finished(
        chart, title, subtitle, rows=rows, zero=[{"estimate": 0, "low": low, "high": high}]
    )
