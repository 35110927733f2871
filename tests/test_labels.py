import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import cases
from PIL import Image
from scripted import choosing, passing, posts, quality, scoring, shown

import nbeval as nb


def by_id(labels, column="label"):
    return dict(zip(labels.table["id"], labels.table[column], strict=True))


def test_the_sample_of_ranked_posts_loads_as_it_is(ws, shared):
    labels = ws.load_labels(shared / "samples" / "labels.md")
    assert (labels.kind, labels.choices) == ("bucket", ("top", "middle", "bottom"))
    assert by_id(labels)["queues | streams"] == "middle" and len(labels) == 6
    assert by_id(labels, "reason")["index-vs-scan"] == "one picture carries the whole point"
    assert by_id(ws.labels("labels")) == by_id(labels)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["PASS", "Fail.", "pass"], "pass/fail", ["pass", "fail", "pass"]),
        ([1, 0, 1], "pass/fail", ["pass", "fail", "pass"]),
        (["Y", "n", "yes"], "pass/fail", ["yes", "no", "yes"]),
        (["Good", "bad", "OK"], "bucket", ["good", "bad", "ok"]),
        (["4", "2,5", "1"], "score", [4, 2.5, 1]),
        (["4/5", "2 / 5", "1/5"], "score", [4, 2, 1]),
        (["safe", "Unsafe", "safe"], "category", ["safe", "unsafe", "safe"]),
    ],
)
def test_the_kind_follows_from_the_labels(ws, cells, kind, values):
    labels = ws.load_labels({"id": ["a", "b", "c"], "Label": cells})
    assert (labels.kind, labels.table["label"].tolist()) == (kind, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,bucket\na,top\nb,bottom\nc,botom\n", r"line 4: bucket 'botom' is not one of"),
        ("id,bucket\na,1\nb,2\n", "1 could be the best or the worst"),
        ("id,tier\na,gold\nb,tin\n", "which of gold, tin is best"),
        ("id,label\na,pass\na,fail\n", "line 3: 'a' is already labelled pass on line 2"),
        ("id,label\na,pass\n,fail\n", "line 3: it has no id"),
        ("id,label\na,3\nb,4\nc,good\n", "line 4: label 'good' is not a number"),
        ("id,colour\na,red\n", "no column of labels"),
        ("a,b,winner\nx,y,z\n", "line 2: winner 'z' is neither"),
    ],
)
def test_bad_labels_name_the_row_and_store_nothing(ws, write, text, message):
    with pytest.raises(nb.InputError, match=message):
        ws.load_labels(write("labels.csv", text))
    assert ws.sql("from labels").empty


def test_an_edited_file_is_the_new_set_and_the_old_labels_stay_in_history(ws, write):
    first = "id;label\na;pass\nb;pass\nc;\n"
    for text in (first, first, "id;label\na;fail\nc;pass\n"):
        labels = ws.load_labels(write("mine.csv", text))
    assert by_id(labels) == by_id(ws.labels("mine")) == {"a": "fail", "c": "pass"}
    assert labels.history["label"].fillna("-").tolist() == ["pass", "pass", "-", "fail", "pass"]
    assert len(ws.sql("from labels where is_current")) == 2


def test_rows_that_hold_their_own_texts(ws):
    same = [{"input": own, "output": "I don't know.", "label": own == "a"} for own in "ab"]
    assert len(ws.load_labels(same)) == 2
    pair = {"id": 1, "input": "Why?", "output_a": "No idea.", "output_b": "Rain.", "winner": "B"}
    row = ws.load_labels([pair]).table.iloc[0]
    assert (row.label, row.input, row.other_output) == ("second", "Why?", "Rain.")


def test_two_unnamed_tables_never_share_labels(ws):
    one, two = (ws.load_labels([{"id": "a", "label": own}]) for own in ("pass", "fail"))
    assert (by_id(one), by_id(two)) == ({"a": "pass"}, {"a": "fail"})


@pytest.mark.parametrize("layout", ["{id}{end}", "top/{id}{end}", "{id}/post{end}"])
def test_items_from_folders_of_text_and_images(ws, tmp_path, layout):
    for name in ("one", "two"):
        text, image = (tmp_path / "posts" / layout.format(id=name, end=e) for e in (".md", ".png"))
        text.parent.mkdir(parents=True, exist_ok=True)
        text.write_text(f"---\nengagement: 5%\n---\nPost {name}\n")
        Image.new("RGB", (2, 2), "red" if name == "one" else "blue").save(image)
    rows = [{"Post": "One", "Bucket": "top"}, {"Post": "two.md", "Bucket": "bottom"}]
    labels, seen = ws.load_labels(rows, items=tmp_path / "posts"), {}
    assert by_id(labels, "output") == {"one": "Post one", "two": "Post two"}
    ws.calibrate(passing(None, model=lambda p, images: seen.update({shown(p): images})), labels)
    assert seen["Post two\n[attached image 1]"] == [image.read_bytes()]
    with pytest.raises(nb.InputError, match="a parameter named `images`"):
        ws.calibrate(passing(bool), labels)
    with pytest.raises(nb.InputError, match=r"no item 'twoo'\. Did you mean 'two'"):
        ws.load_labels([{"id": "twoo", "label": "pass"}], items=tmp_path / "posts")


def test_labels_join_to_a_trial_and_can_be_the_grader(ws):
    golden = ws.load_cases([{"id": name, "input": name} for name in "ab"])
    run = ws.run(golden, lambda q, trial: f"{q}{trial.index}", name="v1", trials=2)
    with pytest.raises(nb.InputError, match="Add a `trial` column"):
        ws.load_labels([{"id": "a", "label": "pass"}], items=run)
    rows = {"id": ["a", "a", "b"], "trial": [0, 1, 1], "label": [1, 0, 1], "why": ["", "Rude", ""]}
    labels = ws.load_labels(pl.DataFrame(rows), items=run)
    graded = ws.regrade(run, checks=[labels])
    assert graded.trials.score.fillna(-1).tolist() == [1, 0, -1, 1]
    assert graded.grades.reason[1] == "Rude" and "3 of 4 scored (1 not labelled)" in repr(graded)


def test_a_win_must_hold_in_both_orders(ws):
    golden = ws.load_cases([{"id": f"c{i}", "input": str(i)} for i in range(30)])
    old = ws.run(golden, lambda q: "quality=5", name="stale", trials=2)
    new = ws.run(golden, lambda q: f"quality={2 if q == '7' else 8}", name="shiny", trials=2)
    prompts = []

    def fair(prompt):
        prompts.append(prompt)
        return (
            "A" if quality(shown(prompt, "output_a")) > quality(shown(prompt, "output_b")) else "B"
        )

    result = ws.prefer(choosing(None, model=fair), old, new)
    assert (result.wins, result.losses, result.ties, result.verdict) == (29, 1, 0, "better")
    assert 0.75 < result.win_rate.low < result.win_rate.estimate == pytest.approx(29 / 30)
    assert result.pairs["case_id"][0] == "c7" and "never passed calibration" in repr(result)
    assert len(prompts) == 60 and not any("shiny" in p or "stale" in p for p in prompts)
    assert ws.prefer(choosing(None, model=fair), new, old, resume=True).verdict == "worse"
    assert len(prompts) == 60
    biased = ws.prefer(choosing(lambda a, b: True), old, new)
    assert (biased.ties, biased.verdict) == (30, "within noise")
    assert biased.win_rate.low < 0.5 < biased.win_rate.high


def test_pairs_that_need_no_judge_or_may_not_have_one(ws):
    names = ["same", "broken", "secret", "crash"]
    rows = [{"id": n, "input": n, "fact": "ok", "restricted": n == "secret"} for n in names]
    golden, calls = ws.load_cases(rows), []
    old = ws.run(golden, lambda q: "ok", name="v1", trials=1)
    new = ws.run(golden, {"same": "ok", "broken": "no", "secret": "ok!"}.__getitem__, name="v2")
    result = ws.prefer(choosing(lambda a, b: calls.append(a)), old, new)
    outcomes = dict(zip(result.pairs["case_id"], result.pairs["outcome"], strict=True))
    assert outcomes == {"same": "tie", "broken": "loss", "secret": "restricted", "crash": "error"}
    assert not calls


def test_unreadable_preferences_never_make_a_winner(ws):
    golden = ws.load_cases([{"id": f"c{i}", "input": str(i)} for i in range(30)])
    old, new = (ws.run(golden, lambda q, n=n: n, name=n, trials=1) for n in ("old", "new"))

    def model(prompt):
        return "?" if int(shown(prompt, "input")) > 14 else "AB"[shown(prompt, "output_b") == "new"]

    assert ws.prefer(choosing(None, model=model), old, new).verdict == "incomplete"


def placing(prompt):
    own = quality(shown(prompt))
    bucket = "top" if own > 7 else "middle" if own > 4 else "bottom"
    return {"verdict": bucket if "which label" in prompt else own, "reason": f"It reads as {own}."}


def test_fresh_drafts_are_placed_picked_and_stored(ws):
    judge = scoring(None, model=placing, anchors=ws.load_labels(posts()).anchors()[::-1])
    drafts = {"dull": "quality=2", "best": "quality=9", "near": "quality=8"}
    pick = ws.pick(judge, drafts, name="week-1")
    assert (pick.winner, pick.text) == ("best", "quality=9") and "It reads as 9." in pick.reason
    assert pick.drafts["bucket"].tolist() == ["top", "top", "bottom"]
    stored = nb.Workspace(ws.path)["week-1"]
    assert stored.trials.query("picked")[["case_id", "judge_bucket"]].values.tolist() == [
        ["best", "top"]
    ]
    assert stored.grades.query("check == 'quality'")["score"].tolist() == [2, 9, 8]
    assert "never passed calibration" in repr(pick) and "never passed" in repr(stored)
    assert "level with" in ws.pick(judge, ["quality=9 a", "quality=9 b"]).reason
    assert ws.pick(judge, ["quality=9", "no quality given"]).winner is None
    with pytest.raises(nb.InputError, match="anchors from two or more buckets"):
        ws.pick(scoring(quality), drafts)


def simulated(rng, labelled, rate, sensitivity, specificity, n=300):
    truth = rng.random(n) < rate
    said = np.where(truth, rng.random(n) < sensitivity, rng.random(n) > specificity)
    return pd.DataFrame({"judge": said, "human": np.where(np.arange(n) < labelled, truth, np.nan)})


def test_the_corrected_score_is_the_regression_estimate():
    table = simulated(np.random.default_rng(1), 60, 0.6, 0.98, 0.6)
    by_verdict = table.groupby("judge")["human"].agg(["mean", "size"])
    result = nb.corrected(table, judge="judge", human="human")
    assert result.score.estimate == pytest.approx(
        np.average(*[by_verdict["mean"]], weights=by_verdict["size"])
    )
    assert (
        nb.corrected(table.sample(frac=1, random_state=0), judge="judge", human="human").score
        == result.score
    )


def test_the_corrected_interval_covers_and_beats_the_labels_alone():
    rng = np.random.default_rng(0)
    tables = (simulated(rng, 20, 0.6, 0.98, 0.85) for _ in range(150))
    found = [nb.corrected(table, judge="judge", human="human") for table in tables]
    assert np.mean([own.score.low <= 0.6 <= own.score.high for own in found]) >= 0.92
    widths = [[i.high - i.low for i in (own.score, own.labels_alone)] for own in found]
    corrected, alone = np.mean(widths, axis=0)
    assert corrected < 0.85 * alone


def test_a_run_is_corrected_by_its_labels(ws):
    run = ws.run(cases(ws, 40), lambda q: "yes", name="v1", trials=2, checks=[passing(bool)])
    rows = [{"id": f"c{i}", "trial": 1, "label": i % 4 > 0} for i in range(20)]
    result = nb.corrected(run, judge="good", human=ws.load_labels(rows, items=run))
    assert (result.judge_alone.estimate, result.score.estimate) == (1, pytest.approx(0.75))
    with pytest.raises(nb.InputError, match="Only 2 cases"):
        nb.corrected(run, judge="good", human=ws.load_labels(rows[:2], items=run))
