"""The explorer widget. Python filters and fetches; the page draws one screenful and its diff."""

from dataclasses import replace
from typing import Any

import anywidget
import traitlets

from nbeval.records.errors import InputError
from nbeval.records.frames import Frame
from nbeval.views.browsable import Browsable, Filters, View
from nbeval.views.card import Card
from nbeval.views.html import page_script, page_style, render

PAGE = 50
GRID_CASES = 150


class Explorer(anywidget.AnyWidget):
    """Cases worst first, with their outputs side by side. Set a filter here or on the page."""

    _esm = page_script() + "\nexport default { render: ({ model, el }) => mount(el, model) };"
    _css = page_style()

    status = traitlets.Unicode().tag(sync=True)
    check = traitlets.Unicode().tag(sync=True)  # Keeps the cases in which it failed.
    tag: Any = traitlets.List(traitlets.Unicode()).tag(sync=True)  # A name and a value.
    search = traitlets.Unicode().tag(sync=True)
    position = traitlets.Int().tag(sync=True)  # Of the open case, among those that match.
    show_grid = traitlets.Bool().tag(sync=True)

    _verdict = traitlets.Unicode().tag(sync=True)
    _options: Any = traitlets.Dict().tag(sync=True)
    _page: Any = traitlets.Dict().tag(sync=True)
    _detail: Any = traitlets.Dict().tag(sync=True)
    _grid = traitlets.Unicode().tag(sync=True)

    def __init__(self, cases: Browsable, card: Card) -> None:
        self._cases, self._card, self._matches = cases, card, cases.matching(Filters())
        self._fetched: tuple[list[int], list[View]] = [], []
        verdict = replace(card, sections=(), next_steps=()).html()
        super().__init__(_verdict=verdict, _options=cases.options(), **self._screen(0))

    @property
    def selection(self) -> Frame:
        """The cases that match the filters, worst first."""
        return self._cases.table(self._matches)

    @property
    def case_id(self) -> str | None:
        """The open case. Setting it opens another, clearing any filter that hides it."""
        return self._detail.get("id") or None

    @case_id.setter
    def case_id(self, case_id: str) -> None:
        if (place := self._cases.place_of(case_id)) is None:
            raise InputError(f"There is no case {case_id!r} here. See explorer.selection.")
        if place not in self._matches:
            self.status, self.check, self.tag, self.search = "", "", [], ""
        self.position = int(self._matches.searchsorted(place))

    @traitlets.observe("status", "check", "tag", "search")
    def _filter(self, _: object) -> None:
        self._matches = self._cases.matching(
            Filters(self.status, self.check, tuple(self.tag), self.search)
        )
        with self.hold_sync():
            if self.position:
                self.position = 0
            else:
                self._open(None)
            self._draw_grid(None)

    @traitlets.observe("position")
    def _open(self, _: object) -> None:
        with self.hold_sync():
            for name, value in self._screen(self.position).items():
                setattr(self, name, value)

    @traitlets.observe("show_grid")
    def _draw_grid(self, _: object) -> None:
        self._grid = grid_svg(self._cases, self._matches) if self.show_grid else ""

    def _screen(self, position: int) -> dict[str, View]:
        position = max(min(position, self._matches.size - 1), 0)
        start = position - position % PAGE
        places = self._matches[start : start + PAGE]
        # Reading a page of cases takes little longer than reading one, and then a click is instant.
        if places.tolist() != self._fetched[0]:
            self._fetched = places.tolist(), self._cases.details(places) if places.size else []
        details = self._fetched[1]
        rows = [{name: detail[name] for name in ("id", "status", "marks")} for detail in details]
        page = {"start": start, "total": self._matches.size, "rows": rows}
        return {"_page": page, "_detail": details[position - start] if details else {}}

    def __repr__(self) -> str:
        return self._card.text()

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        """With a still picture beside the widget, for a notebook that is read with no kernel."""
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        still = render(
            "still.html", detail=self._detail, names=self._cases.names, rows=self._page["rows"][:8]
        )
        return data | {"text/html": self._verdict + still, "text/plain": repr(self)}, metadata


def grid_svg(cases: Browsable, places: Any) -> str:
    from nbeval.views.charts.base import to_svg
    from nbeval.views.charts.trials import case_grid

    return to_svg(case_grid(cases.grid(places[:GRID_CASES]), places.size)) if places.size else ""
