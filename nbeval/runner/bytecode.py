"""What a function's compiled code says of it. Source on disk may be newer than what is running."""

import dis
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from types import CellType, CodeType, FunctionType
from typing import Any

from nbeval.records.values import digest

_LOGGING = {"append", "add", "extend", "put", "write"}
_READING = {"read", "read_text", "read_bytes", "readlines", "load", "safe_load", "read_csv"}
_WRITING = {"write", "write_text", "write_bytes", "writelines", "touch", "mkdir", "dump"}


@dataclass(frozen=True)
class Usage:
    # Each outer name that the code loads, with the attributes that it goes on to ask for.
    loads: Mapping[str, set[str | None]] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()

    def only_logs_to(self, name: str) -> bool:
        return self.loads.get(name, {None}) <= _LOGGING

    def reads_file(self, name: str) -> bool:
        return not _READING.isdisjoint(self.loads.get(name, ()))

    @property
    def writes_files(self) -> bool:
        opens_to_write = "open" in self.names and not {"a", "w", "ab", "wb"}.isdisjoint(self.texts)
        return opens_to_write or not _WRITING.isdisjoint(self.names)

    @property
    def only_reads_files(self) -> bool:
        return not _READING.isdisjoint(self.names) and not self.writes_files

    @property
    def reads_environment(self) -> bool:
        return "environ" in self.names or "getenv" in self.names


@lru_cache(maxsize=1024)
def usage_of(code: CodeType) -> Usage:
    codes = list(_nested(code))
    steps = [
        s for inner in codes for s in dis.get_instructions(inner) if s.opname != "EXTENDED_ARG"
    ]
    loads: dict[str, set[str | None]] = {}
    for step, after in pairwise(steps):
        is_outer = step.opname == "LOAD_DEREF" and step.argval in code.co_freevars
        if is_outer or step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            is_attribute = after.opname in ("LOAD_ATTR", "LOAD_METHOD")
            loads.setdefault(step.argval, set()).add(after.argval if is_attribute else None)
    return Usage(
        loads,
        tuple(dict.fromkeys(name for inner in codes for name in inner.co_names)),
        tuple(c for inner in codes for c in inner.co_consts if isinstance(c, str)),
        tuple(step.argval for step in steps if step.opname == "IMPORT_NAME"),
    )


def code_digest(code: CodeType) -> str:
    """A hash that ignores the function's name, its comments and where it stands."""
    names = (code.co_names, code.co_varnames, code.co_freevars)
    constants = [_constant(constant) for constant in code.co_consts]
    return digest(repr((code.co_code, code.co_exceptiontable, names, constants)))


def closure(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: value for name, cell in cells for value in _contents(cell)}


def defaults(function: FunctionType) -> dict[str, Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(given) | (function.__kwdefaults__ or {})


def _contents(cell: CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:  # The variable has not been assigned yet.
        return []


def _constant(value: object) -> object:
    if isinstance(value, frozenset):  # Its order differs from one process to the next.
        return sorted(map(repr, value))
    return code_digest(value) if isinstance(value, CodeType) else value


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
