"""Checks that Python code is plain. The code is parsed, and never run."""

import ast
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache

from nbeval.checks.builtin import builtin, require_at_least
from nbeval.checks.check import Test
from nbeval.records.errors import listed
from nbeval.records.grade import PASS, Grade, fail

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = (
    ast.If,
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.With,
    ast.AsyncWith,
    ast.Try,
    ast.TryStar,
    ast.Match,
)
_FENCE = re.compile(r"^[ \t]*```([\w+-]*)[^\n]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
_quietly = threading.Lock()  # Warning filters belong to the whole process.


@builtin()
def is_python() -> Test:
    """The output, or its fenced blocks, is Python. Every check of code fails what is not."""
    return _no_faults(lambda tree: iter(()))


@builtin()
def function_length(max: int = 30) -> Test:
    """No function has more than `max` lines, its docstring aside."""
    require_at_least(1, max=max)

    def faults(tree: ast.Module) -> Iterator[str]:
        for node in ast.walk(tree):
            if isinstance(node, _FUNCTIONS):
                docstring = _lines(node.body[0]) if ast.get_docstring(node) else 0
                if (size := _lines(node) - docstring) > max:
                    yield f"{node.name} has {size} lines, more than {max}"

    return _no_faults(faults)


@builtin()
def nesting(max: int = 3) -> Test:
    """No block (if, for, while, with, try, match) stands more than `max` deep. `elif` adds none."""
    require_at_least(0, max=max)

    def faults(tree: ast.Module) -> Iterator[str]:
        waiting: list[tuple[ast.AST, int]] = [(tree, 0)]
        while waiting:
            node, depth = waiting.pop(0)
            for child in ast.iter_child_nodes(node):
                is_elif = (
                    isinstance(node, ast.If)
                    and isinstance(child, ast.If)
                    and child.col_offset == node.col_offset
                )
                inner = (
                    0
                    if isinstance(child, _FUNCTIONS)
                    else depth + (isinstance(child, _BLOCKS) and not is_elif)
                )
                if inner > max and isinstance(child, _BLOCKS):
                    yield f"line {child.lineno} is nested {inner} deep, more than {max}"
                else:
                    waiting.append((child, inner))

    return _no_faults(faults)


@builtin()
def no_nested_conditionals() -> Test:
    """No conditional expression stands inside another.

    >>> no_nested_conditionals()("sign = 1 if n > 0 else -1 if n else 0").reason
    'line 1 has a conditional expression inside another'
    """

    def faults(tree: ast.Module) -> Iterator[str]:
        for node in ast.walk(tree):
            if (
                isinstance(node, ast.IfExp)
                and sum(isinstance(n, ast.IfExp) for n in ast.walk(node)) > 1
            ):
                yield f"line {node.lineno} has a conditional expression inside another"

    return _no_faults(faults)


@builtin()
def descriptive_names(allowed: str | list[str] = "_ i j k") -> Test:
    """Nothing is given a one-letter name, but for the `allowed` ones."""
    harmless = set(re.findall(r"\w", "".join(allowed)))

    def faults(tree: ast.Module) -> Iterator[str]:
        for node in ast.walk(tree):
            name = getattr(node, "name", None) if not isinstance(node, ast.alias) else node.asname
            name = node.arg if isinstance(node, ast.arg) else name
            name = (
                node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else name
            )
            if isinstance(name, str) and len(name) == 1 and name not in harmless:
                yield f"{name!r} is a one-letter name"

    return _no_faults(faults)


@builtin()
def no_needless_abstraction() -> Test:
    """No class where a function would do, one-use interface, or function that only forwards."""

    def faults(tree: ast.Module) -> Iterator[str]:
        classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
        for node in classes:
            heirs = sum(node.name in map(_last_name, other.bases) for other in classes)
            if fault := _class_fault(node, heirs):
                yield f"class {node.name} {fault}"
        defined = {node.name for node in tree.body if isinstance(node, _FUNCTIONS)}
        for function in tree.body:
            if isinstance(function, _FUNCTIONS) and (target := _forwards_to(function)) in defined:
                yield f"{function.name} only passes its arguments on to {target}"

    return _no_faults(faults)


def _class_fault(node: ast.ClassDef, heirs: int) -> str | None:
    methods = [item for item in node.body if isinstance(item, _FUNCTIONS)]
    marks = [set(map(_last_name, method.decorator_list)) for method in methods]
    bases = set(map(_last_name, node.bases)) - {"object"}
    if "ABC" in bases or any("abstractmethod" in mark for mark in marks):
        return (
            f"is an interface with {'one' if heirs else 'no'} implementation" if heirs < 2 else None
        )
    if bases or heirs or node.decorator_list or not methods:
        return None
    if all("staticmethod" in mark for mark in marks):
        return "only holds static methods"
    working = [method for method in methods if method.name != "__init__"]
    keeps_state = any(
        isinstance(inner, ast.Attribute) and isinstance(inner.ctx, ast.Store)
        for method in working
        for inner in ast.walk(method)
    )
    return (
        "has one method, and could be a function" if len(working) == 1 and not keeps_state else None
    )


def _forwards_to(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str | None:
    body = function.body[1:] if ast.get_docstring(function) else function.body
    call = body[0].value if len(body) == 1 and isinstance(body[0], ast.Return | ast.Expr) else None
    call = call.value if isinstance(call, ast.Await) else call
    if not isinstance(call, ast.Call) or function.decorator_list or function.args.defaults:
        return None
    own = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    passed = [
        a.value if isinstance(a, ast.Starred | ast.keyword) else a
        for a in (*call.args, *call.keywords)
    ]
    is_unchanged = [getattr(argument, "id", None) for argument in passed] == own
    return call.func.id if is_unchanged and isinstance(call.func, ast.Name) else None


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _lines(node: ast.stmt) -> int:
    return (node.end_lineno or node.lineno) - node.lineno + 1


def _no_faults(find: Callable[[ast.Module], Iterator[str]]) -> Test:
    def test(output: str) -> Grade:
        if isinstance(tree := _parsed(output), str):
            return fail(tree)
        faults = list(dict.fromkeys(find(tree)))
        return fail(listed(faults, 3)) if faults else PASS

    return test


@lru_cache(maxsize=16)
def _parsed(output: str) -> ast.Module | str:
    """The output's code, or why it has none."""
    fenced = _FENCE.findall(output)
    blocks = [code for kind, code in fenced if kind.lower() in ("py", "python", "python3")]
    blocks = blocks or [code for kind, code in fenced if not kind]
    try:
        with _quietly, warnings.catch_warnings(action="ignore"):
            tree = ast.parse("\n".join(map(textwrap.dedent, blocks or [str(output)])))
    except SyntaxError as error:
        return f"not Python: {error.msg} (line {error.lineno})"
    except (ValueError, RecursionError, MemoryError):
        return "not Python that can be parsed"
    # A word such as "Sorry" parses, as a name.
    is_code = any(
        not isinstance(s, ast.Expr) or not isinstance(s.value, ast.Name | ast.Constant)
        for s in tree.body
    )
    return tree if is_code else "holds no code"
