"""What the explorer and the report ask of the cases that they show."""

from typing import Any, NamedTuple, Protocol, TypeAlias

from nbeval.records.frames import Frame
from nbeval.stats.scores import Ints

View: TypeAlias = dict[str, Any]  # Values that JSON can hold.


class Filters(NamedTuple):
    status: str = ""
    check: str = ""
    tag: tuple[str, ...] = ()  # A name and a value.
    search: str = ""


class Browsable(Protocol):
    """Cases are known by their places in worst-first order."""

    names: list[str]

    def options(self) -> View: ...

    def matching(self, filters: Filters) -> Ints: ...

    def place_of(self, case_id: object) -> int | None: ...

    def table(self, places: Ints) -> Frame: ...

    def facets(self, places: Ints) -> list[View]: ...

    def details(self, places: Ints) -> list[View]: ...

    def grid(self, places: Ints) -> list[View]: ...
