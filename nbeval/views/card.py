"""A card: one set of facts, written as plain text or as static HTML."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from nbeval.records.interval import Interval
from nbeval.views.html import render

Tone: TypeAlias = Literal["good", "bad", "warn", "plain"]

# Users' text must not be able to move a terminal's cursor or start a line of its own.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Bar:
    """An interval, drawn on an axis that all bars of the card share."""

    label: str
    interval: Interval
    figure: str
    reading: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[Row]
    more: int = 0  # How many rows were left off,
    among_them: str = ""  # and those that must be named all the same.

    def rest(self) -> str:
        return f"and {self.more:,} more{self.among_them and ': '}{self.among_them}"


@dataclass(frozen=True, kw_only=True)
class Card:
    title: str
    figure: str = ""
    tone: Tone = "plain"
    bars: Sequence[Bar] = ()
    bars_show_change: bool = False  # Then the axis takes in zero, and marks it.
    summary: str = ""
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    next_steps: Sequence[str] = ()

    def __post_init__(self) -> None:
        # Runs that share a judge each bring the same note about it.
        object.__setattr__(self, "notes", list(dict.fromkeys(self.notes)))

    def text(self) -> str:
        lines = [f"{self.title}: {self.figure}" if self.figure else self.title]
        lines += _aligned([(bar.label, bar.figure, bar.reading) for bar in self.bars], "  ")
        lines += [f"  {self.summary}"] if self.summary else []
        for section in self.sections:
            if section.rows:
                lines += [f"  {section.title}", *_aligned([r.cells for r in section.rows], "    ")]
                lines += [f"    {section.rest()}"] if section.more else []
        lines += [f"  {note}" for note in self.notes]
        lines += [f"  {'Also' if i else 'Next'}: {s}" for i, s in enumerate(self.next_steps)]
        return "\n".join(_CONTROL.sub(" ", line) for line in lines)

    def html(self) -> str:
        ends = [end for bar in self.bars for end in (bar.interval.low, bar.interval.high)]
        ends = [end for end in ends if math.isfinite(end)] + [0.0] * self.bars_show_change
        low, high = min(ends, default=0.0), max(ends, default=1.0)

        def position(value: float) -> float:
            return round(4 + 92 * (value - low) / ((high - low) or 1), 1)

        return render("card.html", card=self, position=position)


def first_rows(title: str, rows: Sequence[Row], most: int = 6) -> Section:
    return Section(title, rows[:most], max(len(rows) - most, 0))


def _aligned(rows: Sequence[Sequence[str]], indent: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = [[cell.ljust(w) for cell, w in zip(row, widths, strict=True) if w] for row in rows]
    return [(indent + "   ".join(cells)).rstrip() for cells in padded]
