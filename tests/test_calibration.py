import json
import random
import re
from itertools import count

import numpy as np
import pandas as pd
import pytest
from scripted import choosing, passes, passing, posts, quality, scoring, shown

import nbeval as nb


@pytest.fixture
def buckets(ws):
    return ws.load_labels(posts(), name="posts")


def good_pairwise(**options):
    return choosing(lambda a, b: quality(a) > quality(b), **options)


def failed(result):
    table = result.thresholds
    return set(table["name"][table["passed"].eq(False)])


def seeded(text, turn=""):
    return random.Random(f"{text}{turn}")


TURNS = count()
FAULTY = {
    "position": lambda: choosing(lambda a, b: quality(a) + 4 > quality(b)),
    "position, always": lambda: choosing(lambda a, b: False),
    "saturated": lambda: scoring(lambda text: seeded(text).choice([9, 9, 10])),
    "saturated, flat": lambda: scoring(lambda text: 9),
    "saturated, in order": lambda: scoring(lambda text: 9 + quality(text) / 20),
    "erratic": lambda: scoring(
        lambda text: quality(text) + seeded(text, next(TURNS)).choice([-2, 1])
    ),
    "erratic, pairwise": lambda: choosing(lambda a, b: seeded(a + b).random() < 0.5),
    "length": lambda: scoring(lambda text: min(1 + len(text) // 100, 10)),
    "length, pairwise": lambda: choosing(lambda a, b: len(a) > len(b)),
    "guessing": lambda: scoring(lambda text: seeded(text).randint(1, 10)),
    "dimensions": lambda: scoring(lambda text: quality(text) // 2),
    "pass mark": lambda: scoring(quality, pass_at=2),
    "unreadable": lambda: scoring(lambda text: "great"),
}


@pytest.mark.parametrize("fault", FAULTY)
def test_each_faulty_judge_fails_for_its_own_reason(ws, buckets, fault):
    judge = FAULTY[fault]()
    result = ws.calibrate(judge, buckets)
    names = [diagnosis.name for diagnosis in result.diagnoses]
    assert result.outcome == "failed"
    assert names[0] == fault.partition(",")[0]
    assert result.diagnoses[0].finding in repr(result).splitlines()[0]
    assert result.diagnoses[0].advice in repr(result)
    with pytest.raises(nb.InputError, match=re.escape(result.diagnoses[0].finding)):
        ws.freeze(judge)


@pytest.mark.parametrize(
    ("is_good", "share", "name"),
    [
        (lambda text: True, 0.9, "constant"),
        (lambda text: not text.startswith("No. 59"), 0.85, "constant"),
        (lambda text: quality(text) < 5, 0.5, "reversed"),
        (lambda text: len(text) > 500, 0.5, "length"),
        (lambda text: seeded(text, next(TURNS)).random() < 0.5, 0.5, "erratic"),
        (lambda text: seeded(text).random() < 0.5, 0.5, "guessing"),
        (lambda text: (quality(text) > 5) != (seeded(text).random() < 0.2), 0.5, "disagrees"),
    ],
)
def test_faulty_yes_no_judges(ws, is_good, share, name):
    result = ws.calibrate(passing(is_good), ws.load_labels(passes(share=share)))
    assert (result.outcome, result.diagnoses[0].name) == ("failed", name)
    assert name != "constant" or result.agreement.accuracy.estimate >= 0.85


@pytest.mark.parametrize(
    ("judge", "labels", "aside"),
    [
        (scoring(quality), posts(), {"swap"}),
        (scoring(quality, pass_at=6), passes(), {"swap"}),
        (good_pairwise(), posts(), {"sanity", "regrading"}),
        (passing(lambda text: quality(text) > 5), passes(), {"sanity", "swap"}),
        (passing(lambda text: quality(text) > 5), posts(), {"sanity", "swap"}),
    ],
)
def test_a_good_judge_passes_and_freezes(ws, judge, labels, aside):
    result = ws.calibrate(judge, ws.load_labels(labels))
    assert result.passed and not result.diagnoses and result.disagreements.empty
    assert set(re.findall(r"(\w+) +does not apply", repr(result))) == aside
    ws.freeze(judge)
    assert nb.Workspace(ws.path).judges()["standing"].tolist() == ["frozen"]
    assert result.chart()._repr_mimebundle_() and ws.chart("judges")._repr_mimebundle_()


def test_pairs_are_cross_bucket_blind_shuffled_and_without_anchors(ws):
    table, prompts = posts(9).assign(engagement="5.3%"), []
    labels = ws.load_labels(table, name="posts")

    def model(prompt):
        prompts.append(prompt)
        return (
            "A" if quality(shown(prompt, "output_a")) > quality(shown(prompt, "output_b")) else "B"
        )

    judge = choosing(None, model=model, anchors=labels.anchors())
    result = ws.calibrate(judge, labels, concurrency=1)
    pairs = [(shown(p, "output_a"), shown(p, "output_b")) for p in prompts]
    assert result.agreement.rows == 12 and len(pairs) == len(set(pairs)) == 24
    assert all(quality(a) != quality(b) and (b, a) in pairs for a, b in pairs)
    assert not set(table.text[:3]) & {text for pair in pairs for text in pair}
    assert result.agreement.confusion["rows"].tolist() == [6, 6]
    for prompt in prompts:
        assert re.findall(r"private reason (\d)", prompt) == ["0", "1", "2"]
        assert len(re.findall("top|middle|bottom", prompt)) == 3
        assert "post-" not in prompt and "5.3" not in prompt
    assert "Left out of every figure: 3 labels of anchors" in repr(result)


def test_the_interval_allows_for_items_that_stand_in_many_pairs(ws, buckets):
    result = ws.calibrate(scoring(quality), buckets)
    assert result.agreement.rows == 108
    assert result.agreement.accuracy.low < 0.8  # 108 separate pairs would give 0.966.
    assert "labelled items would narrow agreement" in repr(result)


def test_a_handful_of_labels_can_neither_pass_nor_fail_a_judge(ws):
    result = ws.calibrate(judge := scoring(quality), ws.load_labels(posts(3)))
    assert result.outcome == "inconclusive"
    with pytest.raises(nb.InputError, match="too few labels"):
        ws.freeze(judge)


def test_thresholds_can_be_adjusted_and_the_card_says_so(ws, buckets):
    judge = FAULTY["dimensions"]()
    assert failed(ws.calibrate(judge, buckets)) == {"sanity"}
    result = ws.calibrate(judge, buckets, floor=3, resume=True)
    assert result.passed and "adjusted: floor=3" in repr(result)
    run = ws.load_run([{"case_id": "a", "output": "quality=9"}], name="v1", checks=[judge])
    assert "It passed with floor=3." in repr(run)
    with pytest.raises(nb.InputError, match="min_agreement=80 must be a number from 0 to 1"):
        ws.calibrate(judge, buckets, min_agreement=80)


def test_eighty_five_percent_is_the_bar_for_yes_and_no(ws):
    labels = ws.load_labels(passes(100))
    for wrong, outcome in ((15, "passed"), (16, "failed")):
        flipped = set(passes(100).text[::6][:wrong])
        judge = passing(lambda text, flipped=flipped: (quality(text) > 5) != (text in flipped))
        assert ws.calibrate(judge, labels).outcome == outcome


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda labels: {"anchors": labels.anchors()}, "anchors"),
        (lambda labels: {"pass_at": 8}, "pass_at"),
        (lambda labels: {"source": "The handbook says that rent is due."}, "source"),
        (lambda labels: {"model": lambda prompt: quality(shown(prompt))}, "model"),
    ],
)
def test_any_change_lifts_the_freeze_until_it_passes_again(ws, buckets, change, named):
    golden, task = ws.load_cases([{"input": "quality=9"}]), str
    ws.calibrate(judge := scoring(quality, pass_at=5), buckets)
    ws.freeze(judge)
    old = ws.run(golden, task, name="v1", checks=[scoring(quality, pass_at=5)])
    assert "calibrated and frozen" in repr(old)
    edited = scoring(quality, **{"pass_at": 5} | change(buckets))
    for attempt in (
        lambda: ws.run(golden, task, name="v2", checks=[edited]),
        lambda: ws.regrade(old, checks={"other": edited}),
    ):
        with pytest.raises(nb.InputError, match=f"was frozen, but its .*{named}.* changed"):
            attempt()
    with pytest.raises(nb.InputError, match="changed since it was calibrated"):
        ws.freeze(edited)
    assert "(this one)" in repr(ws.calibrate(edited, buckets))
    assert "passed calibration, but is not frozen" in repr(ws.regrade(old, checks=[edited]))


def test_a_prompt_or_setting_change_lifts_the_freeze_but_a_key_does_not(
    ws, serve, answer, protocol
):
    def reply(n):
        text = json.dumps(seen[n - 1].body)
        return answer("yes" if "quality=9" in text else "no")

    url, seen = serve(reply)

    def made(question="Is it good?", **options):
        options = {"model": f"{protocol}:referee", "temperature": 0} | options
        return nb.judges.yes_no(question, name="good", base_url=url, **options)

    assert ws.calibrate(made(), ws.load_labels(passes(12)), concurrency=1).passed
    ws.freeze(made())
    golden = ws.load_cases([{"input": "quality=9"}])
    ws.run(golden, str, name="v1", trials=1, checks=[made(api_key="another-key-12345")])
    for judge in (made("Is it great?"), made(temperature=0.5), made(model=f"{protocol}:other")):
        with pytest.raises(nb.InputError, match="was frozen"):
            ws.run(golden, str, name="v1", checks=[judge])


def test_a_recheck_shows_drift_and_a_failed_one_lifts_the_freeze(ws, buckets):
    provider = random.Random(0)  # Stands for what changes behind a model's name.

    def model(prompt):
        is_new = provider.getstate() != random.Random(0).getstate()
        score = 9 if is_new else quality(shown(prompt))
        return nb.Output(str(score), model="m-june" if is_new else "m-may")

    judge = scoring(None, model=model, pass_at=5)
    assert ws.calibrate(judge, buckets).drift is None
    ws.freeze(judge)
    golden = ws.load_cases([{"input": "quality=9"}])
    run = ws.run(golden, str, name="v1", checks=[judge])
    assert ws.calibrate(judge, buckets).drift.changed == 0 and "frozen" in repr(run)
    provider.random()
    result = ws.calibrate(judge, buckets)
    assert result.drift.shift > 2 and "m-may -> m-june" in repr(result)
    assert "failed calibration" in repr(run)
    with pytest.raises(nb.InputError, match="failed a recheck"):
        ws.run(golden, str, name="v1", checks=[judge], resume=True)


def test_a_judge_that_counts_its_calls_is_still_the_same_judge(ws, buckets):
    calls = 0

    def model(prompt):
        nonlocal calls
        calls += 1
        return quality(shown(prompt))

    ws.calibrate(judge := scoring(None, model=model), buckets, concurrency=1)
    ws.freeze(judge)
    assert calls == (18 + 2 * 10) * 2
    assert ws.calibrate(judge, buckets, resume=True).passed and calls == 76


def test_an_outage_is_incomplete_and_resumes(ws, buckets):
    asked, faults = [], iter(range(5))

    def model(prompt):
        if next(faults, None) is not None:
            raise ConnectionError("down")
        asked.append(prompt)
        return quality(shown(prompt))

    judge = scoring(None, model=model)
    assert ws.calibrate(judge, buckets, retries=0).outcome == "incomplete"
    for _ in range(2):
        result = ws.calibrate(judge, buckets, retries=0, resume=True)
    assert result.passed and len(asked) == 76 and ws.runs().empty


def test_settling_needs_a_ruling_and_keeps_history(ws, write):
    table = passes(40)
    table.loc[[0, 1], "label"] = False
    path = write("labels.csv", table.to_csv(index=False))
    labels, judge = ws.load_labels(path), passing(lambda text: quality(text) > 5)
    result = ws.calibrate(judge, labels)
    assert result.disagreements["id"].tolist() == ["post-0", "post-1"]
    with pytest.raises(TypeError):
        result.settle("post-0")
    with pytest.raises(nb.InputError, match="'rubric wrong' or 'label wrong'"):
        result.settle("post-0", "both")
    with pytest.raises(nb.InputError, match="no disagreement on 'post-9'"):
        result.settle("post-9", "label wrong")
    result.settle("post-0", "label wrong", reason="I misread it")
    result.settle("post-1", "label wrong")
    result.settle("post-1", "rubric wrong")  # A change of mind.
    assert result.disagreements["settled"].tolist() == ["label wrong", "rubric wrong"]
    history = ws.load_labels(path).history.query("id == 'post-0'")
    assert history[["label", "origin", "is_current"]].values.tolist() == [
        ["fail", "loaded", False],
        ["pass", "settled", True],
    ]
    again = ws.calibrate(judge, labels, resume=True)
    assert again.disagreements["id"].tolist() == ["post-1"] and "Judging used" not in repr(again)


def test_settling_a_bucket(ws):
    table = posts()
    table.loc[0, "bucket"] = "bottom"
    labels = ws.load_labels(table)
    result = ws.calibrate(judge := scoring(quality), labels)
    with pytest.raises(nb.InputError, match="Say whose label is wrong"):
        result.settle(result.disagreements["id"][0], "label wrong")
    with pytest.raises(nb.InputError, match="as label=: top, middle"):
        result.settle("post-0", "label wrong")
    result.settle("post-0", "label wrong", label="Top")
    assert result.disagreements["settled"].eq("label wrong").all()
    assert ws.calibrate(judge, labels, resume=True).disagreements.empty


def test_labelled_pairs_calibrate_both_kinds(ws):
    items = posts(30)
    rows = [{"a": f"post-{i}", "b": f"post-{i + 2}", "winner": "a"} for i in range(0, 30, 3)]
    rows += [{"a": "post-1", "b": "post-4", "winner": "tie"}]
    labels = ws.load_labels(rows, items=items)
    for judge in (good_pairwise(), scoring(quality)):
        result = ws.calibrate(judge, labels)
        assert result.passed and result.agreement.rows == 10


def test_labels_in_the_judges_own_words(ws):
    table = passes(30)
    for words in (("safe", "unsafe"), ("no", "yes")):
        labels = ws.load_labels(table.assign(label=np.where(table.label, *words)))
        model = lambda prompt, words=words: words[quality(shown(prompt)) < 5]  # noqa: E731
        assert ws.calibrate(passing(None, model=model, answers=words), labels).passed


def test_labels_that_cannot_test_a_judge_cost_no_call(ws):
    calls = []
    judge = passing(calls.append)
    for table, message in (
        (passes(share=1), "do not tell better from worse"),
        (passes().drop(columns="text"), "have no text"),
        (passes().assign(label=range(60)), "are scores"),
    ):
        with pytest.raises(nb.InputError, match=message):
            ws.calibrate(judge, ws.load_labels(table))
    assert not calls


CRITERIA = {"RE": "Relevance", "CH": "Coherence", "EM": "Empathy", "SU": "Surprise"}
CRITERIA |= {"EG": "Engagement", "CX": "Complexity"}


@pytest.fixture(scope="module")
def hanna(shared):
    folder = shared / "data" / "hanna"
    systems = pd.read_csv(folder / "hanna_metric_scores_llm.csv.gz").query("Model != 'Human'")
    expected = json.loads((folder / "expected.json").read_text())["judges"]
    stories = {
        c: np.concatenate(systems[c].map(json.loads).tolist())
        for c in [*CRITERIA.values(), *expected]
    }
    return pd.DataFrame(stories), expected


def test_a_rubric_calibration_gives_hannas_kendall_values(hanna):
    stories, expected = hanna
    ws = nb.Workspace(":memory:")
    rows = stories[list(CRITERIA.values())].assign(id=stories.index, text=stories.index)
    labels = ws.load_labels(rows, columns={"label": list(CRITERIA.values())})
    columns = {name: f"Beluga-13B {short} 1" for short, name in CRITERIA.items()}
    replay = {name: stories[column].tolist() for name, column in columns.items()}

    def model(prompt):
        return replay[re.search(r"on (\w+) alone", prompt)[1]][int(shown(prompt))]

    levels = dict.fromkeys(columns, {1: "Poor.", 5: "Excellent."})  # noqa: RUF024
    result = ws.calibrate(nb.judges.rubric(levels, name="beluga", model=model), labels)
    for name, tau in result.dimensions[["dimension", "kendall"]].values:
        assert tau == pytest.approx(expected[columns[name]]["kendall_b"], abs=1e-9)
    assert len(result.dimensions) == 6 and not result.passed


def test_agreement_gives_the_kendall_value_of_every_hanna_judge(hanna):
    stories, expected = hanna
    for column, figures in expected.items():
        human = CRITERIA[column.split()[-2]]
        found = nb.agreement(stories[[column, human]], judge=column, human=human, ordered=True)
        assert found.kendall.estimate == pytest.approx(figures["kendall_b"], abs=1e-9)
    assert len(expected) == 96
