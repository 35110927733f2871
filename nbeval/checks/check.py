"""What a check is, and how whatever it returns becomes a grade."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, TypeAlias, cast

from nbeval.records.case import Case
from nbeval.records.errors import InputError, clip, suggest
from nbeval.records.grade import NOT_ASKED, PASS, PERSON, Grade, Status, fail
from nbeval.records.labels import Labels, require_texts
from nbeval.records.output import Output, component_of, to_output
from nbeval.records.values import digest

# A check made ready for one case. What it returns is read by `Check.grade`.
Bound: TypeAlias = Callable[[Output], Any]
Test: TypeAlias = Callable[[Output], Grade]


@dataclass(frozen=True)
class FromCase:
    """A built-in test that is made from one of the case's fields, and skips a case without it."""

    field: str
    make: Callable[[Any], Test]

    def __call__(self, case: Case) -> Test:
        value = case.fields().get(self.field)
        return (lambda output: NOT_ASKED) if value is None else self.make(value)


@dataclass(frozen=True)
class WhenNegated:
    """A built-in test that asks two things, of which negation must reverse only `narrower`."""

    test: Test
    narrower: Test

    def __call__(self, output: Output) -> Grade:
        return self.test(output)


@dataclass(frozen=True, repr=False)
class Check:
    """A function of the output, with a name and options. Call it to try it on any text."""

    name: str
    test: Callable[..., Any]
    pass_at: float | None = None
    negate: bool = False
    component: str | None = None  # It looks at this component's output, not the final one.
    apart: bool = False  # It is reported, but kept out of the trial's score.
    # A built-in check's type and arguments, as a golden-set file gives them.
    spec: Mapping[str, Any] | None = field(default=None, compare=False)

    def __call__(self, output: object, case: Case | None = None) -> Grade:
        if self.judge:
            return self.grade(self.judge(output, case))
        return self.grade(self.bind(case or Case("", None))(to_output(output)))

    def __repr__(self) -> str:
        return f"<check {self.name}>"

    @property
    def judge(self) -> Any:
        """The model judge behind it, if it is one."""
        return self.test if getattr(self.test, "is_judge", False) is True else None

    @property
    def asks_for(self) -> list[str]:
        """The fields of a case that it reads. A default other than None is its own setting."""
        if self.judge:
            return list(self.judge.asks_for)
        if isinstance(self.test, FromCase):
            return [self.test.field]
        wants = [] if self.spec is not None else self._wants
        return [p.name for p in wants if p.default is p.empty or p.default is None]

    def bind(self, case: Case) -> Bound:
        """The test, with whatever it asks of the case filled in."""
        test = self._bound_to(case)
        return test if self.component is None else partial(on_component, self.component, test)

    def _bound_to(self, case: Case) -> Bound:
        if self.negate and isinstance(self.test, WhenNegated):
            return self.test.narrower
        if self.spec is not None:
            return self.test(case) if isinstance(self.test, FromCase) else self.test
        test, asked = self.test, self._arguments(case) if self._wants else {}
        if any(isinstance(value, list | dict) for value in asked.values()):
            test = _with_copies(test)
        # A task that returned data has its checks see that data, not its JSON.
        return lambda output: test(output if output.value is None else output.value, **asked)

    def grade(self, result: Any) -> Grade:
        found = result if type(result) is Grade else self._read(result)
        if not self.negate or found.status in ("error", "skipped"):
            return found
        if found.status is None:
            return Grade("error", None, "a number can only be negated against a pass_at=")
        return fail(f"passed {self._described()}, and must not") if found else PASS

    def _described(self) -> str:
        if self.spec is None:
            return _name_of(self.test)
        arguments = [repr(value) for name, value in self.spec.items() if name != "type"]
        return f"{self.spec['type']}({clip(', '.join(arguments))})"

    def _read(self, result: Any) -> Grade:
        reason = None
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], str | None):
            result, reason = result
        if getattr(result, "ndim", None) == 0:  # NumPy's booleans and numbers.
            result = result.item()
        if result is True:
            return PASS if reason is None else Grade("pass", 1.0, reason)
        if result is False:
            return fail(reason or f"{self.name} returned False")
        if not isinstance(result, Real) or not math.isfinite(result):
            advice = "return a bool, a number, or either with a reason"
            return Grade("error", None, f"it returned {clip(repr(result), 40)}; {advice}")
        score = float(result)
        if self.pass_at is None:
            return Grade(None, score, reason)
        if score >= self.pass_at:
            return Grade("pass", score, reason)
        return Grade("fail", score, reason or f"{score:g} is below {self.pass_at:g}")

    @cached_property
    def _wants(self) -> list[inspect.Parameter]:
        """The parameters after the output."""
        try:
            parameters = list(inspect.signature(self.test).parameters.values())
        except ValueError:  # Some built-in functions have no signature.
            return []
        if not parameters:
            raise InputError(f"Check {self.name!r} takes no output. Write {self.name}(output).")
        given = self.test.keywords if isinstance(self.test, partial) else {}
        named = [p for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        return [parameter for parameter in named if parameter.name not in given]

    def _arguments(self, case: Case) -> dict[str, Any]:
        offered = {"c": case, **case.fields(), "case": case}
        for parameter in self._wants:
            if parameter.name not in offered and parameter.default is parameter.empty:
                raise InputError(
                    f"Check {self.name!r} asks for {parameter.name!r}, which case {case.id!r} does "
                    f"not have. {suggest(parameter.name, list(offered)[1:])} "
                    "If only some cases have it, give the parameter a default."
                )
        return {name: offered[name] for name in self.asks_for if name in offered}


def check(
    test: Callable[..., Any] | Labels,
    *,
    name: str | None = None,
    pass_at: float | None = None,
    negate: bool = False,
    component: str | None = None,
    apart: bool | None = None,
) -> Check:
    """Give a check a name, a pass mark for the number that it returns, or the opposite sense.

    `component` aims it at one of `Output.components`. `apart` keeps it out of the trial's score,
    which is the default for a component's checks and for checks of an agent's path.

    >>> long_enough = check(len, name="long_enough", pass_at=10)
    >>> long_enough("Yes.")
    Grade(status='fail', score=4.0, reason='4 is below 10')
    """
    if isinstance(test, Labels):
        test = _graded_by(test, pass_at)
    if not callable(test):
        raise InputError(f"A check is a function of the output, not {clip(repr(test), 40)}.")
    if not isinstance(pass_at, Real | None) or pass_at != pass_at:
        raise InputError(f"pass_at={pass_at!r} must be a number.")
    if getattr(maker := cast(Any, test), "makes_check", False):  # As `is_json`, without brackets.
        test = cast(Check, maker())
    made = test if isinstance(test, Check) else Check(_name_of(test), test)
    if made.judge and (negate or pass_at is not None):
        raise InputError(
            "A judge is calibrated as it grades, so its sense and pass mark are its own. "
            "Give the rubric pass_at=, or ask the opposite question."
        )
    if negate:
        made = replace(made, negate=not made.negate, name=_negated(made.name))
    if component is not None:
        made = replace(made, component=component, apart=True, name=f"{component}.{made.name}")
    changes: dict[str, Any] = {"name": name, "pass_at": pass_at, "apart": apart}
    return replace(made, **{key: value for key, value in changes.items() if value is not None})


def _graded_by(labels: Labels, pass_at: float | None) -> Check:
    """A person's labels as a check. A label holds for the very output that it was given to."""
    current = labels._source.current()
    if labels.kind in ("preference", "category") or any(label.dimension for label in current):
        raise InputError(
            f"The labels {labels.name!r} cannot grade: that takes one pass or fail, bucket or "
            "score for each output."
        )
    require_texts([label.item for label in current], labels.name)
    grades = {}
    for label in current:
        rank, item = labels._rank(label.value), label.item
        mark = 1 if labels.kind == "pass/fail" else pass_at
        status: Status | None = None if mark is None else "pass" if rank >= mark else "fail"
        reason = label.reason or f"labelled {label.value}"
        grades[item.case_id or item.id, item.output, *item.images] = Grade(status, rank, reason)
    unlabelled = Grade("skipped", None, "nobody has labelled this output")

    def for_case(case_id: str) -> Test:
        return lambda output: grades.get((case_id, output.text, *output.images), unlabelled)

    spec = {"type": "labels", "given": digest(repr(sorted(map(repr, grades.items()))))}
    return Check(PERSON, FromCase("case_id", for_case), spec=spec)


def on_component(component: str, test: Bound, output: Output) -> Any:
    if component not in output.components:
        advice = (
            suggest(component, output.components)
            if output.components
            else "Return nb.Output(text, components={...})."
        )
        return Grade("error", None, f"the output has no component {component!r}. {advice}")
    return test(component_of(output, component))


def _with_copies(test: Callable[..., Any]) -> Callable[..., Any]:
    """A check that pops from its reference must not change the next trial's."""
    return lambda output, **asked: test(output, **copy.deepcopy(asked))


def _negated(name: str) -> str:
    owner, dot, own = name.rpartition(".")
    return owner + dot + (own.removeprefix("not_") if own.startswith("not_") else f"not_{own}")


def _name_of(test: Any) -> str:
    while isinstance(test, partial):
        test = test.func
    name: str = getattr(test, "__name__", type(test).__name__)
    return "check" if name == "<lambda>" else name
