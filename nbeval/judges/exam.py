"""What a judge is asked in a calibration, and what its answers come to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nbeval.analysis.agreement import MAX_PAIRS, ordered_pairs, side_ahead
from nbeval.formats.columns import plain_name
from nbeval.judges.judge import Judge
from nbeval.judges.questions import Answers, Question
from nbeval.records.errors import InputError, listed
from nbeval.records.item import Item
from nbeval.records.judged import Answer
from nbeval.records.labels import SIDES, Label, Labels, require_texts
from nbeval.records.values import digest
from nbeval.stats.agreement import clear_pairs
from nbeval.stats.scores import Floats

GRADINGS = 3
SHOWN_FIRST = {"A": "first", "B": "second", "tie": "tie"}
SHOWN_SECOND = {"A": "second", "B": "first", "tie": "tie"}


@dataclass(frozen=True)
class Exam:
    judge: Judge
    labels: Labels
    given: Sequence[Label]  # Without anchors and ties.
    items: Sequence[Item]
    # Each verdict to check: `first`, `second` (null for a lone item), `dimension` and `human`.
    rows: pl.DataFrame
    regraded: Sequence[int]
    seed: int
    anchors_left_out: int
    undecided: int  # Labels that take no side, such as ties.

    @property
    def is_paired(self) -> bool:
        return bool(self.rows["second"].count())

    @cached_property
    def ranks(self) -> dict[str, Floats]:
        """Each item's label as a number, by dimension. Preferences give none."""
        return _ranks(self.judge, self.labels, self.given, self.items)

    @cached_property
    def item_questions(self) -> list[list[Question]]:
        judge = self.judge
        return [[judge.question(item, own) for own in judge.tasks] for item in self.items]

    @cached_property
    def duels(self) -> list[tuple[Question, Question]]:
        pairs = [(self.items[a], self.items[b]) for a, b in self.rows["first", "second"].rows()]
        return [(self.judge.duel(a, b), self.judge.duel(b, a)) for a, b in pairs]

    @cached_property
    def questions(self) -> list[tuple[Question, int]]:
        """In random order, so that not even the timing of the calls follows the labels."""
        if self.judge.kind == "pairwise":
            asked = [(question, 0) for both in self.duels for question in both]
        else:
            asked = [
                (question, turn)
                for place, own in enumerate(self.item_questions)
                for turn in range(GRADINGS if place in self.regraded else 1)
                for question in own
            ]
        return [asked[i] for i in np.random.default_rng(self.seed).permutation(len(asked))]


@dataclass(frozen=True)
class MarkedExam:
    """An exam with the judge's answers to it."""

    exam: Exam
    answers: Answers

    @cached_property
    def every(self) -> list[Answer]:
        return [self.answers.to(*asked) for asked in self.exam.questions]

    @cached_property
    def scores(self) -> Floats:
        """By item, dimension and grading; 1 for a pass. NaN where there is no verdict."""
        exam, choices = self.exam, self.exam.judge.scale.choices
        scores = np.full((len(exam.items), len(exam.judge.tasks), GRADINGS), np.nan)
        for place, own in enumerate(exam.item_questions):
            for dimension, question in enumerate(own):
                for turn in range(GRADINGS if place in exam.regraded else 1):
                    if (verdict := self.answers.to(question, turn).verdict) is not None:
                        scores[place, dimension, turn] = (
                            verdict == choices[0] if choices else verdict
                        )
        return scores

    def score_on(self, dimension: str) -> Floats:
        """Each item's first score on one dimension, or on "" for the whole."""
        if not dimension:
            return np.asarray(self.scores[:, :, 0].mean(axis=1))
        return self.scores[:, list(self.exam.judge.tasks).index(dimension), 0]

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The exam's rows with the `judge`'s verdict, and the `swapped` one of a pairwise judge."""
        exam, judge = self.exam, self.exam.judge
        if judge.kind == "pairwise":
            return exam.rows.with_columns(
                pl.Series(name, [sides.get(self.answers.to(q).verdict) for q in asked], pl.String)
                for name, sides, asked in zip(
                    ("judge", "swapped"),
                    (SHOWN_FIRST, SHOWN_SECOND),
                    zip(*exam.duels, strict=True),
                    strict=True,
                )
            )
        if exam.is_paired:
            return exam.rows.with_columns(judge=side_ahead(self.leads))
        scores = self.score_on("")[exam.rows["first"]]
        passes = pl.Series(scores).fill_nan(None) >= (1 if judge.pass_at is None else judge.pass_at)
        words = verdict_words(judge)
        return exam.rows.with_columns(judge=passes.replace_strict([True, False], words))

    @cached_property
    def leads(self) -> Floats:
        """By how many points the first of each pair is ahead."""
        rows = self.exam.rows
        leads = np.empty(rows.height)
        for (dimension,), own in rows.with_row_index().group_by("dimension"):
            scores = self.score_on(str(dimension))
            leads[own["index"]] = scores[own["first"]] - scores[own["second"]]
        return leads

    def reason_for(self, row: int) -> str | None:
        """What the judge said of one row, in its own words."""
        exam = self.exam
        if exam.judge.kind == "pairwise":
            answer = self.answers.to(exam.duels[row][0])
            return answer.reason or "".join(answer.replies[-1:]) or answer.error
        first, second, dimension, _ = exam.rows.row(row)
        said = list(self._said_of(first, dimension)) if second is None else []
        for side, place in (("A", first), ("B", second)) if second is not None else ():
            said += [f"{side}: {'; '.join(self._said_of(place, dimension))}"]
        return "\n".join(said)

    def _said_of(self, place: int, only: str) -> Iterator[str]:
        judge = self.exam.judge
        for dimension, question in zip(judge.tasks, self.exam.item_questions[place], strict=True):
            answer = self.answers.to(question)
            if answer.verdict is None:
                yield f"no verdict ({''.join(answer.replies[-1:]) or answer.error})"
            elif judge.kind != "rubric":
                yield answer.reason or ""
            elif only in ("", dimension):
                because = f" ({answer.reason})" if answer.reason else ""
                yield f"{dimension} {answer.verdict:g}{because}"


def verdict_words(judge: Judge) -> list[str]:
    return list(judge.scale.choices or ("pass", "fail"))


def exam_for(judge: Judge, labels: Labels, most_pairs: int, regraded: int, seed: int) -> Exam:
    current = labels._source.current()
    given = [own for own in current if not any(_is_anchor(i, judge) for i in _items_of(own))]
    require_texts([item for label in given for item in _items_of(label)], labels.name)
    decided = [label for label in given if _takes_a_side(label, judge, labels)]
    items = sorted({i.key: i for own in decided for i in _items_of(own)}.values(), key=_by_key)
    for item in items:
        judge.require(item)
    rows = _rows(judge, labels, decided, items, most_pairs, seed)
    if rows.is_empty() or (not rows["second"].count() and rows["human"].n_unique() < 2):
        aside = ", once the anchors are set aside," if len(given) < len(current) else ""
        raise InputError(
            f"The labels {labels.name!r}{aside} do not tell better from worse, so a judge with "
            "one answer could not fail them. Label some items of another kind."
        )
    # By hash, so that more labels keep most of the sample, and the answers already paid for.
    sample = sorted(range(len(items)), key=lambda i: digest(f"{seed} {items[i].key}"))[:regraded]
    counts = len(current) - len(given), len(given) - len(decided)
    return Exam(judge, labels, decided, items, rows, sample, seed, *counts)


def _is_anchor(item: Item, judge: Judge) -> bool:
    return any(
        (item.output, *item.images) == (own.output, *own.images)
        and (item.input == own.input or None in (item.input, own.input))
        for own in (anchor.item for anchor in judge.anchors)
    )


def _by_key(item: Item) -> str:
    return item.key


def _items_of(label: Label) -> list[Item]:
    return [label.item, label.other] if label.other else [label.item]


def _takes_a_side(label: Label, judge: Judge, labels: Labels) -> bool:
    if labels.kind == "bucket" and judge.scale.is_pass_fail:
        return label.value in (labels.choices[0], labels.choices[-1])
    return labels.kind != "preference" or label.value != "tie"


def _rows(
    judge: Judge,
    labels: Labels,
    given: Sequence[Label],
    items: Sequence[Item],
    most: int,
    seed: int,
) -> pl.DataFrame:
    schema = {"first": pl.Int64, "second": pl.Int64, "dimension": pl.String, "human": pl.String}
    places = {item.key: place for place, item in enumerate(items)}
    in_its_words = judge.scale.is_pass_fail and set(labels.choices) <= set(judge.scale.choices)
    _require_fit(judge, labels, in_its_words)
    rows: list[tuple[int, int | None, str, str]]
    if judge.scale.is_pass_fail or (judge.decides and labels.kind == "pass/fail"):
        good, bad = verdict_words(judge)
        words = {c: c if in_its_words else bad if i else good for i, c in enumerate(labels.choices)}
        rows = sorted((places[label.item.key], None, "", words[label.value]) for label in given)
        return pl.DataFrame(rows, schema, orient="row")
    if labels.kind == "preference":
        ranked = sorted(
            [places[item.key] for item in _items_of(label)][:: 1 if label.value == "first" else -1]
            for label in given
        )
        order = np.random.default_rng(seed).permutation(len(ranked))
        # The better one comes first in half of them.
        rows = [
            (ranked[i][n % 2], ranked[i][1 - n % 2], "", SIDES[n % 2 * 2])
            for n, i in enumerate(order[: most if judge.kind == "pairwise" else None])
        ]
        return pl.DataFrame(rows, schema, orient="row")
    parts = [pl.DataFrame(schema=schema)]
    for dimension, ranks in _ranks(judge, labels, given, items).items():
        known = np.flatnonzero(~np.isnan(ranks))
        limit = most if judge.kind == "pairwise" else MAX_PAIRS
        if labels.kind == "score":
            first, second = (known[own] for own in ordered_pairs(ranks[known], limit, seed))
        else:
            first, second = (known[own] for own in clear_pairs(ranks[known], 1, limit, seed))
        human = side_ahead(ranks[first] - ranks[second])
        columns = {"first": first, "second": second, "dimension": [dimension] * first.size}
        parts.append(pl.DataFrame(columns | {"human": human}, schema))
    return pl.concat(parts)


def _require_fit(judge: Judge, labels: Labels, in_its_words: bool) -> None:
    if labels.kind == "category" and not in_its_words:
        raise InputError(
            f"It is not clear which of {listed(labels.choices)} is best. Load the labels with "
            "order=[...], best first, or give a yes_no judge the same words as answers=."
        )
    if judge.scale.is_pass_fail and labels.kind in ("score", "preference"):
        raise InputError(
            f"Judge {judge.name!r} passes or fails an output, and the labels {labels.name!r} are "
            f"{labels.kind}s. Label passes and fails, or use a rubric or a pairwise judge."
        )


def _ranks(
    judge: Judge, labels: Labels, given: Sequence[Label], items: Sequence[Item]
) -> dict[str, Floats]:
    if labels.kind == "preference":
        return {}
    places = {item.key: place for place, item in enumerate(items)}
    own = {plain_name(name): name for name in judge.tasks} if judge.kind == "rubric" else {}
    ranks: dict[str, Floats] = {}
    for label in given:
        dimension = own.get(plain_name(label.dimension)) if label.dimension else ""
        if dimension is not None:
            ranks.setdefault(dimension, np.full(len(items), np.nan))
            ranks[dimension][places[label.item.key]] = labels._rank(label.value)
    if given and not ranks:
        theirs = listed(dict.fromkeys(label.dimension for label in given))
        raise InputError(
            f"The labels are for {theirs}, and judge {judge.name!r} scores none of those. "
            "Name its dimensions alike, or load a single column of labels."
        )
    return ranks
