"""A judge: the questions that it asks of an item, and the grades that its answers make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, ClassVar, Literal

from nbeval.calls import loop
from nbeval.calls.models import Model
from nbeval.judges.questions import Question, ask
from nbeval.judges.replies import VerdictScale
from nbeval.judges.wording import EDITION, Page
from nbeval.records import images
from nbeval.records.case import Case
from nbeval.records.errors import InputError, clip, suggest
from nbeval.records.grade import Grade
from nbeval.records.item import Item, item_for
from nbeval.records.judged import Answer
from nbeval.records.labels import Anchor
from nbeval.records.output import to_output

_USUAL_SOURCES = ("context", "sources")
_REFERENCES = ("reference", "expected")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Judge:
    """A model with a question. Call it to try it on any text: `judge(text, input=...)`."""

    is_judge: ClassVar[bool] = True

    name: str
    kind: Literal["yes/no", "reference", "rubric", "pairwise"]
    model: Model
    tasks: Mapping[str, str]  # What it is asked, by dimension.
    scale: VerdictScale
    source_field: str | None = None
    source_text: str | None = None
    anchors: Sequence[Anchor] = ()
    pass_at: float | None = None
    show_checks: bool = False
    same_family: bool = False

    @property
    def __name__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{self.kind} judge {self.name}, model={self.model.name!r}>"

    def __call__(self, output: object, case: Case | None = None, **fields: Any) -> Grade:
        if not isinstance(case, Case | None):
            raise InputError("Give what else the judge needs by name: judge(text, input=...).")
        if "source" in fields:
            fields.setdefault(self.source_field or "context", fields["source"])
        case = case or Case("this text", fields.pop("input", None), tags=fields)
        item = self.item_for(case).answered(to_output(output))
        asked = {d: loop.submit(ask(self.model, self.question(item, d))) for d in self.tasks}
        return self.grades({d: answer.result() for d, answer in asked.items()})[""]

    def identity(self) -> dict[str, Any]:
        """All that its verdicts depend on. A change to any of it makes another version."""
        return {
            "prompt": [self.kind, EDITION, dict(self.tasks), self.scale.choices, self.scale.ends],
            "source": [self.source_field, self.source_text],
            "anchors": [(a.item.content, a.bucket, a.reason) for a in self.anchors],
            "pass_at": self.pass_at,
            "show_checks": self.show_checks,
            **self.model.identity(),
        }

    @property
    def asks_for(self) -> list[str]:
        source = [self.source_field] if self.source_field else list(_USUAL_SOURCES)
        return [*source, *images.FIELDS, "restricted"]

    @property
    def decides(self) -> bool:
        """Whether it passes and fails outputs, and does not only score them."""
        return self.scale.is_pass_fail or self.pass_at is not None

    def parts(self, check: str) -> dict[str, str]:
        """The name of the grade that each dimension gives, when it is the check `check`."""
        return {d: check if len(self.tasks) == 1 else f"{check}.{d}" for d in self.tasks}

    def item_for(self, case: Case) -> Item:
        """The case as it will be shown. One that cannot be judged is refused before any call."""
        if self.kind == "pairwise":
            raise InputError(
                f"{self.name} compares two outputs, so it cannot grade one. "
                f"Use ws.prefer({self.name}, baseline, candidate)."
            )
        item = item_for(case)
        self.require(replace(item, fields={"sources": "still to come", **item.fields}))
        return item

    def require(self, item: Item) -> None:
        if item.images or item.input_images:
            self.model.require_sight()
        if self.source_field and item.fields.get(self.source_field) in (None, ""):
            raise InputError(
                f"Judge {self.name!r} checks against {self.source_field!r}, which {item.id!r} "
                f"does not have. {suggest(self.source_field, item.fields)} "
                "For a file, pass source=Path(...)."
            )
        if self.kind == "reference" and _first_of(item, _REFERENCES) is None:
            raise InputError(
                f"Judge {self.name!r} needs a `reference`, and {item.id!r} has none. Give it one."
            )

    def question(self, item: Item, dimension: str) -> Question:
        return self._page(item).question(self.tasks[dimension], self.scale)

    def placing(self, item: Item) -> Question:
        """Which of the anchors' buckets the item belongs in."""
        buckets = list(dict.fromkeys(anchor.bucket for anchor in self.anchors))
        task = "Set beside the examples, which label does the output earn? Weigh: "
        return self._page(item).question(task + ", ".join(self.tasks) + ".", VerdictScale(buckets))

    def duel(self, first: Item, second: Item) -> Question:
        page = self._setting(first, second)
        for side, item in (("a", first), ("b", second)):
            if (first.input, first.input_images) != (second.input, second.input_images):
                page.add(f"input_{side}", item.input, item.input_images)
            page.add(f"output_{side}", item.output, item.images)
            if self.show_checks:
                page.add_checks(f"code_checks_{side}", item)
        return page.question(next(iter(self.tasks.values())), self.scale)

    def grades(self, answers: Mapping[str, Answer]) -> dict[str, Grade]:
        """The grade of the whole under "", and each dimension's if there are several."""
        parts = {d: _grade(answer, self.scale) for d, answer in answers.items()}
        whole, *others = parts.values()
        if errors := [f"{d}: {g.reason}" for d, g in parts.items() if g.status == "error"]:
            whole = Grade("error", None, errors[0]) if others else whole
        elif self.kind == "rubric":
            scores = {d: grade.score or 0.0 for d, grade in parts.items()}
            mean, weakest = fmean(scores.values()), min(scores, key=scores.__getitem__)
            reason = f"weakest on {weakest}: {parts[weakest].reason}" if others else whole.reason
            status: Any = (
                None if self.pass_at is None else "pass" if mean >= self.pass_at else "fail"
            )
            whole = Grade(status, mean, reason)
        return {"": whole} | (parts if others else {})

    def spared(self, why: str) -> dict[str, Grade]:
        """Grades for an output that it was not asked about. They count as its worst."""
        lowest = float(self.scale.ends[0])
        parts = dict.fromkeys(self.tasks, Grade("skipped", lowest, why))
        whole = Grade("skipped", 0.0 if self.decides else lowest, why)
        return {"": whole} | (parts if len(parts) > 1 else {})

    def _page(self, item: Item) -> Page:
        page = self._setting(item, item)
        if self.kind == "reference":
            page.add("reference", _first_of(item, _REFERENCES))
        page.add("output", item.output, item.images)
        if self.show_checks:
            page.add_checks("code_checks", item)
        return page

    def _setting(self, first: Item, second: Item) -> Page:
        """What the items have in common: the anchors, the source and the input."""
        page = Page()
        page.add_anchors(self.anchors)
        for item in (first, second):
            self.require(item)
        names = [self.source_field] if self.source_field else _USUAL_SOURCES
        sources = [self.source_text or _first_of(item, names) for item in (first, second)]
        if sources[0] == sources[1]:
            page.add("source", sources[0])
        else:
            page.add("source_a", sources[0])
            page.add("source_b", sources[1])
        if (first.input, first.input_images) == (second.input, second.input_images):
            page.add("input", first.input, first.input_images)
        return page


def _first_of(item: Item, names: Sequence[str]) -> Any:
    return next((item.fields[n] for n in names if item.fields.get(n) not in (None, "", [])), None)


def _grade(answer: Answer, scale: VerdictScale) -> Grade:
    if answer.verdict is None:
        return Grade("error", None, fault_of(answer))
    if not scale.choices:
        return Grade(None, float(answer.verdict), answer.reason)
    if answer.verdict == scale.choices[0]:
        return Grade("pass", 1.0, answer.reason)
    return Grade("fail", 0.0, answer.reason or f"the judge said {answer.verdict}")


def fault_of(answer: Answer) -> str:
    last = clip("".join(answer.replies[-1:]), 200)
    return answer.error or f"no readable verdict in {len(answer.replies)} replies; the last: {last}"
