"""A case's trials as counts, from which any subset of its checks can be scored."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from nbeval.records.run import Run

Failed = frozenset[str]


@dataclass
class Tally:
    checks: set[str] = field(default_factory=set)
    outcomes: Counter[Failed] = field(default_factory=Counter)  # By the checks that failed.
    errors: int = 0
    example: str = ""  # Why one trial failed or crashed.

    @property
    def trials(self) -> int:
        """Those that were scored."""
        return self.outcomes.total()

    def passes(self, among: Collection[str]) -> int:
        return sum(n for failed, n in self.outcomes.items() if failed.isdisjoint(among))

    def add(self, other: "Tally") -> None:
        self.checks |= other.checks
        self.outcomes += other.outcomes
        self.errors += other.errors
        self.example = self.example or other.example


def tallies_of(run: Run, ignored: Collection[str] = ()) -> dict[str, Tally]:
    """Only checks that pass or fail a trial count. One that was never made counts as an error."""
    tables, record = run.source.tables(True), run.record
    scoring = tuple(f"{name}." for name in record.judges)
    left_out = {
        *ignored,
        *record.apart,
        *(n for n, own in record.judges.items() if not own["decides"]),
    }
    status = pl.col("status")
    grades = tables.grades.filter(
        status.is_not_null(), (status != "skipped") | pl.col("score").is_not_null()
    )
    by_trial = defaultdict(list)
    for case_id, trial, check, state, _, reason in grades.iter_rows():
        if check not in left_out and not check.startswith(scoring):
            by_trial[case_id, trial].append((check, state, reason))
    graded = set(tables.grades["case_id", "trial"].iter_rows())
    tallies = {case.id: Tally() for case in run.source.cases()}
    for case_id, trial, error in tables.trials["case_id", "trial", "error"].iter_rows():
        tally, own = tallies[case_id], by_trial[case_id, trial]
        tally.checks.update(check for check, _, _ in own)
        failed = {check: reason for check, state, reason in own if state in ("fail", "skipped")}
        crashes = [f"{check}: {reason}" for check, state, reason in own if state == "error"]
        crashes += [error] if error and (case_id, trial) not in graded else []
        if crashes and not failed:
            tally.errors += 1
        else:
            tally.outcomes[frozenset(failed)] += 1
        reasons = [f"{check}: {reason}" for check, reason in failed.items()]
        tally.example = tally.example or next(iter(reasons + crashes), "")
    for tally in tallies.values():
        if (unmade := (record.trials_per_case or 0) - tally.trials - tally.errors) > 0:
            tally.errors, tally.example = tally.errors + unmade, tally.example or "it was not run"
    return tallies
