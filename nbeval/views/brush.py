"""The engagement chart as a widget. What is brushed on the page is looked up in Python."""

from functools import cache
from typing import Any, Protocol

import anywidget
import polars as pl
import traitlets
import vl_convert

from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.views.browsable import View
from nbeval.views.html import page_style, script_of

_READ, _MAX_TEXT = 30, 2000


class Brushable(Protocol):
    def chart(self) -> Any: ...

    def brushed(self, score: str, outcome: str, x: list[float], y: list[float]) -> pl.DataFrame: ...

    def described(self, row: int, most: int, table: pl.DataFrame | None = None) -> View: ...


class Brush(anywidget.AnyWidget):
    """Drag over the chart to read those posts. `.selection` has their rows."""

    _css = page_style("brush.css")

    _spec: Any = traitlets.Dict().tag(sync=True)
    _box: Any = traitlets.Dict().tag(sync=True)  # The chosen score and outcome, and both ranges.
    _posts: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, posts: Brushable, frames: FrameKind) -> None:
        self._source, self._frames, self._chart = posts, frames, posts.chart()
        self._selected = posts.brushed("", "", [0], [0])
        self._esm = _script()
        super().__init__(_spec=self._chart.to_dict(validate=False))

    @property
    def selection(self) -> Frame:
        """The brushed posts, drawn or not, with the highest engagement first."""
        return to_frame(self._selected, self._frames)

    @traitlets.observe("_box")
    def _select(self, _: object) -> None:
        table = self._source.brushed(**self._box) if self._box else self._selected.clear()
        rows = [
            self._source.described(row, _MAX_TEXT, table) for row in range(min(len(table), _READ))
        ]
        self._selected = table
        self._posts = {"total": len(table), "rows": rows} if self._box else {}

    def __repr__(self) -> str:
        return f"Brush({len(self._selected):,} posts selected)"

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        """With the chart's picture beside the widget, for a reader with no kernel."""
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        still, sizes = self._chart._repr_mimebundle_()
        data |= {"image/png": still["image/png"], "text/plain": repr(self)}
        return data, metadata | {"image/png": sizes["image/png"]}


@cache
def _script() -> str:
    """With Vega built in, so that the page needs no network."""
    own = script_of("detail.js", "brush.js") + "\nexport default { render: mountBrush };"
    return vl_convert.javascript_bundle(own)
