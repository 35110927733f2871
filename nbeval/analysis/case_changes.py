"""What happened to each case."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nbeval.analysis.measures import Measure
from nbeval.analysis.pairing import Pairing
from nbeval.stats.permutation import beyond_noise, case_tails
from nbeval.stats.scores import Floats, Ints, Mask, Scores, mean_differences

STATUSES = ("regressed", "dropped", "errored", "flaky", "same", "rose", "fixed")  # Worst first.
REGRESSED, DROPPED, ERRORED, FLAKY, SAME, ROSE, FIXED = range(7)
_NOT_ASKED = 7  # A case that the compared check does not apply to.


@dataclass(frozen=True)
class CaseChanges:
    """Each array has an entry for every shared case."""

    pairing: Pairing
    measure: Measure
    scored: Mask  # Whether both runs have a score for it.
    baseline: Scores  # These two hold only the scored cases.
    candidate: Scores
    delta: Floats
    status: Ints
    p_worse: Floats  # Uncorrected.

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(zip(STATUSES, np.bincount(self.status, minlength=7).tolist(), strict=False))

    @cached_property
    def broken(self) -> Mask:
        """The cases that went from always passing to always failing."""
        return np.equal(self.delta * self.measure.sign, -1) & self.measure.scale.pass_fail

    @cached_property
    def order(self) -> Ints:
        """The cases of `table`, row by row."""
        return self.worst_first(self.status != _NOT_ASKED)

    def worst_first(self, cases: Mask) -> Ints:
        chosen = np.flatnonzero(cases)
        # Rounded, so that equal moves fall in order of id and not of rounding error.
        gain = (self.delta[chosen] * self.measure.sign / self.measure.scale.reach).round(12)
        return chosen[np.lexsort((gain, self.status[chosen]))]

    def move(self, case: int) -> str:
        """One case's change as a card writes it: 5/5 -> 0/5."""
        return " -> ".join(case_score(run.scores, case, self.measure) for run in self.measure.runs)

    @cached_property
    def table(self) -> pl.DataFrame:
        old, new = self.measure.runs
        own = pl.DataFrame(
            {
                "case_id": self.pairing.ids,
                "baseline": old.scores.means,
                "candidate": new.scores.means,
                "delta": self.delta,
                "status": pl.Series([*STATUSES, ""]).gather(self.status),
                "baseline_trials": old.scores.counts,
                "candidate_trials": new.scores.counts,
                "errors": old.gaps + new.gaps,
            },
            nan_to_null=True,
        )
        facts = [column for column in self.pairing.facts if column.name not in own.columns]
        return own.hstack(facts)[self.order]


def case_score(scores: Scores, case: int, measure: Measure) -> str:
    mean, trials = scores.means[case], scores.counts[case]
    if measure.scale.pass_fail and trials:
        return f"{round(mean * trials)}/{trials}"
    return measure.unit.value(mean)


def case_changes(pairing: Pairing, measure: Measure, alpha: float) -> CaseChanges:
    old, new = measure.runs
    scored = (old.scores.counts > 0) & (new.scores.counts > 0)
    baseline, candidate = old.scores.only(scored), new.scores.only(scored)
    delta, p_worse = np.full(scored.size, np.nan), np.ones(scored.size)
    status = np.where(old.gaps + new.gaps > 0, ERRORED, _NOT_ASKED)
    if scored.any():
        delta[scored] = mean_differences(baseline, candidate)
        worse, better = case_tails(baseline, candidate)[:: measure.sign]
        varies = (baseline.highest > baseline.lowest) | (candidate.highest > candidate.lowest)
        moves = [
            beyond_noise(worse, alpha),
            beyond_noise(better, alpha),
            worse.size > 0,
            better.size > 0,
        ]
        status[scored] = np.select([*moves, varies], [REGRESSED, FIXED, DROPPED, ROSE, FLAKY], SAME)
        p_worse[scored] = worse.p
    return CaseChanges(pairing, measure, scored, baseline, candidate, delta, status, p_worse)
