"""The explorer on 100,000 cases, in real JupyterLab, timed from the page. It needs Chromium."""

import statistics
import sys
import tempfile
from pathlib import Path

from timing import report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import chromium, jupyter_lab, new_page

SETUP = f"""
import json, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import numpy as np, polars as pl
import nbeval as nb
from speed_load import simulated_trials

ws, rng = nb.Workspace("evals.duckdb"), np.random.default_rng(0)
ids = [f"case-{{i}}" for i in range(100_000)]
golden = ws.load_cases({{"id": i, "input": i, "fact": "deposit", "topic": i[-1]}} for i in ids)
outputs = [simulated_trials(100_000, 5, 30, rng).drop("score") for _ in range(2)]
change = nb.compare(*(ws.load_run(t, name=n, golden=golden) for t, n in zip(outputs, "ab")))

def long_text():
    return " ".join(f"w{{n}}" for n in rng.integers(0, 3000, 12_000))[:50_000]

long = [pl.DataFrame({{"case_id": [1, 2], "score": 1, "output": ["", long_text()]}}) for _ in "ab"]
"""

# Milliseconds from an action until the open case's name is another one and the page is painted.
TIMED = """async ([action, argument]) => {
    const title = () => [...document.querySelectorAll(".nbx-title .nbx-id")].at(-1)?.textContent;
    const frame = () => new Promise(requestAnimationFrame);
    const before = title(), started = performance.now();
    if (action == "run") {
        jupyterapp.shell.currentWidget.content.activeCellIndex = argument;
        jupyterapp.commands.execute("notebook:run-cell");
    } else [...document.querySelectorAll(".nbx-list")].at(-1).children[argument].click();
    while (title() === before) await frame();
    await frame();
    return performance.now() - started;
}"""
SET_SOURCE = """([index, text]) =>
    jupyterapp.shell.currentWidget.content.widgets[index].model.sharedModel.setSource(text)"""
SAVED = (
    """JSON.stringify(jupyterapp.shell.currentWidget.content.widgets[1].model.toJSON()).length"""
)


def under(label, value, limit, unit):
    return report(label, f"{value:8.0f} {unit} (under {limit} {unit})", value < limit)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        jupyter_lab(Path(folder)) as lab,
    ):
        page = new_page(browser)
        lab.run(page, SETUP, "pass", "pass")
        assert lab.execute(page, "print(len(golden))") == "100000"
        page.evaluate(SET_SOURCE, [1, "explorer = change.explore(); explorer"])
        page.evaluate(SET_SOURCE, [2, "nb.compare(*long).explore()"])
        ready = page.evaluate(TIMED, ["run", 1])
        clicks = [page.evaluate(TIMED, ["click", row]) for row in range(1, 41)]
        state = int(lab.execute(page, "print(len(json.dumps(explorer.get_state())))"))
        saved = page.evaluate(SAVED) + state
        page.evaluate(TIMED, ["run", 2])
        diff = page.evaluate(TIMED, ["click", 1])
    return all(
        [
            under("first explorer of 100,000 cases x 5 ready", ready, 1000, "ms"),
            under("selection, median of 40", statistics.median(clicks), 100, "ms"),
            under("selection, slowest of 40", max(clicks), 100, "ms"),
            under("saved output, with the widget's state", saved / 1000, 300, "KB"),
            under("two unrelated 50 KB outputs diffed and drawn", diff, 500, "ms"),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
