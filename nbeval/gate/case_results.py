"""A case's trials as counts, from which any subset of its checks can be scored."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from nbeval.records.grade import TRIAL_KEYS
from nbeval.records.run import Run

Failed = frozenset[str]


@dataclass
class CaseResult:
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

    def in_words(self) -> str:
        return f"{self.passes(self.checks)}/{self.trials}"

    def copy(self) -> "CaseResult":
        return CaseResult(set(self.checks), self.outcomes.copy(), self.errors, self.example)

    def add(self, other: "CaseResult") -> None:
        self.checks |= other.checks
        self.outcomes += other.outcomes
        self.errors += other.errors
        self.example = self.example or other.example


def case_results(run: Run, ignored: Collection[str] = ()) -> dict[str, CaseResult]:
    """Only checks that pass or fail a trial count. One that was never made counts as an error."""
    tables, record = run._source.whole(), run._record
    left_out = {
        *ignored,
        *record.apart,
        *(n for n, own in record.judges.items() if not own["decides"]),
    }
    status = pl.col("status")
    names = tables.grades["check"].unique()
    grades = tables.grades.filter(
        pl.col("check").is_in(
            [n for n in names if n not in left_out and not record.is_dimension(n)]
        ),
        status.is_not_null(),
        (status != "skipped") | pl.col("score").is_not_null(),
    )
    results = {case.id: CaseResult() for case in run._source.cases()}
    for case_id, checks in grades.group_by("case_id").agg(pl.col("check").unique()).iter_rows():
        results[case_id].checks.update(checks)
    # Most trials simply pass, and are counted without a look at each.
    faults, by_trial = grades.filter(status != "pass"), defaultdict(list)
    for case_id, trial, check, state, _, reason in faults.iter_rows():
        by_trial[case_id, trial].append((check, state, reason))
    trials = tables.trials.select(*TRIAL_KEYS, "error")
    with_error = trials.drop_nulls("error").select(TRIAL_KEYS)
    graded = set(with_error.join(tables.grades, TRIAL_KEYS, how="semi").iter_rows())
    odd = pl.concat([faults.select(TRIAL_KEYS), with_error])
    for case_id, passes in (
        trials.join(odd, TRIAL_KEYS, how="anti").group_by("case_id").len().iter_rows()
    ):
        results[case_id].outcomes[frozenset()] = passes
    for case_id, trial, error in trials.join(
        odd, TRIAL_KEYS, how="semi", maintain_order="left"
    ).rows():
        result, own = results[case_id], by_trial[case_id, trial]
        failed = {check: reason for check, state, reason in own if state in ("fail", "skipped")}
        crashes = [f"{check}: {reason}" for check, state, reason in own if state == "error"]
        crashes += [error] if error and (case_id, trial) not in graded else []
        if crashes and not failed:
            result.errors += 1
        else:
            result.outcomes[frozenset(failed)] += 1
        reasons = [f"{check}: {reason}" for check, reason in failed.items()]
        result.example = result.example or next(iter(reasons + crashes), "")
    for result in results.values():
        if (unmade := (record.trials_per_case or 0) - result.trials - result.errors) > 0:
            result.errors = result.errors + unmade
            result.example = result.example or "it was not run"
    return results
