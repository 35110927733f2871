"""Numbers as people read them. Rounding happens here and nowhere else."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from nbeval.records.errors import count
from nbeval.records.interval import Interval


@dataclass(frozen=True)
class Unit:
    """How to write a score and a change in it."""

    factor: float = 1.0
    decimals: int = 2
    prefix: str = ""
    suffix: str = ""
    change_suffix: str = ""

    def value(self, number: float) -> str:
        return self._digits(number, "-") + ("" if math.isnan(number) else self.suffix)

    def change(self, number: float) -> str:
        return self._digits(number, "+") + ("" if math.isnan(number) else self.change_suffix)

    def size(self, number: float) -> str:
        return self._digits(abs(number), "-") + self.change_suffix

    def value_with_range(self, interval: Interval) -> str:
        ends = f"{self.value(interval.low)}, {self.value(interval.high)}"
        return f"{self.value(interval.estimate)} [{ends}]"

    def change_with_range(self, interval: Interval) -> str:
        ends = f"{self._digits(interval.low, '+')}, {self._digits(interval.high, '+')}"
        return f"{self.change(interval.estimate)} [{ends}]"

    def _digits(self, number: float, plus: str) -> str:
        if math.isnan(number):
            return "n/a"
        sign = "-" if number < 0 else "+" if plus == "+" and number > 0 else ""
        return f"{sign}{self.prefix}{abs(number) * self.factor:,.{self.decimals}f}"


RATE = Unit(100, 1, suffix="%", change_suffix=" points")


def unit_for(score: str, typical: float) -> Unit:
    """A unit with three significant digits at the size of `typical`.

    >>> unit_for("cost", 0.0042).change(-0.0011), unit_for("seconds", 12.3).value(9.87)
    ('-$0.00110', '9.9 s')
    """
    size = math.floor(math.log10(abs(typical))) if math.isfinite(typical) and typical else 0
    decimals = min(max(2 - size, 0), 8)
    if score == "seconds":
        return Unit(1, decimals, suffix=" s", change_suffix=" s")
    return Unit(1, decimals, prefix="$" if score == "cost" else "")


def roughly(number: int) -> str:
    """A size from a forecast, rounded up to two significant digits.

    >>> roughly(7), roughly(113), roughly(12345)
    ('7', '120', '13,000')
    """
    step = 10 ** max(len(str(number)) - 2, 0)
    return f"{-(-number // step) * step:,}"


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${dollars:.2g}"


def judges_bill(spent: Mapping[str, float]) -> list[str]:
    """A note on what judging took, if it took anything."""
    tokens = spent.get("input_tokens", 0) + spent.get("output_tokens", 0)
    parts = [count(int(spent.get("calls", 0)), "call"), *[f"{tokens:,.0f} tokens"] * bool(tokens)]
    parts += [money(spent["cost"])] if "cost" in spent else []
    return [f"Judging used: {', '.join(parts)}."] * bool(spent)


def duration(seconds: float) -> str:
    """A time in its most readable unit.

    >>> duration(0.0123), duration(200)
    ('12 ms', '3.3 min')
    """
    for size, name in ((3600, "h"), (60, "min"), (1, "s")):
        if seconds >= size:
            return f"{seconds / size:,.1f} {name}"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "under 1 ms"
