"""Reading trials and their grades: whole, lean, or tallied.

A case's position is several times quicker to read, sort and group by than its id.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from nbeval.records.grade import GRADE_SCHEMA, TRIAL_KEYS
from nbeval.records.run import EXTRA_TYPES, TRIAL_SCHEMA, RunRecord, RunTables
from nbeval.store.cases import read_case_ids
from nbeval.store.database import Connection
from nbeval.store.rows import fetch
from nbeval.store.trial_writes import OUTCOME

_PLACE = ["case_position", "trial"]
_GRADED = ("check", "status", "score")
_MAX_OUTCOMES, _SAMPLE = 300, 5000


@dataclass(frozen=True)
class RunReader:
    connection: Connection
    record: RunRecord

    def case_ids(self) -> pl.Series:
        return read_case_ids(self.connection, self.record)

    def whole(self, case_ids: Sequence[str] = ()) -> RunTables:
        """In golden-set order; with `case_ids`, only those cases' rows."""
        where = f"case_id IN ({', '.join('?' * len(case_ids))})" if case_ids else "true"
        trials, grades = (
            _sorted(self._rows(table, ["case_position", *names], where, *case_ids))
            for table, names in (
                ("trials", [*TRIAL_SCHEMA, *self._extras]),
                ("grades", list(GRADE_SCHEMA)),
            )
        )
        return RunTables(self._unpacked(trials), grades)

    def lean(self, ids: pl.Series) -> RunTables:
        """Without the texts, in any order. `ids` are the run's cases."""
        left_out = {*TRIAL_KEYS, "output", "details", *([] if self.record.judges else ["judged"])}
        names = [name for name in TRIAL_SCHEMA if name not in left_out]
        filled = self._filled(names)  # Even an empty column takes time to hand over.
        trials = self._rows("trials", [*_PLACE, *filled, *self._extras])
        empty = {name: pl.lit(None, TRIAL_SCHEMA[name]) for name in names if name not in filled}
        grades = self._rows("grades", [*_PLACE, *_GRADED])
        return RunTables(
            self._unpacked(_named(trials, ids).with_columns(**empty)),
            _named(grades, ids),
            positions=(ids, trials["case_position"]),
        )

    def tallied(self, ids: pl.Series) -> RunTables | None:
        """As `RunSource.tallies` gives them, or None if hardly any two trials are alike."""
        if self._rows("trials", ["outcome"], f"true LIMIT {_SAMPLE}").n_unique() > _MAX_OUTCOMES:
            return None
        early = "bit_or(CASE WHEN trial BETWEEN 0 AND 61 THEN 1::BIGINT << trial ELSE 0 END)"
        sums = ["min(trial) AS trial", "count(*) AS repeats", f"{early} AS early"]
        tallies = self._rows("trials", ["case_position", "outcome", *sums], "true GROUP BY ALL")
        # Early trials are stored together, so DuckDB can skip the rest to fetch one of each kind.
        first = pl.col("case_position").get(pl.col("trial").arg_min()), pl.min("trial")
        examples = tallies.group_by("outcome").agg(first)
        if not 0 < examples.height <= _MAX_OUTCOMES:
            return None
        cases = ", ".join(map(str, examples["case_position"].unique()))
        where = f"case_position IN ({cases}) AND trial <= {max(examples['trial']):d}"
        trials, grades = (
            examples.join(self._rows(table, [*_PLACE, *names], where), _PLACE).drop(_PLACE)
            for table, names in (("trials", OUTCOME), ("grades", _GRADED))
        )
        trials = tallies.join(trials, "outcome")
        return RunTables(_named(trials, ids), grades, positions=(ids, trials["case_position"]))

    def waiting(self) -> pl.DataFrame:
        """The trials that still lack their call or their grades."""
        return _sorted(self._rows("trials", ["case_position", *TRIAL_SCHEMA], "pending NOT NULL"))

    def search(self, text: str) -> pl.Series:
        holds = "(contains(lower(output), $1) OR contains(lower(error), $1))"
        return self._rows("trials", ["DISTINCT case_id"], holds, text).to_series()

    def _filled(self, names: Sequence[str]) -> list[str]:
        """Those of the trials' columns that hold anything, which DuckDB tells without a scan."""
        own = f"FROM trials WHERE run_id = {self.record.run_id:d}"
        probes = (f"(SELECT '{name}' {own} AND {name} IS NOT NULL LIMIT 1)" for name in names)
        found = self.connection.execute(" UNION ALL ".join(probes)).fetchall()
        return [name for name in names if (name,) in found]

    @property
    def _extras(self) -> list[str]:
        return ["extras"] if self.record.extras else []

    def _unpacked(self, trials: pl.DataFrame) -> pl.DataFrame:
        if not self.record.extras:
            return trials
        kind = pl.Struct({name: EXTRA_TYPES[kind] for name, kind in self.record.extras.items()})
        return trials.drop("extras").hstack(trials["extras"].str.json_decode(kind).struct.unnest())

    def _rows(
        self, table: str, names: Sequence[str], where: str = "true", *params: object
    ) -> pl.DataFrame:
        columns = ", ".join('"check"' if name == "check" else name for name in names)
        query = f"SELECT {columns} FROM {table} WHERE run_id = {self.record.run_id:d} AND {where}"
        return fetch(self.connection, query, *params)


def _sorted(rows: pl.DataFrame) -> pl.DataFrame:
    order = rows.select(pl.arg_sort_by(_PLACE, maintain_order=True)).to_series()
    rows = rows.drop("case_position")
    return rows if order.is_sorted() else rows[order]


def _named(rows: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    return rows.drop("case_position").insert_column(0, ids.gather(rows["case_position"]))
