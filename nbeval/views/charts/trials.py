"""Trial by trial: the grid of cases, and the spread of a run's score."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from nbeval.records.errors import clip
from nbeval.records.interval import Interval
from nbeval.views.browsable import View
from nbeval.views.charts.base import INK, WITHOUT_PLACE, axis_for, ends_of, finished, source
from nbeval.views.html import COLOURS
from nbeval.views.units import Unit

_LABELLED_CASES = 60
_CROSS = "M-1,-.65L-.65,-1L0,-.35L.65,-1L1,-.65L.35,0L1,.65L.65,1L0,.35L-.65,1L-1,.65L-.35,0Z"
_LOOKS = {
    "pass": (COLOURS["good"], "circle"),
    "fail": (COLOURS["bad"], _CROSS),
    "error": (COLOURS["warn"], "triangle-up"),
    "unscored": (INK, "diamond"),
    "score": (COLOURS["accent"], "square"),
}
_MEANINGS: list[View] = [
    *({"sign": mark[0], "mark": mark, "level": 0.3 if mark == "pass" else 1} for mark in _LOOKS),
    *({"sign": str(digit), "mark": "score", "level": digit / 9} for digit in range(10)),
]


def case_grid(trials: Sequence[View], total: int) -> Any:
    """A column for each case and a row for each trial. Each mark's label starts with its place."""
    places = {case: place for place, case in enumerate(dict.fromkeys(t["case"] for t in trials), 1)}
    runs = list(dict.fromkeys(trial["run"] for trial in trials))
    # A case is one row of data, with a letter or digit a trial: 6,000 trials take 30 KB.
    height = max((trial["trial"] for trial in trials), default=0) + 2
    signs = {case: [" "] * (height * len(runs) - 1) for case in places}
    for trial in trials:
        sign = str(round(9 * trial["level"])) if trial["mark"] == "score" else trial["mark"][0]
        signs[trial["case"]][runs.index(trial["run"]) * height + trial["trial"]] = sign
    rows = [
        {"place": places[c], "case": clip(c, 60), "signs": "".join(s)} for c, s in signs.items()
    ]
    every_y = [
        f"{y} {'' if y % height else clip(runs[y // height], 30)}"
        for y in range(height * len(runs) - 1)
    ]
    looks = {mark: look for mark, look in _LOOKS.items() if any(t["mark"] == mark for t in trials)}
    step = max(min(17, 900 / max(len(places), 1)), 1)
    is_labelled = len(places) <= _LABELLED_CASES
    base = (
        source()
        .transform_calculate(y="sequence(0, length(datum.signs))")
        .transform_flatten(["y"])
        .transform_calculate(sign="substring(datum.signs, datum.y, datum.y + 1)")
        .transform_filter("datum.sign != ' '")
        .transform_lookup("y", alt.LookupData(alt.NamedData("names"), "y", ["name"]))
        .transform_lookup(
            "sign", alt.LookupData(alt.NamedData("meanings"), "sign", ["mark", "level"])
        )
        .transform_calculate(
            column="datum.place + '. ' + datum.case", about="datum.column + ': ' + datum.mark"
        )
        .encode(
            x=alt.X("column:N", sort=alt.EncodingSortField("place", "min"), title=None).axis(
                labels=is_labelled, labelAngle=-50, labelLimit=120, labelExpr=WITHOUT_PLACE
            ),
            y=alt.Y("name:N", title=None, scale=alt.Scale(domain=every_y)).axis(
                labelExpr=WITHOUT_PLACE, labelFontSize=12, labelFontWeight="bold"
            ),
            color=alt.Color(
                "mark:N", scale=alt.Scale(domain=list(looks), range=[c for c, _ in looks.values()])
            ).legend(orient="right"),
            # Passes are faint and failures solid, so that the pattern shows without its colours.
            opacity=alt.Opacity(
                "level:Q", scale=alt.Scale(domain=[0, 1], range=[0.12, 1]), legend=None
            ),
            tooltip=["case:N", "mark:N"],
            description="about:N",
        )
    )
    shapes = alt.Shape(
        "mark:N", scale=alt.Scale(domain=list(looks), range=[s for _, s in looks.values()])
    ).legend(orient="right")
    marks = (
        base.mark_point(filled=True, size=95).encode(shape=shapes)
        if is_labelled
        else base.mark_rect()
    )
    chart = alt.layer(marks).properties(
        width=step * len(places), height=len(every_y) * (14 if is_labelled else 9)
    )
    shown = (
        f"The worst {len(places):,} of {total:,} cases" if len(places) < total else "Worst first"
    )
    subtitle = f"{shown}. " + (
        "Darker is better."
        if "score" in looks
        else "A column with mixed marks in one run is a flaky case."
    )
    names = [{"y": y, "name": name} for y, name in enumerate(every_y)]
    return finished(
        chart, "Every trial of every case", subtitle, rows=rows, names=names, meanings=_MEANINGS
    )


def spread_chart(name: str, scores: Sequence[tuple[Any, float]], mean: Interval, unit: Unit) -> Any:
    """The score of each single trial of the set, around the run's mean and its rerun interval."""
    rows = [
        {"trial": trial, "score": score * unit.factor, "figure": unit.value(score)}
        for trial, score in scores
    ]
    band = [ends_of(mean, unit) | {"figure": f"mean {unit.value(mean.estimate)}"}]
    y = alt.Y("score:Q", title=None, scale=alt.Scale(zero=False, padding=18), axis=axis_for(unit))
    dots = source().encode(
        x=alt.X("trial:O", axis=alt.Axis(labelAngle=0, labelOverlap=True)),
        y=y,
        tooltip=["trial:O", "figure:N"],
    )
    around = source("mean")
    chart = alt.layer(
        dots.mark_point(filled=True, size=90, opacity=1, color=COLOURS["accent"]),
        around.mark_rect(color=INK, opacity=0.14).encode(y="low:Q", y2="high:Q"),
        around.mark_rule(color=INK).encode(y="estimate:Q"),
        around.mark_text(align="left", x="width", dx=8).encode(y="estimate:Q", text="figure:N"),
    ).properties(width=420, height=180)
    subtitle = (
        "Each dot is what one pass over the set would have reported. The band holds the true score."
    )
    return finished(chart, f"The same {name}, run again and again", subtitle, rows=rows, mean=band)
