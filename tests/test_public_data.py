"""Published results of real systems, reproduced through the public API."""

import gzip
import json

import numpy as np
import polars as pl
import pytest

import nbeval as nb


def test_tau_bench_pass_hat_k(ws, shared):
    run = ws.load_run(shared / "data/tau-bench-airline/gpt-4o-airline.json.gz", name="gpt-4o")
    noise = nb.noise(run)
    assert [round(noise.pass_all(k), 3) for k in (1, 2, 3, 4)] == [0.420, 0.273, 0.220, 0.200]
    assert (len(noise.flaky), round(noise.standard_error, 4)) == (26, 0.0522)


@pytest.fixture(scope="module")
def crux(shared):
    folder, ws = shared / "data/cruxeval-output", nb.Workspace(":memory:", frames="polars")
    expected = json.loads((folder / "expected.json").read_text())
    for name in expected["files"]:
        verdicts = json.loads(gzip.decompress((folder / f"{name}.gz").read_bytes()))[
            "raw_scored_generations"
        ]
        ws.load_run(
            [{"id": case, "score": s} for case, own in verdicts.items() for s in own], name=name
        )
    return ws, expected


def test_cruxeval_scores(crux):
    ws, expected = crux
    for name, figures in expected["files"].items():
        noise = nb.noise(ws[name])
        assert 100 * noise.mean == pytest.approx(figures["in_file_pass_at_1"]["published"]), name
        assert noise.standard_error == pytest.approx(figures["se_by_case"])
        for k, value in figures.get("pass_at_k", {}).items():
            assert noise.pass_at(int(k)) == pytest.approx(value)
            assert noise.pass_all(int(k)) == pytest.approx(figures["pass_hat_k"][k])


def test_cruxeval_paired_differences(crux):
    ws, expected = crux
    assert expected["paired"]
    for pair in expected["paired"]:
        change = nb.compare(*(ws[f"{pair[side]}_temp0.2_output.json"] for side in "ab"))
        assert change.delta == pytest.approx(pair["diff"])
        assert [change.new_cases.low, change.new_cases.high] == pytest.approx(
            pair["ci95_t"], abs=0.2 * pair["se"]
        )
        deltas = change.cases["delta"]
        assert ((deltas > 0).sum(), (deltas < 0).sum()) == (pair["b_better"], pair["a_better"])


def test_random_halves_of_one_model_are_rarely_called_different(crux):
    ws, expected = crux
    rng, called = np.random.default_rng(0), []
    for name in (
        name for name, figures in expected["files"].items() if figures.get("n_trials") == 10
    ):
        scores = ws[name].trials["score"].to_numpy().reshape(800, 10)
        for _ in range(40):
            halves = np.hsplit(rng.permuted(scores, axis=1), 2)
            tables = [
                pl.DataFrame({"case_id": np.arange(800).repeat(5), "score": h.ravel()})
                for h in halves
            ]
            called.append(nb.compare(*tables, resamples=2000).verdict != "within noise")
    assert np.mean(called) <= 0.05 + 2 * (0.05 * 0.95 / len(called)) ** 0.5
