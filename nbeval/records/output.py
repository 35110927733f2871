"""What a task is given besides its input, and what it gives back."""

import json
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import orjson

from nbeval.records.errors import InputError
from nbeval.records.values import to_json, to_text

# The finish reasons with which providers say that an answer hit the token limit.
_CUT_OFF = {"length", "max_tokens", "max_output_tokens"}
_DETAILS = ("tool_calls", "sources", "components", "metadata", "model", "finish_reason")
_JSON_KINDS = {'"': "text", "{": "object"}


class Trial:
    """One attempt at one case. A task gets it through a parameter named `trial`."""

    def __init__(self, index: int, seed: int) -> None:
        self.index = index
        self.seed = seed

    @cached_property
    def folder(self) -> Path:
        """An empty folder of this trial's own, removed once the trial is graded."""
        return Path(tempfile.mkdtemp(prefix="nbeval-trial-"))

    def clean_up(self) -> None:
        if "folder" in vars(self):
            shutil.rmtree(self.folder, ignore_errors=True)

    def __repr__(self) -> str:
        return f"Trial(index={self.index}, seed={self.seed})"


class Output(str):
    """A task's answer with what else it reports. It is a `str`, so any text check takes it.

    >>> answer = Output("Five days.", output_tokens=3, finish_reason="length")
    >>> "days" in answer, answer.truncated
    (True, True)
    """

    __module__ = "nbeval"

    tool_calls: Sequence[Any] = ()
    sources: Sequence[Any] = ()
    components: Mapping[str, Any] = {}
    metadata: Mapping[str, Any] = {}
    model: str | None = None
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None  # Set by the runner.
    value: Any = None  # What the task returned, if that was data and not text.

    def __new__(
        cls,
        text: str | None = "",
        *,
        tool_calls: Sequence[Any] | None = None,
        sources: Sequence[Any] | None = None,
        components: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
        model: str | None = None,
        finish_reason: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost: float | None = None,
    ) -> Self:
        if not isinstance(text, str | None):
            raise InputError(f"Output takes text first, not {type(text).__name__}.")
        self = super().__new__(cls, text or "")
        given = {
            "tool_calls": tool_calls,
            "sources": [sources] if isinstance(sources, str) else sources,
            "components": components,
            "metadata": metadata,
            "model": model,
            "finish_reason": finish_reason,
            "input_tokens": _number("input_tokens", input_tokens, int),
            "output_tokens": _number("output_tokens", output_tokens, int),
            "cost": _number("cost", cost, float),
        }
        vars(self).update((name, value) for name, value in given.items() if value is not None)
        return self

    @property
    def text(self) -> str:
        return str.__str__(self)

    @property
    def truncated(self) -> bool:
        """Whether the model stopped at its token limit."""
        return str(self.finish_reason).lower() in _CUT_OFF


class _Fields(dict[str, Any]):
    """A stored dataclass or model, whose fields read as they did when the task returned it."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def to_output(value: object) -> Output:
    """Whatever a task returned, as an `Output` of its own. Data becomes JSON text."""
    if type(value) is str:
        return str.__new__(Output, value)
    if isinstance(value, Iterator | AsyncIterator):
        raise InputError("The task returned a stream. Join its pieces and return the whole text.")
    output = str.__new__(Output, "" if value is None else to_text(value))
    if isinstance(value, Output):
        vars(output).update(vars(value))
    elif not isinstance(value, str | bytes | None):
        output.value = value
    return output


def details_of(output: Output) -> str | None:
    """What an output holds besides its text and its numbers, as JSON."""
    own = vars(output)
    details = {name: own[name] for name in _DETAILS if name in own}
    if "value" in own and (kind := _JSON_KINDS.get(to_json(own["value"])[0], "data")) != "text":
        details["returned"] = "data" if isinstance(own["value"], dict) else kind
    return to_json(details) if details else None


def restored(text: str, details: str | None) -> Output:
    """An output as the task returned it, from what was stored."""
    output = str.__new__(Output, text)
    if details:
        vars(output).update(orjson.loads(details))
        if kind := vars(output).pop("returned", None):
            output.value = json.loads(text, object_hook=_Fields if kind == "object" else None)
    return output


def _number(name: str, value: Any, kind: type[float] | type[int]) -> float | None:
    if value is None or value != value:
        return None
    if not (isinstance(value, Real) or hasattr(value, "is_finite")) or not 0 <= value < 2**62:
        raise InputError(f"Output({name}={value!r}) must be a number, zero or more.")
    return kind(value)
