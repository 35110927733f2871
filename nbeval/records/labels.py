"""What a person said of some items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import polars as pl

from nbeval.records.errors import InputError, suggest
from nbeval.records.frames import Frame, FrameKind, rows_to_table, to_frame
from nbeval.records.item import Item
from nbeval.records.shown import Renderable, Shown

LabelKind: TypeAlias = Literal["pass/fail", "bucket", "score", "preference", "category"]

# The labels that each kind takes unless told otherwise, best first.
PASS_FAIL, BUCKETS = ("pass", "fail"), ("top", "middle", "bottom")
SIDES = ("first", "tie", "second")


@dataclass(frozen=True)
class Label:
    item: Item
    value: str
    reason: str | None = None
    other: Item | None = None  # The second item of a preference.
    dimension: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.item.key, self.other.key if self.other else "", self.dimension


@dataclass(frozen=True)
class Anchor:
    """A labelled example that a judge is shown."""

    item: Item
    bucket: str
    place: int  # Of its bucket, the best being 0.
    reason: str | None = None


class LabelSource(Protocol):
    def current(self) -> list[Label]: ...

    def history(self) -> pl.DataFrame: ...


@dataclass(frozen=True, repr=False, eq=False)
class Labels(Shown):
    """A named set of a person's labels. It is read afresh each time, so corrections show."""

    name: str
    kind: LabelKind
    choices: tuple[str, ...]  # Best first; none for scores.
    _frames: FrameKind
    _source: LabelSource
    _describe: Callable[["Labels"], Renderable]

    @property
    def table(self) -> Frame:
        """A row for each label as it stands, with its item's text."""
        rows = [
            {"id": label.item.id}
            | ({"other_id": label.other.id} if label.other else {})
            | ({"dimension": label.dimension} if label.dimension else {})
            | {"label": float(label.value) if self.kind == "score" else label.value}
            | {"reason": label.reason, "input": label.item.input, "output": label.item.output}
            | ({"other_output": label.other.output} if label.other else {})
            for label in self._source.current()
        ]
        empty = pl.DataFrame(schema=dict.fromkeys(["id", "label", "reason"], pl.String))
        return to_frame(rows_to_table(rows) if rows else empty, self._frames)

    @property
    def history(self) -> Frame:
        """Every label that was ever given, oldest first, with where it came from."""
        return to_frame(self._source.history(), self._frames)

    def anchors(self, *ids: str) -> list[Anchor]:
        """These items as examples for a judge; by default, the first of each bucket."""
        if self.kind not in ("bucket", "pass/fail"):
            raise InputError(f"Anchors come from buckets, and {self.name!r} holds {self.kind}s.")
        labels = self._source.current()
        by_id = {label.item.id: label for label in labels}
        for missing in (str(one) for one in ids if str(one) not in by_id):
            raise InputError(f"{self.name!r} has no item {missing!r}. {suggest(missing, by_id)}")
        firsts = {label.value: label for label in reversed(labels)}
        chosen = [by_id[str(one)] for one in dict.fromkeys(ids)] or list(firsts.values())
        require_texts([label.item for label in chosen], self.name)
        anchors = [Anchor(c.item, c.value, self.choices.index(c.value), c.reason) for c in chosen]
        return best_first(anchors)

    def _rank(self, value: str) -> float:
        """A label as a number, higher being better."""
        if self.kind == "score":
            return float(value)
        return float(len(self.choices) - 1 - self.choices.index(value))

    def __len__(self) -> int:
        return len(self._source.current())

    def _card(self) -> Renderable:
        return self._describe(self)


def best_first(anchors: Sequence[Anchor]) -> list[Anchor]:
    return sorted(anchors, key=lambda anchor: (anchor.place, anchor.item.key))


def require_texts(items: Sequence[Item], name: str) -> None:
    for empty in (item for item in items if item.is_empty):
        raise InputError(
            f"The labels {name!r} have no text for {empty.id!r}. Load them with what was "
            "labelled: ws.load_labels(source, items=...), which takes a frame, a run or a folder."
        )
