"""What a function's compiled code says of it. Source on disk may be newer than what is running."""

import dis
import inspect
import linecache
import textwrap
import tokenize
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any, TypeAlias

from nbeval.records.values import digest

# What code does next with a value that it has loaded: "log", "write", ("key", name) or "read".
Use: TypeAlias = str | tuple[str, str]

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_LOGGING = {"append", "add", "extend", "put", "write"}
_WRITING = {"write_text", "write_bytes", "touch", "mkdir", "unlink"}
_READING = {"open", "read_text", "read_bytes", "load", "read_csv", "get_template"}


@dataclass(frozen=True)
class Usage:
    variables: Mapping[str, set[Use]] = field(default_factory=dict)  # Globals and closures.
    attributes: Mapping[str, set[Use]] = field(default_factory=dict)
    texts: Mapping[str, set[Use]] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()

    @property
    def reads_files(self) -> bool:
        return not _READING.isdisjoint(self.names)

    @property
    def reads_environment(self) -> bool:
        return "environ" in self.names or "getenv" in self.names


@lru_cache(maxsize=1024)
def usage_of(code: CodeType) -> Usage:
    codes = list(_nested(code))
    steps = [
        s for inner in codes for s in dis.get_instructions(inner) if s.opname != "EXTENDED_ARG"
    ]
    variables: dict[str, set[Use]] = {}
    attributes: dict[str, set[Use]] = {}
    texts: dict[str, set[Use]] = {}
    for index, step in enumerate(steps):
        is_outer = step.opname == "LOAD_DEREF" and step.argval in code.co_freevars
        if is_outer or step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            found = variables
        elif step.opname in _ATTRIBUTE_LOADS:
            found = attributes
        elif step.opname == "LOAD_CONST" and isinstance(step.argval, str):
            found = texts
        else:
            continue
        found.setdefault(step.argval, set()).add(_use(steps[index + 1 : index + 4]))
    names = tuple(dict.fromkeys(name for inner in codes for name in inner.co_names))
    imports = tuple(step.argval for step in steps if step.opname == "IMPORT_NAME")
    return Usage(variables, attributes, texts, names, imports)


def _use(following: list[dis.Instruction]) -> Use:
    first, *rest = following
    if first.opname in _ATTRIBUTE_LOADS and first.argval in _LOGGING | _WRITING:
        return "log" if first.argval in _LOGGING else "write"
    is_subscript = bool(rest) and (rest[0].opname == "BINARY_SUBSCR" or rest[0].argrepr == "[]")
    if is_subscript and first.opname == "LOAD_CONST" and isinstance(first.argval, str):
        return "key", first.argval
    if first.opname in _ATTRIBUTE_LOADS and first.argval == "open" and rest:
        first = rest[0]
    is_mode = first.opname == "LOAD_CONST" and first.argval in ("a", "w", "ab", "wb", "a+")
    return "write" if is_mode else "read"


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


@lru_cache(maxsize=1024)
def source_digest(code: CodeType) -> str | None:
    """A hash of a function's text, where that can be found."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    try:  # Not inspect.getsource, which first looks through every module.
        return digest(textwrap.dedent("".join(inspect.getblock(lines))).strip()) if lines else None
    except (SyntaxError, tokenize.TokenError):
        return None
