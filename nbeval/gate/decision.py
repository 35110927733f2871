"""What fails the gate. Its four kinds of test share one 5% of false alarms."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nbeval.gate.case_results import CaseResult
from nbeval.gate.result import Failure
from nbeval.records.case import Case
from nbeval.records.errors import clip
from nbeval.stats.drops import Counts
from nbeval.stats.groups import group_changes, holm
from nbeval.stats.scale import PASS_FAIL_SCALE
from nbeval.stats.scores import Ints, Scores
from nbeval.views.units import RATE

# Most goes to single cases, since a broad fall soon shows in some of them too.
CASES_ALPHA, WHOLE_ALPHA, CHECKS_ALPHA, SLICES_ALPHA = 0.03, 0.01, 0.005, 0.005
_MAX_SLICES_A_TAG = 30
_NOT_SLICES = ("added", "note", "notes", "known_failure", "smoke", "held_out")


@dataclass(frozen=True)
class Compared:
    """A case that is the same as in the baseline, and the checks that both faced."""

    case: Case
    old: CaseResult
    new: CaseResult
    checks: Collection[str]


def counts_of(cases: Sequence[Compared], *, errors_fail: bool, only: str | None = None) -> Counts:
    rows = [
        (
            own.old.passes([only] if only else own.checks),
            own.old.trials,
            own.new.passes([only] if only else own.checks),
            own.new.trials + own.new.errors * errors_fail,
        )
        for own in cases
    ]
    return Counts(*np.array(rows, int).reshape(-1, 4).T)


def broad_falls(cases: Sequence[Compared]) -> list[Failure]:
    """The whole, each check and each slice. A fall that only errors make is not yet known."""
    seen = {own[:2]: own for own in _falls([c for c in cases if c.new.trials], errors_fail=False)}
    feared = _falls(cases, errors_fail=True) if any(c.new.errors for c in cases) else ()
    hidden = (own for own in feared if own[:2] not in seen)
    return [
        *seen.values(),
        *(
            Failure("incomplete", own.subject, f"errors could hide a fall, {own.detail}")
            for own in hidden
        ),
    ]


def _falls(cases: Sequence[Compared], *, errors_fail: bool) -> Iterator[Failure]:
    if not cases:
        return
    counts, everyone = counts_of(cases, errors_fail=errors_fail), {"all cases": range(len(cases))}
    yield from _claims("worse", _changes(counts, everyone), WHOLE_ALPHA)
    checks = []
    if len(names := sorted({name for own in cases for name in own.checks})) > 1:
        for name in names:
            asked = [own for own in cases if name in own.checks]
            checks += _changes(
                counts_of(asked, errors_fail=errors_fail, only=name), {name: range(len(asked))}
            )
    yield from _claims("regressed check", checks, CHECKS_ALPHA)
    yield from _claims("regressed slice", _changes(counts, _slices(cases)), SLICES_ALPHA)


def _changes(counts: Counts, groups: Mapping[str, Sequence[int]]) -> list[tuple[str, str, float]]:
    """Each group's name, its change in words, and the chance of falling so far by luck."""
    if not groups:
        return []
    members = np.concatenate([np.array(own) for own in groups.values()])
    group_of = np.repeat(np.arange(len(groups)), [len(own) for own in groups.values()])
    old, new = _scores(counts.old_passes, counts.old_trials), _scores(counts.passes, counts.trials)
    found = group_changes(old, new, PASS_FAIL_SCALE, (members, group_of))
    return [
        (name, f"{RATE.value(before)} -> {RATE.value(after)}", p / 2 if after < before else 1.0)
        for name, before, after, p in zip(
            groups, found.baseline, found.candidate, found.p, strict=True
        )
    ]


def _claims(
    kind: str, changes: Sequence[tuple[str, str, float]], alpha: float
) -> Iterator[Failure]:
    for (name, change, _), is_sure in zip(
        changes, holm(np.array([c[2] for c in changes]), alpha), strict=True
    ):
        if is_sure:
            yield Failure(kind, name, change)


def _scores(passes: Ints, trials: Ints) -> Scores:
    runs = np.column_stack([trials - passes, passes]).ravel()
    return Scores(np.repeat(np.tile([0.0, 1.0], trials.size), runs), trials)


def _slices(cases: Sequence[Compared]) -> dict[str, list[int]]:
    tags: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, own in enumerate(cases):
        for name, value in own.case.tags.items():
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, str | bool) and name not in _NOT_SLICES:
                    tags[name][clip(str(one), 60)].append(index)
    return {
        f"{name}: {value}": members
        for name, values in sorted(tags.items())
        if len(values) <= _MAX_SLICES_A_TAG
        for value, members in sorted(values.items())
        if 1 < len(members) < len(cases)
    }
