"""A judge's score, corrected for its bias by a few of a person's labels."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nbeval.analysis.health import health_of
from nbeval.analysis.measures import measure
from nbeval.analysis.pairing import pair
from nbeval.analysis.raced import refuse_raced
from nbeval.analysis.trials import RunOrTable, Trials, trials_of
from nbeval.formats.frames import frame_kind, from_frame
from nbeval.formats.numbers import to_numbers
from nbeval.records.errors import InputError, count, require_level, suggest
from nbeval.records.grade import TRIAL_KEYS
from nbeval.records.interval import Interval
from nbeval.records.labels import Labels
from nbeval.records.shown import Shown
from nbeval.stats.bootstrap import Bootstrap
from nbeval.stats.corrected import corrected_mean
from nbeval.stats.scale import scale_of
from nbeval.stats.scores import Floats, group_scores
from nbeval.views.card import Bar, Card
from nbeval.views.units import RATE, Unit, unit_for

MIN_LABELS, ADVISED_LABELS = 5, 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Corrected(Shown):
    """What a person would have scored, on cases like these."""

    score: Interval  # It allows for both the few labels and the few cases.
    labels_alone: Interval
    judge_alone: Interval
    cases: int
    labelled: int  # Cases.
    _unit: Unit
    _judge_unit: Unit
    _notes: list[str]

    def _card(self) -> Card:
        unit, score, alone = self._unit, self.score, self.labels_alone
        worth = self.labelled * ((alone.high - alone.low) / (score.high - score.low)) ** 2
        gain = f"as sure as about {worth:,.0f} labels alone" if worth > 1.1 * self.labelled else ""
        bars = [
            Bar("corrected", score, unit.value_with_range(score), gain or "the judge adds little"),
            Bar("labels alone", alone, unit.value_with_range(alone), count(self.labelled, "case")),
        ]
        judged, notes = self._judge_unit.value_with_range(self.judge_alone), self._notes
        if (unit is RATE) == (self._judge_unit is RATE):
            reading = f"{count(self.cases, 'case')}; blind to its own bias"
            bars += [Bar("judge alone", self.judge_alone, judged, reading)]
        else:
            notes = [f"On its own scale, the judge gave {judged}.", *notes]
        is_few = self.labelled < ADVISED_LABELS
        return Card(
            title="The score that a person would give",
            figure=unit.value(score.estimate),
            bars=bars,
            notes=[*notes, "This holds only if the labelled cases were drawn at random."],
            next_steps=[f"Label {ADVISED_LABELS} cases or more: ws.review(run, size=20)."] * is_few,
        )


def corrected(
    trials: RunOrTable, *, judge: str, human: str | Labels, level: float = 0.95
) -> Corrected:
    """Correct the mean of a judge's scores, given a person's labels for a random few.

    `judge` names a check or a column. `human` names a column that is empty where nobody looked,
    or is the labels from `ws.review(run)`. A table without `case_id` has a case in each row.
    """
    require_level(level)
    judge = str(getattr(judge, "name", judge))
    if frame_kind(trials) and "case_id" not in (table := from_frame(trials)).columns:
        trials = table.with_row_index("case_id")
    pairing = pair([trials_of(trials, "trials", "case_id")])
    refuse_raced(pairing.sides)
    side, found = pairing.sides[0], measure(pairing, judge, "higher")
    run, n = found.runs[0], len(pairing.ids)
    labels, notes = _labels_of(side, human)
    labels = labels if run.rows is None else labels[run.rows]
    both = ~np.isnan(labels) & ~np.isnan(run.values)
    person, same_trials = (
        group_scores(run.case_of[both], v[both], n) for v in (labels, run.values)
    )
    is_labelled, is_judged = person.counts > 0, run.scores.counts > 0
    if is_labelled.sum() < MIN_LABELS:
        raise InputError(
            f"Only {count(int(is_labelled.sum()), 'case')} can be checked against a label. Label "
            f"at least {MIN_LABELS}, and better {ADVISED_LABELS}: ws.review(run, size=20)."
        )
    rows = np.column_stack([person.means, same_trials.means, run.scores.means])[is_labelled]
    scale, bootstrap = scale_of(person), Bootstrap(level)
    others = run.scores.means[is_judged & ~is_labelled]
    if gaps := int(run.gaps.sum()):
        notes += [f"It says nothing of the {count(gaps, 'trial')} that the judge left unscored."]
    return Corrected(
        score=corrected_mean(rows, others, (scale.low, scale.high), level),
        labels_alone=bootstrap.run_means(person.only(is_labelled), scale)[1],
        judge_alone=bootstrap.run_means(run.scores.only(is_judged), found.scale)[1],
        cases=int(is_judged.sum()),
        labelled=int(is_labelled.sum()),
        _unit=RATE if scale.pass_fail else unit_for("", scale.high),
        _judge_unit=found.unit,
        _notes=[*notes, *health_of(side, run).notes()],
    )


def _labels_of(side: Trials, human: str | Labels) -> tuple[Floats, list[str]]:
    """Each trial's label as a number, NaN where it has none."""
    if not isinstance(human, Labels):
        if human not in side.table.columns:
            hint = suggest(str(human), side.own_columns)
            raise InputError(f"{side.origin.label} has no column {human!r}. {hint}")
        return to_numbers(side.table[human], side.origin).to_numpy(), []
    current = human._source.current()
    if side.run is None or human.kind in ("preference", "category"):
        raise InputError("human= takes a column's name, or a run's pass, bucket or score labels.")
    if any(label.dimension for label in current):
        raise InputError(f"The labels {human.name!r} have several dimensions. Load just one.")
    outputs = side.run._source.whole().trials.select(*TRIAL_KEYS, "output")
    given = pl.DataFrame(
        [
            (own.item.case_id, own.item.trial, own.item.output, human._rank(own.value))
            for own in current
        ],
        {**outputs.schema, "label": pl.Float64},
        orient="row",
    ).join(outputs, [*TRIAL_KEYS, "output"])
    placed = side.table.select(TRIAL_KEYS).join(
        given.unique(TRIAL_KEYS), TRIAL_KEYS, "left", maintain_order="left"
    )
    strays = len(current) - given.height
    notes = [f"Left out: {count(strays, 'label')} for outputs that are not in this run."]
    return placed["label"].to_numpy(), notes * bool(strays)
