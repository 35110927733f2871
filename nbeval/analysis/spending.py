"""What a run will take, and what runs have taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import polars as pl

from nbeval.records.errors import InputError, count
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.judged import spent_on
from nbeval.records.run import Run
from nbeval.records.shown import Shown
from nbeval.views.card import Card, Row, Section, first_rows
from nbeval.views.units import duration, money


@dataclass(frozen=True, kw_only=True, repr=False)
class Forecast(Shown):
    """What a run would take. Cost and time are None where no earlier run tells."""

    calls: int
    judge_calls: int  # At most: an output that fails a code check is not judged.
    cost: float | None
    judge_cost: float | None
    seconds: float | None  # From start to end, for the task's calls alone.
    _size: str
    _basis: str | None

    def _card(self) -> Card:
        parts = [
            ("task", self.calls, self.cost),
            ("judges, at most", self.judge_calls, self.judge_cost),
        ]
        rows = [
            Row(
                (
                    who,
                    count(calls, "call"),
                    "cost unknown" if cost is None else f"about {money(cost)}",
                )
            )
            for who, calls, cost in parts
            if calls
        ]
        time = "" if self.seconds is None else f", about {duration(self.seconds)}"
        first = "Run it with trials=1 first, and this can tell cost and time."
        return Card(
            title=f"Forecast for {self._size}",
            figure=count(self.calls + self.judge_calls, "call") + time,
            sections=[Section("Calls", rows)],
            notes=[f"Going by run {self._basis!r}."] * bool(self._basis),
            next_steps=[] if self._basis else [first],
        )


def forecast_of(
    case_ids: Sequence[str], trials: int, questions: int, concurrency: int, like: Run | None
) -> Forecast:
    """`questions` is how many the judges ask of one trial of every case."""
    totals: dict[str, float | None] = {"cost": None, "seconds": None}
    judged, longest = {}, 0.0
    if like:
        table = like._source.lean().trials
        judged, means = spent_on(table), table.group_by("case_id").agg(pl.mean(*totals))
        means = pl.DataFrame({"case_id": case_ids}).join(means, "case_id", how="left")
        for name in (name for name in totals if table[name].count()):
            totals[name] = float(means[name].fill_null(table[name].mean()).sum()) * trials
        longest = float(means["seconds"].fill_null(0).to_numpy().max())
    seconds = totals["seconds"]
    each = judged["cost"] / judged["calls"] if "cost" in judged else None
    return Forecast(
        calls=len(case_ids) * trials,
        judge_calls=questions * trials,
        cost=totals["cost"],
        judge_cost=None if each is None else each * questions * trials,
        seconds=None if seconds is None else max(seconds / concurrency, longest),
        _size=f"{count(len(case_ids), 'case')} x {count(trials, 'trial')}",
        _basis=like.name if like else None,
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Spend(Shown):
    """What evals have cost, the task apart from the judges."""

    total: float
    alarm: bool  # Whether this month is past its share of the bill.
    _runs: pl.DataFrame
    _months: pl.DataFrame
    _allowance: str
    _frames: FrameKind

    @property
    def runs(self) -> Frame:
        return to_frame(self._runs, self._frames)

    @property
    def months(self) -> Frame:
        """Newest first. With a bill, also each month's `share` of it and whether that is `over`."""
        return to_frame(self._months, self._frames)

    def _card(self) -> Card:
        rows = [
            Row(
                (
                    row["month"],
                    f"task {money(row['task_cost'])}",
                    f"judges {money(row['judge_cost'])}",
                    f"{row['share']:.1%} of the bill" if "share" in row else "",
                ),
                "bad" if row.get("over") else "plain",
            )
            for row in self._months.to_dicts()
        ]
        unpriced = int(self._runs["unpriced_calls"].sum())
        step = "Spend less with a smoke tier, ws.race(...) or budget=."
        return Card(
            title=f"This month's evals are past {self._allowance}"
            if self.alarm
            else "Spend on evals",
            figure="No known cost"
            if unpriced and not self.total
            else f"{money(self.total)} in all",
            tone="bad" if self.alarm else "plain",
            sections=[first_rows("By month", rows, 12)],
            notes=[f"Not counted: {count(unpriced, 'call')} with no known price."] * bool(unpriced),
            next_steps=[step] * self.alarm,
        )


def spend_of(
    runs: pl.DataFrame, month: str, bill: float | None, share: float, frames: FrameKind
) -> Spend:
    if bill is not None and not (isinstance(bill, Real) and bill > 0):
        raise InputError(f"bill={bill!r} must be the dollars that production costs a month.")
    if not (isinstance(share, Real) and 0 < share <= 1):
        raise InputError(f"share={share!r} must be above 0 and at most 1, such as 0.05.")
    months = (
        runs.group_by(month=pl.col("created_at").dt.strftime("%Y-%m"))
        .agg(pl.sum("task_calls", "task_cost", "judge_calls", "judge_cost"))
        .with_columns(cost=pl.col("task_cost") + pl.col("judge_cost"))
        .sort("month", descending=True)
    )
    if bill:
        months = months.with_columns(
            share=pl.col("cost") / bill, over=pl.col("cost") > share * bill
        )
    return Spend(
        total=float(months["cost"].sum()),
        alarm=bool(bill and months.filter(month=month)["over"].any()),
        _runs=runs,
        _months=months,
        _allowance=f"{share * 100:g}% of the {money(bill or 0)} bill",
        _frames=frames,
    )
