"""What the review widget is handed: things to decide, each with a way to store the decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nbeval.records.item import Item
from nbeval.records.labels import Labels


@dataclass
class Decision:
    items: Sequence[Item]  # One, or two side by side.
    context: Sequence[tuple[str, str]]  # What to check them against.
    choices: Sequence[str]
    save: Callable[[int, str | None], None]
    choice: int | None = None
    reason: str | None = None
    opinions: Sequence[tuple[str, str]] = ()  # Only for a disagreement; all else is blind.


@dataclass(frozen=True)
class ReviewQueue:
    title: str
    entries: Sequence[Decision]
    labels: Labels
