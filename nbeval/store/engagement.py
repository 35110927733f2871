"""Published outputs and their numbers. A snapshot is only ever added."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from nbeval.records.run import SIDE_KINDS
from nbeval.store.database import Connection, Database
from nbeval.store.rows import fetch, insert, lent

POST = ["run_id", "case_id", "trial"]

# Equal outputs of a case are one post, known by the first trial that gave it.
_OUTPUTS = f"""
SELECT run_id, case_id, trial, name,
    first(run_id) OVER same AS first_run, first(trial) OVER same AS first_trial
FROM trials JOIN runs USING (run_id)
WHERE kind NOT IN {SIDE_KINDS} AND case_id IN (SELECT case_id FROM wanted)
    AND (output IS NOT NULL OR error IS NULL)
WINDOW same AS (
    PARTITION BY case_id, coalesce(md5(output), run_id || ' ' || trial) ORDER BY run_id, trial
)
"""


@dataclass(frozen=True)
class Published:
    posts: pl.DataFrame  # A row for each time that an output was noted as published.
    snapshots: pl.DataFrame  # A row for each metric or tag of each snapshot.


class EngagementStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> Published:
        with self._database.reading() as connection:
            return _read(connection)

    def outputs(self, case_ids: pl.Series) -> pl.DataFrame:
        """Every trial of these cases, with its run's `name`, its `first_run` and `first_trial`."""
        wanted = case_ids.drop_nulls().unique().to_frame("case_id")
        with self._database.reading() as connection, lent(connection, "wanted", wanted):
            return fetch(connection, _OUTPUTS)

    def add(self, choose: Callable[[Published], Published]) -> Published:
        """Store what `choose` finds to be new, with no other writer in between."""
        with self._database.writing() as connection:
            fresh = choose(_read(connection))
            insert(connection, "posts", fresh.posts)
            insert(connection, "engagement", fresh.snapshots)
        return fresh


def _read(connection: Connection) -> Published:
    return Published(*(fetch(connection, f"FROM {table}") for table in ("posts", "engagement")))
