"""Cases whose input or answer key is not what it was when they were last run."""

import polars as pl

from nbeval.records.case import GoldenSet
from nbeval.records.errors import listed


def edited_cases(golden: GoldenSet, history: pl.DataFrame) -> tuple[list[str], list[str]]:
    """The ids of those that had failed lately when they were edited, and of the others."""
    lately = pl.col("score").tail(5).min().over("case_id", "input", "key")
    last = history.with_columns(lately).unique("case_id", keep="last")
    both = golden._table.join(last, "case_id", suffix="_then", maintain_order="left")
    changed = both.filter(
        (pl.col("input") != pl.col("input_then")) | (pl.col("key") != pl.col("key_then"))
    )
    was_failing = (changed["score"] < 1).fill_null(False)
    ids = changed["case_id"]
    return ids.filter(was_failing).to_list(), ids.filter(~was_failing).to_list()


def failed_cases(history: pl.DataFrame) -> set[str]:
    """Those with a failure in any of their last five runs."""
    lately = history.group_by("case_id").agg(pl.col("score").tail(5).min())
    return set(lately.filter(pl.col("score") < 1)["case_id"])


def edit_notes(failing: list[str], others: list[str]) -> list[str]:
    loud = (
        f"EDITED AFTER FAILING: {listed(failing, 8)}. "
        "A test bent to fit the answer proves nothing; "
        "if the case was wrong, archive it and add the right one."
    )
    return [loud] * bool(failing) + [f"Edited: {listed(others, 8)}."] * bool(others)
