"""Many runs at once: their scores over time, and against what they cost."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from nbeval.records.errors import clip
from nbeval.views.browsable import View
from nbeval.views.charts.base import INK, WITHOUT_PLACE, axis_for, ends_of, finished, source
from nbeval.views.html import COLOURS
from nbeval.views.units import Unit

_ACCENT = COLOURS["accent"]


def _drawn(run: View, unit: Unit) -> View:
    ends = ends_of(run["score"], unit)
    return (
        run | ends | {"score": unit.value_with_range(run["score"]), "name": clip(run["name"], 30)}
    )


def _score_axis(unit: Unit) -> Any:
    return alt.Y(
        "estimate:Q", title=None, scale=alt.Scale(zero=False, padding=16), axis=axis_for(unit)
    )


def history_chart(runs: Sequence[View], unit: Unit, subtitle: str) -> Any:
    """Each run has its `score`, and in `broken_by` whatever makes it unlike the run before."""
    rows, stretch = list[View](), 0
    for run in runs:
        stretch += bool(run["broken_by"])
        rows.append(
            _drawn(run, unit)
            | {"stretch": stretch, "place": f"{run['run_id']} {clip(run['name'], 30)}"}
        )
    labels = alt.Axis(
        labelExpr=WITHOUT_PLACE,
        labelAngle=0 if len(rows) < 7 else -40,
        labelLimit=100,
    )
    x = alt.X("place:N", sort=[row["place"] for row in rows], title=None, axis=labels)
    step = max(min(90, 720 / len(rows)), 12)
    each = source().encode(x=x, tooltip=["name:N", "run_id:Q", "made:N", "score:N", "errors:Q"])
    breaks = source().transform_filter("datum.broken_by").encode(x=x)
    chart = alt.layer(
        each.mark_line(color=_ACCENT, strokeWidth=1.5).encode(
            y=_score_axis(unit), detail="stretch:N"
        ),
        each.mark_rule(color=_ACCENT, strokeWidth=7, opacity=0.3).encode(y="low:Q", y2="high:Q"),
        each.mark_point(filled=True, size=80, opacity=1, color=_ACCENT).encode(y="estimate:Q"),
        each.transform_filter("datum.errors")
        .mark_text(text="!", dx=10, fontWeight="bold", color=COLOURS["warn"])
        .encode(y="estimate:Q"),
        breaks.mark_rule(color=INK, strokeDash=[4, 3], xOffset=-step / 2),
        breaks.mark_text(
            angle=270, align="right", baseline="top", y=0, xOffset=4 - step / 2
        ).encode(text="broken_by:N"),
    ).properties(width=step * len(rows), height=220)
    return finished(chart, "Score by run", subtitle, rows=rows)


def price_chart(runs: Sequence[View], unit: Unit, prices: dict[str, Unit], subtitle: str) -> Any:
    """A panel for each of `prices`, which are fields of the runs."""
    titles = {"cost": "cost of a call", "seconds": "time of a call"}
    panels = []
    for field, price in prices.items():
        x = alt.X(
            f"{field}:Q",
            title=titles[field],
            scale=alt.Scale(padding=20, domainMin=0),
            axis=axis_for(price),
        )
        each = (
            source()
            .transform_filter(f"isValid(datum.{field})")
            .encode(x=x, tooltip=["name:N", "score:N", f"{field}:Q"])
        )
        panel = alt.layer(
            each.mark_point(filled=True, size=80, opacity=1, color=_ACCENT).encode(
                y=_score_axis(unit)
            ),
            each.mark_rule(color=_ACCENT, strokeWidth=7, opacity=0.3).encode(
                y="low:Q", y2="high:Q"
            ),
            each.mark_text(align="left", dx=9).encode(y="estimate:Q", text="name:N"),
        )
        panels.append(panel.properties(width=330, height=220))
    chart = alt.hconcat(*panels, spacing=40).resolve_scale(y="shared")
    return finished(
        chart, "What each score costs", subtitle, rows=[_drawn(run, unit) for run in runs]
    )
