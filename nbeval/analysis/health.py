"""What went wrong in a run, which every card reports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nbeval.analysis.measures import Measured
from nbeval.analysis.trials import UNFINISHED, Trials
from nbeval.records.errors import clip, count, listed
from nbeval.records.grade import AWAITS_PERSON, GRADE_SCHEMA, PERSON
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
    ungraded: int  # Unfinished trials that have their output.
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
        if self.ungraded:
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
    errors = side.errors
    if measured and len(errors):
        errors = measured.column(side.table, "error").drop_nulls()
    trials = len(side.table) if measured is None else measured.values.size
    scored = trials - (len(errors) if measured is None else int(np.isnan(measured.values).sum()))
    unfinished, commonest, waits = 0, None, errors.str.starts_with(AWAITS_PERSON)
    if len(errors):
        unfinished = int(errors.str.starts_with(UNFINISHED).sum())
        messages = errors.filter((errors != UNFINISHED) & ~waits).str.strip_prefix(
            f"{UNFINISHED}: "
        )
        commonest = clip(str(messages.mode().min()), 160) if len(messages) else None
    crashed = 0 if side.grades is None else int((side.grades["status"] == "error").sum())
    crashed = max(crashed - int(waits.sum()), 0)
    skips = pl.DataFrame(schema=GRADE_SCHEMA) if side.grades is None else side.grades
    skips = skips.filter(status="skipped")
    is_labelled = pl.col("check") == PERSON
    if unlabelled := skips.filter(is_labelled).height:
        unlabelled = min(unlabelled, side.table["score"].null_count() - len(side.errors))
        scored -= unlabelled * (measured is None)
    pending = side.table.get_column("pending", default=None) if side.run and unfinished else None
    return Health(
        name=side.name,
        trials=trials,
        scored=scored,
        errors=max(trials - scored, len(errors)) - unfinished,
        unfinished=unfinished,
        check_errors=crashed,
        skipped=tuple(
            skips.filter(pl.col("score").is_null(), ~is_labelled)["check"].unique().sort()
        ),
        truncated=int(side.total("truncated") or 0),
        commonest_error=commonest,
        can_resume=bool(side.record and side.record.task),
        awaiting=int(waits.sum()),
        unlabelled=unlabelled,
        ungraded=0 if pending is None else int((pending == "grade").sum()),
        judge_notes=tuple(_judge_notes(side, skips)),
    )


def _judge_notes(side: Trials, skips: pl.DataFrame) -> Iterator[str]:
    for check, judge in side.record.judges.items() if side.record else ():
        yield trust_note(judge, side.standings[check])
        if spared := skips.filter(check=check).height:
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
