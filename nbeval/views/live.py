"""A race as it runs: its interval narrowing round by round, and the calls that it is saving."""

import sys
import time
from typing import Any, Self

from nbeval.records.interval import Interval
from nbeval.views.card import Bar, Card
from nbeval.views.units import RATE, roughly, unit_for

_PATIENCE, _REDRAW = 0.5, 0.2  # Seconds.
_ROUNDS_SHOWN = 8


class LiveRace:
    """A card that updates in a notebook, or a line in a terminal. It is gone once the race is."""

    def __init__(self, name: str, detect: float, cases: int, sides: int) -> None:
        self._name, self._cases, self._sides = name, cases, sides
        self._unit = RATE if detect < 1 else unit_for("", detect)
        self._bars: list[Bar] = []
        self._calls = self._fixed = 0
        self._due = time.monotonic() + _PATIENCE
        self._shown: Any = None

    def add_round(self, interval: Interval, pairs: int, fixed_trials: int) -> None:
        figure = self._unit.change_with_range(interval)
        calls = f"after {pairs * self._sides:,} calls"
        self._bars.append(Bar(f"round {len(self._bars) + 1}", interval, figure, calls))
        # One round cannot tell how noisy the cases are.
        self._fixed = fixed_trials * self._cases * self._sides * (len(self._bars) > 1)

    def show(self, done: int, errors: int) -> None:
        if time.monotonic() < self._due:
            return
        self._due, saved = time.monotonic() + _REDRAW, self._fixed - done
        figure = f"{done:,} calls" + f", {errors:,} errors" * bool(errors)
        summary = f"Fixed runs would take about {roughly(self._fixed)}" * bool(self._fixed)
        summary += f", which is some {roughly(max(saved, 1))} more" * (saved > 0)
        card = Card(
            title=f"Racing {self._name}",
            figure=figure,
            bars=self._bars[-_ROUNDS_SHOWN:],
            bars_show_change=True,
            summary=summary,
        )
        if "ipykernel" in sys.modules:
            self._display({"text/html": card.html(), "text/plain": card.text()})
        elif sys.stderr.isatty():
            self._shown = [figure, *(bar.figure for bar in self._bars[-1:]), summary]
            print(
                f"\r\x1b[K{'. '.join(filter(None, self._shown))}",
                end="",
                file=sys.stderr,
                flush=True,
            )

    def close(self) -> None:
        """The end of a round is not the end of the race."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown and "ipykernel" in sys.modules:
            self._display({"text/plain": ""})
        elif self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _display(self, bundle: dict[str, str]) -> None:
        if self._shown is None:
            self._shown = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)
        else:
            self._shown.update(bundle, raw=True)
