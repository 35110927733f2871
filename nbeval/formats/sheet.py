"""Rows from any source, each able to say where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Origin:
    """Where rows came from, counted as the user's editor counts them."""

    label: str
    unit: str = "row"
    numbers: Sequence[int] | None = None  # None counts from 1.
    # Whether values kept their types. In a CSV file everything is text, lists and numbers too.
    typed: bool = True
    places: Sequence[str] | None = None  # For rows that were gathered from several files.

    def position(self, index: int) -> str:
        if self.places:
            return self.places[index].removeprefix(f"{self.label}, ")
        return f"{self.unit} {index + 1 if self.numbers is None else self.numbers[index]}"

    def place(self, index: int) -> str:
        return self.places[index] if self.places else f"{self.label}, {self.position(index)}"

    def only(self, indices: Sequence[int]) -> "Origin":
        numbers = [i + 1 if self.numbers is None else self.numbers[i] for i in indices]
        return replace(self, numbers=numbers)


@dataclass(frozen=True)
class Document:
    """What a JSON or YAML file holds, before it is known which values are the rows."""

    values: list[Any]
    lines: Sequence[int] | None
    is_list: bool  # Otherwise `values` has just the one value that the whole file is.


@dataclass(frozen=True)
class Sheet:
    origin: Origin
    rows: list[dict[str, Any]]

    def column_names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))
