"""YAML, read so that `010` and `no` stay text and every mapping knows its line."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from nbeval.formats.columns import CASE_COLUMNS, known_names, plain_name
from nbeval.formats.files import MAX_BYTES, MAX_DEPTH, too_deep
from nbeval.formats.json_text import json_in_cell
from nbeval.records.errors import InputError

MAX_VALUES = 5_000_000

_LITERALS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_NO_KEY = object()


class Located(dict[str, Any]):
    """A mapping with the line on which it starts, and the line of each key."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.key_lines: dict[str, int] = {}


@dataclass
class _Node:
    """A value, with its size once every alias in it is written out."""

    value: Any
    anchor: str | None = None
    values: int = 1
    characters: int = 0
    depth: int = 0
    key: Any = _NO_KEY
    merges: bool = False  # Whether that key is unquoted, so that `<<` means a merge.
    merged: dict[str, Any] = field(default_factory=dict)


def read_yaml(text: str, label: str) -> list[Any]:
    """The file's documents. It is built from parser events, so no tag is ever run."""
    root = _Node([])
    open_nodes, anchors = [root], dict[str, _Node]()
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            line = event.start_mark.line + 1 if event.start_mark else 1
            node = _next_node(event, line, open_nodes, anchors, label)
            if len(open_nodes) + (node.depth if node else 0) > MAX_DEPTH + 2:
                raise too_deep(f"{label}, line {line}")
            if node:
                if node.anchor:
                    anchors[node.anchor] = node
                _add(open_nodes[-1], node, line, label)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        if "nesting depth" in str(problem):  # The parser reads ahead, and has a limit of its own.
            raise too_deep(label) from None
        if odd := re.search(r"(?m)^[ \w-]*:?\xa0", text):
            line = text.count("\n", 0, odd.end()) + 1
            raise InputError(
                f"{label}, line {line}: YAML needs a plain space here, not a no-break space."
            ) from None
        raise InputError(
            f"{label}{f', line {mark.line + 1}' if mark else ''}: this is not YAML ({problem}). "
            "Indent with spaces, and put quotes around text that holds ': ' or starts with a sign."
        ) from None
    return [document for document in root.value if document is not None]


def _next_node(
    event: Any, line: int, open_nodes: list[_Node], anchors: dict[str, _Node], label: str
) -> _Node | None:
    """The value that `event` completes, if it completes one."""
    if isinstance(event, yaml.ScalarEvent):
        is_key = isinstance(open_nodes[-1].value, dict) and open_nodes[-1].key is _NO_KEY
        open_nodes[-1].merges = not event.style if is_key else open_nodes[-1].merges
        value = event.value if event.style or event.tag or is_key else plain_scalar(event.value)
        if _is_capital_flag(event, open_nodes[-1].key):
            value = event.value.lower() == "true"
        if str(event.tag).endswith((":int", ":float")) and re.fullmatch(
            r"-?(0|[1-9]\d{0,99})(\.\d+)?(e[-+]\d+)?", value
        ):
            value = json_in_cell(f"[{value}]")[0]
        return _Node(value, event.anchor, characters=len(event.value))
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise InputError(
                f"{label}, line {line}: *{event.anchor} refers to nothing above it. "
                "If it is text, put quotes around it."
            )
        return anchors[event.anchor]
    if isinstance(event, yaml.CollectionStartEvent):
        empty = Located(line) if isinstance(event, yaml.MappingStartEvent) else []
        open_nodes.append(_Node(empty, event.anchor, depth=1))
    elif isinstance(event, yaml.CollectionEndEvent):
        node = open_nodes.pop()
        for key, value in node.merged.items():
            node.value.setdefault(key, value)
        return node
    return None


def _is_capital_flag(event: Any, key: object) -> bool:
    """`restricted: True` is a flag, but `expected: True` is an answer to keep as typed."""
    is_flag = event.value in ("True", "TRUE", "False", "FALSE") and not (event.style or event.tag)
    return (
        is_flag and isinstance(key, str) and plain_name(key) not in known_names(CASE_COLUMNS, None)
    )


def plain_scalar(text: str) -> Any:
    """A number only if it would be written back the same, so that nothing typed is lost."""
    if text in _LITERALS:
        return _LITERALS[text]
    if _NUMBER.fullmatch(text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text
    return text


def _add(parent: _Node, child: _Node, line: int, label: str) -> None:
    parent.values += child.values
    parent.characters += child.characters
    parent.depth = max(parent.depth, child.depth + 1)
    if parent.values > MAX_VALUES or parent.characters > MAX_BYTES:
        raise InputError(
            f"{label}, line {line}: with its aliases written out, the file holds more than "
            f"{MAX_VALUES:,} values or {MAX_BYTES // 2**20} MB. Remove the aliases, or split it."
        )
    if isinstance(parent.value, list):
        parent.value.append(child.value)
    elif parent.key is _NO_KEY:
        _start_entry(parent, child.value, line, label)
    else:
        key, parent.key = parent.key, _NO_KEY
        sources = child.value if isinstance(child.value, list) else [child.value]
        if key == "<<" and parent.merges and all(isinstance(source, dict) for source in sources):
            for source in sources:
                parent.merged = source | parent.merged
        else:
            parent.value[key] = child.value


def _start_entry(parent: _Node, key: Any, line: int, label: str) -> None:
    if not isinstance(key, str):
        raise InputError(
            f"{label}, line {line}: YAML reads this as a mapping inside a key. "
            "Put quotes around text that starts with { or [."
        )
    if key in parent.value:
        raise InputError(
            f"{label}, line {line}: {key!r} is already given on line "
            f"{parent.value.key_lines.get(key)}. Keep one, or start a new case with '- '."
        )
    parent.key, parent.value.key_lines[key] = key, line
