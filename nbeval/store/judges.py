"""Judges' versions, their calibrations and freezes, and how disagreements were settled."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from nbeval.records.run import Standing, Trust
from nbeval.store.database import Database
from nbeval.store.rows import Row, append, next_number, now, select


class JudgeStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def versions(self, **equal: str) -> list[Row]:
        return self._select("judges", "created_at", **equal)

    def calibrations(self, **equal: str) -> list[Row]:
        return self._select("calibrations", "calibration_id", **equal)

    def settlements(self, **equal: str) -> list[Row]:
        return self._select("settlements", "created_at", **equal)

    def trust(self, judge: str, version: str) -> Trust:
        own = self.calibrations(judge=judge, version=version)
        passes = [row for row in own if row["outcome"] == "passed"]
        failures = {row["run_id"] for row in own if row["outcome"] == "failed"}
        # A failure does not count once corrected labels have made it a pass.
        failures -= {row["run_id"] for row in passes}
        adjusted = orjson.loads(passes[-1]["thresholds"]) if passes else {}
        return Trust(standing_of(own), adjusted, len(failures))

    def add_version(self, row: Mapping[str, Any]) -> None:
        with self._database.writing() as connection:
            if not select(connection, "judges", "1", judge=row["judge"], version=row["version"]):
                append(connection, "judges", {**row, "created_at": now()})

    def update_fingerprint(self, judge: str, version: str, fingerprint: str) -> None:
        query = "UPDATE judges SET fingerprint = ? WHERE judge = ? AND version = ?"
        with self._database.writing() as connection:
            connection.execute(query, [fingerprint, judge, version])

    def add_calibration(self, row: Mapping[str, Any]) -> None:
        with self._database.writing() as connection:
            number = next_number(connection, "calibrations", "calibration_id")
            append(
                connection, "calibrations", {**row, "created_at": now(), "calibration_id": number}
            )

    def freeze(self, calibration_id: int) -> None:
        query = "UPDATE calibrations SET frozen_at = ? WHERE calibration_id = ?"
        with self._database.writing() as connection:
            connection.execute(query, [now(), calibration_id])

    def add_settlements(self, rows: Sequence[Mapping[str, Any]]) -> None:
        with self._database.writing() as connection:
            for row in rows:
                same = ("judge", "version", "labels", "id")
                where = " AND ".join(f"{name} = ?" for name in same)
                connection.execute(f"DELETE FROM settlements WHERE {where}", [row[n] for n in same])
                append(connection, "settlements", {**row, "created_at": now()})

    def _select(self, table: str, order: str, **equal: str) -> list[Row]:
        with self._database.reading() as connection:
            return select(connection, table, order, **equal)


def standing_of(calibrations: Sequence[Row]) -> Standing:
    """One version's standing. A calibration that could not tell changes nothing."""
    standing: Standing = "uncalibrated"
    for row in calibrations:
        if row["frozen_at"]:
            standing = "frozen"
        elif row["outcome"] == "failed" or (row["outcome"] == "passed" and standing != "frozen"):
            standing = row["outcome"]
    return standing
