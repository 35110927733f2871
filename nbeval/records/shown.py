"""How a result shows itself in a terminal and in a notebook."""

from typing import Protocol


class Renderable(Protocol):
    def text(self) -> str: ...

    def html(self) -> str: ...


class Shown:
    """A result whose card is its repr."""

    def _card(self) -> Renderable:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()
