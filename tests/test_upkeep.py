import difflib
import json
from collections import Counter

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbeval as nb

FILES = {
    "plain.yaml": "# Mine.\n- id: 007  # Keep.\n  q: a\n  answer: no\n\n# Next.\n- id: b\n"
    "  q: |\n    two\n    lines\n  answer: x\n# The end.\n",
    "nested.yml": "name: set\ncases:\n  - input:\n      ask: a\n    id: '007'\n    fact: y\n"
    "  - {id: b, input: b, fact: y}",
    "block.yaml": "- id: 007\r\n  fact: y\r\n  input: >\r\n    a\r\n- id: b\r\n  fact: y\r\n"
    "  input: |\r\n    b\r\n",
    "list.json": '[\n\t{\n\t\t"id": "007",\n\t\t"input": "a",\n\t\t"fact": "y"\n\t},\n'
    '\t{"id": "b", "input": "b", "fact": "y"}\n]\n',
    "lines.jsonl": '{"id": "007",  "input": "é", "fact": "y"}\n\n'
    '{"id": "b", "input": "b", "fact": "y"}\n',
    "sheet.csv": '\ufeffMy cases\r\n\r\nID;Question;Fact\r\n007;"a\r\n;b";"y"\r\n;;\r\nb;b;y\r\n',
}
FAILURE = {"id": "new", "input": '=1+1, "né"\n#x: y', "fact": "007", "owner": "billing"}
FAILURE |= {"failure_mode": "sum", "note": "Incident 12"}


@pytest.mark.parametrize("name", FILES)
def test_edits_only_ever_add_to_the_users_own_file(ws, write, name):
    path = write(name, FILES[name])
    before = ws.load_cases(path)
    golden = before.add(**FAILURE).add(**FAILURE).archive("007", reason="Old: see #4").hold_out(0.5)
    opcodes = difflib.SequenceMatcher(
        None, FILES[name], path.read_bytes().decode(), False
    ).get_opcodes()
    assert {op[0] for op in opcodes} == {"equal", "insert"}
    again = ws.load_cases(path)
    assert again.version == golden.version and [case.id for case in again] == ["007", "b", "new"]
    assert FAILURE.items() <= list(again)[2].fields().items()
    assert next(iter(again))["archived"].endswith("Old: see #4") and len(again.working()) == 1
    rotated = again.hold_out(0.5, rotate=True)
    assert {c.id for c in rotated.working()} == {c.id for c in again if c.is_held_out}


@given(st.text(min_size=1).filter(str.strip), st.sampled_from(sorted(FILES)))
def test_any_input_is_added_as_it_is_or_not_at_all(tmp_path, text, name):
    (path := tmp_path / name).write_bytes(FILES[name].encode())
    ws = nb.Workspace(":memory:")
    try:
        ws.load_cases(path).add(id="new", input=text, fact="z")
    except nb.InputError:
        assert path.read_bytes() == FILES[name].encode()
    else:
        assert list(ws.load_cases(path))[-1].input == text


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.md", "|input|fact|\n|-|-|\n|a|y|\n"), ("by-id.yaml", "a:\n  input: a\n  fact: y\n")],
)
def test_a_file_that_cannot_be_edited_is_left_alone(ws, write, name, text):
    with pytest.raises(nb.InputError, match="left untouched"):
        ws.load_cases(path := write(name, text)).add(**FAILURE)
    assert path.read_text() == text


def test_an_edit_after_failing_is_reported_loudly(ws, write, capsys):
    text = "id,input,fact\na,21 days,21\nb,90 days,21\n"
    ws.run(ws.load_cases(write("cases.csv", text)), str, name="v1")
    ws.load_cases(write("other/cases.csv", text.replace(",21\n", ",days\n")))
    assert capsys.readouterr().out == ""
    golden = ws.load_cases(write("cases.csv", text.replace(",21\n", ",days\n")))
    printed = capsys.readouterr().out
    assert "EDITED AFTER FAILING: b." in printed and "Edited: a." in printed
    assert not ws.lint(golden).passed


def found(health, rule):
    table = health.findings.query("rule == @rule")
    return table["case_id"].fillna(table["detail"]).tolist()


def test_lint_finds_what_weakens_a_set(ws):
    kept = {"owner": "leasing", "note": "Asked daily", "category": "rent", "failure_mode": "date"}
    rows = [
        {"id": "good", "input": "When is the rent due?", "fact": "1st", **kept},
        {"id": "twin", "input": "when is the rent due", "fact": "1st", **kept},
        {"id": "empty", "input": "Is there a gym?", "must_not_contain": "pool", **kept},
        {"id": "loose", "input": "Where do I park?", "fact": "the", "failure_mode": "place"},
    ]
    health = ws.lint(ws.load_cases(rows))
    assert found(health, "cannot fail") == ["empty", "loose"] and not health.passed
    assert found(health, "near-duplicate") == ["twin"]
    assert found(health, "no owner") == found(health, "no reason") == ["loose"]
    assert (found(health, "thin bucket"), found(health, "thin failure mode")) == (
        ["rent (3)"],
        ["place (1)"],
    )
    assert (
        found(health, "no refusal cases")
        and found(health, "size")
        and "shows a change of" in repr(health)
    )
    assert health.owners.values.tolist() == [["all", "nobody", 1], ["rent", "leasing", 3]]
    assert ws.lint(ws.load_cases(rows), checks=[nb.checks.contains("sir")]).passed
    refusing = ws.load_cases([*rows, {"input": "The door code?", "must_refuse": True}])
    assert not found(ws.lint(refusing), "no refusal cases")


def test_lint_reads_the_history(ws):
    modes = {"flaky": "a", "quiet": "a", "alone": "b", "twin-1": "c", "twin-2": "c"}
    rows = [
        {"id": name, "input": name, "fact": "y", "failure_mode": mode}
        for name, mode in modes.items()
    ]
    golden = ws.load_cases(rows, name="set")
    for _ in range(3):
        ws.run(golden, lambda q, trial: "n" if q == "flaky" and trial.index else "y", name="v1")
    assert found(ws.lint(golden), "always flaky") == ["flaky"]
    assert not found(ws.lint(golden), "could be pruned")
    with duckdb.connect(ws.path) as file:
        file.execute("UPDATE runs SET created_at = created_at - INTERVAL 400 DAY WHERE run_id = 1")
    assert found(ws.lint(golden), "could be pruned") == ["quiet", "twin-1"]


@pytest.fixture
def split(ws):
    rows = [{"id": i, "input": i, "expected": "y", "topic": "aabbb"[i % 5]} for i in range(50)]
    return ws.load_cases(rows, name="set").hold_out(0.2)


def test_held_out_cases_are_stratified_left_out_and_counted(ws, split, capsys):
    held = {case.id: case["topic"] for case in split if case.is_held_out}
    assert (
        Counter(held.values()) == {"a": 4, "b": 6} and split.hold_out(0.2).version == split.version
    )
    run = ws.run(split, str, name="v1")
    assert set(run.trials.case_id).isdisjoint(held) and len(run.trials) == 200
    for made in (ws.regrade(run, golden=split), ws.load_run(run.trials, name="copy", golden=split)):
        assert "unfinished" not in repr(made)
    for _ in range(2):
        assert set(ws.run(split, str, name="peek", held_out=True).trials.case_id) == set(held)
    assert "seen in 2 runs" in capsys.readouterr().out and "seen in 2 runs" in repr(ws.lint(split))
    fresh = split.add([{"input": f"new {i}"} for i in range(4)], expected="y").hold_out(rotate=True)
    now = [case for case in fresh if case.is_held_out]
    assert sum("added" in case.tags for case in now) == 4 and not held.keys() & {c.id for c in now}
    assert "11 cases, seen in 0 runs" in repr(ws.lint(fresh))


def test_a_gain_that_does_not_carry_over_is_called_overfitting(ws, split):
    seen = {case.input for case in split.working()}
    old = ws.run(split, lambda q: "n", name="old")
    verdicts = [
        ws.carry_over(nb.compare(old, ws.run(split, task, name="new")), split)
        for task in (lambda q: "y" if q in seen else "n", lambda q: "y")
    ]
    assert [(own.verdict, own.looks) for own in verdicts] == [
        ("overfitting", 2),
        ("carries over", 4),
    ]
    easy = ws.run(split, lambda q: "n" if q in seen else "y", name="easy")
    assert ws.carry_over(nb.compare(easy, ws["new"]), split).verdict == "cannot tell"
    with pytest.raises(nb.InputError, match="that is `better`"):
        ws.carry_over(nb.compare(old, old), split)


def test_carry_over_counts_errors_as_the_comparison_did(ws, split):
    old, new = (ws.run(split, task, name="v") for task in (lambda q: 1 / 0, lambda q: "y"))
    assert ws.carry_over(nb.compare(old, new, errors="fail"), split).verdict == "carries over"


def test_a_race_on_the_held_out_cases_is_a_look(ws, split, capsys):
    change = ws.race(split, lambda q: "n", lambda q: "y", held_out=True)
    assert set(change.cases["case_id"]) == {case.id for case in split if case.is_held_out}
    assert "now been seen in 2 runs" in capsys.readouterr().out


def test_from_traffic_to_cases(ws, write):
    chats = [
        {
            "id": i,
            "messages": [
                {"role": "user", "content": f"Ask {i}"},
                {"role": "assistant", "content": f"Say {i}"},
            ],
        }
        for i in range(40)
    ]
    traffic = write("traffic.jsonl", "\n".join(map(json.dumps, chats)))
    review = ws.review(traffic, kind="category", choices=["fine", "wordy", "leak"], size=20)
    assert review.get_state()["_entry"]["outputs"][0]["text"].startswith("Say")
    for position, choice in enumerate([0] * 10 + [1] * 8 + [2] * 2):
        review._handle_custom_msg(
            {"position": position, "choice": choice, "reason": "", "edit": 1}, []
        )
    with pytest.raises(nb.InputError, match="Give a severity for wordy"):
        ws.failure_modes(review.labels, {"leak": 10})
    modes = ws.failure_modes(review.labels, {"leak": 10, "wordy": 1})
    assert modes.table[["mode", "harm"]].values.tolist() == [["leak", 1.0], ["wordy", 0.4]]
    golden = ws.load_cases(write("cases.yaml", "- {input: a, fact: b}\n"))
    _, *added = golden.add(modes.cases("leak"), owner="security", must_refuse=True)
    assert [(c["failure_mode"], c.input[:3], "checks" in c.key) for c in added] == [
        ("leak", "Ask", True)
    ] * 2


def test_a_new_row_fills_the_columns_that_are_there(ws, write):
    path = write("cases.csv", "id,input,must_contain,Failure Mode,Added\na,Hi,x,tone,\n")
    ws.load_cases(path).add(id="b", input="Yo", must_contain="z", failure_mode="sum")
    assert path.read_text().splitlines()[2].startswith("b,Yo,z,sum,20")
