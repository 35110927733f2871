"""The change by check and by slice, so that a rising total hides no falling part."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from nbeval.analysis.case_changes import DROPPED, REGRESSED, CaseChanges
from nbeval.analysis.measures import Measure, checks_that_differ, measure
from nbeval.analysis.pairing import Pairing
from nbeval.records.errors import InputError, suggest
from nbeval.stats.bootstrap import z_score
from nbeval.stats.groups import GroupChanges, group_changes, holm

# A row of `Comparison.checks` or `Comparison.slices`.
Part: TypeAlias = dict[str, Any]

_FIGURES = dict.fromkeys(["baseline", "candidate", "delta", "low", "high"], pl.Float64)
_FINDING = {"cases": pl.Int64, **_FIGURES, "status": pl.String, "beyond_noise": pl.Boolean}
CHECK_COLUMNS = {
    "check": pl.String,
    **_FINDING,
    "pass_rate": pl.Boolean,
    "in_score": pl.Boolean,
    "component": pl.String,
}
SLICE_COLUMNS = {
    "tag": pl.String,
    "value": pl.String,
    **_FINDING,
    "regressed": pl.Int64,
    "dropped": pl.Int64,
}

_MAX_SLICES_A_TAG = 40
_FREE_TEXT = {"input", "notes", "note", "comment", "comments", "description"}


def check_changes(pairing: Pairing, main: Measure, level: float) -> list[Part]:
    parts = []
    for name in _shared_checks(pairing):
        found = measure(pairing, name, None, known=main)
        old, new = (run.scores for run in found.runs)
        if (both := (old.counts > 0) & (new.counts > 0)).any():
            changes = group_changes(old.only(both), new.only(both), found.scale)
            rate, record = found.scale.pass_fail, pairing.sides[1].record
            role: Part = {
                "pass_rate": rate,
                "in_score": rate and not (record and name in record.apart),
            }
            role |= {"component": record.components.get(name) if record else None}
            parts.append({"check": name, **_part(changes, 0, level), **role})
    # A bare number, but for a judge's, has no known direction: it can move but not regress.
    rises = {p["check"]: p["pass_rate"] or pairing.sides[1].judge_of(p["check"]) for p in parts}
    signs = [main.sign if name == main.name else int(bool(rises[name])) for name in rises]
    return _with_statuses(parts, signs, level)


def moved_components(checks: list[Part]) -> list[Part]:
    """Each component's check that fell the most; only those beyond noise, if any is."""
    fallen = [check for check in checks if check["component"] and check["delta"] < 0]
    worst: dict[str, Part] = {}
    for check in [check for check in fallen if check["beyond_noise"]] or fallen[:1]:
        worst.setdefault(check["component"], check)
    return list(worst.values())


def slice_changes(cases: CaseChanges, by: str | Sequence[str] | None, level: float) -> list[Part]:
    parts = []
    status = cases.status[cases.scored]
    for tag in _tags(cases.pairing, by) if cases.scored.any() else ():
        members = tag.filter(cases.scored).to_frame("value").with_row_index("case")
        if isinstance(tag.dtype, pl.List):
            members = members.explode("value").unique(maintain_order=True)
        members = members.with_columns(pl.col("value").cast(pl.String)).drop_nulls()
        values = members["value"].unique().sort().to_list()
        is_everything = len(values) == 1 and members.height == status.size
        is_useful = not is_everything and len(values) <= min(_MAX_SLICES_A_TAG, members.height - 1)
        if not values or (by is None and not is_useful):
            continue
        member, group_of = members["case"].to_numpy(), members["value"].rank("dense").to_numpy() - 1
        changes = group_changes(
            cases.baseline, cases.candidate, cases.measure.scale, (member, group_of)
        )
        regressed, dropped = (
            np.bincount(group_of, status[member] == s) for s in (REGRESSED, DROPPED)
        )
        parts += [
            {"tag": tag.name, "value": value, **_part(changes, i, level)}
            | {"regressed": int(regressed[i]), "dropped": int(dropped[i])}
            for i, value in enumerate(values)
        ]
    return _with_statuses(parts, [cases.measure.sign] * len(parts), level)


def _shared_checks(pairing: Pairing) -> list[str]:
    old, new = pairing.sides
    differing = checks_that_differ(pairing.sides)
    graded = [name for name in old.check_names if name in new.check_names and name not in differing]
    return graded + _check_columns(pairing)


def _check_columns(pairing: Pairing) -> list[str]:
    """In a table, a true-or-false column is a check unless it always goes with the case."""
    old, new = pairing.sides
    names = [
        name
        for name in old.own_columns
        if old.table[name].dtype == new.table.schema.get(name) == pl.Boolean
        and old.table[name].count()
        and new.table[name].count()
    ]
    if not names:
        return []
    both = pl.concat([side.table.select("case_id", *names) for side in (old, new)])
    distinct = (both.select("case_id", name).drop_nulls().unique() for name in names)
    return [own.columns[1] for own in distinct if own["case_id"].is_duplicated().any()]


def _tags(pairing: Pairing, by: str | Sequence[str] | None) -> list[pl.Series]:
    facts = pairing.facts
    if by is None:
        skipped = {*_FREE_TEXT, *_check_columns(pairing)}
        return [tag for tag in facts if tag.name.lower() not in skipped and _is_label(tag)]
    names = [by] if isinstance(by, str) else list(by)
    for name in names:
        if name not in facts.columns or isinstance(facts[name].dtype, pl.Struct):
            raise InputError(
                f"by={name!r} is not a tag: a column with one value for each case. "
                + suggest(name, (c for c in facts.columns if c != "input"))
            )
    return [facts[name] for name in dict.fromkeys(names)]


def _is_label(tag: pl.Series) -> bool:
    """Numbers are left to `by=`: one may be a result, and slicing by a result finds false drops."""
    kind = tag.dtype.inner if isinstance(tag.dtype, pl.List) else tag.dtype
    return kind in (pl.String, pl.Boolean, pl.Categorical, pl.Enum)


def _part(changes: GroupChanges, index: int, level: float) -> Part:
    delta = float(changes.delta[index])
    margin = z_score(level) * float(changes.standard_error[index])
    return {
        "cases": int(changes.cases[index]),
        "baseline": float(changes.baseline[index]),
        "candidate": float(changes.candidate[index]),
        "delta": delta,
        "low": delta - margin,
        "high": delta + margin,
        "p": float(changes.p[index]),
    }


def _with_statuses(parts: list[Part], signs: list[int], level: float) -> list[Part]:
    """The parts with a status that allows for how many there are, worst first."""
    clear = holm(np.array([part.pop("p") for part in parts]), 1 - level)
    for part, sign, is_clear in zip(parts, signs, clear.tolist(), strict=True):
        gain = part["delta"] * (sign or 1)
        words = ("regressed", "fixed") if is_clear and sign else ("dropped", "rose")
        part |= {"status": words[gain > 0] if gain else "same", "beyond_noise": is_clear}
    order = ["regressed", "dropped", "same", "rose", "fixed"]
    ranks = [
        (order.index(part["status"]), part["delta"] * (sign or 1))
        for part, sign in zip(parts, signs, strict=True)
    ]
    return [parts[place] for place in sorted(range(len(parts)), key=ranks.__getitem__)]
