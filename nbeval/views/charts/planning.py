"""The smallest change that a run of each size can show."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from nbeval.views.browsable import View
from nbeval.views.charts.base import INK, axis_for, finished, source
from nbeval.views.html import COLOURS
from nbeval.views.units import Unit


def detectable_chart(points: Sequence[View], now: View, unit: Unit) -> Any:
    """Each point has `cases`, `trials` and the `change` that they show. `now` is the run's own."""

    def drawn(point: View) -> View:
        return point | {
            "change": point["change"] * unit.factor,
            "figure": unit.size(point["change"]),
            "label": f"{point['cases']:,} cases",
        }

    trials = sorted({point["trials"] for point in points})
    x = alt.X(
        "trials:Q",
        title="trials a case",
        scale=alt.Scale(type="log", nice=False),
        axis=alt.Axis(values=trials),
    )
    y = alt.Y(
        "change:Q",
        title=f"smallest change shown{unit.change_suffix and ', in' + unit.change_suffix}",
        axis=axis_for(Unit(prefix=unit.prefix)),
    )
    is_now = alt.datum.cases == now["cases"]
    lines = source().encode(x=x, y=y, detail="cases:N", tooltip=["cases:Q", "trials:Q", "figure:N"])
    here = source("now").encode(x=x, y=y)
    chart = alt.layer(
        lines.transform_filter(~is_now).mark_line(color=INK, strokeWidth=1.2, strokeDash=[4, 3]),
        lines.transform_filter(is_now).mark_line(color=COLOURS["accent"], strokeWidth=2.5),
        lines.transform_filter(alt.datum.trials == trials[0])
        .mark_text(align="right", dx=-6)
        .encode(text="label:N"),
        here.mark_point(filled=True, size=110, opacity=1, color=COLOURS["accent"]),
    ).properties(width=460, height=240)
    chart.layer = [
        layer.encode(x=x.scale(type="log", nice=False, domain=[trials[0] / 1.6, trials[-1]]))
        for layer in chart.layer
    ]
    rows, own = [drawn(point) for point in points], drawn(now)
    subtitle = f"Told from rerun noise four times in five. The dot is this run: {own['figure']}."
    return finished(
        chart,
        "How small a change could be seen?",
        subtitle,
        rows=rows,
        now=[own],
    )
