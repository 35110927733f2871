"""One question to a judge, and asking it until the reply can be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nbeval.calls.models import Model
from nbeval.judges.replies import VerdictScale, read_reply
from nbeval.records.judged import SPENT, Answer, total_spent
from nbeval.records.output import Output
from nbeval.records.values import digest, storable, to_json

TRIES = 3
_AGAIN = "\n\nYour last reply could not be read. Reply with the JSON object and nothing else."


@dataclass(frozen=True)
class Question:
    text: str
    scale: VerdictScale
    material: Sequence[str] = ()  # What is under review, which a reply may quote.
    images: Sequence[str] = ()

    @cached_property
    def key(self) -> str:
        return digest(to_json([self.text, self.images]))

    def schema(self) -> dict[str, Any]:
        """The verdict comes first, so that a reply which is cut off still has it."""
        choices, (low, high) = self.scale.choices, self.scale.ends
        verdict: dict[str, Any] = {"type": "string", "enum": list(choices)}
        if not choices:
            verdict = {"type": "integer", "enum": list(range(low, high + 1))}
        return {
            "type": "object",
            "properties": {"verdict": verdict, "reason": {"type": "string"}},
            "required": ["verdict", "reason"],
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class Answers:
    """A judge's answers to many questions."""

    by_key: Mapping[tuple[str, int], Answer]
    fault: str | None = None  # Why some are missing.

    def to(self, question: Question, turn: int = 0) -> Answer:
        return self.by_key.get((question.key, turn)) or Answer(error=self.fault or "never asked")

    def bill(self) -> dict[str, float]:
        return total_spent(answer.spent for answer in self.by_key.values())


async def ask(model: Model, question: Question) -> Answer:
    replies: list[Output] = []
    verdict, reason = None, None
    while verdict is None and len(replies) < TRIES:
        text = question.text + _AGAIN * bool(replies)
        replies.append(await model.ask(text, images=question.images, schema=question.schema()))
        verdict, reason = read_reply(replies[-1].text, question.scale, question.material)
    spent = total_spent({n: getattr(reply, n, 1) for n in SPENT} for reply in replies)
    texts = [storable(reply) for reply in replies]
    return Answer(verdict, reason and storable(reason), texts, replies[-1].model, spent)
