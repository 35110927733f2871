"""How large must two runs be to show a given change?"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from nbeval.analysis.measures import Measure
from nbeval.analysis.trials import Trials
from nbeval.records.errors import InputError, count, require_level
from nbeval.records.shown import Shown
from nbeval.stats.power import Outlook, variance_after
from nbeval.stats.scores import Scores
from nbeval.views.card import Card, Row, Section
from nbeval.views.units import Unit, duration, money


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Shown):
    """The size of a baseline and a candidate run that would show a change."""

    detect: float
    trials: int  # For each of today's cases, to get past rerun noise.
    power: float  # The chance of that, at this many trials.
    calls: int  # Of both runs together, as are the next two.
    cost: float | None
    seconds: float | None  # With the calls made one after another.
    cases: int  # To show that the change holds on new cases,
    cases_trials: int  # at this many trials each.
    helps: Literal["trials", "cases"]  # "cases" where no number of trials would show that.
    _unit: Unit
    _cases_now: int
    _notes: tuple[str, ...]

    def _card(self) -> Card:
        more_calls = 2 * self.cases * self.cases_trials
        same = f"{count(self._cases_now, 'case')} x {count(self.trials, 'trial')}"
        other = f"{self.cases:,} cases x {count(self.cases_trials, 'trial')}"
        rows = [
            Row(("beyond rerun noise", same, self._price(self.calls))),
            Row(("holds on new cases", other, self._price(more_calls))),
        ]
        steps = [f"Make fresh runs of both versions with trials={self.trials}."]
        if self.helps == "cases":
            steps.append(
                f"To claim the change for other cases, add cases: on {self._cases_now:,}, "
                "no number of trials would show it."
            )
        else:
            steps.append("You have enough cases: more trials are what helps.")
        return Card(
            title=f"To see a change of {self._unit.change(self.detect)}",
            figure=f"{count(self.trials, 'trial')} a case",
            summary=f"Runs of that size show it {math.floor(self.power * 100)} times in 100.",
            sections=[Section("What each claim takes, for both runs together", rows)],
            notes=self._notes,
            next_steps=steps,
        )

    def _price(self, calls: int) -> str:
        share = calls / self.calls
        price = [f"{calls:,} calls"]
        price += [] if self.cost is None else [money(self.cost * share)]
        slow = self.seconds is not None and self.seconds * share >= 1
        return ", ".join(
            price + ([f"{duration((self.seconds or 0) * share)} of call time"] if slow else [])
        )


def make_plan(
    side: Trials, scores: Scores, measure: Measure, detect: float, power: float, level: float
) -> Plan:
    require_level(power, "power")
    scale, n, rate = measure.scale, scores.counts.size, float(scores.means.mean())
    notes: list[str] = []
    if not isinstance(detect, Real) or not 0 < abs(detect) < (1 if scale.pass_fail else math.inf):
        raise InputError(
            f"detect={detect!r} must be a change in the score's units: 0.05 is five points."
        )
    variance = trial_variance(scores)
    if scores.counts.max() == 1:
        notes.append(
            "One trial a case cannot measure noise, so this plan assumes the most there can be."
        )
    within = 2 * variance
    between = None if scale.pass_fail else detect**2
    if scale.pass_fail:
        if not 0 <= rate + detect <= 1 and 0 <= rate - detect <= 1:
            detect = -detect
            notes.append(
                "The score has no room to move that far, so this plan is for the other way."
            )
        within = variance + variance_after(detect, rate, variance)
        notes.append(
            "The number of cases assumes the hardest change to show: a few whole cases flip."
        )
    outlook = Outlook(within=within, between=between, scale=scale, level=level)
    trials_now = round(scores.counts.mean())
    trials = outlook.trials_for(detect, n, power)
    cases = outlook.cases_for(detect, trials_now, power)
    if trials is None or cases is None:
        raise InputError(
            f"detect={detect!r} is too small for any run to show. Plan for a larger change."
        )
    calls = 2 * n * trials
    return Plan(
        detect=detect,
        trials=trials,
        power=outlook.rerun_power(detect, n, trials),
        calls=calls,
        cost=_forecast(side, "cost", calls),
        seconds=_forecast(side, "seconds", calls),
        cases=cases,
        cases_trials=trials_now,
        helps="trials" if outlook.new_cases_power(detect, n, 10**6) >= power else "cases",
        _unit=measure.unit,
        _cases_now=n,
        _notes=tuple(notes),
    )


def trial_variance(scores: Scores) -> float:
    """A case's variance between trials. With one trial a case, all variation could be that."""
    repeated = scores.variances[scores.counts > 1]
    return float(repeated.mean() if repeated.size else scores.means.var())


def _forecast(side: Trials, column: str, calls: int) -> float | None:
    if (total := side.total(column)) is None:
        return None
    return total / side.table[column].cast(float).fill_nan(None).count() * calls
