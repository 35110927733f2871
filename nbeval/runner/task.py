"""The user's function, one call of it, and the limits on calling it."""

import copy
import inspect
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from nbeval.calls.budgets import Meter
from nbeval.records.case import Case
from nbeval.records.errors import InputError, clip, require_whole
from nbeval.records.output import Trial
from nbeval.records.values import digest


class Job(NamedTuple):
    case: Case
    index: int  # type: ignore[assignment]
    stored: dict[str, Any] | None = None  # An output that only needs grading.
    side: int = 0  # In a race, whose trial it is,
    design: str | None = None  # and how it was drawn, as JSON.


@dataclass(frozen=True)
class Limits:
    concurrency: int = 8
    timeout: float | None = 600
    retries: int = 4
    meter: Meter | None = None  # One may serve several runs, which then share its budget.
    executor: Any = None

    def __post_init__(self) -> None:
        require_whole("concurrency", self.concurrency, 1)
        is_dask = type(self.executor).__module__.startswith("distributed.")
        if not (
            isinstance(self.executor, Executor | None)
            or (is_dask and hasattr(self.executor, "submit"))
        ):
            raise InputError("executor= takes a concurrent.futures.Executor or a Dask client.")
        require_whole("retries", self.retries, 0)
        if self.timeout is not None and not (isinstance(self.timeout, Real) and self.timeout > 0):
            raise InputError(f"timeout={self.timeout!r} must be seconds above zero, or None.")


class Task:
    def __init__(self, function: Callable[..., Any], seed: int) -> None:
        self._function, self._seed = function, seed
        self._wants_trial = wants_trial(function)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))

    def trial_for(self, job: Job) -> Trial | None:
        if not self._wants_trial:
            return None
        # Under 2**31, which every provider's `seed` and NumPy's accept.
        return Trial(job.index, int(digest(f"{self._seed} {job.index} {job.case.id}"), 16) % 2**31)

    def call(self, case: Case, trial: Trial | None) -> Any:
        # A copy, so that a task which appends to its messages cannot reach the next trial.
        given = case.input if type(case.input) is str else copy.deepcopy(case.input)
        return self._function(given, trial=trial) if trial else self._function(given)


def wants_trial(function: object) -> bool:
    """Whether a task has a parameter named `trial`. Refuses what cannot be called as a task."""
    if not callable(function):
        raise InputError(
            f"A task is a function of the input, not {clip(repr(function), 40)}. "
            "Pass the function itself, without calling it."
        )
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return False
    extra = {"trial": None} if "trial" in signature.parameters else {}
    try:
        signature.bind("input", **extra)
    except TypeError as error:
        raise InputError(
            "The task is called as task(input), or task(input, trial=...), but it takes "
            f"({', '.join(signature.parameters)}): {error}. "
            "Fill in the rest with functools.partial."
        ) from None
    return bool(extra)
