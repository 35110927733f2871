"""What a task is given besides its input, and what it gives back."""

import json
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, Self

import orjson

from nbeval.records.errors import InputError
from nbeval.records.images import to_images
from nbeval.records.messages import ToolCall, final_text, is_conversation, tool_call, tool_calls_in
from nbeval.records.values import storable, to_json, to_plain, to_text

# The finish reasons with which providers say that an answer hit the token limit.
_CUT_OFF = {"length", "max_tokens", "max_output_tokens"}
MAX_FILES = 10_000
USAGE = ("seconds", "input_tokens", "output_tokens", "cost")
_DETAILS = (
    "tool_calls",
    "sources",
    "components",
    "messages",
    "files",
    "images",
    "metadata",
    "model",
    "finish_reason",
)
_SIGNS_OF_MESSAGES = ('"role"', '"function_call"', '"ai"')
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

    @property
    def _used_folder(self) -> Path | None:
        return self.folder if "folder" in vars(self) else None

    def _files(self) -> list[str] | None:
        """The paths of the files in the folder, up to `MAX_FILES`; None if it was never used."""
        if (folder := self._used_folder) is None:
            return None
        found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
        listed = islice(filter(Path.is_file, found), MAX_FILES)
        return sorted(storable(path.relative_to(folder).as_posix()) for path in listed)

    def _clean_up(self) -> None:
        if self._used_folder:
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

    tool_calls: Sequence[ToolCall] = ()
    messages: Sequence[Any] = ()
    sources: Sequence[Any] | None = None  # What was retrieved, best first; None if not reported.
    components: Mapping[str, Any] = {}
    images: Sequence[str] = ()  # As data URIs.
    metadata: Mapping[str, Any] = {}
    model: str | None = None
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    # The runner sets these three. The folder is gone by the time of a regrade.
    seconds: float | None = None
    files: Sequence[str] | None = None
    folder: Path | None = None
    value: Any = None  # What the task returned, if that was data and not text.

    def __new__(
        cls,
        text: str | None = "",
        *,
        tool_calls: Sequence[Any] | None = None,
        messages: Sequence[Any] | None = None,
        sources: Sequence[Any] | None = None,
        components: Mapping[str, Any] | None = None,
        images: Any = None,
        metadata: Mapping[str, Any] | None = None,
        model: str | None = None,
        finish_reason: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost: float | None = None,
    ) -> Self:
        if not isinstance(text, str | None):
            raise InputError(f"Output takes text first, not {type(text).__name__}.")
        if messages is not None:
            messages = _listed(messages)
            tool_calls = tool_calls_in(messages) if tool_calls is None else tool_calls
            text = text or final_text(messages)
        self = super().__new__(cls, text or "")
        given = {
            "tool_calls": None
            if tool_calls is None
            else [tool_call(c) for c in _listed(tool_calls)],
            "messages": messages,
            "sources": None if sources is None else _listed(sources),
            "components": components and {str(k): _packed(v) for k, v in components.items()},
            "images": None if images is None else list(to_images(images)),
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
    text = "" if value is None else to_text(value)
    if not isinstance(value, str) and any(sign in text for sign in _SIGNS_OF_MESSAGES):
        data = to_plain(value)
        # An agent's state, as LangGraph returns it, has them under `messages`.
        data = data.get("messages", data) if isinstance(data, dict) else data
        if is_conversation(data):
            return Output(messages=_listed(data))
    output = str.__new__(Output, text)
    if isinstance(value, Output):
        vars(output).update(vars(value))
    elif not isinstance(value, str | bytes | None):
        output.value = value
    return output


def details_of(output: Output) -> str | None:
    """What an output holds besides its text and its numbers, as JSON."""
    own = vars(output)
    details = {name: own[name] for name in _DETAILS if own.get(name) is not None}
    if "value" in own and (kind := _JSON_KINDS.get(to_json(own["value"])[0], "data")) != "text":
        details["returned"] = "data" if isinstance(own["value"], dict) else kind
    return to_json(details) if details else None


def is_details(text: object) -> bool:
    """Whether `details_of` could have written it, and it is not just a column of that name."""
    try:
        held = orjson.loads(text) if isinstance(text, str) else None
    except orjson.JSONDecodeError:
        return False
    return isinstance(held, dict) and held.keys() <= {*_DETAILS, "returned"}


def restored(text: str, details: str | None) -> Output:
    """An output as the task returned it, from what was stored."""
    output = str.__new__(Output, text)
    if details:
        vars(output).update(orjson.loads(details))
        if kind := vars(output).pop("returned", None):
            output.value = json.loads(text, object_hook=_Fields if kind == "object" else None)
    return output


def component_of(output: Output, name: str) -> Output:
    """One component's output, as its checks see it."""
    part = output.components[name]
    if not (isinstance(part, dict) and "(output)" in part):
        return to_output(part)
    whole = restored(part["(output)"], part["details"])
    vars(whole).update(part["usage"])
    return whole


def _packed(part: object) -> Any:
    """A component's output as JSON, with its own tool calls and sources if it has any."""
    if not isinstance(part, Output) or not vars(part):
        return to_plain(part)
    usage = {name: getattr(part, name) for name in USAGE}
    return {"(output)": storable(part), "details": details_of(part), "usage": usage}


def _listed(values: object) -> list[Any]:
    plain = to_plain(list(values) if isinstance(values, Iterator) else values)
    return plain if isinstance(plain, list) else [plain]


def _number(name: str, value: Any, kind: type[float] | type[int]) -> float | None:
    if value is None or value != value:
        return None
    if not (isinstance(value, Real) or hasattr(value, "is_finite")) or not 0 <= value < 2**62:
        raise InputError(f"Output({name}={value!r}) must be a number, zero or more.")
    return kind(value)
