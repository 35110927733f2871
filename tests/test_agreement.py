import gzip
import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

import nbeval as nb


def agree(human, judge, **columns):
    options = {"swapped": "swapped"} if "swapped" in columns else {}
    items = [name for name in columns if name != "swapped"]
    table = pd.DataFrame({"human": human, "judge": judge, **columns})
    return nb.agreement(table, judge="judge", human="human", items=items, **options)


def test_the_published_counts_of_every_llmbar_judge(shared):
    folder = shared / "data" / "llmbar"
    judges = json.loads((folder / "expected.json").read_text())["files"]
    assert len(judges) == len(list(folder.glob("*/*.result.json.gz"))) > 20
    for name, known in judges.items():
        rows = json.loads(gzip.decompress((folder / f"{name}.result.json.gz").read_bytes()))
        human = [row["label"] for row in rows]
        first, second = (
            [row["results"][-1][f"swap = {swap}"]["winner"] for row in rows]
            for swap in (False, True)
        )
        found, other = agree(human, first, swapped=second), agree(human, second)
        counts = {
            "correct_original_order": found.accuracy.estimate * found.rows,
            "correct_swapped_order": other.accuracy.estimate * found.rows,
            "correct_both": found.both_orders.estimate * found.rows,
        }
        assert counts == pytest.approx({key: known[key]["published"] for key in counts}), name
        assert found.flips == known["always_first_shown"] + known["always_second_shown"], name
        assert found.unreadable == known["unparsed"], name
        assert found.kappa.estimate == pytest.approx(known["kappa_original_order"]), name


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["a", "b", "c", "tie", None]))))
def test_figures_match_their_definitions_in_any_row_order_or_frame(rows):
    rows = [("a", "a"), ("b", "a"), *rows]
    human, judge = zip(*rows, strict=True)
    table = pl.DataFrame({"human": human, "judge": judge, "item": np.arange(len(rows)) // 3})
    found = agree(human, judge)
    hits = sum(a == b for a, b in rows)
    wilson = binomtest(hits, len(rows)).proportion_ci(method="wilson")
    assert (found.accuracy.low, found.accuracy.high) == pytest.approx(tuple(wilson))
    assert found.kappa.estimate == pytest.approx(cohen_kappa_score(human, list(map(str, judge))))
    assert len(found.disagreements) == len(rows) - hits
    assert found.confusion["rows"].sum() == len(rows)
    results = [
        nb.agreement(frame, judge="judge", human="human", items="item")
        for frame in (table, table.reverse().to_arrow(), table.sort("judge").to_pandas())
    ]
    assert len({(repr(result), result.kappa) for result in results}) == 1


@pytest.mark.parametrize(
    ("human", "judge"),
    [
        (["PASS", "fail", "yes"], [True, False, True]),
        ([1, 0, 1], ["Yes.", " no", "pass"]),
        ([1.0, 2.0, 2.0], ["1", "2.0", "2"]),
        (["safe", "unsafe", "safe"], ["Safe", "Unsafe.", "SAFE"]),
    ],
)
def test_spelling_is_no_disagreement(human, judge):
    found = agree(human, judge)
    assert found.accuracy.estimate == found.kappa.estimate == 1
    assert found.accuracy.low < 0.5 and found.kappa.low < 0.5


def test_a_missing_verdict_counts_against_the_judge_and_a_missing_label_does_not():
    found = agree(["a", "b", "b", None, ""], ["a", None, "b", "a", "b"], swapped=[*"bbbbb"])
    assert (found.rows, found.unlabelled, found.unreadable) == (3, 2, 1)
    assert (found.accuracy.estimate, found.both_orders.estimate) == (2 / 3, 1 / 3)
    assert (found.flips, found.flip_rate) == (1, 0.5)
    assert "Left out: 2 rows with no label." in repr(found)


def test_repeating_a_row_adds_no_certainty():
    human, judge = [*"ab"] * 7, [*"ab"] * 6 + [*"ba"]
    once = agree(human, judge)
    repeated = agree(human * 20, judge * 20, item=[*range(14)] * 20)
    assert repeated.accuracy.low == pytest.approx(once.accuracy.low)
    assert repeated.kappa.low == pytest.approx(once.kappa.low)
    assert agree(human * 20, judge * 20).accuracy.low > once.accuracy.low + 0.15


def test_intervals_hold_when_each_draft_stands_in_many_pairs():
    rng, (top, bottom), held = np.random.default_rng(1), np.divmod(np.arange(49), 7), []
    for _ in range(200):
        seen, human = rng.normal(size=14), rng.random(49) < 0.5
        judge = human == (seen[top] > seen[7 + bottom])
        tied, loose = agree(human, judge, a=top, b=7 + bottom), agree(human, judge)
        truths = ((tied.accuracy, 0.5), (tied.kappa, 0), (loose.accuracy, 0.5))
        held.append([found.low <= truth <= found.high for found, truth in truths])
    accuracy, kappa, ignoring_items = np.mean(held, axis=0)
    assert min(accuracy, kappa) >= 0.92
    assert ignoring_items < 0.75


@pytest.mark.parametrize(
    ("human", "judge", "swapped", "title"),
    [
        ("a" * 47 + "bbb", "a" * 50, None, "The judge always says a"),
        ("a" * 20, "a" * 20, None, "Every label is the same"),
        ("ab" * 20, "ba" * 20, None, "worse than guessing"),
        ("ab" * 20, "aabb" * 10, None, "not shown to beat guessing"),
        ("ab" * 20, "ab" * 20, "a" * 40, "changes 50.0% of its verdicts on a swap"),
        ("ab" * 20, "ab" * 19 + "ba", None, "more than guessing would: 38 of 40 agree"),
        ("ab" * 20, [None] * 40, [None] * 40, "no readable verdict: 0 of 40"),
    ],
)
def test_the_card_names_what_is_wrong(human, judge, swapped, title):
    found = agree([*human], [*judge], **({"swapped": [*swapped]} if swapped else {}))
    assert title in repr(found).splitlines()[0]
    assert "nan" not in repr(found)
    assert math.isnan(found.kappa.estimate) == (len(set(human)) == 1)


def test_labels_stay_text():
    page = agree(["<b>x</b>", "y"], ["y", "y"])._repr_html_()
    assert "&lt;b&gt;x" in page and "<b>x" not in page


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"judge": "jugde"}, "no column 'jugde'. Did you mean 'judge'"),
        ({}, {"judge": "human"}, "different column"),
        ({"human": [None] * 40}, {}, "has no labels"),
        ({"judge": [*"AB"] * 20}, {}, "says a, b, but the labels are 0, 1"),
        ({"judge": np.linspace(0, 1, 40)}, {}, "same terms"),
        ({"human": np.linspace(0, 1, 40)}, {}, "40 different labels"),
        ({"draft": [1, None] * 20}, {"items": "draft"}, "row 2: 'draft' is blank"),
    ],
)
def test_bad_input_is_named(columns, options, message):
    table = pd.DataFrame({"human": [0, 1] * 20, "judge": [0, 1] * 20} | columns)
    with pytest.raises(nb.InputError, match=message):
        nb.agreement(table, **{"judge": "judge", "human": "human"} | options)
