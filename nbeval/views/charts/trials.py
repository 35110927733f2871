"""Trial by trial: the grid of cases, and the spread of a run's score."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from nbeval.records.errors import clip
from nbeval.records.interval import Interval
from nbeval.views.browsable import View
from nbeval.views.charts.base import INK, axis_for, finished, source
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


def case_grid(trials: Sequence[View], total: int) -> Any:
    """A column for each case and a row for each trial. Each mark's label starts with its place."""
    places = {case: place for place, case in enumerate(dict.fromkeys(t["case"] for t in trials), 1)}
    runs = list(dict.fromkeys(trial["run"] for trial in trials))
    # One row a case, with its trials as lists, keeps a large grid's data small.
    rows: dict[str, View] = {
        case: {"place": place, "case": clip(case, 60), "y": [], "mark": [], "level": []}
        for case, place in places.items()
    }
    names: dict[int, str] = {}
    height = max((trial["trial"] for trial in trials), default=0) + 2
    for trial in trials:
        y = runs.index(trial["run"]) * height + trial["trial"]
        names[y] = f"{y} {clip(trial['run'], 30) if trial['trial'] == 0 else ''}"
        level = trial.get("level", 0.3 if trial["mark"] == "pass" else 1)
        for key, value in (("y", y), ("mark", trial["mark"]), ("level", level)):
            rows[trial["case"]][key].append(value)
    looks = {mark: look for mark, look in _LOOKS.items() if any(t["mark"] == mark for t in trials)}
    step = max(min(17, 900 / max(len(places), 1)), 1)
    is_labelled = len(places) <= _LABELLED_CASES
    after_space = "slice(datum.value, indexof(datum.value, ' ') + 1)"
    every_y = [names.get(y, f"{y} ") for y in range(max(names, default=0) + 1)]
    base = (
        source()
        .transform_flatten(["y", "mark", "level"])
        .transform_lookup("y", alt.LookupData(alt.NamedData("names"), "y", ["name"]))
        .transform_calculate(
            column="datum.place + '. ' + datum.case", about="datum.column + ': ' + datum.mark"
        )
        .encode(
            x=alt.X("column:N", sort=alt.EncodingSortField("place", "min"), title=None).axis(
                labels=is_labelled, labelAngle=-50, labelLimit=120, labelExpr=after_space
            ),
            y=alt.Y("name:N", title=None, scale=alt.Scale(domain=every_y)).axis(
                labelExpr=after_space, labelFontSize=12, labelFontWeight="bold"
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
    lookup = [{"y": y, "name": name} for y, name in names.items()]
    return finished(
        chart, "Every trial of every case", subtitle, rows=list(rows.values()), names=lookup
    )


def spread_chart(name: str, scores: Sequence[tuple[Any, float]], mean: Interval, unit: Unit) -> Any:
    """The score of each single trial of the set, around the run's mean and its rerun interval."""
    rows = [
        {"trial": trial, "score": score * unit.factor, "figure": unit.value(score)}
        for trial, score in scores
    ]
    band = [
        {end: getattr(mean, end) * unit.factor for end in ("estimate", "low", "high")}
        | {"figure": f"mean {unit.value(mean.estimate)}"}
    ]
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
