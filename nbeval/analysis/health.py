"""What went wrong in a run, which every card reports."""

from dataclasses import dataclass

import numpy as np

from nbeval.analysis.measures import Measured
from nbeval.analysis.trials import UNFINISHED, Trials
from nbeval.records.errors import clip, count, listed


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

    def notes(self) -> list[str]:
        faults = [count(self.errors, "error")] * bool(self.errors)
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
        return notes

    def next_step(self) -> str | None:
        if self.unfinished and self.can_resume:
            return f"Finish {self.name}: run it again with resume=True."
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
    unfinished, commonest = 0, None
    if len(errors):
        unfinished = int(errors.str.starts_with(UNFINISHED).sum())
        messages = errors.filter(errors != UNFINISHED).str.strip_prefix(f"{UNFINISHED}: ")
        commonest = clip(str(messages.mode().min()), 160) if len(messages) else None
    crashed = 0 if side.grades is None else int((side.grades["status"] == "error").sum())
    return Health(
        name=side.name,
        trials=trials,
        scored=scored,
        errors=max(trials - scored, len(errors)) - unfinished,
        unfinished=unfinished,
        check_errors=crashed,
        skipped=()
        if side.grades is None
        else tuple(side.grades.filter(status="skipped")["check"].unique().sort()),
        truncated=int(side.total("truncated") or 0),
        commonest_error=commonest,
        can_resume=bool(side.record and side.record.task),
    )
