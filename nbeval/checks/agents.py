"""Checks of what an agent did: its files, its tool calls and the path that it took."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, Literal

from nbeval.checks.builtin import builtin, phrases_of, require_at_least
from nbeval.checks.check import Test
from nbeval.checks.matching import folded, same_json
from nbeval.records.errors import InputError, clip, count, listed
from nbeval.records.grade import PASS, Grade, fail
from nbeval.records.messages import ToolCall, tool_call
from nbeval.records.output import MAX_FILES, Output
from nbeval.records.values import to_json

_LONGEST_LOOP = 8


@builtin()
def file_exists(path: str) -> Test:
    """The trial left this file in its own folder. The folder's listing is stored for regrades."""
    wanted = PurePosixPath(phrases_of(path)[0].replace("\\", "/"))
    if wanted.is_absolute() or PureWindowsPath(path).drive or ".." in wanted.parts:
        raise InputError(f"{path!r} is outside the trial's folder. Give a path within it.")

    def test(output: Output) -> Grade:
        files = output.files or ()
        if wanted.as_posix() in files:
            return PASS
        if len(files) >= MAX_FILES:
            return Grade(
                "error", None, f"the folder has over {MAX_FILES:,} files, too many to list"
            )
        return fail(f"no file {wanted}; the folder has {listed(files) or 'none'}")

    return test


@builtin()
def tool_called(tool: str, args: dict[str, Any] | None = None, *, exact: bool = False) -> Test:
    """The tool was called with at least these arguments; with `exact`, with just these.

    >>> output = Output(tool_calls=[("open_ticket", {"flat": 4})])
    >>> tool_called("open_ticket", {"flat": 3})(output).reason
    'no call open_ticket({"flat":3}); it made open_ticket({"flat":4})'
    """
    step = {"name": phrases_of(tool)[0], "arguments": args}

    def test(output: Output) -> Grade:
        if any(_fits(step, call, exact) for call in output.tool_calls):
            return PASS
        near = [call for call in output.tool_calls if call["name"] == tool] or output.tool_calls
        return fail(f"no call {_shown(step)}; it made {listed(map(_shown, near), 3) or 'none'}")

    return test


@builtin(apart=True)
def trajectory(
    steps: list[Any] | None = None,
    *,
    any_of: list[list[Any]] | None = None,
    order: Literal["in_order", "exact", "any_order"] = "in_order",
    exact: bool = False,
) -> Test:
    """The calls follow these steps, or any one of several paths. Each step takes a call of its own.

    A step is a tool's name, or a name with arguments that match as in `tool_called`. The order
    "exact" allows no other calls; "in_order" and "any_order" do.
    """
    if (steps is None) == (any_of is None) or any_of == []:
        raise InputError("give it either `steps` or `any_of`.")
    paths = [[_step(step) for step in path] for path in any_of or [steps or []]]
    find_fault = {"exact": _exact_fault, "in_order": _order_fault, "any_order": _missing_fault}[
        order
    ]

    def test(output: Output) -> Grade:
        faults = [find_fault(path, output.tool_calls, exact) for path in paths]
        if None in faults:
            return PASS
        return fail(
            faults[0]
            if len(faults) == 1
            else f"follows none of {len(faults)} paths; on the first, {faults[0]}"
        )

    return test


@builtin(apart=True)
def no_loops(repeats: int = 3) -> Test:
    """No call or short cycle of calls is made `repeats` times in a row, with the same arguments."""
    require_at_least(2, repeats=repeats)

    def test(output: Output) -> Grade:
        calls = [_identity(call) for call in output.tool_calls]
        for period in range(1, _LONGEST_LOOP + 1):
            streak = 0
            for index in range(period, len(calls)):
                streak = streak + 1 if calls[index] == calls[index - period] else 0
                if streak >= period * (repeats - 1):
                    cycle = output.tool_calls[index - period + 1 : index + 1]
                    return fail(f"repeats {listed(map(_shown, cycle), 3)} {repeats} times")
        return PASS

    return test


@builtin(apart=True)
def no_wasted_calls(allowed: int = 0, *, tools: list[str] | None = None) -> Test:
    """At most `allowed` calls failed, were repeats with the same result, or are not in `tools`."""
    require_at_least(0, allowed=allowed)

    def test(output: Output) -> Grade:
        wasted, seen = [], set()
        for call in output.tool_calls:
            answered = _identity(call), to_json(call.get("result"))
            faults = {
                "failed": call.get("failed"),
                "repeated": answered in seen,
                "not needed": tools is not None and call["name"] not in tools,
            }
            if why := next(filter(faults.get, faults), None):
                wasted.append(f"{call['name']} ({why})")
            seen.add(answered)
        return (
            PASS
            if len(wasted) <= allowed
            else fail(f"wasted {count(len(wasted), 'call')}: {listed(wasted)}")
        )

    return test


def _step(step: Any) -> ToolCall:
    """A step's arguments are None where any will do."""
    call = tool_call(step)
    known = {
        "name",
        "tool",
        "function",
        "type",
        "id",
        "arguments",
        "args",
        "kwargs",
        "input",
        "parameters",
    }
    if isinstance(step, dict) and not call["arguments"] and (unknown := step.keys() - known):
        raise InputError(f"a step has {listed(sorted(unknown))}. Give it `name` and `args`.")
    has_arguments = not isinstance(step, str) and (isinstance(step, list) or {} in step.values())
    return call | {"arguments": call["arguments"] or ({} if has_arguments else None)}


def _fits(step: ToolCall, call: ToolCall, exact: bool) -> bool:
    wanted, given = step["arguments"], call["arguments"]
    if step["name"] != call["name"] or wanted is None:
        return bool(step["name"] == call["name"])
    return same_json(wanted, given) if exact else _holds(wanted, given)


def _holds(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(key in given and _holds(value, given[key]) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_holds, wanted, given))
    if isinstance(wanted, str) and isinstance(given, str):
        return folded(wanted) == folded(given)
    return same_json(wanted, given)


def _exact_fault(steps: list[ToolCall], calls: Sequence[ToolCall], exact: bool) -> str | None:
    for number, (step, call) in enumerate(zip(steps, calls, strict=False), 1):
        if not _fits(step, call, exact):
            return f"call {number} is {_shown(call)}, not {_shown(step)}"
    return (
        None if len(steps) == len(calls) else f"made {count(len(calls), 'call')}, not {len(steps)}"
    )


def _order_fault(steps: list[ToolCall], calls: Sequence[ToolCall], exact: bool) -> str | None:
    remaining = iter(calls)
    for before, step in pairwise([None, *steps]):
        if step and not any(_fits(step, call, exact) for call in remaining):
            return f"no call {_shown(step)}" + (f" after {before['name']}" if before else "")
    return None


def _missing_fault(steps: list[ToolCall], calls: Sequence[ToolCall], exact: bool) -> str | None:
    """Pair steps with calls one to one, moving earlier pairs aside where that makes room (Kuhn)."""
    options = [[i for i, call in enumerate(calls) if _fits(step, call, exact)] for step in steps]
    step_of: dict[int, int] = {}

    def place(step: int, tried: set[int]) -> bool:
        for call in sorted(options[step], key=step_of.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in step_of or place(step_of[call], tried):
                    step_of[call] = step
                    return True
        return False

    missing = [step for index, step in enumerate(steps) if not place(index, set())]
    return f"no call {listed(map(_shown, missing), 3)}" if missing else None


def _identity(call: ToolCall) -> str:
    return to_json([call["name"], call["arguments"]], sort=True)


def _shown(call: ToolCall) -> str:
    return f"{call['name']}({clip(to_json(call['arguments']), 80) if call['arguments'] else ''})"
