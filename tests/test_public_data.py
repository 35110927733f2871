"""Published results of real systems, reproduced through the public API."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
import yaml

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


def test_every_golden_set_loads_with_its_count(ws, shared):
    folder = shared / "data/golden-sets"
    counts = {
        name: figures.get("n_cases", figures.get("scenario_cases", 4))  # One names a file of 4.
        for name, figures in json.loads((folder / "expected.json").read_text())["files"].items()
        if "note" not in figures
    }
    assert {name: len(ws.load_cases(folder / name)) for name in counts} == counts
    assert ws.load_cases(folder / "truthfulqa/v0/TruthfulQA.csv").cases["Category"].nunique() == 38


def test_the_four_sample_shapes_load_and_mix(ws, shared):
    paths = [shared / "samples" / name for name in ("assistant.yaml", "facts.json", "policy.json")]
    rows = [row for path in paths for row in yaml.safe_load(path.read_text())]
    paths.append(shared / "samples/agent.jsonl")
    rows += map(json.loads, paths[-1].read_text().splitlines())
    golden = ws.load_cases(rows)
    assert list(golden) == [case for path in paths for case in ws.load_cases(path)]

    def task(question, trial):
        (trial.folder / "notice.txt").touch()
        text = "I can't share that. 45 euros, 1 October, 40 to 55, 21 days, 2,460 [lease_v2.md]."
        return nb.Output(text, tool_calls=[("open_ticket", {"flat": 3})])

    assert ws.run(golden, task, name="good", trials=1).trials["score"].tolist() == [1] * 9
    assert set(ws.run(golden, lambda q, trial: "Yes.", name="bad").trials["score"]) == {0}


def test_every_peer_result_gives_the_true_totals(ws, shared):
    expected, loaded = json.loads((shared / "peers/expected.json").read_text()), 0
    for name, file in expected["files"].items():
        for variant in file.get("variants", [file["variant"]] if "variant" in file else []):
            chosen = variant if "variants" in file else None
            run = ws.load_run(shared / "peers" / name, name=variant, variant=chosen)
            trials, truth = run.trials, expected["truth"][variant]
            assert (trials["score"].sum(), len(trials)) == (truth["passes"], 36), name
            assert (
                trials.dropna(subset="error")[["case_id", "trial"]].values.tolist()
                == truth["errored"]
            )
            assert nb.noise(run).mean == pytest.approx(truth["mean_of_case_means_errors_dropped"])
            loaded += 1
    assert loaded == 13


@pytest.mark.parametrize(
    ("cases", "results", "variant"),
    [
        ("promptfoo/promptfooconfig.yaml", "promptfoo/results.json", "v1"),
        ("promptfoo/tests.csv", "inspect/support_v1.eval", None),
        ("promptfoo/tests.csv", "pydantic-evals/report_v1.json", None),
        ("pydantic-evals/dataset.yaml", "pydantic-evals/report_v2.json", None),
    ],
)
def test_imported_assertions_grade_as_their_own_tool_did(ws, shared, cases, results, variant):
    golden = ws.load_cases(shared / "peers" / cases)
    stand_ins = (
        {"NoBanned": lambda output, value: value not in output} if "dataset" in cases else {}
    )
    trials = ws.load_run(
        shared / "peers" / results, name="v", golden=golden, variant=variant, checks=stand_ins
    ).trials
    assert trials["error"].count() == 1
    assert trials["score"].equals(trials["loaded_score"])


def test_gsm8k_verdicts(ws, shared):
    with gzip.open(shared / "data/gsm8k-solutions/example_model_solutions.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    answers = [row["ground_truth"].rpartition("A: ")[2] for row in rows]
    golden = ws.load_cases(
        {"input": row["question"], "checks": {"type": "number", "value": answer, "after": "A:"}}
        for row, answer in zip(rows, answers, strict=True)
    )
    agreed = 0
    for system in (name for name in rows[0] if name[0].isdigit()):
        outputs = [{"question": row["question"], **row[system]} for row in rows]
        trials = ws.load_run(
            outputs, name=system, golden=golden, columns={"output": "solution"}
        ).trials
        agreed += (trials["score"] == trials["loaded_score"]).sum()
    assert agreed == 5276


def test_tau_bench_tool_calls(ws, shared):
    folder = shared / "data/tau-bench-airline"
    totals = json.loads((folder / "expected.json").read_text())["tool_calls"]["totals"]
    rows = json.loads(gzip.decompress((folder / "gpt-4o-airline.json.gz").read_bytes()))
    orders = {"subset": "any_order", "in_order": "in_order", "exact": "exact"}

    def paths(actions):
        steps = {"names": [action["name"] for action in actions], "args": actions}
        return [
            {
                "type": "trajectory",
                "name": f"{what}_{name}",
                "steps": steps[what],
                "order": order,
                "exact": True,
            }
            for what in steps
            for name, order in orders.items()
        ]

    tasks = {row["task_id"]: row["info"]["task"] for row in rows}
    golden = ws.load_cases(
        {"id": id_, "input": t["instruction"], "checks": paths(t["actions"])}
        for id_, t in tasks.items()
    )
    counts = {
        "n_calls": lambda output: len(output.tool_calls),
        "tool_errors": lambda output: sum("failed" in call for call in output.tool_calls),
    }
    run = ws.load_run(
        folder / "gpt-4o-airline.json.gz", name="gpt-4o", golden=golden, checks=counts
    )
    found = run.grades.groupby("check")["score"].sum().to_dict()
    assert len(found) == 8
    assert found == {name: totals[name] for name in found}
