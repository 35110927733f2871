"""The four kinds of judge, each made from a few plain arguments."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from nbeval.calls.models import Named, model_of
from nbeval.formats.files import read_text
from nbeval.judges.judge import Judge
from nbeval.judges.replies import VerdictScale
from nbeval.records.errors import InputError, clip, listed, require_name
from nbeval.records.labels import Anchor, best_first

_SAME_MEANING = (
    "Does the output give the same answer as the reference? Other wording and further true "
    "detail are fine. Contradicting the reference, or leaving out its main point, is not."
)
_MAX_LEVELS = 101


def yes_no(
    question: str,
    *,
    name: str,
    model: Named,
    answers: tuple[str, str] = ("yes", "no"),
    **options: Any,
) -> Judge:
    """A judge of one narrow question. The first of `answers` is the one that passes.

    Every kind of judge takes these options:
        source: What to check against: a field of the case, a `Path`, or the text itself.
            By default, the case's `context` or else the output's `sources`.
        anchors: Labelled examples to show it, from `labels.anchors()`.
        show_checks: Also show it what the code checks found.
        same_family: Let it judge what a model of its own family wrote.
        base_url, api_key, price, temperature and so on: As for `nb.prompt`.

    >>> polite = yes_no("Is it polite?", name="polite", model=lambda prompt: "No. It is curt.")
    >>> polite("Go away.")
    Grade(status='fail', score=0.0, reason='It is curt.')
    """
    is_pair = isinstance(answers, tuple | list) and all(isinstance(a, str) for a in answers)
    if not is_pair or len({answer.strip().casefold() for answer in answers} - {""}) != 2:
        raise InputError(f"answers={answers!r} must be two different words, the passing one first.")
    scale = VerdictScale(tuple(answer.strip().lower() for answer in answers), is_pass_fail=True)
    return _judge("yes/no", name, model, {name: _asked(question)}, scale, **options)


def reference(
    question: str = _SAME_MEANING, *, model: Named, name: str = "matches_reference", **options: Any
) -> Judge:
    """A judge of whether the output says what the case's `reference`, or `expected`, says."""
    scale = VerdictScale(("yes", "no"), is_pass_fail=True)
    return _judge("reference", name, model, {name: _asked(question)}, scale, **options)


def rubric(
    dimensions: Mapping[str, Mapping[int, str]],
    *,
    name: str,
    model: Named,
    pass_at: float | None = None,
    **options: Any,
) -> Judge:
    """A judge that scores each dimension in a call of its own. The whole is their mean.

    Each dimension describes at least its lowest and highest score, as in
    {"clarity": {1: "Needs a second reading.", 10: "Clear at a glance."}}.
    """
    example = 'Write it as {"clarity": {1: "Needs a second reading.", 10: "Clear at a glance."}}.'
    if not isinstance(dimensions, Mapping) or not dimensions:
        raise InputError(f"A rubric is a dict of dimensions. {example}")
    for dimension, levels in dimensions.items():
        is_described = isinstance(levels, Mapping) and all(
            isinstance(score, Integral) and isinstance(text, str) and text.strip()
            for score, text in levels.items()
        )
        if not isinstance(dimension, str) or not is_described or len(levels) < 2:
            raise InputError(f"Dimension {dimension!r} must describe two or more scores. {example}")
    ends = {(int(min(levels)), int(max(levels))) for levels in dimensions.values()}
    if len(ends) > 1:
        ranges = listed(f"{low} to {high}" for low, high in sorted(ends))
        raise InputError(f"The dimensions run {ranges}. They are averaged, so give them one scale.")
    low, high = ends.pop()
    if high - low >= _MAX_LEVELS:
        raise InputError(f"The scale has over {_MAX_LEVELS} scores. Use 1 to 5, or 1 to 10.")
    if pass_at is not None and not (isinstance(pass_at, Real) and low < pass_at <= high):
        raise InputError(f"pass_at={pass_at!r} must be above {low} and at most {high}.")
    tasks = {
        dimension: f"Score the output on {dimension} alone, from {low} to {high}.\n"
        + "\n".join(f"{score}: {levels[score]}" for score in sorted(levels))
        for dimension, levels in dimensions.items()
    }
    mark = None if pass_at is None else float(pass_at)
    return _judge("rubric", name, model, tasks, VerdictScale(ends=(low, high)), mark, **options)


def pairwise(question: str, *, name: str, model: Named, **options: Any) -> Judge:
    """A judge of which of two outputs is better, for `ws.prefer`. It is asked in both orders."""
    task = f"{_asked(question)}\nChoose output A or output B. Their order means nothing."
    scale = VerdictScale(("A", "B"), unoffered=("tie",))
    return _judge("pairwise", name, model, {name: task}, scale, **options)


def _judge(
    kind: Any,
    name: str,
    model: Named,
    tasks: Mapping[str, str],
    scale: VerdictScale,
    mark: float | None = None,
    /,
    *,
    source: str | os.PathLike[str] | None = None,
    anchors: Sequence[Anchor] = (),
    show_checks: bool = False,
    same_family: bool = False,
    **settings: Any,
) -> Judge:
    require_name(name, "grounded")
    if not isinstance(anchors, Sequence) or not all(isinstance(a, Anchor) for a in anchors):
        raise InputError("anchors= takes labelled examples: ws.load_labels(...).anchors().")
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(f"source= takes a field's name, a Path or text, not {clip(repr(source))}.")
    field = source if isinstance(source, str) and len(source.split()) <= 3 else None
    text = read_text(Path(source).expanduser()) if isinstance(source, os.PathLike) else source
    judge = Judge(
        name=name,
        kind=kind,
        model=model_of(model, **settings),
        tasks=tasks,
        scale=scale,
        source_field=field,
        source_text=None if field else text,
        anchors=tuple(best_first(anchors)),
        pass_at=mark,
        show_checks=bool(show_checks),
        same_family=bool(same_family),
    )
    if any(anchor.item.images or anchor.item.input_images for anchor in anchors):
        judge.model.require_sight()
    return judge


def _asked(question: object) -> str:
    if not isinstance(question, str) or not question.strip():
        raise InputError("A judge's question must be text, such as 'Is every claim in the source?'")
    return question.strip()
