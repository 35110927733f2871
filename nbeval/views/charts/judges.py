"""A judge against a person: the confusion table, scores by label, and versions side by side."""

import random
from collections.abc import Sequence
from typing import Any

import altair as alt

from nbeval.records.errors import clip
from nbeval.views.browsable import View
from nbeval.views.charts.base import INK, by_tone, finished, source
from nbeval.views.html import COLOURS

_MAX_POINTS = 3000
_MAX_DIMENSIONS = 6
_STANDINGS = {"frozen": "good", "passed": "plain", "failed": "bad", "uncalibrated": "warn"}


def confusion_chart(cells: Sequence[View], title: str) -> Any:
    labels = sorted({cell["human"] for cell in cells})
    counts = {(cell["human"], cell["judge"] or "no verdict"): cell["rows"] for cell in cells}
    verdicts = [*labels, *sorted({said for _, said in counts} - set(labels))]
    rows = [
        {"label": label, "verdict": said, "rows": counts.get((label, said), 0)}
        | {"reading": "agree" if label == said else "disagree"}
        for label in labels
        for said in verdicts
    ]
    grid = source().encode(
        x=alt.X("verdict:N", sort=verdicts, title="judge", axis=alt.Axis(labelAngle=0)),
        y=alt.Y("label:N", sort=labels, title="label"),
        tooltip=["label:N", "verdict:N", "rows:Q"],
    )
    chart = alt.layer(
        grid.mark_rect(cornerRadius=4).encode(
            color=by_tone(alt.Color, {"agree": "good", "disagree": "bad"}),
            opacity=alt.Opacity(
                "rows:Q", scale=alt.Scale(range=[0.04, 0.5], zero=True), legend=None
            ),
        ),
        grid.mark_text(fontSize=15, fontWeight=600).encode(text=alt.Text("rows:Q", format=",")),
    )
    size = 90 if len(verdicts) < 6 else 44
    chart = chart.properties(width=alt.Step(size), height=alt.Step(size * 0.6))
    return finished(chart, title, "How often each label met each verdict.", rows=rows)


def scores_chart(
    points: Sequence[View], buckets: Sequence[str], ends: tuple[int, int], judge: str
) -> Any:
    """A panel for each dimension. Labels are `buckets`, best first, or else numbers."""
    rng = random.Random(0)
    names = list(dict.fromkeys(point["dimension"] for point in points))[:_MAX_DIMENSIONS]
    shown = rng.sample(list(points), _MAX_POINTS) if len(points) > _MAX_POINTS else points
    rows = [
        point | {"nudge": rng.uniform(-1, 1), "panel": names.index(point["dimension"])}
        for point in shown
        if point["dimension"] in names
    ]
    margin = (ends[1] - ends[0]) * 0.04
    scale = alt.Scale(domain=[ends[0] - margin, ends[1] + margin], nice=False)
    panels = []
    for number, name in enumerate(names):
        axis = alt.Axis(labels=not number, tickMinStep=1, tickCount=min(ends[1] - ends[0], 10))
        y = alt.Y("score:Q", scale=scale, title=None if number else "judge's score", axis=axis)
        x = alt.X("label:Q", title=clip(name, 24), scale=alt.Scale(zero=False))
        if buckets:
            x = alt.X("label:N", sort=list(buckets)[::-1], title=clip(name, 24)).axis(labelAngle=0)
        own = source().transform_filter(alt.datum.panel == number)
        dots = own.mark_circle(
            size=55 if len(rows) < 400 else 14, opacity=0.6, color=COLOURS["accent"]
        ).encode(x=x, y=y, tooltip=["id:N", "label:N", "score:Q"])
        layers = [dots]
        if buckets:
            nudge = alt.XOffset("nudge:Q", scale=alt.Scale(domain=[-2, 2]))
            mean = own.mark_tick(color=INK, thickness=2, size=34, opacity=1).encode(
                x=x, y="mean(score):Q", xOffset=alt.datum(0)
            )
            layers = [dots.encode(xOffset=nudge), mean]
        panels.append(alt.layer(*layers).properties(width=min(720 // len(names), 220), height=220))
    subtitle = "A dot for each item, over its label." + " Bars are means." * bool(buckets)
    if len(points) > len(rows):
        subtitle += f" {len(rows):,} of {len(points):,} are shown."
    chart = alt.hconcat(*panels, spacing=14)
    return finished(chart, f"Does {judge} rise with the labels?", subtitle, rows=rows)


def versions_chart(versions: Sequence[View]) -> Any:
    rows = [
        {"name": f"{clip(row['judge'], 30)} {row['version'][:6]}", "reading": row["standing"]}
        | {"note": f"{row['agreement']:.0%}  {clip(row['finding'] or '', 60)}"}
        | {name: row[name] for name in ("agreement", "low", "high", "model", "labels")}
        for row in versions
    ]
    tones = {
        name: tone for name, tone in _STANDINGS.items() if any(r["reading"] == name for r in rows)
    }
    each = source().encode(
        y=alt.Y("name:N", sort=[row["name"] for row in rows], title=None),
        tooltip=["name:N", "model:N", "labels:N", "note:N"],
    )
    x = alt.X("low:Q", title="agreement with the labels", scale=alt.Scale(domain=[0, 1]))
    colour = by_tone(alt.Color, tones).legend(symbolOpacity=1)
    chart = alt.layer(
        each.mark_bar(height=9, cornerRadius=4, opacity=0.35).encode(
            x=x.axis(format="%", tickCount=5), x2="high:Q", color=colour
        ),
        each.mark_point(filled=True, size=110, opacity=1).encode(
            x="agreement:Q", color=colour, shape=by_tone(alt.Shape, tones)
        ),
        each.mark_text(align="left", x="width", dx=14).encode(text="note:N"),
    ).properties(width=320, height=alt.Step(28))
    return finished(
        chart, "Judge versions", "Each at its last calibration, oldest first.", rows=rows
    )
