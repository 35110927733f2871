"""Which of many variants is best, allowing for how many were tried?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

import numpy as np
import polars as pl

from nbeval.analysis.charts import Chart, ranking_chart
from nbeval.analysis.health import Health, health_of
from nbeval.analysis.measures import Better, Errors, Measure, measure, require_direction
from nbeval.analysis.pairing import Pairing, left_out_notes, pair
from nbeval.analysis.raced import refuse_raced
from nbeval.analysis.trials import RunOrTable, trials_of
from nbeval.analysis.verdicts import with_verdict
from nbeval.records.errors import InputError, count, listed, require_level
from nbeval.records.frames import Frame, to_frame
from nbeval.records.interval import Interval
from nbeval.records.shown import Shown
from nbeval.stats.bootstrap import Bootstrap
from nbeval.stats.groups import all_pairs_z, group_changes
from nbeval.stats.scale import Scale
from nbeval.stats.scores import Scores
from nbeval.views.card import Bar, Card

_MAX_BARS = 15


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Ranking(Shown):
    """Variants in order, with gaps whose intervals all hold at once."""

    winner: str | None  # The variant that beats every other beyond noise, if one does.
    contenders: Sequence[str]  # Those that no other variant beats beyond noise.
    verdict: Literal["clear winner", "within noise", "incomplete"]
    holds_on_new_cases: bool  # Whether the winner's lead should hold on other cases too.
    level: float
    _rows: Sequence[Mapping[str, Any]]
    _pairs: Sequence[Mapping[str, Any]]
    _pairing: Pairing
    _measure: Measure
    _health: Sequence[Health]

    @property
    def table(self) -> Frame:
        """A row for each variant, best first, with its gap to the first."""
        return to_frame(pl.DataFrame(self._rows), self._pairing.sides[0].frames)

    @property
    def pairs(self) -> Frame:
        """A row for every two variants, with the gap from the higher ranked to the lower."""
        return to_frame(pl.DataFrame(self._pairs), self._pairing.sides[0].frames)

    def chart(self) -> Chart:
        """Each variant's gap to the first."""
        return ranking_chart(self._bars(), self._measure.unit, self._card().title)

    def _bars(self) -> list[Bar]:
        unit, (first, *rest) = self._measure.unit, self._rows
        lead = "clear winner" if self.winner else "first, but not clearly"
        bars = [
            Bar(
                first["name"],
                Interval(0, 0, 0),
                unit.value(first["score"]),
                lead,
                "good" if self.winner else "plain",
            )
        ]
        for row in rest:
            gap = Interval(row["gap"], row["low"], row["high"], self.level)
            figure = f"{unit.value(row['score'])}, gap {unit.change_with_range(gap)}"
            is_behind = row["status"] == "behind"
            reading = "behind, beyond noise" if is_behind else "could be the best"
            bars.append(Bar(row["name"], gap, figure, reading, "bad" if is_behind else "plain"))
        return bars

    def _card(self) -> Card:
        first = self._rows[0]
        scope = f"{count(len(self._rows), 'variant')} on {count(first['cases'], 'case')}"
        titles = {
            "clear winner": f"{first['name']} is the best of {scope}",
            "within noise": f"No clear winner among {scope}",
            "incomplete": f"The ranking of {scope} is incomplete",
        }
        bars = self._bars()[:_MAX_BARS]
        notes = [f"And {len(self._rows) - len(bars)} more in ranking.table."] * (
            len(self._rows) > len(bars)
        )
        notes += [
            f"Each gap is to {first['name']}, and its range allows for the number of variants."
        ]
        notes += [note for health in self._health for note in health.notes()]
        return Card(
            title=titles[self.verdict],
            tone="good" if self.winner else "warn" if self.verdict == "incomplete" else "plain",
            bars=bars,
            bars_show_change=True,
            summary=count(sum(health.errors for health in self._health), "error"),
            notes=[*notes, *self._measure.notes, *left_out_notes(self._pairing.left_out)],
            next_steps=self._next_steps(),
        )

    def _next_steps(self) -> list[str]:
        if self.verdict == "incomplete":
            return [step for health in self._health if (step := health.next_step())][:3]
        if self.winner:
            beyond = "should hold" if self.holds_on_new_cases else "is not yet shown to hold"
            return [
                f"Keep {self.winner}; its lead {beyond} on new cases. "
                "nb.compare shows what it broke."
            ]
        return [
            f"Choose among {listed(self.contenders, 4)} by cost or simplicity, "
            "or make fresh runs of "
            "the top two and compare them. The top score here is flattered by luck."
        ]


def rank(
    runs: Mapping[str, RunOrTable],
    *,
    score: str = "score",
    case: str = "case_id",
    better: Better | None = None,
    errors: Errors = "missing",
    level: float = 0.95,
) -> Ranking:
    """Rank named runs or tables on the cases that all share. The options are those of `compare`."""
    require_level(level)
    if not isinstance(runs, Mapping) or len(runs) < 2:
        raise InputError("nb.rank takes two or more runs by name: {'v1': v1, 'v2': v2, ...}.")
    names = sorted(runs, key=str)
    pairing = pair([replace(trials_of(runs[n], str(n), case), name=str(n)) for n in names], case)
    refuse_raced(pairing.sides)
    measured = measure(pairing, score, better, errors)
    require_direction(measured)
    health = [health_of(*both) for both in zip(pairing.sides, measured.runs, strict=True)]
    shared = np.all([run.scores.counts > 0 for run in measured.runs], axis=0)
    if not shared.any():
        faults = " ".join(note for found in health for note in found.notes())
        raise InputError(
            f"No case is scored in every run. {faults} Leave out the runs that failed."
        )
    scores = {
        side.name: run.scores.only(shared)
        for side, run in zip(pairing.sides, measured.runs, strict=True)
    }
    order = sorted(scores, key=lambda name: -measured.sign * round(scores[name].means.mean(), 12))
    z = all_pairs_z(len(order), level)
    pairs = [
        {"ahead": a, "behind": b} | _gap(scores[a], scores[b], measured.scale, z)
        for a, b in combinations(order, 2)
    ]
    beaten = {found["behind"] for found in pairs if found["beyond_noise"]}
    leads = pairs[: len(order) - 1]
    verdict = _verdict(measured, [side.name for side in pairing.sides], order, leads, z)
    gaps: list[dict[str, Any]] = [dict.fromkeys(("gap", "low", "high"), 0.0), *leads]
    winner = order[0] if verdict == "clear winner" else None
    rows = [
        {"rank": place + 1, "name": name, "score": float(scores[name].means.mean())}
        | {key: gap[key] for key in ("gap", "low", "high")}
        | {"status": "behind" if name in beaten else "winner" if winner else "contender"}
        | {"cases": int(shared.sum())}
        for place, (name, gap) in enumerate(zip(order, gaps, strict=True))
    ]
    return Ranking(
        winner=winner,
        contenders=tuple(name for name in order if name not in beaten),
        verdict=verdict,
        holds_on_new_cases=winner is not None
        and _holds_on_new_cases(measured, list(scores).index(winner), level),
        level=level,
        _rows=rows,
        _pairs=pairs,
        _pairing=pairing,
        _measure=measured,
        _health=health,
    )


def _gap(ahead: Scores, behind: Scores, scale: Scale, z: float) -> dict[str, Any]:
    changes = group_changes(ahead, behind, scale)
    gap, margin = float(changes.delta[0]), z * float(changes.standard_error[0])
    return {
        "gap": gap,
        "low": gap - margin,
        "high": gap + margin,
        "beyond_noise": abs(gap) > margin,
    }


def _holds_on_new_cases(measured: Measure, winner: int, level: float) -> bool:
    """Whether the winner beats each other variant on new cases, allowing for their number."""
    others = [run for index, run in enumerate(measured.runs) if index != winner]
    alpha = (1 - level) / len(others)
    method = Bootstrap(1 - alpha, max(10_000, round(50 / alpha))).new_cases_change
    duels = (replace(measured, runs=[other, measured.runs[winner]]) for other in others)
    return all(with_verdict(duel, method)[1] == "better" for duel in duels)


def _verdict(
    measured: Measure, names: list[str], order: list[str], leads: list[dict[str, Any]], z: float
) -> Literal["clear winner", "within noise", "incomplete"]:
    """A verdict stands only if it would whichever way the trials with no score had gone."""
    is_clear = all(lead["beyond_noise"] for lead in leads)
    runs, (worst, best) = dict(zip(names, measured.runs, strict=True)), measured.worst_and_best
    if not any(run.gaps.any() for run in runs.values()):
        return "clear winner" if is_clear else "within noise"
    asked = np.all([run.scores.counts + run.gaps > 0 for run in runs.values()], axis=0)
    filled = {
        value: {name: run.filled(value).only(asked) for name, run in runs.items()}
        for value in (worst, best)
    }

    def wins(name: str, own: float, others: float) -> bool:
        gaps = (
            _gap(filled[own][name], filled[others][n], measured.scale, z)
            for n in order
            if n != name
        )
        return all(gap["beyond_noise"] and gap["gap"] * measured.sign < 0 for gap in gaps)

    if is_clear:
        return "clear winner" if wins(order[0], worst, best) else "incomplete"
    return "incomplete" if any(wins(name, best, worst) for name in order) else "within noise"
