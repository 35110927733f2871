"""What is recorded about each run."""

from dataclasses import asdict, replace
from datetime import UTC

import orjson

from nbeval.records.run import SIDE_KINDS, RunRecord, record_from
from nbeval.records.values import to_json
from nbeval.store.database import Connection
from nbeval.store.rows import Row, append, next_number, select

_JSON_FIELDS = (
    *("params", "task", "checks", "apart", "components"),
    *("tags_read", "judges", "race", "extras"),
)


def add_run(connection: Connection, record: RunRecord) -> RunRecord:
    record = replace(record, run_id=next_number(connection, "runs", "run_id"))
    row = asdict(record) | {"created_at": record.created_at.replace(tzinfo=None)}
    append(connection, "runs", row | {name: to_json(row[name]) for name in _JSON_FIELDS})
    return record


def update_fingerprints(connection: Connection, record: RunRecord) -> None:
    values = [to_json(record.task), to_json(record.checks), record.run_id]
    connection.execute("UPDATE runs SET task = ?, checks = ? WHERE run_id = ?", values)


def find_runs(connection: Connection, **equal: object) -> list[RunRecord]:
    """Oldest first."""
    return [_to_record(row) for row in select(connection, "runs", "run_id", **equal)]


def run_names(connection: Connection) -> list[str]:
    query = f"SELECT name FROM runs WHERE kind NOT IN {SIDE_KINDS} GROUP BY 1 ORDER BY -max(run_id)"
    return [name for (name,) in connection.execute(query).fetchall()]


def _to_record(row: Row) -> RunRecord:
    row |= {name: orjson.loads(row[name]) for name in _JSON_FIELDS}
    return record_from(row | {"created_at": row["created_at"].replace(tzinfo=UTC)})
