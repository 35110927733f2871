"""A case, and a set of them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol

import polars as pl

from nbeval.records.frames import Frame, FrameKind, rows_to_table, to_column, to_frame
from nbeval.records.shown import Renderable, Shown
from nbeval.records.values import digest, to_json, to_text

ARCHIVED, HELD_OUT = "archived", "held_out"
_OFF = ("false", "no", "n", "0", "0.0", "")


@dataclass(frozen=True, slots=True)
class Case:
    """One input, its answer key and its tags. `case["name"]` reads any of them."""

    id: str
    input: Any
    key: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[str, Any] = field(default_factory=dict)

    @property
    def expected(self) -> Any:
        return self.key.get("expected")

    @property
    def fact(self) -> Any:
        return self.key.get("fact")

    @property
    def reference(self) -> Any:
        return self.key.get("reference")

    @property
    def is_archived(self) -> bool:
        return bool(self.tags) and self.has(ARCHIVED)

    @property
    def is_held_out(self) -> bool:
        return bool(self.tags) and self.has(HELD_OUT)

    def has(self, flag: str) -> bool:
        """Whether a tag of that name is on, or `tags`, `tier` or `split` holds that word."""
        for name, value in self.tags.items():
            if _word(name) == flag and _word(to_text(value)) not in _OFF:
                return True
            if name in ("tags", "tier", "split"):
                words = value if isinstance(value, list) else to_text(value).split(",")
                if any(_word(to_text(word)) == flag for word in words):
                    return True
        return False

    def fields(self) -> dict[str, Any]:
        """Everything about the case, by name."""
        return {**self.tags, **self.key, "id": self.id, "case_id": self.id, "input": self.input}

    def __getitem__(self, name: str) -> Any:
        return self.fields()[name]

    def input_text(self) -> str:
        """The input in one spelling, whatever the order of its keys."""
        return (
            to_text(self.input) if isinstance(self.input, str) else to_json(self.input, sort=True)
        )


class Editor(Protocol):
    """Makes an edit in the file that a set came from, if it came from one."""

    @property
    def path(self) -> Path | None: ...

    def add(self, golden: "GoldenSet", source: Any, fields: Mapping[str, Any]) -> "GoldenSet": ...

    def archive(self, golden: "GoldenSet", case_ids: Sequence[str], reason: str) -> "GoldenSet": ...

    def hold_out(
        self, golden: "GoldenSet", share: float, by: str | None, seed: int, rotate: bool
    ) -> "GoldenSet": ...


@dataclass(frozen=True, repr=False, eq=False)
class GoldenSet(Shown):
    """Cases to run, versioned by their content. Iterating gives each `Case`."""

    name: str
    _items: tuple[Case, ...]
    _frames: FrameKind
    _describe: Callable[["GoldenSet"], Renderable]
    _save: Callable[["GoldenSet", Path, str | None, bool], None]
    _editor: Editor

    @property
    def path(self) -> Path | None:
        """The file that it was loaded from."""
        return self._editor.path

    def working(self) -> "GoldenSet":
        """Without the cases that are archived or held out."""
        return self._working

    def add(self, cases: Any = None, /, **fields: Any) -> "GoldenSet":
        """Add a case, such as a production failure, here and in the set's own file.

        Give its fields by name: `input`, an answer key, `owner`, `failure_mode`, `note`. With a
        frame or a list of `cases`, the fields are what they all share.
        """
        return self._editor.add(self, cases, fields)

    def archive(self, *case_ids: str, reason: str) -> "GoldenSet":
        """Retire cases, here and in the set's own file. They stay in it, and are no longer run."""
        return self._editor.archive(self, case_ids, reason)

    def hold_out(
        self, share: float = 0.2, *, by: str | None = None, seed: int = 0, rotate: bool = False
    ) -> "GoldenSet":
        """Set cases aside, evenly over the tag `by`, until that `share` of them is held out.

        `rotate` returns those that are held out now to work, and holds out the newest instead.
        """
        return self._editor.hold_out(self, share, by, seed, rotate)

    @cached_property
    def _working(self) -> "GoldenSet":
        kept = tuple(case for case in self._items if not (case.is_archived or case.is_held_out))
        return self if len(kept) == len(self._items) else self._with(kept)

    @cached_property
    def _table(self) -> pl.DataFrame:
        """The cases as they are stored: one spelling for each input and answer key."""
        return cases_table(self._items)

    @cached_property
    def version(self) -> str:
        """A hash of the ids, inputs, answer keys and tags, whatever their order or file format."""
        texts = (
            {name: to_text(value) for name, value in case.tags.items()} for case in self._items
        )
        tags = pl.Series([to_json(own, sort=True) if own else "{}" for own in texts])
        return table_digest(self._table.select("case_id", "input", "key", tags=tags))

    @cached_property
    def _graded_version(self) -> str:
        """Like `version`, but blind to tags, which change no result."""
        return table_digest(self._table.select("case_id", "input", "key"))

    @property
    def cases(self) -> Frame:
        """A row for each case: `case_id`, `input`, its answer key and its tags."""
        inputs = to_column("input", [case.input for case in self._items])
        keys = rows_to_table([case.key for case in self._items])
        tags = rows_to_table([case.tags for case in self._items])
        rest = [*keys, *(tag for tag in tags if tag.name not in keys.columns)]
        return to_frame(pl.DataFrame([self._table["case_id"], inputs, *rest]), self._frames)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        format: Literal["promptfoo", "langfuse"] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the cases as YAML, JSON, JSON Lines or CSV, which load back the same.

        `format` writes promptfoo tests or Langfuse dataset items instead. A file that was written
        by hand, whose comments would be lost, is only replaced with `overwrite`.
        """
        self._save(self, Path(path).expanduser(), format, overwrite)

    def _with(self, cases: Iterable[Case]) -> "GoldenSet":
        """The same set, holding these cases instead."""
        return replace(self, _items=tuple(cases))

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._items)

    def _card(self) -> Renderable:
        return self._describe(self)


def cases_table(cases: Sequence[Case]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "case_id": [case.id for case in cases],
            "input": [case.input_text() for case in cases],
            "input_json": [None if isinstance(c.input, str) else to_json(c.input) for c in cases],
            "key": [to_json(case.key, sort=True) for case in cases],
            "tags": [to_json(case.tags) for case in cases],
        },
        schema=dict.fromkeys(["case_id", "input", "input_json", "key", "tags"], pl.String),
    )


def table_digest(cases: pl.DataFrame) -> str:
    return digest(cases.sort("case_id").write_ndjson())


@lru_cache(maxsize=1024)
def _word(text: str) -> str:
    return text.strip().lower().replace(" ", "_").replace("-", "_")
