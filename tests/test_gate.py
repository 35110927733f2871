import json
from collections import Counter
from itertools import count
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from scipy.stats import fisher_exact
from scripted import passes, passing, quality

import nbeval as nb
from nbeval.stats.drops import Counts, rulings

ROWS = [
    {"id": f"c{i}", "input": str(i), "fact": "yes", "topic": "ab"[i % 2]}
    | ({"smoke": True} if i < 4 else {})
    for i in range(20)
]


def good(question):
    return "yes quality=9"


def broken_on(*questions):
    return lambda question: "no" if question in questions else good(question)


@pytest.fixture
def load(ws, write):
    return lambda rows=ROWS: ws.load_cases(write("cases.yaml", yaml.safe_dump(rows)))


@pytest.fixture
def golden(ws, load):
    ws.promote(ws.run(load(), good, name="good", trials=10))
    return load()


def kinds(result):
    return [(failure.kind, failure.subject) for failure in result.failures]


def test_the_baseline_is_small_stable_and_needs_no_workspace(ws, golden, tmp_path, capsys):
    path = tmp_path / "cases.baseline.json"
    before = path.read_text()
    assert '"c0": {"trials": 10, "passes": {"fact": 10}, "smoke": true, "content"' in before
    ws.promote(ws.run(golden, good, name="good", trials=10))
    assert path.read_text() == before and str(tmp_path) not in before
    assert nb.Workspace(":memory:").gate(golden, good).passed
    ws.promote(ws.run(golden, good, name="good", trials=2))
    assert "10 are advised" in capsys.readouterr().out


@pytest.mark.parametrize("tier", ["smoke", "full"])
def test_a_steady_case_that_breaks_is_retested_and_named(ws, golden, tier):
    calls = Counter()
    result = ws.gate(golden, lambda q: calls.update([q]) or broken_on("2")(q), tier=tier)
    assert kinds(result) == [("regressed case", "c2")] and "10/10 -> 0/" in repr(result)
    first = {"smoke": 1, "full": 5}[tier]
    assert (calls["0"], calls["2"], len(calls)) == (
        first,
        first + 5,
        {"smoke": 4, "full": 20}[tier],
    )
    assert len(result.run.trials) == first * len(calls)


def test_a_single_slip_is_cleared_early(ws, golden):
    turns = count()
    result = ws.gate(golden, lambda q: "no" if q == "2" and not next(turns) else "yes")
    assert result.passed and result.to_dict()["cleared"] == ["c2"] and 5 <= result.retests < 30


def test_a_broad_fall_fails_as_worse_and_names_its_slice(ws, golden):
    task = lambda q, trial: "no" if int(q) % 2 and trial.index < 2 else "yes"  # noqa: E731
    result = ws.gate(golden, task, retests=5)
    assert kinds(result) == [("worse", "all cases"), ("regressed slice", "topic: b")]


def test_a_falling_check_is_not_hidden_by_a_level_total(ws, load):
    checks = [nb.checks.forbids("sorry")]
    ws.promote(ws.run(load(), lambda q: "no", name="good", trials=10, checks=checks))
    assert kinds(ws.gate(load(), lambda q: "no, sorry", checks=checks)) == [
        ("regressed check", "forbids")
    ]


def test_errors_that_could_hide_a_drop_are_incomplete(ws, golden):
    assert kinds(ws.gate(golden, lambda q: 1 / (int(q) - 3) and "yes")) == [("incomplete", "c3")]
    turns = count()
    assert ws.gate(golden, lambda q: 1 / next(turns) and "yes").passed


def test_a_broken_budget_fails(ws, golden):
    calls = []
    for limit, task in ((50, good), (102, broken_on("2"))):
        calls.clear()
        result = ws.gate(
            golden, lambda q, task=task: calls.append(q) or task(q), budget={"calls": limit}
        )
        assert kinds(result)[0] == ("budget", "this run") and len(calls) == limit


NEW = {"id": "new", "input": "new", "fact": "never"}


@pytest.mark.parametrize(
    ("rows", "failures"),
    [
        (ROWS[:2] + ROWS[3:], [("removed case", "c2")]),
        ([*ROWS[:2], ROWS[2] | {"archived": "Out of date"}, *ROWS[3:]], []),
        ([*ROWS[:2], ROWS[2] | {"fact": "maybe"}, *ROWS[3:]], [("failing new case", "c2")]),
        ([*ROWS[:2], ROWS[2] | {"known_failure": True}, *ROWS[3:]], [("regressed case", "c2")]),
        ([*ROWS[:2], ROWS[2] | {"held_out": True}, *ROWS[3:]], [("regressed case", "c2")]),
        ([*ROWS[:2], ROWS[2] | {"smoke": False}, *ROWS[3:]], [("regressed case", "c2")]),
        ([*ROWS, NEW | {"smoke": True}], [("regressed case", "c2"), ("failing new case", "new")]),
        ([*ROWS, NEW | {"smoke": True, "known_failure": True}], [("regressed case", "c2")]),
    ],
)
def test_it_cannot_be_dodged(ws, golden, load, rows, failures):
    for tier in ("smoke", "full"):
        assert kinds(ws.gate(load(rows), broken_on("2"), tier=tier)) == failures


def test_dropping_or_loosening_a_check_fails(ws, load):
    def short(most):
        return nb.check(lambda output: len(output) < most, name="short")

    ws.promote(ws.run(load(), good, name="good", trials=10, checks=[short(20)]))
    assert ws.gate(load(), good, checks=[short(20), len]).passed
    for checks in ([short(999)], []):
        assert kinds(ws.gate(load(), good, checks=checks)) == [("changed check", "short")]


def test_only_a_frozen_judge_gates_and_smoke_calls_none(ws, load, tmp_path):
    asked, ci = [], nb.Workspace(":memory:")
    judge = passing(lambda text: asked.append(text) or quality(text) > 5)
    run, dull = (
        ws.run(load(), good, name="good", trials=10, checks=[judge]),
        lambda q: "yes quality=1",
    )
    ws.promote(run)
    advised = ci.gate(load(), dull, checks=[judge], trials=1)
    assert advised.passed and "only advises; it failed 20 outputs" in repr(advised)
    assert kinds(ci.gate(load(), broken_on("2"), checks=[judge])) == [("regressed case", "c2")]
    ws.calibrate(judge, ws.load_labels(passes()))
    ws.freeze(judge)
    ws.promote(run)
    assert (
        json.loads((tmp_path / "cases.judges.json").read_text())["frozen"]["good"]["agreement"] == 1
    )
    assert "10/10 -> 0/10. good: It is weak" in repr(ci.gate(load(), dull, checks=[judge]))
    assert kinds(ci.gate(load(), good)) == [("changed check", "good")]
    asked.clear()
    assert ci.gate(load(), dull, checks=[judge], tier="smoke").passed
    edited = ci.gate(load(), dull, checks=[passing(asked.append)])
    assert kinds(edited) == [("changed check", "good")] and not asked
    before = (tmp_path / "cases.judges.json").read_text()
    ci.promote(ci.run(load(), good, name="good", trials=10, checks=[judge]))  # On a fresh clone.
    assert (tmp_path / "cases.judges.json").read_text() == before
    (tmp_path / "cases.judges.json").unlink()
    assert kinds(ci.gate(load(), good, checks=[judge])) == [("changed check", "good")]


def test_displacing_an_answer_key_fails_and_a_new_check_cannot(ws, golden):
    result = ws.gate(golden, broken_on("2"), checks={"fact": lambda output: True})
    assert kinds(result) == [("changed check", "fact")]
    assert ws.gate(golden, good, checks=[lambda output: 1 / 0]).passed


def test_what_was_archived_excused_or_bent_is_said_until_a_promotion(ws, golden, load):
    ws.gate(golden, broken_on("2"))
    changes = [{"archived": True}, {"fact": "x", "known_failure": True}, {"fact": "no"}]
    bent = load([row | change for row, change in zip(ROWS, changes, strict=False)] + ROWS[3:])
    summary = ws.gate(bent, broken_on("2")).to_markdown()
    for said in ("ARCHIVED since the baseline: c0", "known failures: c1", "AFTER FAILING: c2"):
        assert said in summary
    assert not ws.lint(bent).passed and "edited" in set(
        nb.Workspace(":memory:").lint(bent).findings.rule
    )
    excused = load([row | changes[1] for row in ROWS])
    assert kinds(ws.gate(excused, good)) == [("incomplete", "all cases")]
    with pytest.raises(nb.InputError, match="cannot be the baseline"):
        ws.promote("good", baseline=bent.path)


def test_a_sign_off_holds_for_the_task_that_was_reviewed(ws, golden):
    assert kinds(ws.gate(golden, good, review=True)) == [("review", "cases.review.json")]
    review = ws.review(ws["good"])
    for position in range(10):
        with pytest.raises(nb.InputError, match="a sign-off takes 10"):
            ws.sign_off("good", by="support team")
        edit = {"position": position, "choice": 0, "reason": "", "edit": position}
        review._handle_custom_msg(edit, [])  # What the page sends for a keystroke.
    ws.sign_off("good", by="support team")
    assert ws.gate(golden, good, review=True).passed
    assert "since the sign-off" in repr(ws.gate(golden, broken_on(), review=True))


def test_what_cannot_be_a_baseline_is_refused(ws, golden, load, tmp_path):
    runs = {
        "is unfinished": ws.run(golden, good, name="cut", budget={"calls": 3}),
        "no scored trial of c3": ws.run(golden, lambda q: 1 / (int(q) - 3), name="crashes"),
        "no scored trial of c0": ws.run(golden, lambda q: 1 / 0, name="dead"),
        "lacks c19": ws.run(load(ROWS[:19]), good, name="old"),
    }
    load()
    for message, run in runs.items():
        with pytest.raises(nb.InputError, match=message):
            ws.promote(run)
    path = tmp_path / "cases.baseline.json"
    path.write_text(path.read_text().replace('    "c1"', '<<<<<<< HEAD\n    "c1"'))
    with pytest.raises(nb.InputError, match=r"baseline\.json, line \d+ is damaged"):
        ws.gate(golden, good)


def test_checks_that_fail_together_are_counted_once(ws, load):
    checks = [nb.checks.forbids("no")]
    task = lambda q, trial: ["no", "yes no", "maybe", "yes", "yes"][trial.index % 5]  # noqa: E731
    ws.promote(ws.run(load(), task, name="good", trials=10, checks=checks))
    assert "40.0% -> 40.0%" in repr(ws.gate(load(), task, checks=checks))


def test_reports_keep_text_as_text(ws, load):
    name = "a|b <img> @all [x](y) \x1b"
    rows = [ROWS[0] | {"id": name}, *ROWS[1:]]
    ws.promote(ws.run(load(rows), good, name="good", trials=10))
    result = ws.gate(load(rows), broken_on("0"))
    suite = ElementTree.fromstring(result.to_junit().encode()).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("20", "1")
    assert suite.find("testcase[failure]").get("name") == name.replace("\x1b", "\ufffd")
    assert r"| a\|b &lt;img&gt; @&#8203;all \[x\](y)" in result.to_markdown()
    assert json.loads(json.dumps(result.to_dict()))["failures"][0]["subject"] == name


def test_a_lone_case_is_blamed_no_sooner_than_fishers_test_allows():
    for old, passed in ((10, 20), (10, 24), (10, 30), (7, 8), (7, 20), (3, 0)):
        blamed, _ = rulings(Counts(*np.array([[old], [10], [passed], [35]])), 35, 0.05)
        p = fisher_exact([[passed, 35 - passed], [old, 10 - old]], alternative="less").pvalue
        assert blamed[0] == (p <= 0.05)


def test_simulated_error_rates(tmp_path):
    path = tmp_path / "baseline.json"

    def one(seed, is_changed):
        rng = np.random.default_rng(seed)
        rates = np.append([1, 0, *[1] * 31], rng.beta(2, 1.5, 17))
        ws, streams = nb.Workspace(":memory:"), rng.spawn(50)
        golden = ws.load_cases([{"id": i, "input": i, "expected": True} for i in range(50)])
        ws.promote(
            ws.run(
                golden, task := lambda q: streams[q].random() < rates[q], name="good", trials=10
            ),
            baseline=path,
        )
        rates[:2] = (0.4, 1) if is_changed else rates[:2]
        return kinds(ws.gate(golden, task, baseline=path))

    assert sum(bool(one(seed, False)) for seed in range(15)) <= 2
    assert sum(("regressed case", "0") in one(seed, True) for seed in range(15)) >= 13
