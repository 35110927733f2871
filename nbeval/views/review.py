"""The review widget. Labels come from its page alone: it has no call that fills one in."""

from typing import Any

import anywidget
import traitlets

from nbeval.records.labels import Labels
from nbeval.records.values import to_text
from nbeval.views.card import Card
from nbeval.views.html import page_style, script_of
from nbeval.views.reviewable import ReviewQueue


class Review(anywidget.AnyWidget):
    """One item at a time, with no sign of its run or its scores. Every keystroke is stored."""

    _esm = script_of("detail.js", "review.js") + "\nexport default { render: mountReview };"
    _css = page_style("review.css")

    _title = traitlets.Unicode().tag(sync=True)
    _position = traitlets.Int().tag(sync=True)
    _entry: Any = traitlets.Dict().tag(sync=True)
    _done: Any = traitlets.List().tag(sync=True)
    _saved: Any = traitlets.Dict().tag(sync=True)  # The last edit to be stored, or why it was not.

    def __init__(self, queue: ReviewQueue) -> None:
        self._queue = queue
        done = [entry.choice is not None for entry in queue.entries]
        start = done.index(False) if False in done else 0
        super().__init__(_title=queue.title, _done=done, _position=start, _entry=self._view(start))
        self.on_msg(self._store)

    @property
    def labels(self) -> Labels:
        """What has been decided so far, for `ws.calibrate`, `nb.corrected` or `checks=`."""
        return self._queue.labels

    @traitlets.observe("_position")
    def _open(self, _: object) -> None:
        self._entry = self._view(self._position)

    def _store(self, _: object, edit: dict[str, Any], buffers: object) -> None:
        entry = self._queue.entries[edit["position"]]
        reason = to_text(edit["reason"]).strip() or None
        try:
            entry.save(edit["choice"], reason)
        except Exception as error:  # Nobody sees what a widget's handler raises.
            self._saved = {"edit": edit["edit"], "fault": f"Not stored: {error}"}
            return
        entry.choice, entry.reason = edit["choice"], reason
        with self.hold_sync():
            self._done = [own.choice is not None for own in self._queue.entries]
            self._saved = {"edit": edit["edit"]}

    def _view(self, position: int) -> dict[str, Any]:
        entry = self._queue.entries[position]
        asked = [
            {"text": "" if item.input is None else to_text(item.input), "images": item.input_images}
            for item in entry.items
        ]
        return {
            "position": position,
            "inputs": [own for own in asked[: 1 + (asked[0] != asked[-1])] if any(own.values())],
            "outputs": [{"text": item.output or "", "images": item.images} for item in entry.items],
        } | {n: getattr(entry, n) for n in ("context", "opinions", "choices", "choice", "reason")}

    def _card(self) -> Card:
        figure = f"{sum(self._done):,} of {len(self._done):,} decided"
        return Card(
            title=f"Review of {self._title}", figure=figure, notes=["Run this cell to review."]
        )

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return data | {"text/html": self._card().html(), "text/plain": repr(self)}, metadata
