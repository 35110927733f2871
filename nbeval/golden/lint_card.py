"""The health card of a golden set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import polars as pl

from nbeval.records.errors import clip, count, listed
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.shown import Shown
from nbeval.views.card import Card, Row, Section, first_rows

_FAULTS = ("edited after failing", "cannot fail")
_ADVICE = {
    "edited after failing": "Undo those edits, or archive each case and add the right one.",
    "cannot fail": "Give those cases something that a good answer must hold.",
    "edited": "Rather than edit a case, archive it and add its successor.",
    "near-duplicate": "Archive one of each near-duplicate pair: golden.archive(id, reason=...).",
    "always flaky": "Read the flaky cases: either the question is unclear or the system is unsure.",
    "could be pruned": "Archive the quiet cases, to spend those calls on fresh ones.",
    "no owner": "Give each case an owner, who decides when it fails.",
    "no reason": "Give each case a note that says why it is there.",
    "thin bucket": "Add cases to the thin buckets, whose slices can show little.",
    "thin failure mode": "Add cases for the thin failure modes.",
    "no refusal cases": "Add a few cases with `must_refuse: true`.",
    "size": "Aim for 40 to 150 cases: fewer show little, and more go unread.",
    "several surfaces": "Give each surface a file of its own, so that scores are never pooled.",
}


class Finding(NamedTuple):
    rule: str
    case_id: str | None
    detail: str = ""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Lint(Shown):
    name: str
    cases: int
    _findings: Sequence[Finding]
    _owners: Sequence[tuple[str, str, int]]
    _notes: Sequence[str]
    _frames: FrameKind

    @property
    def passed(self) -> bool:
        """Whether every case can fail, and none was edited after failing. The rest is advice."""
        return not any(finding.rule in _FAULTS for finding in self._findings)

    @property
    def findings(self) -> Frame:
        """A row for each, worst first: its `rule`, `case_id` and `detail`."""
        schema = dict.fromkeys(Finding._fields, pl.String)
        return to_frame(pl.DataFrame(self._findings, schema, orient="row"), self._frames)

    @property
    def owners(self) -> Frame:
        schema = {"category": str, "owner": str, "cases": int}
        return to_frame(pl.DataFrame(self._owners, schema, orient="row"), self._frames)

    def _card(self) -> Card:
        by_rule = {rule: list(own) for rule, own in groupby(self._findings, lambda f: f.rule)}
        rows = [
            Row((rule, listed(map(_worded, own), 4)), "bad" if rule in _FAULTS else "warn")
            for rule, own in by_rule.items()
        ]
        owners = [
            Row((clip(category, 40), listed(f"{clip(owner, 30)} ({n})" for _, owner, n in own)))
            for category, own in groupby(self._owners, lambda row: row[0])
        ]
        is_owned = any(owner != "nobody" for _, owner, _ in self._owners)
        return Card(
            title=f"Health of {self.name}",
            figure=f"{count(self.cases, 'case')}, {count(len(by_rule), 'thing')} to look at",
            tone="bad" if not self.passed else "warn" if rows else "good",
            sections=[Section("Findings", rows), first_rows("Owners", owners * is_owned, 8)],
            notes=self._notes,
            next_steps=[_ADVICE[rule] for rule in list(by_rule)[:2]],
        )


def _worded(finding: Finding) -> str:
    if finding.case_id and finding.detail:
        return f"{clip(finding.case_id, 40)} ({clip(finding.detail, 60)})"
    return clip(finding.case_id or finding.detail, 60)
