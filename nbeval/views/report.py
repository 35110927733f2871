"""One HTML file with the card, the charts and the explorer, that needs no network or Python."""

import json
from collections.abc import Sequence
from typing import Any

from nbeval.views.browsable import Browsable, Filters, View
from nbeval.views.card import Card
from nbeval.views.charts.base import to_svg
from nbeval.views.explorer import PAGE, grid_svg
from nbeval.views.html import page_script, page_style, render

MAX_CASES = 2000
MAX_BYTES = 20 * 2**20  # About what an email takes.


def report_html(card: Card, charts: Sequence[Any], cases: Browsable) -> str:
    every = cases.matching(Filters())
    kept: list[View] = []
    size = 0
    for start in range(0, min(every.size, MAX_CASES), 200):
        places = every[start : start + 200]
        for detail, facets in zip(cases.details(places), cases.facets(places), strict=True):
            size += len(json.dumps(detail)) if size < MAX_BYTES else MAX_BYTES
            kept += [detail | facets] * (size < MAX_BYTES or not kept)
        if size >= MAX_BYTES:
            break
    data = {
        "options": cases.options(),
        "cases": kept,
        "pageSize": PAGE,
        "grid": grid_svg(cases, every[: len(kept)]),
    }
    return render(
        "report.html",
        card=card,
        charts=[to_svg(chart) for chart in charts],
        # No `<` is left in the data, so that no text in it can close the script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        shown=len(kept),
        total=every.size,
        style=page_style(),
        script=page_script("offline.js"),
    )
