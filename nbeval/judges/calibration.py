"""The result of checking a judge against a person's labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import polars as pl

from nbeval.analysis.agreement import Agreement, agreement_of_items, agreement_of_pairs
from nbeval.judges.diagnoses import TOO_FEW, Diagnosis, diagnoses_of
from nbeval.judges.exam import MarkedExam
from nbeval.judges.settling import Ruling, Settlement, disagreements_of, settlement_of
from nbeval.judges.thresholds import Criteria, Threshold, dimensions_of, thresholds_of
from nbeval.records.frames import Frame, to_frame
from nbeval.records.shown import Renderable, Shown

Outcome: TypeAlias = Literal["passed", "failed", "inconclusive", "incomplete"]


class CalibrationStore(Protocol):
    """What a calibration needs of its workspace after it is made."""

    def settle(self, settlement: Settlement) -> None: ...

    def rulings(self) -> Mapping[str, str]: ...

    def history(self) -> list[dict[str, Any]]:
        """Every calibration of a judge of this name, oldest first."""


@dataclass(frozen=True)
class Drift:
    """How a frozen judge's answers have moved since it was frozen."""

    since: datetime
    compared: int  # Questions with a verdict both then and now.
    changed: int
    shift: float | None  # In a rubric's mean score.
    agreement_then: float
    models: tuple[Sequence[str], Sequence[str]]  # As the provider reported them, then and now.


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Calibration(Shown):
    """Whether a judge can be trusted, and if not, why."""

    judge: str
    version: str
    outcome: Outcome
    agreement: Agreement
    diagnoses: Sequence[Diagnosis]
    drift: Drift | None
    _thresholds: Sequence[Threshold]
    _marked: MarkedExam
    _criteria: Criteria
    _store: CalibrationStore
    _describe: Callable[["Calibration"], Renderable]

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def thresholds(self) -> Frame:
        """A row for each of the four. `passed` is empty for one that does not apply."""
        return self._frame(pl.DataFrame([asdict(own) for own in self._thresholds]).fill_nan(None))

    @property
    def dimensions(self) -> Frame:
        """For each dimension of a rubric: Kendall's tau with the labels, and mean scores."""
        return self._frame(dimensions_of(self._marked, self._criteria))

    @property
    def disagreements(self) -> Frame:
        """Where the judge and the label differ, with both reasons, and how each was `settled`."""
        rulings = self._store.rulings()
        settled = pl.Series([rulings.get(own) for own in self._wrong["id"]], dtype=pl.String)
        return self._frame(self._wrong.drop("row").with_columns(settled=settled))

    @property
    def replies(self) -> Frame:
        """Every question as it was put, with the judge's raw replies."""
        marked = self._marked
        rows = [
            (question.text, turn, None if own.verdict is None else str(own.verdict), own.replies)
            for (question, turn), own in zip(marked.exam.questions, marked.every, strict=True)
        ]
        schema = {"question": str, "grading": int, "verdict": str, "replies": list[str]}
        return self._frame(pl.DataFrame(rows, schema, orient="row"))

    def settle(
        self,
        id: str,
        ruling: Ruling,
        *,
        label: str | float | None = None,
        reason: str | None = None,
    ) -> None:
        """Settle a disagreement as "rubric wrong" or "label wrong".

        An item's id settles every disagreement that it is in. `label` is its right label, which
        is needed unless there is only one other. The old label stays in `labels.history`.
        """
        self._store.settle(settlement_of(self._marked, self._wrong, id, ruling, label, reason))

    def chart(self) -> Any:
        """A rubric's scores against the labels; for another judge, the confusion table."""
        from nbeval.views.charts.judges import scores_chart

        marked, exam = self._marked, self._marked.exam
        if exam.judge.kind != "rubric" or not exam.ranks:
            return self.agreement.chart()
        labels = exam.labels
        points = [
            {"dimension": dimension, "id": item.id, "score": float(score)}
            | {"label": labels.choices[-1 - int(rank)] if labels.choices else float(rank)}
            for dimension in exam.judge.tasks
            if (ranks := exam.ranks.get(dimension, exam.ranks.get(""))) is not None
            for item, rank, score in zip(exam.items, ranks, marked.score_on(dimension), strict=True)
            if not np.isnan(rank + score)
        ]
        return scores_chart(points, labels.choices, exam.judge.scale.ends, self.judge)

    @cached_property
    def _wrong(self) -> pl.DataFrame:
        return disagreements_of(self._marked)

    def _frame(self, table: pl.DataFrame) -> Frame:
        return to_frame(table, self._marked.exam.labels._frames)

    def _card(self) -> Renderable:
        return self._describe(self)


def calibration_of(
    marked: MarkedExam,
    version: str,
    criteria: Criteria,
    drift: Drift | None,
    stored: CalibrationStore,
    describe: Callable[[Calibration], Renderable],
) -> Calibration:
    exam = marked.exam
    found = (agreement_of_pairs if exam.is_paired else agreement_of_items)(marked.rows, 0.95)
    thresholds = thresholds_of(marked, found, criteria)
    is_whole = not any(answer.error for answer in marked.every)
    diagnoses = diagnoses_of(marked, found, thresholds, criteria) if is_whole else []
    outcome: Outcome = "passed"
    if not is_whole:
        outcome = "incomplete"
    elif [diagnosis.name for diagnosis in diagnoses] == [TOO_FEW]:
        outcome = "inconclusive"
    elif diagnoses or any(threshold.passed is False for threshold in thresholds):
        outcome = "failed"
    return Calibration(
        judge=exam.judge.name,
        version=version,
        outcome=outcome,
        agreement=replace(found, _frames=exam.labels._frames),
        diagnoses=diagnoses,
        drift=drift,
        _thresholds=thresholds,
        _marked=marked,
        _criteria=criteria,
        _store=stored,
        _describe=describe,
    )


def drift_of(then: MarkedExam, now: MarkedExam, since: datetime, agreement: float) -> Drift:
    pairs = [
        (old.verdict, new.verdict)
        for old, new in zip(then.every, now.every, strict=True)
        if None not in (old.verdict, new.verdict)
    ]
    is_scored = now.exam.judge.kind == "rubric" and pairs
    before, after = (
        sorted({own.model for own in marked.answers.by_key.values() if own.model})
        for marked in (then, now)
    )
    return Drift(
        since=since,
        compared=len(pairs),
        changed=sum(old != new for old, new in pairs),
        shift=float(np.mean([new - old for old, new in pairs])) if is_scored else None,
        agreement_then=agreement,
        models=(before, after),
    )
