"""What judges said of a trial, as it is stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
import polars as pl

from nbeval.records.values import to_json

SPENT = ("calls", "input_tokens", "output_tokens", "cost")


@dataclass(frozen=True)
class Answer:
    """A judge's answer to one question. The verdict is None if no reply could be read."""

    verdict: Any = None  # One of the question's choices, or a number on its scale.
    reason: str | None = None
    replies: Sequence[str] = ()  # Letter for letter; more than one after an unreadable reply.
    model: str | None = None  # The version that the provider reported.
    spent: Mapping[str, float] = field(default_factory=dict)  # What is known of `SPENT`.
    error: str | None = None  # Why the call itself failed.
    asked: str = ""  # A hash of the model, its settings and the question.


def total_spent(parts: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """Sums by name. What nobody reported stays absent, as it is not zero."""
    total: dict[str, float] = {}
    for part in parts:
        total |= {n: total.get(n, 0) + part[n] for n in SPENT if part.get(n) is not None}
    return total


def answers_in(judged: str | None) -> dict[str, Answer]:
    """By the name of the grade that each gave."""
    stored = orjson.loads(judged)["answers"] if judged else {}
    return {name: Answer(**answer) for name, answer in stored.items()}


def with_answer(judged: str | None, name: str, answer: Answer) -> str:
    before = orjson.loads(judged) if judged else {"answers": {}}
    spent = total_spent([before, answer.spent])
    return to_json({**spent, "answers": before["answers"] | {name: answer}})


def without_bill(judged: str) -> str:
    """The answers alone, for a run that takes them over and so does not pay for them."""
    return to_json({"answers": orjson.loads(judged)["answers"]})


def spent_on(trials: pl.DataFrame) -> dict[str, float]:
    judged = trials.get_column("judged", default=None)
    return {} if judged is None else total_spent(map(orjson.loads, judged.drop_nulls()))


def with_replies(grades: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    """`grades`, with the last raw reply and the model version behind each of a judge's."""
    if not trials["judged"].count():
        return grades
    rows = [
        (case_id, trial, name, answer.replies[-1], answer.model)
        for case_id, trial, judged in trials.select("case_id", "trial", "judged").iter_rows()
        for name, answer in answers_in(judged).items()
        if answer.replies
    ]
    schema = grades.select("case_id", "trial", "check", reply="reason", model="reason").schema
    replies = pl.DataFrame(rows, schema, orient="row")
    return grades.join(replies, ["case_id", "trial", "check"], "left", maintain_order="left")
