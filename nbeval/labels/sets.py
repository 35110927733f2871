"""The sets of labels that a workspace holds."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

import polars as pl

from nbeval.labels.reading import LoadedLabels
from nbeval.records.errors import InputError, count, suggest
from nbeval.records.frames import FrameKind
from nbeval.records.labels import Label, Labels
from nbeval.store.labels import Key, LabelSet, LabelStore
from nbeval.views.card import Card, Row, first_rows


@dataclass(frozen=True)
class LabelSets:
    store: LabelStore
    frames: FrameKind

    def load(self, read: LoadedLabels) -> Labels:
        self.store.load(read.into, read.labels)
        if read.blank:
            print(f"{read.into.name}: left out {count(read.blank, 'empty label')}.")
        # Bound to these very items, whatever is loaded under the same name later.
        return self.opened(read.into, {label.key for label in read.labels})

    def named(self, name: str) -> Labels:
        if name not in (sets := self.store.sets()):
            raise InputError(f"There are no labels named {name!r}. {suggest(name, sets)}")
        return self.opened(sets[name])

    def opened(self, own: LabelSet, keys: Collection[Key] | None = None) -> Labels:
        source = _Stored(self.store, own.name, keys)
        return Labels(own.name, own.kind, own.choices, self.frames, source, labels_card)

    def own(self, labels: object) -> LabelSet:
        source = getattr(labels, "_source", None)
        if not isinstance(labels, Labels) or not isinstance(source, _Stored):
            raise InputError("Those are not labels. Load them first: ws.load_labels(...).")
        if not source.store.is_same_file(self.store):
            raise InputError(f"The labels {labels.name!r} are another workspace's. Load them here.")
        return LabelSet(labels.name, labels.kind, labels.choices)


@dataclass(frozen=True)
class _Stored:
    store: LabelStore
    name: str
    keys: Collection[Key] | None

    def current(self) -> list[Label]:
        return self.store.current(self.name, self.keys)

    def history(self) -> pl.DataFrame:
        return self.store.history(self.name)


def labels_card(labels: Labels) -> Card:
    current = labels._source.current()
    if labels.kind == "score":
        scores: dict[str, list[float]] = {}
        for label in current:
            scores.setdefault(label.dimension or "score", []).append(float(label.value))
        rows = [
            Row((name, f"mean {fmean(own):.3g}", f"from {min(own):.3g} to {max(own):.3g}"))
            for name, own in scores.items()
        ]
    else:
        counts = Counter(label.value for label in current)
        rows = [Row((choice, f"{counts[choice]:,}")) for choice in labels.choices]
    is_bare = any(label.item.is_empty for label in current)
    step = "Check a judge against them: ws.calibrate(judge, labels)."
    return Card(
        title=labels.name,
        figure=count(len(current), f"{labels.kind} label"),
        sections=[first_rows("Best first" if labels.kind == "bucket" else "Labels", rows, 10)],
        next_steps=["A judge needs their text too: load them with items=." if is_bare else step],
    )
