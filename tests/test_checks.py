import re

import numpy as np
import pytest

import nbeval as nb


def grade(output, checks=(), **key):
    ws = nb.Workspace(":memory:")
    run = ws.run(
        ws.load_cases([{"input": "q", **key}]), lambda q: output, name="v", trials=1, checks=checks
    )
    return run.trials["score"].fillna(-1)[0], run.grades


@pytest.mark.parametrize(
    ("field", "key", "passing", "failing"),
    [
        (
            "expected",
            8,
            ["8", "8.0", "It is 8.", "3 + 5 = 8 [2]", "$8", 8],
            ["48", "-8", "−8", "8.5", "0.8", "", "B8"],
        ),
        (
            "expected",
            "1,200",
            ["1200", "€1,200.00", "1.200,00", "1\u202f200"],
            ["200", "1,2", "11,200"],
        ),
        *(
            ("expected", key, ["1200.5"], ["12005"])
            for key in ("1.2005E+03", "1\u00a0200,50", "１２００.５")
        ),
        (
            "expected",
            21,
            ["21 days [kb-3].", "21 m^2 [^1]", "\\boxed{21} in 3 steps"],
            ["21 million"],
        ),
        ("expected", 1.5, ["1 1/2 cups", "\\frac{3}{2}"], ["1/2", "9" * 100_000]),
        ("expected", 0.15, ["15%"], ["15"]),
        ("fact", "12.5 tax", ["**12.5** taxes", {"a": "x\n12.5\ttax"}], ["112.5 tax"]),
        ("expected", "007", ["007"], ["7"]),
        ("expected", "Lima", [" lima.", "**Lima**", "ＬＩＭＡ"], ["", "Not Lima", "Limassol"]),
        ("expected", ["yes", "y"], ["Y", "yes"], ["no"]),
        ("expected", [1, 2, 3], ["[1, 2, 3]"], ["[3, 2, 1]", "3, 2, 1", "2"]),
        ("expected", {"a": [1]}, ['{ "a": [1] }', {"a": [1]}], ['{"a": [true]}', "{"]),
        (
            "fact",
            "40 to 55",
            ["40  TO\n55 minutes", "(40 to 55)."],
            ["140 to 550", "40 to 55.5", "0.40 to 55"],
        ),
        ("fact", "21 day", ["within 21 days"], ["121 days", "21 daylight hours"]),
        ("fact", "2460", ["2,460 euros", "2460.00"], ["12,460", "2,460,000"]),
        ("fact", "no", ["No."], ["I know", "not", "nod"]),
        ("fact", "café's", ["the CAFE\u0301’s door"], ["the cafe's door"]),
        ("fact", "東京", ["首都は東京です"], ["京都"]),
        ("fact", ["a b", "c"], ["c, a b"], ["a b"]),
    ],
)
def test_answer_keys(ws, field, key, passing, failing):
    golden = ws.load_cases([{"input": "q", field: key}])
    outputs = [*passing, *failing]
    grades = ws.run(
        golden, lambda q, trial: outputs[trial.index], name="v", trials=len(outputs)
    ).grades
    assert grades["status"].tolist() == ["pass"] * len(passing) + ["fail"] * len(failing)
    assert grades["reason"].notna().sum() == len(failing)


@pytest.mark.parametrize(
    ("result", "status", "score"),
    [
        (True, "pass", 1),
        (np.False_, "fail", 0),
        ((False, "too long"), "fail", 0),
        (0.4, "none", -1),
        (None, "error", -1),
        (float("nan"), "error", -1),
        (re.match("a", "a"), "error", -1),
        ("yes", "error", -1),
    ],
)
def test_what_a_check_may_return(result, status, score):
    found, grades = grade("out", [lambda output: result])
    assert (grades["status"].fillna("none")[0], found) == (status, score)


def test_a_number_passes_only_against_a_pass_mark():
    score, grades = grade("four", [nb.check(len, name="size"), nb.check(len, pass_at=4)])
    assert (score, grades["score"].tolist(), grades["check"].tolist()) == (
        1,
        [4, 4],
        ["size", "len"],
    )
    assert grade("one", [nb.check(len, pass_at=4)])[1]["reason"][0] == "3 is below 4"


def test_a_check_gets_what_it_asks_of_the_case():
    def asks(output, case, reference, limit, absent=None, scale=2):
        return (case.input, case["limit"], reference, limit, absent, scale) == (
            "q",
            3,
            "r",
            3,
            None,
            2,
        )

    assert grade("out", [asks], reference="r", limit=3, scale=9)[0] == 1


def test_a_crashed_check_is_an_error_unless_another_failed_the_trial():
    crash = nb.check(lambda output: 1 / 0, negate=True)
    score, grades = grade("a", [crash], expected="a")
    assert (score, grades["status"].tolist()) == (-1, ["pass", "error"])
    assert grade("b", [crash], expected="a")[0] == 0


def test_a_case_with_nothing_to_check_among_checked_ones_is_refused_before_any_call(ws):
    calls, golden = (
        [],
        ws.load_cases([{"id": "a", "input": "x", "expected": "y"}, {"id": "b", "input": "z"}]),
    )
    with pytest.raises(nb.InputError, match=r"1 case would go unchecked.*: b"):
        ws.run(golden, calls.append, name="v")
    assert calls == []
