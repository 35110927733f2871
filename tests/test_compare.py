import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import cases, draws, statuses, table
from hypothesis import given
from hypothesis import strategies as st

import nbeval as nb

STEADY = [[1] * 5] * 30


def test_a_clear_gain_is_better_and_its_mirror_is_worse():
    old, new = table([[0, 0, 1]] * 30), table([[1, 1, 1]] * 30)
    change = nb.compare(old, new)
    assert (change.verdict, change.new_cases_verdict) == ("better", "better")
    assert change.delta == pytest.approx(2 / 3)
    assert change.rerun.low < change.delta < change.rerun.high
    assert nb.compare(new, old).verdict == "worse"


def test_cases_weigh_equally_whatever_their_trial_counts():
    change = nb.compare(table([[1] * 9, [0]]), table([[1], [1] * 4]))
    assert (change.baseline_mean, change.candidate_mean, change.delta) == (0.5, 1, 0.5)


def test_one_trial_cannot_measure_noise():
    change = nb.compare(table([[1]] * 33 + [[0]] * 7), table([[1]] * 36 + [[0]] * 4))
    assert change.verdict == "within noise"
    assert "every changed case may be noise" in repr(change)


def test_within_noise_says_what_could_be_missed_and_advises_fresh_runs():
    card = repr(nb.compare(table([[0, 1, 1]] * 20), table([[0, 1, 1]] * 19 + [[1, 1, 1]])))
    assert "could hide a gain of" in card
    assert "fresh runs of both with trials=" in card


@pytest.mark.parametrize("value", [0, 1, 4, 0.37])
def test_no_interval_has_zero_width(value):
    same = table([[value] * 3] * 10)
    change = nb.compare(same, same)
    assert change.rerun.low < 0 < change.rerun.high
    assert change.new_cases.low < 0 < change.new_cases.high


def test_a_gain_on_a_few_cases_survives_a_rerun_but_is_not_shown_for_new_ones():
    change = nb.compare(table(STEADY + [[0] * 5] * 2), table(STEADY + [[1] * 5] * 2))
    assert (change.verdict, change.new_cases_verdict) == ("better", "within noise")
    assert "cases would show it four times in five" in repr(change)


def test_every_status_and_worst_first():
    old = [[1] * 5, [1] * 5, [1] * 5, [1, 0, 1, 0, 1], [1] * 5, [0] * 5, [0] * 5]
    new = [[0] * 5, [1, 1, 1, 1, 0], [None] * 5, [0, 1, 1, 0, 1], [1] * 5, [1, 0, 0, 0, 0], [1] * 5]
    found = nb.compare(table(old).iloc[::-1], table(new)).cases
    assert list(found.columns[:5]) == ["case_id", "baseline", "candidate", "delta", "status"]
    assert list(found["case_id"]) == [f"c{i}" for i in range(7)]
    assert " ".join(found["status"]) == "regressed dropped errored flaky same rose fixed"


def test_many_broken_cases_do_not_excuse_each_other():
    change = nb.compare(table(STEADY), table([[0] * 5] * 25 + STEADY[:5]))
    assert list(change.cases["status"]).count("regressed") == 25
    assert all(f"c{i}" in repr(change) for i in range(25))


def test_a_case_that_broke_is_named_even_when_too_few_trials_prove_it():
    change = nb.compare(table([[1, 1]] + [[0, 0]] * 9), table([[0, 0]] + [[1, 1]] * 9))
    assert (change.verdict, statuses(change)["c0"]) == ("better", "dropped")
    assert "c0   2/2 -> 0/2" in repr(change)


def test_a_continuous_score_can_regress_among_many_noisy_cases():
    old, new = 0.8 + np.random.default_rng(0).normal(0, 0.03, (2, 100, 5))
    new[7] -= 0.5
    found = statuses(nb.compare(table(old.tolist()), table(new.tolist())))
    assert [case for case, status in found.items() if status == "regressed"] == ["c7"]


def test_rounding_error_is_no_move():
    assert statuses(nb.compare(table([[0.1, 0.2]]), table([[0.15, 0.15]]))) == {"c0": "flaky"}


def test_a_rising_total_hides_no_falling_slice():
    modes = ["invented_deadline"] * 3 + ["other"] * 20
    old = table([[1] * 5] * 3 + [[0, 0, 0, 1, 1]] * 20, mode=modes)
    change = nb.compare(old, table([[0] * 5] * 3 + [[1] * 5] * 20, mode=modes))
    assert change.verdict == "better"
    worst = change.slices.iloc[0]
    assert (worst["value"], worst["status"], worst["regressed"]) == (
        "invented_deadline",
        "regressed",
        3,
    )
    assert "3 regressions in invented_deadline" in repr(change)


def test_slices_by_a_number_or_a_list_of_labels():
    tags = {"level": [1, 1, 2], "labels": [["a"], ["a", "b"], []]}
    old, new = table([[1], [1], [1]], **tags), table([[1], [0], [1]], **tags)
    assert nb.compare(old, new, by="level").slices["cases"].tolist() == [2, 1]
    by_label = nb.compare(old, new, by="labels").slices
    assert dict(zip(by_label["value"], by_label["delta"], strict=True)) == {"b": -1, "a": -0.5}
    with pytest.raises(nb.InputError, match="Did you mean 'level'"):
        nb.compare(old, new, by="levl")


def test_one_check_rising_and_another_falling_are_both_plain_to_see(ws):
    golden = ws.load_cases([{"id": i, "input": str(i)} for i in range(20)])
    checks = {
        "concise": lambda output: len(output) < 10,
        "grounded": lambda output: "[1]" in output,
    }
    old = ws.run(golden, lambda q: "a long answer [1]", name="v1", checks=checks)
    new = ws.run(golden, lambda q: "short", name="v2", checks=checks)
    change = nb.compare(old, new)
    assert change.delta == 0
    assert change.checks[["check", "status"]].values.tolist() == [
        ["grounded", "regressed"],
        ["concise", "fixed"],
    ]
    assert "check grounded" in repr(change)
    assert nb.compare(old, new, score="concise").verdict == "better"


def test_true_or_false_columns_of_a_table_are_checks_unless_they_go_with_the_case():
    old = table(STEADY, grounded=[True] * 30, restricted=[True, False] * 15)
    change = nb.compare(old, old.assign(grounded=False))
    assert change.checks[["check", "status"]].values.tolist() == [["grounded", "regressed"]]
    assert set(change.slices["tag"]) == {"restricted"}


def test_crashing_on_the_hard_cases_is_incomplete_never_better():
    old = table([[1, 1, 0]] * 10 + [[1, 0, 0]] * 10)
    new = table([[1, 1, 1]] * 10 + [[None] * 3] * 10)
    change = nb.compare(old, new)
    assert change.verdict == "incomplete"
    assert "30 of 60 scored" in repr(change)
    assert nb.compare(old, new, errors="fail").verdict == "within noise"


def test_an_error_that_cannot_matter_is_counted_but_leaves_the_verdict():
    change = nb.compare(table([[0] * 5] * 30), table([*STEADY[1:], [1, 1, 1, 1, None]]))
    assert (change.verdict, change.candidate_mean) == ("better", 1)
    assert "1 error" in repr(change)


def test_a_row_with_an_error_is_unscored_whatever_its_score_says():
    new = table([[1, 0]] * 2).assign(error=[None, "timeout", "", "False"])
    assert nb.compare(table([[1, 1]] * 2), new).candidate_mean == 0.75


def test_a_candidate_that_only_crashes_is_incomplete(ws):
    golden = cases(ws)
    change = nb.compare(
        ws.run(golden, lambda q: "yes", name="a"), ws.run(golden, lambda q: 1 / 0, name="b")
    )
    assert change.verdict == "incomplete"
    assert "ZeroDivisionError" in repr(change)
    assert "ZeroDivisionError" in change._repr_html_()
    assert json.loads(json.dumps(change.to_dict(), allow_nan=False))["delta"] is None


def test_which_way_is_up():
    slow, fast = (table([[x, x + 0.1, x + 0.2]] * 10, "seconds") for x in (2.0, 1.0))
    change = nb.compare(slow, fast, score="seconds")
    assert (change.verdict, change.delta) == ("better", pytest.approx(-1))
    assert "10 better within noise" in repr(change)
    slow, fast = (t.rename(columns={"seconds": "words"}) for t in (slow, fast))
    with pytest.raises(nb.InputError, match="better='higher' or better='lower'"):
        nb.compare(slow, fast, score="words")
    assert nb.compare(slow, fast, score="words", better="higher").verdict == "worse"


def test_edited_added_and_removed_cases_are_left_out_and_named(ws):
    def golden(**rows):
        return ws.load_cases(
            [{"id": k, "input": q, "expected": a, "owner": o} for k, (q, a, o) in rows.items()]
        )

    before = golden(
        kept=("a", "A", "x"), gone=("b", "B", "x"), asked=("c", "C", "x"), key=("d", "?", "x")
    )
    after = golden(
        kept=("a", "A", "y"), new=("e", "E", "x"), asked=("cc", "CC", "x"), key=("d", "D", "x")
    )
    old, new = ws.run(before, str.upper, name="v1"), ws.run(after, str.upper, name="v2")
    change = nb.compare(old, new)
    assert list(statuses(change)) == ["kept"]
    assert change.left_out == {
        "added": ["new"],
        "removed": ["gone"],
        "input changed": ["asked"],
        "answer key changed": ["key"],
    }
    assert "answer key changed: key. ws.regrade" in repr(change)
    assert statuses(nb.compare(ws.regrade(old, golden=after), new)) == {
        "kept": "same",
        "key": "same",
    }


def test_runs_are_compared_on_their_shared_checks(ws):
    golden = cases(ws)
    old = ws.run(golden, lambda q: "yes", name="v1")
    new = ws.run(golden, lambda q: "yes", name="v2", checks={"strict": lambda output: False})
    change = nb.compare(old, new)
    assert change.delta == 0
    assert "without strict" in repr(change)


def test_checks_that_differ_in_content_are_refused(ws):
    def shorter_than(limit):
        return {"short": lambda output: len(output) < limit}

    golden = cases(ws)
    old, new = (
        ws.run(golden, lambda q: "yes", name=f"v{n}", checks=shorter_than(n)) for n in (2, 9)
    )
    with pytest.raises(nb.InputError, match=r"'short'.*ws\.regrade"):
        nb.compare(old, new)
    assert nb.compare(old, new, score="expected").delta == 0
    assert nb.compare(ws.regrade(old, checks=shorter_than(9)), new).delta == 0


def test_the_card_says_what_differed_or_that_nothing_did(ws):
    golden = cases(ws)
    first = ws.run(golden, str.upper, name="v", params={"model": "small", "prompt": "Be kind."})
    again = ws.run(golden, str.upper, name="v", params={"model": "small", "prompt": "Be kind."})
    other = ws.run(
        golden, str.lower, name="w", params={"model": "large", "prompt": "Be brief. " * 9}
    )
    assert "Nothing recorded differed" in repr(nb.compare(first, again))
    assert "v (run 2) is within noise of v (run 1)" in repr(nb.compare(first, again))
    assert nb.compare(first, other).differences == ["model (small -> large)", "prompt", "task"]


def test_cases_can_be_grouped_by_another_column(ws):
    golden = ws.load_cases(
        [{"id": i, "input": str(i), "expected": "1", "doc": f"d{i % 2}"} for i in range(6)]
    )
    run = ws.run(golden, str, name="v", trials=2)
    assert set(statuses(nb.compare(run, run, case="doc"))) == {"d0", "d1"}


@pytest.mark.parametrize("convert", [lambda t: t, pl.from_pandas, pa.Table.from_pandas])
def test_tables_come_back_in_the_kind_that_went_in(convert):
    trials = convert(table([[1, 0]] * 3))
    change = nb.compare(trials, trials)
    assert {
        type(t) for t in (change.cases, change.checks, change.slices, nb.noise(trials).flaky)
    } == {type(trials)}


def test_ids_pair_across_types():
    old = pd.DataFrame({"case_id": [1, 2], "score": [True, False]})
    new = pl.DataFrame({"case_id": ["2", "1"], "score": ["pass", "pass"]})
    assert statuses(nb.compare(old, new)) == {"1": "same", "2": "rose"}


SCORES = st.sampled_from(
    [st.sampled_from([0, 1, None]), st.integers(1, 5), st.floats(-9, 9, width=32)]
)
RUNS = SCORES.flatmap(
    lambda score: st.lists(
        st.tuples(*[st.lists(score, min_size=1, max_size=6)] * 2), min_size=1, max_size=12
    )
)


@given(RUNS, st.randoms())
def test_same_answer_whatever_the_row_order_or_frame_kind(pairs, random):
    old, new = (table(side) for side in zip(*pairs, strict=True))
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    shuffled = [
        pl.from_pandas(t.sample(frac=1, random_state=random.randrange(99))) for t in (old, new)
    ]
    first, second = nb.compare(old, new), nb.compare(*shuffled)
    assert first.to_dict() == second.to_dict()
    assert first._repr_html_() == second._repr_html_()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@given(RUNS)
def test_swapping_the_runs_mirrors_every_case(pairs):
    old, new = (table(side) for side in zip(*pairs, strict=True))
    mirror = {"regressed": "fixed", "dropped": "rose", "fixed": "regressed", "rose": "dropped"}
    forward = statuses(nb.compare(old, new))
    assert {case: mirror.get(s, s) for case, s in forward.items()} == statuses(nb.compare(new, old))


def test_a_flaky_system_compared_with_itself_drops_cases_but_rarely_regresses():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(100):
        quality = rng.beta(2, 1.5, 50)
        found.append(
            list(
                nb.compare(draws(rng, quality, 5), draws(rng, quality, 5), resamples=200).cases[
                    "status"
                ]
            )
        )
    assert np.mean([run.count("dropped") for run in found]) > 8
    assert sum("regressed" in run for run in found) <= 7


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="case_id"), {}, "no column 'case_id'"),
        (lambda t: t.rename(columns={"score": "scores"}), {}, "Did you mean 'scores'"),
        (lambda t: pd.concat([t, t]), {}, "row 3: trial 0 of case 'c0' is already on row 1"),
        (lambda t: t.assign(score=[1, "high"]), {}, "row 2: score 'high' is not a number"),
        (lambda t: t.assign(score=[1, np.inf]), {}, "row 2: score inf is not finite"),
        (lambda t: t.assign(case_id=["x", "y"]), {}, "no case in common"),
        (lambda t: t.assign(case_id=["c0", None]), {}, "row 2: case_id is empty"),
        (lambda t: t.iloc[:0], {}, "no rows"),
        (lambda t: "v2", {}, r"ws\[name\]"),
        (lambda t: t, {"level": 95}, "level=95"),
        (lambda t: t, {"errors": "skip"}, "'missing' or 'fail'"),
        (lambda t: t, {"resamples": 5}, "resamples=5"),
    ],
)
def test_bad_input_is_explained(change, options, message):
    good = table([[1], [0]])
    with pytest.raises(nb.InputError, match=message):
        nb.compare(good, change(good), **options)


def test_markup_in_ids_and_tags_stays_text():
    hostile = "<script>alert(1)</script>\x1b[2J"
    old, new = (
        table(s, tag=[hostile] * 2 + ["b"] * 2).replace("c0", hostile)
        for s in (STEADY[:4], [[0] * 5] * 4)
    )
    change = nb.compare(old, new, by="tag")
    assert "<script>" not in change._repr_html_()
    assert "&lt;script&gt;" in change._repr_html_()
    assert "\x1b" not in repr(change)


def test_grouped_cases_are_still_compared_like_with_like(ws):
    golden = cases(ws, 20, doc="d")
    old = ws.run(golden, "yes".format, name="old", checks=[str.isupper])
    new = ws.run(golden, "yes".format, name="new")
    assert nb.compare(old, new, case="doc").delta == 0
    assert nb.noise(old, case="doc", score="expected").mean == 1


@pytest.mark.parametrize(
    "short",
    [lambda output, limit: len(output) < limit, lambda output, case: len(output) < case["limit"]],
)
def test_a_tag_that_a_check_reads_is_part_of_the_answer_key(ws, short):
    old, new = (
        ws.run(cases(ws, limit=n), "yes".format, name="v", checks=[short], resume=True)
        for n in (1, 9)
    )
    assert set(new.trials["score"]) == {1}
    with pytest.raises(nb.InputError, match="3 cases answer key changed"):
        nb.compare(old, new)


def test_a_check_does_not_change_with_the_rest_of_a_shared_config(ws):
    config = {"model": "a", "limit": 9}
    checks = [lambda output: len(output) < config["limit"]]
    old = ws.run(cases(ws), str, name="old", checks=checks)
    config["model"] = "b"
    assert nb.compare(old, ws.run(cases(ws), str, name="new", checks=checks)).delta == 0


def test_a_bare_number_that_moves_is_worth_a_look_before_keeping(ws):
    old, new = (
        ws.run(cases(ws, 20), text.format, name=text, checks=[len]) for text in ("no, no", "yes")
    )
    assert "Before you keep yes, look at check len" in repr(nb.compare(old, new))


def test_a_crashed_check_does_not_hide_what_the_calls_cost(ws):
    run = ws.run(cases(ws), lambda q: nb.Output("yes", cost=2), name="v", checks=[lambda o: 1 / 0])
    assert nb.noise(run, score="cost").mean == 2
    assert "ws.regrade" in repr(run)


def test_what_may_not_survive_a_rerun_is_not_claimed_for_new_cases():
    old, new = [[0]] * 9 + [[1]] * 41, [[1]] * 48 + [[0]] * 2
    change = nb.compare(table(old), table(new))
    assert (change.verdict, change.new_cases_verdict) == ("within noise", "within noise")
    assert change.new_cases.low <= 0


@pytest.mark.parametrize("name", ["outcome", "repeats", "early"])
def test_a_check_may_have_any_name(ws, name):
    golden, checks = cases(ws, 20), {name: lambda output: output == "yes"}
    old = ws.run(golden, lambda q: "yes", name="old", checks=checks)
    new = ws.run(golden, lambda q: "yes" if int(q) < 10 else "Yes.", name="new", checks=checks)
    assert nb.compare(old, new, score=name).delta == -0.5
    assert nb.compare(old, new).checks.set_index("check")["delta"][name] == -0.5
    for other in {"outcome", "repeats", "early", "trial"} - {name}:
        with pytest.raises(nb.InputError, match=f"no values for '{other}'"):
            nb.compare(old, new, score=other, better="higher")


def test_a_check_that_should_fall_is_not_called_worse_for_it(ws):
    golden, checks = cases(ws, 20), {"shouts": str.isupper}
    old = ws.run(golden, lambda q: "YES", name="old", checks=checks)
    new = ws.run(golden, lambda q: "yes", name="new", checks=checks)
    change = nb.compare(old, new, score="shouts", better="lower")
    assert change.checks.set_index("check")["status"]["shouts"] == "fixed"
    assert change.verdict == "better" and "worse, beyond" not in repr(change)
