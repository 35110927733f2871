"""Charts across the runs of a workspace."""

from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from nbeval.analysis.charts import Chart
from nbeval.analysis.noise import Noise, noise
from nbeval.records.errors import InputError
from nbeval.records.run import Run, RunRecord
from nbeval.views.browsable import View
from nbeval.views.units import unit_for

_MAX_RUNS = 60


def runs_chart(runs: Sequence[Run], kind: str, golden: str | None) -> Chart:
    """`runs` are oldest first. Sets are never pooled: by default it is the newest run's."""
    from nbeval.views.charts import history

    golden = golden or (runs[-1]._record.golden if runs else None)
    chosen = [run for run in runs if run._record.golden == golden]
    if kind == "cost":
        newest = {run.name: run for run in chosen}.values()
        chosen = [run for run in newest if not _break(run._record, chosen[-1]._record)]
    scored = [(run, found) for run in chosen[-_MAX_RUNS:] if (found := _noise_if_scored(run))]
    if not scored:
        raise InputError(
            f"There is no scored run{f' on {golden!r}' * bool(golden)} to chart"
            f"{', as races are left out' * any(r._record.race for r in chosen)}. See ws.runs()."
        )
    rows, unit = [_row(*both) for both in scored], scored[-1][1]._measure.unit
    scope = f"On {golden}, with rerun noise." if golden else "With rerun noise."
    if kind == "history":
        breaks = [
            "",
            *(_break(old._record, new._record) for (old, _), (new, _) in pairwise(scored)),
        ]
        rows = [row | {"broken_by": cause} for row, cause in zip(rows, breaks, strict=True)]
        notes = " Scores across a dashed line cannot be compared." * any(breaks)
        return history.history_chart(
            rows, unit, scope + notes + " ! marks errors." * any(r["errors"] for r in rows)
        )
    known = {
        field: [row[field] for row in rows if row[field] is not None]
        for field in ("cost", "seconds")
    }
    if not (prices := {field: unit_for(field, max(own)) for field, own in known.items() if own}):
        raise InputError("No run has a cost or a time. Report them with nb.Output, or as columns.")
    return history.price_chart(
        rows, unit, prices, f"{scope} Only runs on the newest cases and checks."
    )


def judges_chart(versions: pl.DataFrame) -> Chart:
    from nbeval.views.charts.judges import versions_chart

    if (calibrated := versions.drop_nulls("agreement")).is_empty():
        raise InputError("No judge has been calibrated yet. Use ws.calibrate(judge, labels).")
    return versions_chart(calibrated.tail(_MAX_RUNS).to_dicts())


def _noise_if_scored(run: Run) -> Noise | None:
    try:
        return noise(run)
    except InputError:
        return None


def _row(run: Run, found: Noise) -> View:
    table, health = found._pairing.sides[0].table, found._health
    own = {"run_id": run.id, "name": run.name, "made": f"{run._record.created_at:%Y-%m-%d %H:%M}"}
    own |= {field: table[field].mean() for field in ("cost", "seconds")}
    return own | {"score": found.rerun, "errors": health.errors + health.unfinished}


def _break(old: RunRecord, new: RunRecord) -> str:
    """Why two runs' scores are not on one scale, if they are not."""
    if old.graded_version != new.graded_version:
        return "cases changed"
    pairs = [(own, new.checks.get(name)) for name, own in old.checks.items()]
    is_same = old.checks.keys() == new.checks.keys() and not any(
        a and b and a.changed(b) for a, b in pairs
    )
    return "" if is_same else "checks changed"
