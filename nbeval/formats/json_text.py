"""JSON and JSON Lines."""

import ast
import json
import re
from typing import Any

from nbeval.formats.files import MAX_DEPTH, too_deep
from nbeval.formats.sheet import Document
from nbeval.records.errors import InputError
from nbeval.records.values import to_plain


class _RepeatedKeyError(Exception):
    pass


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = [key for key, _ in pairs]
        raise _RepeatedKeyError(next(key for key in mapping if keys.count(key) > 1))
    return mapping


_DECODER = json.JSONDecoder(
    object_pairs_hook=_mapping,
    parse_constant=lambda word: None if word == "NaN" else float(word),
    strict=False,
)
_SPACE = json.decoder.WHITESPACE  # type: ignore[attr-defined]


def read_json(text: str, label: str) -> Document:
    """The values in a file, and the line on which each starts.

    A list gives its items, and JSON Lines its lines, so either may carry the other's ending.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    values, lines = [], []
    line, counted, at = 1, 0, _SPACE.match(text).end()
    in_list = text.startswith("[", at)
    at = _SPACE.match(text, at + in_list).end()
    while at < len(text) and not (in_list and text[at] == "]"):
        line, counted = line + text.count("\n", counted, at), at
        value, at = _decode(text, at, label, line)
        values.append(value)
        lines.append(line)
        at = _SPACE.match(text, at).end()
        at = _SPACE.match(text, at + text.startswith(",", at)).end()
    if in_list and text[at:].strip() != "]":
        line += text.count("\n", counted, at)
        raise InputError(
            f"{label}, line {line}: the file should end here with the list's closing ]. "
            "It may be cut short; it must hold one list of objects, or one object a line."
        )
    return Document(values, lines, in_list or len(values) != 1)


def _decode(text: str, at: int, label: str, line: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, at)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{label}, line {error.lineno}: this is not JSON ({error.msg.removesuffix(' at')}, "
            f"column {error.colno}). Look for a comment, or a missing or extra quote, "
            "comma or bracket."
        ) from None
    except _RepeatedKeyError as error:
        raise InputError(
            f"{label}, from line {line}: the key {error} is given twice. Keep one of the two."
        ) from None
    except RecursionError:
        raise too_deep(f"{label}, line {line}") from None
    except ValueError:
        raise InputError(f"{label}, line {line}: a number is too long. Quote it.") from None
    brackets = end - at > MAX_DEPTH and text.count("[", at, end) + text.count("{", at, end)
    if brackets > MAX_DEPTH and is_too_deep(value):
        raise too_deep(f"{label}, line {line}")
    return value, end


def is_too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        # By identity, so that a value which holds itself twice does not double each level.
        nested = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        if not nested:
            return False
        level = [x for v in nested.values() for x in (v.values() if isinstance(v, dict) else v)]
    return True


def json_in_cell(cell: str) -> Any:
    """The list or mapping that a text cell spells, or else the cell as it is."""
    if cell.lstrip()[:1] not in ("[", "{"):
        return cell
    try:
        value = _DECODER.decode(cell)
    except (ValueError, RecursionError, _RepeatedKeyError):
        value = _python_literal(cell)
    return cell if value is None or is_too_deep(value) else value


def _python_literal(cell: str) -> Any:
    """pandas writes a list in a cell as Python does: ['a', 'b']."""
    if not re.match(r"\s*[\[{]+'", cell) or len(cell) > 100_000:
        return None
    try:
        return to_plain(ast.literal_eval(cell.strip()))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
