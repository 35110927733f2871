"""What each result's charts show. Drawing them is left to the views."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from nbeval.analysis.breakdown import Part
from nbeval.analysis.browsing import Browser
from nbeval.analysis.compare_card import TONES, Findings
from nbeval.records.errors import InputError
from nbeval.records.interval import Interval
from nbeval.stats.power import Outlook
from nbeval.views.browsable import Filters
from nbeval.views.card import Bar
from nbeval.views.units import RATE, Unit

Chart: TypeAlias = Any  # An Altair chart.

_MAX_GRID_TRIALS = 15_000


def change_chart(found: Findings, title: str) -> Chart:
    from nbeval.views.charts.intervals import interval_chart

    unit, rerun = found.unit, found.rerun[0]
    bars = [
        Bar(label, interval, unit.change_with_range(interval), verdict, TONES.get(verdict, "plain"))
        for label, (interval, verdict) in (
            ("on a rerun", found.rerun),
            ("on new cases", found.new_cases),
        )
    ]
    # An estimate in this band would have a rerun interval that takes in zero.
    band = rerun.estimate - rerun.high, rerun.estimate - rerun.low
    subtitle = "The grey band is what rerun noise alone could make."
    return interval_chart(bars, unit, title, subtitle, band=band if band[0] == band[0] else None)


def checks_chart(found: Findings) -> Chart:
    # A bare number is in units of its own, so it cannot share the axis.
    rates = {part["check"]: part for part in found.checks if part["pass_rate"]}
    if not rates:
        raise InputError("These runs share no pass/fail check to chart. See change.checks.")
    return _parts_chart(rates, RATE, "Change by check")


def slices_chart(found: Findings) -> Chart:
    if not found.slices:
        raise InputError("These cases have no tag to slice by. Add one, or name it with by=.")
    parts = {f"{part['tag']}: {part['value']} ({part['cases']:,})": part for part in found.slices}
    return _parts_chart(parts, found.unit, "Change by slice")


def _parts_chart(parts: dict[str, Part], unit: Unit, title: str) -> Chart:
    from nbeval.views.charts.intervals import interval_chart

    readings = {"regressed": "worse", "fixed": "better"}
    bars = [
        Bar(
            label,
            Interval(part["delta"], part["low"], part["high"]),
            f"{unit.value(part['baseline'])} → {unit.value(part['candidate'])}",
            readings.get(part["status"], "within noise"),
            TONES.get(part["status"], "plain"),
        )
        for label, part in parts.items()
    ]
    return interval_chart(bars, unit, title, "Better and worse allow for how many were looked at.")


def ranking_chart(bars: Sequence[Bar], unit: Unit, title: str) -> Chart:
    from nbeval.views.charts.intervals import interval_chart

    return interval_chart(
        bars, unit, title, "Each variant's gap to the first. All ranges hold at once."
    )


def grid_chart(cases: Browser) -> Chart:
    from nbeval.views.charts.trials import case_grid

    places = cases.matching(Filters())
    first = len(cases.grid(places[:1]))
    return case_grid(cases.grid(places[: min(_MAX_GRID_TRIALS // first, 900)]), places.size)


def detectable_chart(outlook: Outlook, cases: int, trials: int, unit: Unit) -> Chart:
    from nbeval.views.charts import planning

    def point(n: int, k: int) -> dict[str, float]:
        return {"cases": n, "trials": k, "change": outlook.detectable(n, k, 0.8)}

    sizes = sorted({max(cases // 2, 1), cases, 2 * cases, 4 * cases})
    points = [point(n, k) for n in sizes for k in sorted({2, 3, 5, 10, 20, 40, max(trials, 2)})]
    return planning.detectable_chart(points, point(cases, max(trials, 2)), unit)
