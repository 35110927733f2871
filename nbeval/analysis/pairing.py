"""Which cases can be compared across runs: the same id, input and answer key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from nbeval.analysis.trials import Trials, case_columns
from nbeval.formats.ids import id_column
from nbeval.formats.numbers import refuse_first
from nbeval.formats.trials import comparable_inputs, refuse_repeats
from nbeval.records.errors import InputError, count, listed, suggest
from nbeval.records.frames import stretches_of
from nbeval.stats.scores import Ints, Mask


@dataclass(frozen=True)
class Pairing:
    sides: Sequence[Trials]
    ids: pl.Series  # The shared cases, sorted. A case's position here is its code.
    codes: Sequence[Ints]  # For each side, each row's code, or -1 if its case is left out.
    # The ids under "added", "removed", "input changed" and "answer key changed".
    left_out: dict[str, list[str]]
    # Where each of `ids` is a group of cases: a row for each of those, with its group's `code`.
    members: pl.DataFrame | None = None

    def codes_of(self, ids: pl.Series) -> Ints:
        if self.members is None:
            return _codes(ids, self.ids)
        return np.append(self.members["code"], -1)[_codes(ids, self.members["case_id"])]

    @cached_property
    def facts(self) -> pl.DataFrame:
        """Each shared case's input and tags; where the runs disagree, the last one's."""
        if self.members is not None:
            steady = case_columns(self.members.drop("case_id").rename({"code": "case_id"}))
            return pl.DataFrame() if steady is None else steady.sort("case_id").drop("case_id")
        columns: dict[str, pl.Series] = {}
        # Runs of one golden set share their table.
        known = {id(side.cases): side.cases for side in self.sides if side.cases is not None}
        for cases in known.values():
            own = _for_ids(cases.drop("key", strict=False), self.ids)
            columns |= {c.name: c for c in own if c.count()}
        return pl.DataFrame(list(columns.values()))


def pair(sides: Sequence[Trials], case: str = "case_id") -> Pairing:
    if case == "case_id" or not any(side.run for side in sides):
        return _paired(sides)
    if not all(side.run for side in sides):
        raise InputError("With case=, pass only runs or only tables.")
    # Runs are held to the same inputs and answer keys first, and only then grouped.
    single = _paired(sides)
    tag = single.facts.get_column(case, default=None)
    if tag is None or tag.null_count() or tag.dtype.is_nested():
        advice = suggest(
            case, (c.name for c in single.facts if not c.null_count() and c.name != case)
        )
        raise InputError(f"case={case!r} must be a tag with one value for every case. {advice}")
    ids, (group_of,) = _factorized([tag])
    members = pl.DataFrame([single.ids, pl.Series("code", group_of)]).hstack(
        [c for c in single.facts if c.name not in (case, "code", "input")]
    )
    codes = [np.append(group_of, -1)[own] for own in single.codes]
    return Pairing(single.sides, ids, codes, single.left_out, members)


def _paired(sides: Sequence[Trials]) -> Pairing:
    kinds = {side.table["case_id"].dtype for side in sides}
    if len(kinds) > 1 or not all(kind == pl.String or kind.is_integer() for kind in kinds):
        sides = [_with_text_ids(side) for side in sides]
    ids, codes = _case_codes(sides)
    for side, own in zip(sides, codes, strict=True):
        if side.run is None and "trial" in side.table.columns:
            _refuse_repeats(side, own)
    present = np.array([np.bincount(own, minlength=len(ids)) > 0 for own in codes])
    shared: Mask = np.logical_and.reduce(present)
    reasons = {"added": present.any(axis=0) & ~present[0], "removed": ~shared & present[0]}
    first, *others = [set(side.record.tags_read if side.record else ()) for side in sides]
    keys = ["key", *first.intersection(*others)]
    for columns, reason in ((["input"], "input changed"), (keys, "answer key changed")):
        reasons[reason] = shared & np.any([_differs(sides, ids, c) for c in columns], axis=0)
        shared = shared & ~reasons[reason]
    left_out = {
        reason: ids.filter(mask).cast(pl.String).to_list()
        for reason, mask in reasons.items()
        if mask.any()
    }
    if not shared.any():
        raise _nothing_shared(sides, left_out)
    if not shared.all():
        renumbered = np.where(shared, np.cumsum(shared) - 1, -1)
        ids, codes = ids.filter(shared), [renumbered[own] for own in codes]
    return Pairing(sides, ids, codes, left_out)


def left_out_notes(left_out: dict[str, list[str]]) -> list[str]:
    return [
        f"Left out, {reason}: {listed(ids, 8)}."
        + (" ws.regrade brings them back." if reason == "answer key changed" else "")
        for reason, ids in left_out.items()
    ]


def _with_text_ids(side: Trials) -> Trials:
    ids = id_column(side.table["case_id"])
    refuse_first(ids, ids.is_null(), side.origin, "is empty. Fill it in, or drop the row")
    return replace(side, table=side.table.with_columns(ids))


def _case_codes(sides: Sequence[Trials]) -> tuple[pl.Series, list[Ints]]:
    """Every id that any side knows, sorted, and each row's position among them."""
    listed_ids = [s.positions[0] if s.positions else s.table["case_id"] for s in sides]
    first = listed_ids[0]
    codes: list[Ints]
    if all(side.positions for side in sides) and all(map(first.equals, listed_ids)):
        order = first.arg_sort()  # Runs of one golden set need no lookup.
        places = np.empty(len(first), np.intp)
        places[order.to_numpy()] = np.arange(len(first))
        ids, codes = first.gather(order), [places] * len(sides)
    else:
        ids, codes = _factorized(listed_ids)
    return ids, [
        own.take(side.positions[1].to_numpy()) if side.positions else own
        for side, own in zip(sides, codes, strict=True)
    ]


def _factorized(columns: list[pl.Series]) -> tuple[pl.Series, list[Ints]]:
    """The distinct ids, sorted, and each row's position among them."""
    firsts, lengths = stretches_of(pl.concat(columns).alias("case_id"))
    ids = firsts.unique().sort()
    codes = np.repeat(_codes(firsts, ids), lengths.to_numpy())
    return ids, np.split(codes, np.cumsum([len(c) for c in columns[:-1]], dtype=int))


def _codes(values: pl.Series, ids: pl.Series) -> Ints:
    positions = ids.to_frame("id").with_row_index("code")
    found = values.to_frame("id").join(positions, on="id", how="left", maintain_order="left")
    return found["code"].cast(pl.Int64).fill_null(-1).to_numpy()


def _refuse_repeats(side: Trials, codes: Ints) -> None:
    numbers = side.table["trial"]
    if numbers.dtype.is_integer() and not numbers.null_count():
        keys = np.sort(codes * 2**32 + numbers.to_numpy().astype(np.int64, copy=False))
        if (keys[1:] != keys[:-1]).all():
            return
    refuse_repeats(side.table["case_id"], numbers, side.origin)


def _for_ids(cases: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    return (
        ids.to_frame().join(cases, on="case_id", how="left", maintain_order="left").drop("case_id")
    )


def _differs(sides: Sequence[Trials], ids: pl.Series, column: str) -> Mask:
    """Where two runs that both know a case's `column` disagree on it."""
    known = [s.cases for s in sides if s.cases is not None and column in s.cases.columns]
    differs = np.zeros(len(ids), bool)
    if len(known) < 2 or all(cases is known[0] for cases in known):
        return differs
    first, *others = (_for_ids(cases.select("case_id", column), ids)[column] for cases in known)
    for other in others:
        if first.dtype != other.dtype or (first != other).any():
            differs |= (
                (comparable_inputs(first) != comparable_inputs(other)).fill_null(False).to_numpy()
            )
    return differs


def _nothing_shared(sides: Sequence[Trials], left_out: dict[str, list[str]]) -> InputError:
    causes = "; ".join(
        f"{count(len(ids), 'case')} {why} ({listed(ids, 3)})" for why, ids in left_out.items()
    )
    advice = "Run both on the same golden set."
    if "answer key changed" in left_out:
        advice = "Grade both by the same answer keys: ws.regrade(run, golden=golden)."
    elif "input changed" in left_out and any(side.golden is None for side in sides):
        advice = "If `input` holds the whole prompt and not the case, drop or rename that column."
    return InputError(f"{listed(s.name for s in sides)} have no case in common: {causes}. {advice}")
