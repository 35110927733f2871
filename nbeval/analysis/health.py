"""What went wrong in a run, which every card reports."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from nbeval.analysis.measures import Measured
from nbeval.analysis.trials import UNFINISHED, Trials
from nbeval.records.errors import clip, count, listed
from nbeval.records.grade import AWAITS_PERSON, PERSON
from nbeval.records.run import Trust


@dataclass(frozen=True)
class Health:
    name: str
    trials: int
    scored: int
    errors: int
    unfinished: int
    check_errors: int  # Crashed checks, also where another check had already failed the trial.
    skipped: tuple[str, ...]  # The checks that could not be made.
    truncated: int
    commonest_error: str | None
    can_resume: bool
    awaiting: int  # Trials of restricted cases that a person has yet to decide.
    unlabelled: int  # Trials that a person's labels were to grade, and that have none.
    is_ungraded: bool  # Some unfinished trials have their output.
    judge_notes: tuple[str, ...]

    def notes(self) -> list[str]:
        errors = self.errors - self.awaiting - self.unlabelled
        faults = [count(errors, "error")] * (errors > 0)
        faults += [f"{self.awaiting:,} awaiting a person"] * bool(self.awaiting)
        faults += [f"{self.unlabelled:,} not labelled"] * bool(self.unlabelled)
        faults += [f"{self.unfinished:,} unfinished"] * bool(self.unfinished)
        faults += [count(self.check_errors, "crashed check")] * bool(self.check_errors)
        notes = []
        if faults:
            example = f" Most common: {self.commonest_error}" if self.commonest_error else ""
            scored = f"{self.scored:,} of {self.trials:,} scored"
            notes.append(f"{self.name}: {scored} ({', '.join(faults)}).{example}")
        if self.skipped:
            notes.append(
                f"{self.name}: not in the score, as they were skipped: {listed(self.skipped, 8)}."
            )
        if self.truncated:
            cut_off = count(self.truncated, "output")
            notes.append(f"{self.name}: {cut_off} truncated at the token limit.")
        return notes + list(self.judge_notes)

    def next_step(self) -> str | None:
        if self.unfinished and self.can_resume:
            return f"Finish {self.name}: run it again with resume=True."
        if self.is_ungraded:
            return f"Finish grading {self.name}, with no call repeated: ws.regrade."
        if self.awaiting:
            return f"Decide the restricted cases of {self.name}: ws.review(run, kind='restricted')."
        if self.unlabelled:
            return f"Label more of {self.name}, then regrade it: ws.review(run, size=50)."
        if self.unfinished:
            return f"Supply the {count(self.unfinished, 'trial')} missing from {self.name}."
        if self.check_errors and self.errors <= self.check_errors:
            return f"Mend the check, then grade {self.name} again with no new call: ws.regrade."
        if self.errors:
            return (
                f"Fix the errors in {self.name} and run it again, "
                "or count them as failures with errors='fail'."
            )
        return None


def health_of(side: Trials, measured: Measured | None) -> Health:
    """Of the trials that `measured` covers, or of all."""
    messages, odd = _error_counts(side, measured), _odd_grades(side)
    errors = messages.total()
    unfinished = sum(n for text, n in messages.items() if text.startswith(UNFINISHED))
    awaiting = sum(n for text, n in messages.items() if text.startswith(AWAITS_PERSON))
    if measured is None:
        trials = len(side.table) if side.repeats is None else int(side.repeats.sum())
        scored = trials - errors
    else:
        scored = int(measured.scores.counts.sum())
        trials = scored + int(measured.gaps.sum())
    causes = Counter[str]()
    for text, n in messages.items():
        if text != UNFINISHED and not text.startswith(AWAITS_PERSON):
            causes[text.removeprefix(f"{UNFINISHED}: ")] += n
    skips = Counter[str]()
    for check, status, _, n in odd:
        skips[check] += n * (status == "skipped")
    if unlabelled := skips[PERSON]:
        unscored = side.table.filter(pl.col("score").is_null(), pl.col("error").is_null())
        gaps = len(unscored) if side.repeats is None else int(unscored["repeats"].sum())
        unlabelled = min(unlabelled, gaps)
        scored -= unlabelled * (measured is None)
    left_out = {check for check, status, is_bare, _ in odd if status == "skipped" and is_bare}
    return Health(
        name=side.name,
        trials=trials,
        scored=scored,
        errors=max(trials - scored, errors) - unfinished,
        unfinished=unfinished,
        check_errors=max(sum(n for _, status, _, n in odd if status == "error") - awaiting, 0),
        skipped=tuple(sorted(left_out - {PERSON})),
        truncated=int(side.total("truncated") or 0),
        commonest_error=clip(max(sorted(causes), key=causes.__getitem__), 160) if causes else None,
        can_resume=bool(side.record and side.record.task),
        awaiting=awaiting,
        unlabelled=unlabelled,
        is_ungraded=bool(side.run and unfinished and (side.table["pending"] == "grade").any()),
        judge_notes=tuple(_judge_notes(side, skips)),
    )


def _error_counts(side: Trials, measured: Measured | None) -> Counter[str]:
    if not len(side.errors):
        return Counter()
    rows = side.table.select("error", repeats=1 if side.repeats is None else "repeats")
    rows = rows if measured is None or measured.rows is None else rows[measured.rows]
    return Counter(dict(rows.drop_nulls().group_by("error").sum().rows()))


def _odd_grades(side: Trials) -> list[tuple[str, str, bool, int]]:
    """Checks that crashed or were skipped: which, how, whether with no score, and how often."""
    if side.given_grades is None:
        return []
    odd = side.grades_where(pl.col("status").is_in(["error", "skipped"]))
    kinds = odd.group_by("check", "status", pl.col("score").is_null())
    return kinds.agg(pl.col("repeats").sum()).rows()


def _judge_notes(side: Trials, skips: Counter[str]) -> Iterator[str]:
    for check, judge in side.record.judges.items() if side.record else ():
        yield trust_note(judge, side.standings[check])
        if spared := skips[check]:
            yield (
                f"{side.name}: {check} was not asked about {count(spared, 'output')} that failed "
                "a code check. They count as its lowest grade."
            )


def trust_note(judge: Mapping[str, Any], trust: Trust) -> str:
    """What every card says of a judge whose verdicts it rests on."""
    said = {
        "uncalibrated": "has never passed calibration, so take its verdicts as exploration only",
        "failed": "failed calibration, so do not rely on its verdicts",
        "passed": "passed calibration, but is not frozen",
        "frozen": f"is calibrated and frozen (version {judge['version']})",
    }
    kin = " It was allowed to judge its own family's outputs." * bool(judge["same_family"])
    caveats = ""
    if trust.standing in ("passed", "frozen"):
        adjusted = listed(f"{name}={value:g}" for name, value in trust.adjusted.items())
        caveats += f" It passed with {adjusted}." * bool(adjusted)
        caveats += f" It also failed {count(trust.failures, 'time')}." * bool(trust.failures)
    return f"Judge {judge['judge']!r} {said[trust.standing]}.{caveats}{kin}"
