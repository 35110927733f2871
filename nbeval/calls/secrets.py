"""Keeping API keys and passwords out of everything that is stored or shown."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(?i)(api.?key|secret|passw(or)?d|authorization|credential|cookie"
    r"|(access|auth|api|bearer|private|session|secret).?(token|key))s?\W*$"
)
# These also name harmless things (`stop_token`, `sort_key`), so the value has to look the part.
_MAYBE_SECRET_NAME = re.compile(
    r"(?i)(key|token|auth|pass|pwd)s?\W*$|api.?key|(?<![a-z])secret(?![a-z])"
)
_KEY_LIKE = re.compile(r"(?=.*[\d-])[\w.=/+:~-]{12,}|[A-Za-z]{20,}")
_ONE_WORD = re.compile(r"(?:Bearer |Basic |Token )?(\S+)\s*")  # Prose is a prompt, not a key.
_SHORTEST = 8  # A shorter value would match ordinary words.

_KEY_SHAPES = re.compile(
    r"(?<![A-Za-z0-9])(?:sk|pk|rk|gsk|xai|pplx|hf|r8|gh[pousr]|github_pat|xox[abp])[-_][\w*-]{12,}"
    r"|\bAIza[\w-]{30,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"
    r"|(?<=: Basic )[\w=/+]{8,}|(?<=[Bb]earer )(?=[\w.=/+~-]*[\d_-])[\w.=/+~-]{8,}"
    r"|(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)"
)
_LABELLED = re.compile(
    r"(?i)((?:api.?key|secret|passw(?:or)?d|(?:access|auth).?token|[?&](?:key|token|sig))"
    r"(?: provided)?[\"']? ?[:=] ?[\"']?)[^\s\"'&,;)}]{8,}"
)


def is_secret(name: str, value: object) -> bool:
    """Whether a setting of this name holds a key.

    >>> is_secret("api_key", "abc"), is_secret("stop_token", "<|end|>")
    (True, False)
    """
    if not isinstance(value, str) or not _ONE_WORD.fullmatch(value):
        return False
    if _SECRET_NAME.search(name):
        return True
    return bool(_MAYBE_SECRET_NAME.search(name) and _KEY_LIKE.fullmatch(value))


def has_key_shape(text: str) -> bool:
    return bool(_KEY_SHAPES.fullmatch(text))


class Secrets:
    """The keys that a run could come across: those given to it and those in the environment."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        ambient = [
            value
            for name, value in os.environ.items()
            if is_secret(name, value) and _KEY_LIKE.fullmatch(value) and value[0] != "/"
        ]
        words = (value.split()[-1] for value in (*values, *ambient))
        every = {word for word in words if len(word) >= _SHORTEST}
        self.values = sorted(every, key=len, reverse=True)

    def without_known(self, text: str) -> str:
        """For outputs, which are otherwise kept letter for letter."""
        for value in self.values:
            if value in text:
                text = text.replace(value, HIDDEN)
        return text

    def without_any(self, text: str) -> str:
        """For errors and settings: also hides whatever has the shape of a key."""
        return _LABELLED.sub(rf"\1{HIDDEN}", _KEY_SHAPES.sub(HIDDEN, self.without_known(text)))

    def cleaned(self, value: Any) -> Any:
        """A JSON value with each key in it hidden."""
        return _with_texts(value, lambda text, is_key: HIDDEN if is_key else self.without_any(text))


def secrets_in(value: object) -> list[str]:
    """The keys anywhere in a JSON value."""
    found: list[str] = []
    _with_texts(value, lambda text, is_key: found.append(text) if is_key else None)
    return found


def _with_texts(
    value: Any, change: Callable[[str, bool], Any], name: str = "", above: str = ""
) -> Any:
    """`value` with `change` applied to each text, and told whether that text is a key."""
    if isinstance(value, dict):
        return {key: _with_texts(item, change, key, name) for key, item in value.items()}
    if isinstance(value, list):
        # In a header pair or a command line, a value follows its name.
        before = [item if isinstance(item, str) and len(item) < 40 else "" for item in ["", *value]]
        return [
            _with_texts(item, change, label or name, name)
            for label, item in zip(before, value, strict=False)
        ]
    if not isinstance(value, str):
        return value
    inherited = is_secret(above, value) and bool(_KEY_LIKE.fullmatch(value))
    return change(value, is_secret(name, value) or inherited or has_key_shape(value))
