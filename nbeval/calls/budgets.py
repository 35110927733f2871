"""Limits on money, calls and time, and keeping a run inside them."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

from nbeval.records.errors import InputError, count, suggest
from nbeval.views.units import duration, money

# Dollars, or any of {"cost": dollars, "calls": ..., "seconds": ...}.
Budget: TypeAlias = float | Mapping[str, float] | None

_LIMITS = ("cost", "calls", "seconds")


@dataclass
class Meter:
    """What has been spent of a budget. The caller holds a lock around each use."""

    limits: Mapping[str, float]
    calls: float = 0
    cost: float = 0
    stop: str | None = None  # Why no more trials may start.
    dearest: float | None = None  # The most that one trial has cost.
    _in_flight: int = 0
    _reserved: int = 0
    _started: float | None = None
    _settled: int = 0
    unpriced: int = 0  # Answered trials with a call that had no price.

    def admit(self, calls: int) -> bool:
        """Whether a trial of this many calls fits beside those in flight, which it then joins."""
        self._started = self._started or time.monotonic()
        cause = self._cause(calls)
        if cause is None:
            self._in_flight, self._reserved = self._in_flight + 1, self._reserved + calls
        elif not self._in_flight:  # Otherwise it may fit yet, if those turn out cheap.
            self.stop = cause
        return cause is None

    def settle(self, reserved: int, spent: Mapping[str, Any], *, is_answered: bool) -> None:
        self._in_flight, self._reserved = self._in_flight - 1, self._reserved - reserved
        self.calls += spent.get("calls", 0)
        self._settled += 1
        self.unpriced += bool(is_answered and spent.get("is_unpriced"))
        if (cost := spent.get("cost")) is not None:
            self.cost, self.dearest = self.cost + cost, max(self.dearest or 0, cost)
        elif is_answered and spent.get("calls"):
            self.cost += self.dearest or 0

    def _cause(self, calls: int) -> str | None:
        cost, most, seconds = (self.limits.get(name, math.inf) for name in _LIMITS)
        if self.calls + self._reserved + calls > most:
            return f"the budget of {count(int(most), 'call')} is used up"
        if time.monotonic() - (self._started or 0) >= seconds:
            return f"the budget of {duration(seconds)} is used up"
        if cost == math.inf:
            return None
        if self.unpriced and self.dearest is None:
            return (
                "a budget of money cannot be kept while calls report no cost; give the model "
                "price=, return nb.Output(cost=...), or budget calls"
            )
        # No more are in flight than have shown their price, as the first may be a free one.
        is_unknown = self._in_flight >= (1 if self.dearest is None else max(self._settled, 1))
        ahead = (self.dearest or 0) * (self._in_flight + 1)
        is_over = self.cost >= cost or self.cost + ahead > cost * (1 + 1e-9)
        return f"the budget of {money(cost)} is used up" if is_unknown or is_over else None


def meter_for(budget: Budget) -> Meter | None:
    if budget is None:
        return None
    limits = dict(budget) if isinstance(budget, Mapping) else {"cost": budget}
    for name, limit in limits.items():
        if name not in _LIMITS:
            raise InputError(f"budget= has no limit {name!r}. {suggest(str(name), _LIMITS)}")
        if isinstance(limit, bool) or not isinstance(limit, Real) or not limit > 0:
            raise InputError(
                f"budget={budget!r} must be dollars above zero, or a dict such as "
                "{'cost': 5, 'calls': 1000, 'seconds': 600}."
            )
    return Meter(limits)
