"""Published outputs, each with its scores and what readers did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nbeval.formats.metrics import is_count
from nbeval.records.errors import clip, count, listed
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.shown import Shown
from nbeval.stats.scores import Floats
from nbeval.views.card import Card, Row, first_rows

_EXPOSURES = (
    "impressions",
    "views",
    "reach",
    "delivered",
    "sent",
    "recipients",
    "total_recipients",
)
_OUTCOMES = ("engagements", "reactions", "likes", "clicks", "opens", "saves")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Engagement(Shown):
    """A row for each post that has a snapshot at `at_days` or later. `nb.correlate` takes it."""

    at_days: float
    scores: Sequence[str]  # The names of columns,
    metrics: Sequence[str]  # as are these.
    held_back: int  # Posts that are still too young.
    _table: pl.DataFrame
    _due: pl.DataFrame
    _drafts: Mapping[str, Floats]  # The scores of the same runs' other outputs.
    _notes: Sequence[str]
    _frames: FrameKind

    @property
    def posts(self) -> Frame:
        """Oldest first: scores, numbers, their `age_days`, a person's `bucket`, and the text."""
        return self._frame(self._table)

    @property
    def due(self) -> Frame:
        """The posts that are old enough, and have no snapshot from that age on."""
        return self._frame(self._due)

    def __len__(self) -> int:
        return self._table.height

    def __getitem__(self, column: Any) -> Any:
        return self.posts[column]

    def _frame(self, table: pl.DataFrame) -> Frame:
        return to_frame(
            table.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC")), self._frames
        )

    def _card(self) -> Card:
        ages, notes, parts = self._table["age_days"].to_numpy(), list(self._notes), []
        if ages.size:
            youngest, usual, oldest = np.quantile(ages, [0, 0.5, 1])
            parts += [f"Counted at ages of {youngest:.0f} to {oldest:.0f} days, median {usual:.0f}"]
            if oldest > 2 * max(youngest, 1):
                notes += [
                    "Older posts have had longer to gather numbers. Export weekly to even that out."
                ]
        parts += [f"{self.held_back:,} held back as too young"] * bool(self.held_back)
        due = [
            Row((clip(name, 50), f"published {when:%Y-%m-%d}", f"{age:.0f} days ago"), "warn")
            for _, name, when, age in self._due.rows()
        ]
        shown = [Row(("scores", listed(self.scores, 8) or "none"))]
        shown += [Row(("metrics", listed(self.metrics, 8)))] * bool(self.metrics)
        steps = ["Export fresh numbers, and load them with ws.record_engagement(...)."] * bool(due)
        return Card(
            title=f"Engagement at {self.at_days:g} days or just after",
            figure=count(len(self), "post"),
            summary="; ".join(parts) + "." * bool(parts),
            sections=[first_rows("Columns", shown), first_rows("Due for a write-back", due, 10)],
            notes=notes,
            next_steps=[*steps, *self._correlating()],
        )

    def _correlating(self) -> list[str]:
        counts = [name for name in self.metrics if is_count(name) and name not in _EXPOSURES]
        exposure = next((name for name in _EXPOSURES if name in self.metrics), None)
        outcome = next((name for name in (*_OUTCOMES, *counts) if name in counts), None)
        score = next(
            (name for name in self.scores if self._table[name].drop_nulls().n_unique() > 1), None
        )
        if not (score and outcome):
            return []
        rate = f", exposure={exposure!r}" * bool(exposure)
        return [f"nb.correlate(posts, score={score!r}, outcome={outcome!r}{rate})."]
