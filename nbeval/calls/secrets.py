"""Keeping API keys and passwords out of everything that is stored or shown."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(?i)api.?key|secret|passw(or)?d|authorization|credential|cookie"
    r"|(access|auth|api|bearer|private|session).?(token|key)"
)
# These also name harmless things (`stop_token`, `sort_key`), so the value has to look the part.
_MAYBE_SECRET_NAME = re.compile(r"(?i)(key|token|auth|pass|pwd)s?\W*$")
_KEY_LIKE = re.compile(r"(?=.*[\d-])[\w.=/+:~-]{12,}|[A-Za-z]{20,}")
_SHORTEST = 8  # A shorter value would match ordinary words.

_KEY_SHAPES = re.compile(
    r"(?<![A-Za-z0-9])(?:sk|pk|rk|gsk|xai|pplx|hf|r8|gh[pousr]|github_pat|xox[abp])[-_][\w*-]{12,}"
    r"|\bAIza[\w-]{30,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"
    r"|(?<=[Bb]earer )(?=[\w.=/+~-]*[\d_-])[\w.=/+~-]{8,}"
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
    if not isinstance(value, str) or not value:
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
        every = {v.removeprefix("Bearer ") for v in (*values, *ambient) if len(v) >= _SHORTEST}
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

    def cleaned(self, value: Any, name: str = "") -> Any:
        """A JSON value with each key in it hidden."""
        if isinstance(value, dict):
            return {key: self.cleaned(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.cleaned(item, name) for item in value]
        if is_secret(name, value):
            return HIDDEN
        return self.without_any(value) if isinstance(value, str) else value


def secrets_in(value: object, name: str = "") -> list[str]:
    """The keys anywhere in a nested setting."""
    if isinstance(value, Mapping):
        return [found for key, item in value.items() for found in secrets_in(item, str(key))]
    if isinstance(value, list | tuple):
        return [found for item in value for found in secrets_in(item, name)]
    return (
        [value]
        if isinstance(value, str) and (is_secret(name, value) or has_key_shape(value))
        else []
    )
