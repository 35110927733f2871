"""The judges' part in grading one trial, once the code checks have had theirs."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

from nbeval.calls.secrets import Secrets
from nbeval.checks.check import Check, on_component
from nbeval.checks.suite import Suite
from nbeval.judges import last_word
from nbeval.judges.families import require_stranger
from nbeval.judges.judge import Judge
from nbeval.judges.questions import Question
from nbeval.records.errors import InputError
from nbeval.records.grade import Grade
from nbeval.records.item import Item
from nbeval.records.judged import Answer, answers_in, with_answer
from nbeval.records.output import Output
from nbeval.store.journal import Entry

Ask: TypeAlias = Callable[[Judge, Question], Awaitable[Answer]]


class Panel:
    """A run's judges. `versions` is by check, and `decided` holds people's grades by content."""

    def __init__(
        self, versions: Mapping[str, str], decided: Mapping[str, Grade], secrets: Secrets
    ) -> None:
        self._versions, self._decided, self._secrets = versions, decided, secrets

    async def grades(
        self,
        entry: Entry,
        output: Output,
        suite: Suite,
        code: list[Grade],
        ask: Ask,
        keep: Callable[[], None],
    ) -> dict[str, Grade]:
        """The judges' grades by name. Each answer goes into `entry`, and then `keep` is called."""
        checked = [(check, grade) for (check, _), grade in zip(suite.tests, code, strict=True)]
        failed = [
            check.name for check, grade in checked if grade.status == "fail" and not check.apart
        ]
        is_guarded = any(grade and last_word.guards(check) for check, grade in checked)
        results = [(check.name, *grade) for check, grade in checked]
        found: dict[str, Grade] = {}
        for check, case in suite.judges:
            judge: Judge = check.judge
            part = on_component(check.component, lambda p: p, output) if check.component else output
            if failed:
                own = judge.spared(f"not judged, as it failed {failed[0]}")
            elif isinstance(part, Grade):
                own = {"": part}
            else:
                item = case.answered(part, results)
                own = await self._judged(check, item, part.model, entry, ask, keep)
                if judge.decides and not check.apart and last_word.is_restricted(item):
                    person = self._decided.get(item.content)
                    own[""] = last_word.held_back(own[""], is_guarded) if person is None else person
            found |= {f"{check.name}.{d}" if d else check.name: grade for d, grade in own.items()}
        return found

    async def _judged(
        self,
        check: Check,
        item: Item,
        author: str | None,
        entry: Entry,
        ask: Ask,
        keep: Callable[[], None],
    ) -> dict[str, Grade]:
        judge: Judge = check.judge
        require_stranger(judge, [author])
        stored, answers = answers_in(entry.get("judged")), {}
        for dimension, name in judge.parts(check.name).items():
            try:
                question = judge.question(item, dimension)
            except InputError as error:  # The output lacks the sources to check it against.
                return {"": Grade("error", None, str(error))}
            asked = f"{self._versions[check.name]} {question.key}"
            # A verdict that was paid for stands: asking again would re-roll it.
            paid = (
                own for own in stored.values() if own.asked == asked and own.verdict is not None
            )
            if (answer := next(paid, None)) is None:
                answer = cleaned(replace(await ask(judge, question), asked=asked), self._secrets)
                entry["judged"] = with_answer(entry.get("judged"), name, answer)
                keep()
            elif stored.get(name) is not answer:
                entry["judged"] = with_answer(entry["judged"], name, replace(answer, spent={}))
            require_stranger(judge, [author], answer.model)
            answers[dimension] = answer
        return judge.grades(answers)


def cleaned(answer: Answer, secrets: Secrets) -> Answer:
    hide = secrets.without_known
    replies = [hide(reply) for reply in answer.replies]
    return replace(answer, reason=answer.reason and hide(answer.reason), replies=replies)
