"""Python values as the text and JSON that a workspace stores."""

import hashlib
import json
from typing import Any

import orjson

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


def to_json(value: object, *, sort: bool = False) -> str:
    """Compact JSON for any value; what JSON cannot hold becomes its text."""
    options = _OPTIONS | (orjson.OPT_SORT_KEYS if sort else 0)
    try:
        return orjson.dumps(value, default=_plain, option=options).decode()
    except orjson.JSONEncodeError:
        return orjson.dumps(_repaired(value), default=_plain, option=options).decode()


def to_plain(value: object) -> Any:
    """A value as it comes back from a workspace, so that nothing differs between then and now."""
    return storable(value) if isinstance(value, str) else json.loads(to_json(value))


def to_text(value: object) -> str:
    """Text stays as it is; anything else is its JSON.

    >>> to_text("a"), to_text(8), to_text({"a": True})
    ('a', '8', '{"a":true}')
    """
    if isinstance(value, str):
        return storable(value)
    text = to_json(value)
    return str(orjson.loads(text)) if text.startswith('"') else text  # Dates, paths and the like.


def storable(text: str) -> str:
    """Spell out half-characters, as left by a cut-off stream, which UTF-8 cannot hold."""
    return str.__str__(text) if text.isascii() else text.encode(errors="backslashreplace").decode()


def digest(content: str | bytes) -> str:
    """A short hash, for telling contents apart."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:12]


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if " object at 0x" in str(value) and getattr(value, "__dict__", None):
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    return value.tolist() if hasattr(value, "tolist") else storable(str(value))


def _repaired(value: object, depth: int = 0) -> object:
    """The value without what orjson refuses: half-characters, huge integers, cycles."""
    if depth > 100:
        return "..."
    if isinstance(value, dict):
        return {storable(str(key)): _repaired(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_repaired(item, depth + 1) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        return orjson.Fragment(str(value))
    return value if isinstance(value, int | float | None) else storable(str(value))
