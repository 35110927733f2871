"""Upkeep that is written back to the user's own file: adding, archiving and holding out."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbeval.checks.suite import case_checks
from nbeval.formats import columns as names
from nbeval.formats.files import read_bytes, read_text
from nbeval.formats.ids import id_text
from nbeval.formats.sources import Source, read_sheet
from nbeval.formats.splicing import EDITABLE, Fields, edited
from nbeval.formats.writing import write_whole
from nbeval.golden.keys import asks_for_checks
from nbeval.golden.saving import rows_of
from nbeval.records.case import ARCHIVED, HELD_OUT, Case, GoldenSet
from nbeval.records.errors import InputError, count, listed, require_whole, suggest
from nbeval.records.values import to_json, to_text

_STRATA = ("failure_mode", "category", "topic", "bucket")


@dataclass(frozen=True)
class FileEditor:
    """Each edit starts from the file as it is now, and is read back before it replaces it."""

    path: Path | None
    columns: Mapping[str, Any]
    read: Callable[[Source, Any], tuple[Case, ...]]

    def add(self, golden: GoldenSet, source: Source, fields: Fields) -> GoldenSet:
        now = self._now(golden)
        given = [{}] if source is None else read_sheet(source, names.CASE_NAMES).rows
        rows = [
            {**row, **fields, "added": row.get("added", date.today().isoformat())} for row in given
        ]
        known = {_question(case): case.id for case in now if not case.is_archived}
        ids, fresh, raw = {case.id for case in now}, [], []
        for case, row in zip(self.read(rows, None), rows, strict=True):
            if twin := known.get(_question(case)):
                print(f"{golden.name}: that case is already there, as {twin!r}.")
            elif case.id in ids:
                raise InputError(
                    f"{golden.name} already has a case {case.id!r}. Give this one another id."
                )
            else:
                known[_question(case)] = case.id
                fresh.append(case)
                raw.append({name: value for name, value in row.items() if asks_for_checks(name)})
        if (bare := [c.id for c in fresh if not case_checks(c)]) and any(map(case_checks, now)):
            print(
                f"{golden.name}: {listed(bare)} still needs an answer key, or checks= in each run."
            )
        return self._written(golden, now, {}, fresh, raw)

    def archive(self, golden: GoldenSet, case_ids: Sequence[str], reason: str) -> GoldenSet:
        if not isinstance(reason, str) or not reason.strip():
            raise InputError("Say why it is archived, as in reason='The policy changed'.")
        now = self._now(golden)
        wanted = {
            id_text(one) for own in case_ids for one in (own if isinstance(own, list) else [own])
        }
        for missing in sorted(wanted - {case.id for case in now}):
            raise InputError(
                f"{golden.name} has no case {missing!r}. {suggest(missing, (c.id for c in now))}"
            )
        note = {ARCHIVED: f"{date.today()}: {reason.strip()}"}
        return self._written(
            golden, now, {c.id: note for c in now if c.id in wanted and not c.is_archived}, []
        )

    def hold_out(
        self, golden: GoldenSet, share: float, by: str | None, seed: int, rotate: bool
    ) -> GoldenSet:
        require_whole("seed", seed, 0)
        if not isinstance(share, Real) or not 0 < share <= 0.5:
            raise InputError(f"share={share!r} must be above 0 and at most 0.5, such as 0.2.")
        now = self._now(golden)
        live = [case for case in now if not case.is_archived]
        tags = {name for case in live for name in case.tags}
        if by is not None and by not in tags:
            raise InputError(f"by={by!r} is not a tag of {golden.name}. {suggest(by, tags)}")
        by = by or next((name for name in _STRATA if name in tags), "")
        held = [case for case in live if case.is_held_out]
        wanted = max(round(share * len(live)), 1) - (0 if rotate else len(held))
        # A case that was held out before, or that the smoke tier needs, is never drawn.
        free = [case for case in live if HELD_OUT not in case.tags and not case.has("smoke")]
        if rotate:
            free = sorted(free, key=lambda case: to_text(case.tags.get("added", "")), reverse=True)
            fresh = [case for case in free if "added" in case.tags][:wanted]
            taken = {case.id for case in fresh}
            drawn = fresh + _stratified(
                [c for c in free if c.id not in taken], wanted - len(fresh), by, seed
            )
        else:
            drawn = _stratified(free, wanted, by, seed)
        if len(drawn) < wanted:
            raise InputError(
                f"Only {count(len(free), 'case')} can be held out, not {wanted}. Add fresh ones."
            )
        changes = {case.id: {HELD_OUT: False} for case in held if rotate}
        return self._written(
            golden, now, changes | {case.id: {HELD_OUT: True} for case in drawn}, []
        )

    def _now(self, golden: GoldenSet) -> tuple[Case, ...]:
        return golden._items if self.path is None else self.read(self.path, self.columns)

    def _written(
        self,
        golden: GoldenSet,
        now: Sequence[Case],
        changes: Mapping[str, Fields],
        fresh: Sequence[Case],
        asked: Sequence[Fields] = (),
    ) -> GoldenSet:
        meant = [replace(case, tags={**case.tags, **changes.get(case.id, {})}) for case in now]
        meant += fresh
        if (path := self.path) is None or not (changes or fresh):
            return golden._with(meant)
        advice = (
            "It was left untouched. Edit it by hand, "
            "or move the set with golden.save('cases.yaml')."
        )
        if path.suffix.lower() not in EDITABLE:
            raise InputError(f"{path} is not a kind of file that nbeval edits. {advice}")
        text, before = read_text(path), read_bytes(path)
        try:
            by_row = {row: changes[case.id] for row, case in enumerate(now) if case.id in changes}
            new = edited(
                text, path.suffix.lower(), self._known, by_row, self._as_theirs(path, fresh, asked)
            )
            encoded = _encoded_like(before, text, new)
            with TemporaryDirectory() as folder:
                (draft := Path(folder, path.name)).write_bytes(encoded)
                found = self.read(draft, self.columns)
        except (LookupError, ValueError) as error:
            raise InputError(
                f"{path} is laid out in a way that nbeval cannot edit. {advice}"
            ) from error
        if list(map(_gist, found)) != list(map(_gist, meant)):
            raise InputError(f"{path} would not read back the same after this edit. {advice}")
        write_whole(path, encoded)
        return golden._with(found)

    @property
    def _known(self) -> set[str]:
        return names.CASE_NAMES | {
            names.plain_name(own) for own in self.columns.values() if isinstance(own, str)
        }

    def _as_theirs(
        self, path: Path, cases: Sequence[Case], asked: Sequence[Fields]
    ) -> list[dict[str, Any]]:
        """Rows under the names that the file already uses, with checks as they were `asked` for."""
        if not cases:
            return []
        present = list(read_sheet(path, self._known).rows[-1])
        mapped = {
            "case_id" if ours == "id" else ours: to
            for ours, to in self.columns.items()
            if isinstance(to, str)
        }
        theirs = names.match_columns(present, names.LESS_SURE, None, "")
        theirs |= names.match_columns(present, names.CASE_COLUMNS, mapped, "")
        theirs["id"] = theirs.get("case_id", "id")
        rows = [
            {n: v for n, v in row.items() if n != "checks"} | dict(own)
            for row, own in zip(rows_of(cases), asked, strict=True)
        ]
        alike = {names.plain_name(name): name for name in present}
        alike.setdefault("checks", alike.get("assertions", "checks"))
        return [
            {
                theirs.get(name) or alike.get(names.plain_name(name), name): value
                for name, value in row.items()
            }
            for row in rows
        ]


def _question(case: Case) -> tuple[str, str]:
    """Its input and answer key. One phrase is the same check with or without a list around it."""
    return case.input_text(), re.sub(r'\[("[^"]*")\]', r"\1", to_json(case.key, sort=True))


def _gist(case: Case) -> object:
    """A case, whatever the spelling of its tags' names and the types that a CSV file drops."""
    tags = {names.plain_name(name): to_text(value) for name, value in case.tags.items()}
    return case.id, _question(case), tags


def _stratified(cases: Sequence[Case], wanted: int, by: str, seed: int) -> list[Case]:
    """Every so-manyth case, from a list in which each stratum stands together."""
    rng, strata = random.Random(seed), defaultdict(list)
    for case in rng.sample(sorted(cases, key=lambda case: case.id), len(cases)):
        strata[to_text(case.tags.get(by))].append(case)
    ordered = [case for own in strata.values() for case in own]
    if not 0 < wanted <= len(ordered):
        return []
    start = rng.random()
    return [ordered[int((start + i) * len(ordered) / wanted)] for i in range(wanted)]


def _encoded_like(before: bytes, text: str, new: str) -> bytes:
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        if text.encode(encoding, "replace") == before:
            return new.encode(encoding)
    raise LookupError
