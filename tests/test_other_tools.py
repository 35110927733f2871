"""Other tools' golden sets and results. The real files are in test_public_data.py."""

import json

import pytest
from helpers import cli

import nbeval as nb

CONFIG = """
prompts: [file://prompt.txt]
defaultTest:
  assert: [{type: not-icontains, value: sorry}]
tests:
  - description: greets
    vars: {name: [Ana, Bo], expected_word: Hello}
    assert:
      - {type: starts-with, value: "{{ expected_word }}"}
      - {type: javascript, value: "require('fs').writeFileSync('ran', '')"}
      - {type: python, value: "open('ran', 'w')"}
  - file://more/*.csv
"""


def test_a_promptfoo_config_and_what_cannot_be_honoured(ws, write, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(
        "more/a.csv",
        'name,__expected,__metadata:tone\nCy,"contains: 2,500 kg",dry\nDi,Hello Di,dry\n',
    )
    golden = ws.load_cases(write("promptfooconfig.yaml", CONFIG))
    assert [case.input for case in golden] == ["Ana", "Bo", "Cy", "Di"]
    assert "javascript (2), python (2)" in capsys.readouterr().out
    run = ws.run(golden, "Hello {}".format, name="v", trials=1)
    assert run.trials["score"].tolist() == [1, 1, 0, 1]
    assert run.grades.query("status == 'skipped'")["check"].tolist() == ["javascript", "python"] * 2
    assert all(
        "javascript, python" in repr(result)
        for result in (run, nb.compare(run, run), nb.noise(run))
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("file://make.py", "never run or fetched"),
        ("https://example.com/a.csv", "never run or fetched"),
        (
            "[{vars: {a: 'file://../private.txt'}}]",
            "line 2: .* not a text file in the config's folder",
        ),
        ("[{vars: {a: b}, asert: []}]", "Did you mean 'assert'"),
        ("file://promptfooconfig.yaml", "test has no key"),
    ],
)
def test_a_config_that_reaches_too_far_is_refused(ws, write, tests, message):
    with pytest.raises(nb.InputError, match=message):
        ws.load_cases(write("promptfooconfig.yaml", f"prompts: [x]\ntests: {tests}"))


DATASET = """
cases:
- {name: a, inputs: {q: a}, expected_output: A, evaluators: [{NoBanned: a}, EqualsExpected]}
- {name: b, inputs: {q: b}, expected_output: unchecked, metadata: {level: 2}}
evaluators: [{MaxDuration: 30}]
"""


def test_a_pydantic_evals_dataset_with_a_stand_in_for_its_own_evaluator(ws, write):
    golden = ws.load_cases(write("dataset.yaml", DATASET))
    stand_in = {"NoBanned": lambda output, value: value not in output.lower()}
    run = ws.run(golden, lambda inputs: inputs["q"].upper(), name="v", trials=1, checks=stand_in)
    assert run.grades[["case_id", "check", "status"]].values.tolist() == [
        ["a", "NoBanned", "fail"],
        ["a", "EqualsExpected", "pass"],
        ["a", "MaxDuration", "pass"],
        ["b", "MaxDuration", "pass"],
    ]


ROWS = [
    {"id": "a", "input": "Explain {{ x }} {% endraw %} {#", "expected": "1,200", "topic": "t"},
    {
        "id": "b",
        "input": "file://secret.txt",
        "fact": "{{ y }}",
        "must_not_contain": ["cash"],
        "must_cite": True,
    },
    {"id": "c", "input": "c", "expected": ["Lima (Peru)", "Quito"]},
]


def test_export_to_promptfoo_means_the_same_and_names_what_it_cannot_hold(ws, tmp_path, capsys):
    golden = ws.load_cases(ROWS)
    golden.save(tmp_path / "tests.yaml", format="promptfoo")
    assert "the same as must_cite (1 case)" in capsys.readouterr().out
    again = ws.load_cases(tmp_path / "tests.yaml")
    assert [(c.id, c.input) for c in again] == [(c.id, c.input) for c in golden]
    outputs = [
        "It is 1200.00.",
        "11,200",
        "{{ Y }} [1]",
        "{{ y }} cash [1]",
        "lima (peru).",
        "Not Quito",
    ]
    scores = [
        ws.run(cases, lambda q, trial: outputs[trial.index], name="v", trials=6)
        .trials["score"]
        .tolist()
        for cases in (golden, again)
    ]
    assert scores[0] == scores[1]
    assert sum(scores[0]) == 3


def test_export_to_langfuse(ws, tmp_path):
    ws.load_cases(ROWS[:1], name="support").save(tmp_path / "items.jsonl", format="langfuse")
    assert json.loads((tmp_path / "items.jsonl").read_text()) == {
        "datasetName": "support",
        "id": "support:a",
        "input": ROWS[0]["input"],
        "expectedOutput": "1,200",
        "metadata": {"topic": "t", "case_id": "a"},
    }


def promptfoo_result(variant, case, passed):
    grade = {"pass": passed, "reason": "why", "assertion": {"type": "contains"}}
    return {
        "promptIdx": variant,
        "prompt": {"label": "Answer {{q}}"},
        "provider": {"id": f"model-{variant}"},
        "testCase": {"vars": {"q": f"question {case}"}},
        "response": {"output": "text"},
        "success": passed,
        "failureReason": int(not passed),
        "error": None if passed else "why",
        "gradingResult": {"componentResults": [grade]},
    }


def test_a_promptfoo_result_file_gives_a_verdict_in_one_line(write):
    results = [
        promptfoo_result(variant, case, bool(variant)) for case in range(9) for variant in (0, 1)
    ]
    done = cli("compare", write("results.json", json.dumps({"results": {"results": results}})))
    assert "model-1 is better than model-0 on these 9 cases: 0.0% -> 100.0%" in done.stdout
    assert "0 errors" in done.stdout


def test_a_stopped_inspect_log_has_gaps_and_attachments_are_resolved(ws, write):
    sample = {
        "id": 1,
        "epoch": 1,
        "input": "q",
        "output": {"completion": "attachment://h"},
        "attachments": {"h": "long text"},
        "scores": {"match": {"value": "P"}},
    }
    log = {"status": "cancelled", "eval": {"dataset": {"sample_ids": [1, 2]}}, "samples": [sample]}
    run = ws.load_run(write("log.json", json.dumps(log)), name="v")
    assert run.trials.loc[0, ["output", "score"]].tolist() == ["long text", 0.5]
    assert "1 of 2 scored (1 unfinished)" in repr(run)


@pytest.mark.parametrize(
    ("name", "content"), [("a.eval", "text"), ("a.json", '{"testCases": [{"metricsData": [{}]}]}')]
)
def test_broken_results_are_explained(ws, write, name, content):
    with pytest.raises(nb.InputError, match=r"again"):
        ws.load_run(write(name, content), name="v")
