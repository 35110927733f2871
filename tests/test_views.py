"""Charts, the explorer and the report, from Python. The browser's side is in test_browser.py."""

import base64
import json

import altair as alt
import numpy as np
import polars as pl
import pytest
from helpers import cases, draws, table

import nbeval as nb
from nbeval.views import report


def shown(chart):
    """The rows of a chart, once it has passed Vega-Lite's schema and been drawn."""
    spec = chart.to_dict(validate=True)
    assert base64.b64decode(chart._repr_mimebundle_()[0]["image/png"]).startswith(b"\x89PNG")
    return spec["datasets"]["rows"]


@pytest.fixture
def runs(ws):
    golden = ws.load_cases(
        [{"id": f"c{i}", "input": str(i), "expected": "yes", "half": "ab"[i % 2]} for i in range(8)]
    )

    def task(every):
        return lambda q, trial: nb.Output(
            "yes" * ((int(q) + trial.index) % every > 0), cost=every / 100
        )

    return [ws.run(golden, task(every), name=f"v{every}", checks=[bool]) for every in (2, 9)]


def test_every_chart_draws_its_results_own_figures(ws, runs):
    change, noise = nb.compare(*runs), nb.noise(runs[0])
    assert [row["low"] for row in shown(change.chart())] == [
        100 * change.rerun.low,
        100 * change.new_cases.low,
    ]
    assert [row["label"] for row in shown(change.chart("checks"))] == change.checks[
        "check"
    ].tolist()
    assert [row["estimate"] for row in shown(change.chart("slices"))] == (
        100 * change.slices["delta"]
    ).tolist()
    assert "".join(row["signs"] for row in shown(change.chart("cases"))).count("p") == sum(
        r.trials["score"].sum() for r in runs
    )
    assert [row["score"] for row in shown(noise.chart())] == [50] * 5
    assert len(shown(noise.chart("cases"))) == 8
    assert len({row["cases"] for row in shown(noise.chart("plan"))}) == 4
    assert [row["label"] for row in shown(nb.rank({run.name: run for run in runs}).chart())] == [
        "v9",
        "v2",
    ]
    assert [row["cost"] for row in shown(ws.chart("cost"))] == pytest.approx([0.02, 0.09])


def test_the_history_breaks_where_cases_or_checks_changed(ws, runs):
    ws.regrade(runs[1], checks=[str.islower])
    ws.run(cases(ws), str, name="fewer")
    rows = shown(ws.chart())
    assert [row["broken_by"] for row in rows] == ["", "", "checks changed", "cases changed"]
    assert [row["stretch"] for row in rows] == [0, 0, 1, 2]
    assert [row["name"] for row in shown(ws.chart("cost"))] == ["fewer"]
    assert shown(ws.chart(golden=cases(ws))) == rows


def test_600_cases_of_10_trials_leave_altairs_settings_alone():
    rng, before = (
        np.random.default_rng(0),
        (alt.data_transformers.options.copy(), alt.renderers.active, alt.theme.active),
    )
    chart = nb.compare(*(draws(rng, [0.7] * 600, 10) for _ in range(2))).chart("cases")
    assert len(shown(chart)) == 600
    assert len(json.dumps(chart._repr_mimebundle_())) < 300_000
    assert before == (alt.data_transformers.options, alt.renderers.active, alt.theme.active)


def test_a_restyled_chart_still_shows_offline(runs):
    chart = nb.compare(*runs).chart().properties(width=200).configure_axis(grid=False)
    assert isinstance(chart, alt.LayerChart)
    assert chart._repr_mimebundle_()[0]["application/vnd.vegalite.v5+json"]["width"] == 200


@pytest.mark.parametrize(
    ("kind", "message"),
    [("checks", "no pass/fail check"), ("slices", "no tag"), ("pie", "'change' or")],
)
def test_a_chart_with_nothing_to_show_says_why(kind, message):
    with pytest.raises(nb.InputError, match=message):
        nb.compare(table([[1]]), table([[0]])).chart(kind)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (table([[1, 0]]), table([[None, None]])),
        (table([[1.5, 2.5]] * 2), table([[3.5] * 99] * 2)),
        (pl.DataFrame({"case_id": [1, 2], "score": [1, 0], "labels": [["a"], []]}),) * 2,
    ],
    ids=["only errors", "many graded trials", "bare table"],
)
def test_odd_comparisons_can_be_explored_and_reported(old, new, tmp_path):
    change = nb.compare(old, new)
    assert change.explore().selection.equals(change.cases)
    assert "<svg" in change.to_html(tmp_path / "report.html").read_text(encoding="utf-8")


def test_filters_from_python_and_grouped_or_unscored_runs(ws, runs):
    explorer = nb.compare(*runs).explore()
    explorer.tag, explorer.search = ["half", "a"], "c2"
    assert (explorer.selection["case_id"].tolist(), explorer.case_id) == (["c2"], "c2")
    with pytest.raises(nb.InputError, match="no case 'zz'"):
        explorer.case_id = "zz"
    grouped = nb.compare(*runs, case="half").explore()
    assert [len(trials) for trials in grouped._detail["runs"]] == [20, 20]
    unscored = ws.run(ws.load_cases([{"input": "q"}]), str.upper, name="plain").explore()
    assert unscored.selection["status"].tolist() == ["unscored"]
    assert ">Q<" in unscored._repr_mimebundle_()[0]["text/html"]


def test_a_report_that_cannot_hold_every_case_keeps_the_worst_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_BYTES", 30_000)
    outputs = [f"answer {i} " + "x" * 5000 for i in range(9)]
    change = nb.compare(table([[1]] * 9, output=outputs), table([[1]] * 8 + [[0]], output=outputs))
    text = change.to_html(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "the worst 2 of 9 cases" in text
    assert ("answer 8" in text, "answer 7" in text) == (True, False)
