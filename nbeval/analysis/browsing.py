"""The cases of one run or two, to be filtered and read a few at a time."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nbeval.analysis.case_changes import case_score
from nbeval.analysis.measures import Measure
from nbeval.analysis.pairing import Pairing
from nbeval.analysis.trial_views import case_view, trial_view
from nbeval.analysis.trials import UNFINISHED, Trials
from nbeval.records.frames import Frame, to_frame
from nbeval.stats.scores import Floats, Ints
from nbeval.views.browsable import Filters, View

MAX_TRIALS = 30  # Of one case in one run; the worst and the best are among them.
_MAX_TAG_VALUES = 40


class Browser:
    def __init__(
        self, pairing: Pairing, measure: Measure | None, table: pl.DataFrame, order: Ints
    ) -> None:
        """`table` has a row with a `status` for each case of `order`, worst first."""
        self._pairing, self._measure, self._table, self._order = pairing, measure, table, order
        self.names = [side.name for side in pairing.sides]

    def options(self) -> View:
        """What can be filtered by."""
        statuses = self._table.group_by("status", maintain_order=True).len().rows()
        checks = sorted({name for side in self._pairing.sides for name in side.check_names})
        tags = {
            name: values.drop_nulls().unique().sort().to_list()
            for name, values in self._labels.items()
        }
        return {"names": self.names, "statuses": statuses, "checks": checks, "tags": tags}

    def matching(self, filters: Filters) -> Ints:
        """The places, in worst-first order, of the cases that pass every filter."""
        keep = np.ones(len(self._pairing.ids), bool)
        if filters.check:
            keep &= self._failing.get(filters.check, False)
        if filters.tag:
            keep &= self._tagged(*filters.tag)
        if filters.search.strip():
            keep &= self._holding(filters.search.strip().lower())
        keep = keep[self._order]
        if filters.status:
            keep &= (self._table["status"] == filters.status).to_numpy()
        return np.flatnonzero(keep)

    def place_of(self, case_id: object) -> int | None:
        found = (self._table["case_id"].cast(pl.String) == str(case_id)).arg_true()
        return found[0] if len(found) else None

    def table(self, places: Ints) -> Frame:
        return to_frame(self._table[places], self._pairing.sides[0].frames)

    def _summaries(self, places: Ints) -> list[View]:
        """What the list of cases shows of each."""
        table = self._table[places]
        return [
            {
                "id": str(case_id),
                "status": status,
                "move": self._move(code),
                "marks": self._marks(code),
            }
            for case_id, status, code in zip(
                table["case_id"], table["status"], self._order[places], strict=True
            )
        ]

    def facets(self, places: Ints) -> list[View]:
        """What a page with no Python needs to filter these cases by check and tag."""
        facts = self._pairing.facts
        return [
            {
                "failing": [name for name, cases in self._failing.items() if cases[code]],
                "labels": {
                    name: _as_texts(facts[name].slice(code, 1)).to_list() for name in self._labels
                },
            }
            for code in self._order[places].tolist()
        ]

    def details(self, places: Ints) -> list[View]:
        """Each case with its input, its answer key and the trials of every run."""
        codes = self._order[places].tolist()
        runs = [self._trials(side, codes) for side in range(len(self.names))]
        facts, keys = self._pairing.facts, self._keys(codes)
        return [
            row
            | case_view(facts.row(code, named=True) if facts.width else {}, keys[index])
            | {"runs": [own[index] for own in runs], "open": self._telling_pair(code)}
            for index, (row, code) in enumerate(zip(self._summaries(places), codes, strict=True))
        ]

    def grid(self, places: Ints) -> list[View]:
        """A row for each trial of each case, for the chart."""
        return [
            {"case": row["id"], "run": name, "trial": number, **mark}
            for row in self._summaries(places)
            for name, marks in zip(self.names, row["marks"], strict=True)
            for number, mark in enumerate(marks)
        ]

    @cached_property
    def _by_case(self) -> list[tuple[Ints, Ints]]:
        """For each run, its rows sorted by case, and where each case's begin."""
        every = np.arange(len(self._pairing.ids) + 1)
        orders = [np.argsort(codes, kind="stable") for codes in self._pairing.codes]
        return [
            (o, np.searchsorted(c[o], every))
            for o, c in zip(orders, self._pairing.codes, strict=True)
        ]

    @cached_property
    def _values(self) -> list[Floats]:
        """Each row's score, or NaN."""
        found = [np.full(codes.size, np.nan) for codes in self._pairing.codes]
        for values, run in zip(found, self._measure.runs if self._measure else (), strict=False):
            values[slice(None) if run.rows is None else run.rows] = run.values
        return found

    @cached_property
    def _numbers(self) -> list[Floats]:
        """Each row's trial number: NaN for one not yet made, and zero in a table without them."""
        columns = [side.table.get_column("trial", default=None) for side in self._pairing.sides]
        return [
            np.zeros(codes.size)
            if c is None or not c.dtype.is_numeric()
            else c.cast(pl.Float64).to_numpy()
            for c, codes in zip(columns, self._pairing.codes, strict=True)
        ]

    def _rows_of(self, side: int, code: int) -> Ints:
        return self._trials_of(side, code)[0]

    def _trials_of(self, side: int, code: int) -> tuple[Ints, Floats]:
        """The row and the number of each trial that is shown of a case, in order."""
        order, starts = self._by_case[side]
        rows = order[starts[code] : starts[code + 1]]
        numbers = self._numbers[side][rows]
        if (early := self._early[side]) is not None:  # A tallied row stands for several trials.
            owners, bits = np.nonzero(early[rows, None] >> np.arange(62) & 1)
            is_late = early[rows] == 0
            rows = np.append(rows[owners], rows[is_late])
            numbers = np.append(bits, numbers[is_late])
        shown = np.arange(rows.size)
        if rows.size > MAX_TRIALS:
            ranked = np.lexsort((numbers, self._values[side][rows]))
            shown = ranked[np.linspace(0, rows.size - 1, MAX_TRIALS).round().astype(int)]
        shown = shown[np.argsort(numbers[shown], kind="stable")]
        return rows[shown], numbers[shown]

    @cached_property
    def _early(self) -> list[Ints | None]:
        sides = self._pairing.sides
        return [
            None if s.repeats is None else s.table["early"].fill_null(0).to_numpy() for s in sides
        ]

    def _marks(self, code: int) -> list[list[View]]:
        return [
            [self._mark(side, row) for row in self._rows_of(side, code)]
            for side in range(len(self.names))
        ]

    def _mark(self, side: int, row: int) -> View:
        value, measure = float(self._values[side][row]), self._measure
        if measure is None or value != value:
            return {"mark": "error" if self._pairing.sides[side].has_error[row] else "unscored"}
        worst, best = measure.worst_and_best
        level = (value - worst) / ((best - worst) or 1)
        if measure.scale.pass_fail:
            return {"mark": "pass" if level else "fail"}
        return {"mark": "score", "level": round(level, 2), "value": measure.unit.value(value)}

    def _move(self, code: int) -> str:
        measure = self._measure
        return (
            " → ".join(case_score(run.scores, code, measure) for run in measure.runs)
            if measure
            else ""
        )

    def _telling_pair(self, code: int) -> list[int]:
        """The trials to open on: a good one against a bad one, the way that the case moved."""
        sign = self._measure.sign if self._measure else 1
        sides = (0, len(self.names) - 1)
        old, new = (sign * self._values[s][self._rows_of(s, code)] for s in sides)
        means = [-np.inf if np.isnan(own).all() else np.nanmean(own) for own in (old, new)]
        lowest = [_worst_trial(own, np.fmax.reduce([*old, *new])) for own in (old, new)]
        highest = [int(np.argmax(np.nan_to_num(own, nan=-np.inf))) for own in (old, new)]
        pair = [lowest[0], highest[1]] if means[1] > means[0] else [highest[0], lowest[1]]
        return [0, min(1, old.size - 1)] if sides[0] == sides[1] and pair[0] == pair[1] else pair

    def _trials(self, index: int, codes: Sequence[int]) -> list[list[View]]:
        side = self._pairing.sides[index]
        rows, numbers = zip(*(self._trials_of(index, code) for code in codes), strict=True)
        table = side.table[np.concatenate(rows)]
        if side.repeats is not None:
            table = table.with_columns(
                trial=pl.Series(np.concatenate(numbers)).fill_nan(None).cast(int)
            )
        found = iter(_with_texts(side, table))
        return [[trial_view(*next(found)) | self._mark(index, row) for row in own] for own in rows]

    def _keys(self, codes: Sequence[int]) -> list[str | None]:
        golden = next(
            (s.golden for s in reversed(self._pairing.sides) if s.golden is not None), None
        )
        if golden is None or self._pairing.members is not None:
            return [None] * len(codes)
        ids = self._pairing.ids.gather(list(codes))
        keys = dict(
            golden.filter(pl.col("case_id").is_in(ids.implode())).select("case_id", "key").rows()
        )
        return [keys.get(case_id) for case_id in ids]

    @cached_property
    def _labels(self) -> dict[str, pl.Series]:
        """The tags with few enough values to pick from."""
        tags = (
            tag
            for tag in self._pairing.facts
            if tag.name != "input" and not isinstance(tag.dtype, pl.Struct)
        )
        texts = {tag.name: _as_texts(tag) for tag in tags if not tag.dtype.is_float()}
        return {
            name: values
            for name, values in texts.items()
            if values.n_unique() <= _MAX_TAG_VALUES
            and max(values.str.len_chars().drop_nulls().unique(), default=99) < 80
        }

    @cached_property
    def _failing(self) -> dict[str, Any]:
        """For each check, the cases in which it failed or crashed at least once."""
        found: dict[str, Any] = {}
        for side in self._pairing.sides:
            failed = side.grades_where(pl.col("status").is_in(["fail", "error"]))
            for (name,), own in failed.group_by("check"):
                found[name] = found.get(name, False) | self._mask(own["case_id"])
        return found

    def _tagged(self, name: str, value: str) -> Any:
        tag = self._pairing.facts.get_column(name, default=None)
        if tag is None:
            return False
        if isinstance(tag.dtype, pl.List):
            return tag.cast(pl.List(pl.String)).list.contains(value).fill_null(False).to_numpy()
        return tag.cast(pl.String).eq_missing(value).to_numpy()

    def _holding(self, text: str) -> Any:
        def holds(column: pl.Series) -> pl.Series:
            return (
                column.cast(pl.String)
                .str.to_lowercase()
                .str.contains(text, literal=True)
                .fill_null(False)
            )

        own = [self._pairing.ids, *(tag for tag in self._pairing.facts if tag.dtype == pl.String)]
        found = np.any([holds(column).to_numpy() for column in own], axis=0)
        for side in self._pairing.sides:
            if side.run:
                found |= self._mask(side.run._source.search(text))
            for name in {"output", "error"} & set(side.table.columns) if not side.run else ():
                if side.table[name].dtype == pl.String:
                    found |= self._mask(side.table["case_id"].filter(holds(side.table[name])))
        return found

    def _mask(self, ids: pl.Series) -> Any:
        mask = np.zeros(len(self._pairing.ids) + 1, bool)
        mask[self._pairing.codes_of(ids.unique())] = True
        return mask[:-1]  # The last entry took the cases that were left out.


def _worst_trial(values: Floats, best: float) -> int:
    """An error counts as the worst only where there is no poor output to show."""
    return int(np.nanargmin(values) if (values < best).any() else np.argmax(np.isnan(values)))


def _as_texts(tag: pl.Series) -> pl.Series:
    return (tag.explode() if isinstance(tag.dtype, pl.List) else tag).cast(pl.String)


def _with_texts(side: Trials, trials: pl.DataFrame) -> list[tuple[View, list[View]]]:
    """Each trial with its output and its grades, which a stored run reads only now."""
    if side.run is None:
        return [(row, []) for row in trials.to_dicts()]
    stored = side.run._source.of_cases(trials["case_id"].unique().to_list())
    by_key = {(row["case_id"], row["trial"]): row for row in stored.trials.to_dicts()}
    graded: dict[object, list[View]] = {}
    for grade in stored.grades.to_dicts():
        graded.setdefault((grade["case_id"], grade["trial"]), []).append(grade)
    keys = trials.select("case_id", "trial").rows()
    return [(by_key.get(key, {"error": UNFINISHED}), graded.get(key, [])) for key in keys]


def run_browser(pairing: Pairing, measure: Measure | None) -> Browser:
    """One run's cases: those that never pass first, then the flaky ones."""
    (side,), (codes,), n = pairing.sides, pairing.codes, len(pairing.ids)
    errors = np.bincount(codes[side.has_error], minlength=n)
    means, names = np.full(n, np.nan), ["errored", "unscored"]
    kinds, sign = [errors > 0], 1
    if measure:
        scores, sign = measure.runs[0].scores, measure.sign
        means, varies = scores.means, scores.highest > scores.lowest
        names = ["varied", "errored", "steady", "unscored"]
        kinds = [varies, errors > 0, scores.counts > 0]
        if measure.scale.pass_fail:
            names = ["failing", "flaky", "errored", "passing", "unscored"]
            kinds = [means == measure.worst_and_best[0], *kinds]
    status = np.select(kinds, list(range(len(kinds))), len(kinds))
    is_rate = measure is None or measure.scale.pass_fail
    order = np.lexsort((sign * means, status) if is_rate else (sign * means,))
    own = pl.DataFrame(
        {
            "case_id": pairing.ids,
            "score": means,
            "status": pl.Series(names).gather(status),
            "errors": errors,
        },
        nan_to_null=True,
    )
    table = own.hstack([tag for tag in pairing.facts if tag.name not in own.columns])
    return Browser(pairing, measure, table[order], order)
