"""Engagement against a judge's score, and both over time."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from nbeval.views.browsable import View
from nbeval.views.charts.base import INK, finished, source
from nbeval.views.html import COLOURS

_WIDTH, _HEIGHT = 600, 340
_MARKS = ("triangle-up", "square", "triangle-down", "diamond", "cross")


def scatter_chart(
    *,
    points: Sequence[View],
    posts: Sequence[View],
    trends: Sequence[View],
    pairs: Sequence[View],
    buckets: Sequence[str],
    sampled: str,
    is_skewed: bool,
) -> Any:
    """Names reach the page only as data and as choices, never as part of an expression."""
    selectors = []
    for field, label in (("score", "Score "), ("outcome", "Metric ")):
        options = list(dict.fromkeys(pair[field] for pair in pairs))
        bind = alt.binding_select(options=options, name=label) if options[1:] else alt.Undefined
        selectors.append(alt.param(name=field, value=options[0], bind=bind))
    is_chosen = "datum.score === score && datum.outcome === outcome"

    def chosen(name: str) -> Any:
        lookup = alt.LookupData(alt.NamedData("pairs"), key="pair", fields=["score", "outcome"])
        return (
            source(name).transform_lookup(lookup="pair", from_=lookup).transform_filter(is_chosen)
        )

    squeezed: Any = {"type": "pow", "exponent": 0.25} if is_skewed else {}
    is_crowded, is_sized = len(posts) > 200, points[0]["size"] is not None
    x = alt.X("x:Q", title=None, scale=alt.Scale(zero=False, padding=16, nice=False)).axis(
        tickCount=8
    )
    y = alt.Y(
        "y:Q", title=None, scale=alt.Scale(zero=False, padding=12, nice=False, **squeezed)
    ).axis(tickCount=6)
    about = alt.LookupData(alt.NamedData("posts"), key="post", fields=["id", "text", "bucket"])
    each = chosen("points").transform_lookup(lookup="post", from_=about)
    looks = _by_bucket(buckets, {post["bucket"] for post in posts})
    tips = [alt.Tooltip("id:N", title="post")] * any(post["id"] for post in posts)
    tips += [alt.Tooltip("text:N")] * any(post["text"] for post in posts)
    tips += [alt.Tooltip("x:Q", title="score"), alt.Tooltip("y:Q", title="engagement")]
    if is_sized:
        tips += [alt.Tooltip("size:Q", title="exposure", format=",")]
        area = alt.Scale(range=[6, 70] if is_crowded else [25, 420], zero=True)
        looks["size"] = alt.Size("size:Q", scale=area, legend=None)
    brush = alt.selection_interval(name="brush", encodings=["x", "y"])
    trend, caption = chosen("trends"), source("pairs").transform_filter(is_chosen)
    chart = alt.layer(
        each.mark_rule(opacity=0.1 if is_crowded else 0.45).encode(
            x=x, y="low:Q", y2="high:Q", color=looks["color"]
        ),
        trend.mark_area(color=INK, opacity=0.16).encode(x=x, y="low:Q", y2="high:Q"),
        each.mark_point(filled=True, size=24 if is_crowded else 90)
        .encode(x=x, y=y, tooltip=tips, **looks)
        .encode(
            opacity=alt.condition(brush, alt.value(0.45 if is_crowded else 0.8), alt.value(0.15))
        )
        .add_params(brush),
        trend.mark_line(color=INK, strokeWidth=2).encode(x=x, y=y),
        caption.mark_text(x=_WIDTH / 2, y=_HEIGHT + 34).encode(text="x_title:N"),
        caption.mark_text(x=-44, y=_HEIGHT / 2, angle=270).encode(text="y_title:N"),
        caption.mark_text(x=0, y=-12, align="left", fontSize=12, fontWeight=600).encode(
            text="finding:N"
        ),
    ).add_params(*selectors)
    has_ranges = any(point["low"] != point["high"] for point in points)
    legend = "A point for each post" + ", sized by exposure" * is_sized
    legend += ", with its counting noise as a line." if has_ranges else "."
    legend += " The axis is squeezed at the top." * is_skewed
    chart = finished(
        chart.properties(width=_WIDTH, height=_HEIGHT),
        "Engagement against the judge",
        [legend, *[sampled] * bool(sampled)],
        points=points,
        posts=posts,
        trends=trends,
        pairs=pairs,
    )
    chart.config.legend.orient = "right"
    return chart


def drift_chart(
    points: Sequence[View], lines: Sequence[View], names: Sequence[str], window: int
) -> Any:
    scale = alt.Scale(domain=list(names), range=[COLOURS["accent"], COLOURS["warn"]])
    shared = {
        "x": alt.X("when:T", title=None, scale=alt.Scale(type="utc")).axis(tickCount=7),
        "y": alt.Y("percentile:Q", title="percentile among these posts").scale(domain=[0, 100]),
        "color": alt.Color("series:N", scale=scale).legend(symbolOpacity=1),
    }
    dashes = alt.StrokeDash("series:N", legend=None).scale(domain=list(names))
    chart = alt.layer(
        source("points")
        .mark_circle(size=36 if len(points) < 300 else 10, opacity=0.4)
        .encode(**shared, tooltip=["id:N", "text:N", "series:N", "percentile:Q"]),
        source("lines").mark_line(strokeWidth=2.5).encode(**shared, strokeDash=dashes),
    ).properties(width=_WIDTH, height=240)
    subtitle = (
        f"Lines are means of {window:,} posts. Where they part, the judge and the readers do."
    )
    return finished(chart, "Score and engagement over time", subtitle, points=points, lines=lines)


def _by_bucket(order: Sequence[str], used: set[str]) -> dict[str, Any]:
    if used == {"no bucket"}:
        return {"color": alt.value(COLOURS["accent"])}
    between = [COLOURS["accent"], COLOURS["warn"], "#9467bd"] * len(order)
    colours = [COLOURS["good"], *between[: len(order) - 2], COLOURS["bad"]][: len(order)]
    looks = {name: (colours[i], _MARKS[i % len(_MARKS)]) for i, name in enumerate(order)}
    looks |= dict.fromkeys(sorted(used - set(order)), (COLOURS["plain"], "circle"))
    hues, shapes = (
        alt.Scale(domain=list(looks), range=own) for own in zip(*looks.values(), strict=True)
    )
    return {
        "color": alt.Color("bucket:N", scale=hues).legend(symbolOpacity=1),
        "shape": alt.Shape("bucket:N", scale=shapes),
    }
