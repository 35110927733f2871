"""Fresh drafts, placed against a judge's anchors, and the one to use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from nbeval.judges.judge import Judge, fault_of
from nbeval.judges.questions import Answers, Question
from nbeval.records.errors import InputError, clip, count, listed
from nbeval.records.frames import Frame, to_frame
from nbeval.records.grade import GRADE_SCHEMA, scored
from nbeval.records.item import Item
from nbeval.records.judged import with_answer
from nbeval.records.run import TRIAL_SCHEMA, Run
from nbeval.records.shown import Shown
from nbeval.records.values import to_json, to_text
from nbeval.views.card import Card, Row, first_rows


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Pick(Shown):
    """Drafts best first. There is no winner while any of them is unjudged."""

    winner: str | None  # Its id.
    text: str | None
    reason: str
    run: Run  # The drafts and their grades, as stored.
    _table: pl.DataFrame
    _notes: Sequence[str]

    @property
    def drafts(self) -> Frame:
        """A row for each, best first: its bucket and why, its score and each dimension's."""
        return to_frame(self._table, self.run._frames)

    def _card(self) -> Card:
        columns = self._table.select("id", "bucket", "score", "reason").rows()
        rows = [
            Row(
                (
                    clip(name, 40),
                    bucket or "?",
                    "" if score is None else f"{score:.3g}",
                    clip(why or "", 140),
                ),
                "good" if name == self.winner else "plain",
            )
            for name, bucket, score, why in columns
        ]
        step = "When you publish it, note where: ws.mark_published(pick, post=url)."
        return Card(
            title=f"The pick of {count(len(rows), 'draft')}"
            if self.winner
            else "No draft is picked",
            figure=clip(self.winner or "", 60),
            tone="plain" if self.winner else "warn",
            summary=self.reason,
            sections=[first_rows("Drafts", rows, 12)],
            notes=self._notes,
            next_steps=[step if self.winner else "Call it again with resume=True."],
        )


def questions_for(judge: Judge, drafts: Sequence[Item]) -> list[Question]:
    if judge.kind != "rubric" or len({anchor.bucket for anchor in judge.anchors}) < 2:
        raise InputError(
            "ws.pick takes a rubric judge with anchors from two or more buckets: "
            "nb.judges.rubric(..., anchors=labels.anchors())."
        )
    if not drafts:
        raise InputError("There are no drafts. Give a list of texts, a dict of them, or a folder.")
    scoring = [judge.question(draft, own) for draft in drafts for own in judge.tasks]
    return scoring + [judge.placing(draft) for draft in drafts]


def ranked(judge: Judge, drafts: Sequence[Item], answers: Answers) -> pl.DataFrame:
    """By bucket, and within one by score."""
    rows = []
    for draft in drafts:
        place = answers.to(judge.placing(draft))
        grades = judge.grades({d: answers.to(judge.question(draft, d)) for d in judge.tasks})
        reason = fault_of(place) if place.verdict is None else place.reason
        whole = grades.pop("")
        rows.append(
            {"id": draft.id, "bucket": place.verdict, "score": whole.score}
            | {f"{judge.name}.{dimension}": grade.score for dimension, grade in grades.items()}
            | {"reason": whole.reason if whole.status == "error" else reason, "text": draft.output}
        )
    table = pl.DataFrame(rows, infer_schema_length=None).cast({"bucket": str, "score": float})
    buckets = pl.Enum(list(dict.fromkeys(anchor.bucket for anchor in judge.anchors)))
    return table.sort(pl.col("bucket").cast(buckets), -pl.col("score"), "id", nulls_last=True)


def winner_of(table: pl.DataFrame, judge: Judge) -> tuple[str | None, str]:
    if len(unjudged := table.filter(pl.col("bucket").is_null() | pl.col("score").is_null())):
        return None, f"The judge gave no verdict on {listed(unjudged['id'])}."
    best, *rest = table.to_dicts()
    reason = f"It is placed {best['bucket']} and scores {best['score']:.3g}"
    if level := [
        own["id"]
        for own in rest
        if (own["bucket"], own["score"]) == (best["bucket"], best["score"])
    ]:
        reason += f", level with {listed(level)}, so either will do"
    elif rest:
        reason += f"; the next is placed {rest[0]['bucket']} and scores {rest[0]['score']:.3g}"
    is_poor = best["bucket"] == judge.anchors[-1].bucket
    poor = " Even so it is in the lowest bucket: consider writing another." * is_poor
    return best["id"], f"{reason}. {best['reason'] or ''}".strip() + poor


def as_trials(
    judge: Judge, drafts: Sequence[Item], answers: Answers, table: pl.DataFrame, winner: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The trials and grades of a run with a case for each draft."""
    trials: list[dict[str, Any]] = []
    grades = []
    for draft in drafts:
        given = {d: answers.to(judge.question(draft, d)) for d in judge.tasks}
        judged = None
        for dimension, name in judge.parts(judge.name).items():
            judged = with_answer(judged, name, replace(given[dimension], spent={}))
        details = to_json({"images": draft.images}) if draft.images else None
        trials.append(
            {"case_id": draft.id, "trial": 0, "output": draft.output or "", "details": details}
            | {"judged": judged, "input": None if draft.input is None else to_text(draft.input)}
        )
        for dimension, grade in judge.grades(given).items():
            grades.append((draft.id, 0, f"{judge.name}.{dimension}".removesuffix("."), *grade))
    placed = table.select(
        case_id="id",
        judge_bucket="bucket",
        picked=pl.col("id").eq_missing(pl.lit(winner, pl.String)),
    ).with_columns(judge_reason=table["reason"].cast(str))
    stored = pl.DataFrame(trials, {**TRIAL_SCHEMA, "input": pl.String})
    graded = pl.DataFrame(grades, GRADE_SCHEMA, orient="row")
    return scored(stored.join(placed, "case_id", maintain_order="left"), graded, ()), graded
