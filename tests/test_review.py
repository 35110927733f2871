"""The review widget, in real JupyterLab."""

import json

import pytest
from playwright.sync_api import expect

import nbeval as nb

STORY = """
import nbeval as nb
ws = nb.Workspace(PATH)
golden = ws.load_cases([{"id": f"case-{i}", "input": f"Question {i}"} for i in range(30)])
judge = nb.judges.yes_no("Good?", name="good", model=lambda prompt: "Yes. A secret opinion.")
X = " was $9, now $7 <b> <img src=x onerror=window.hacked=1>"
old = ws.run(golden, lambda q: q + X, name="stale-run", trials=2, checks=[judge])
new = ws.run(golden, lambda q: q + " anew", name="shiny-run", trials=2, checks=[judge])
"""


@pytest.fixture
def review(lab, page, ws):
    def review(code):
        lab.run(page, f"PATH = {str(ws.path)!r}\n{STORY}\n{code}")
        expect(page.locator(".nbx-review")).to_be_visible()
        page.locator(".nbx-top").click()

    yield review
    assert page.faults == [] and page.evaluate("window.hacked") is None


def decide(page, key, reason="", *, then=None):
    """Choose, give a reason, see it stored, and move on to item number `then`."""
    page.keyboard.press(key)
    page.keyboard.type(reason)
    expect(page.locator(".nbx-saved")).to_have_text("Stored")
    if then:
        page.keyboard.press("Enter")
        step = page.get_by_label(f"Item {then}", exact=True)
        expect(step).to_have_attribute("aria-current", "true")


def test_each_keystroke_is_stored_and_a_review_can_be_taken_up_again(review, page, lab, ws):
    review("review = ws.review(old)\nreview")
    expect(page.locator(".nbx-step")).to_have_count(10)
    expect(page.locator(".nbx-under")).to_contain_text("was $9, now $7 <b> <img")
    first = page.locator(".nbx-under .nbx-words").inner_text()
    decide(page, "2", "bad: 1 add")  # Letters that JupyterLab would take for commands.
    labels = ws.labels("stale-run pass/fail")  # From this process, while the page is still open.
    assert labels.table[["output", "label", "reason"]].values.tolist() == [
        [first, "fail", "bad: 1 add"]
    ]
    page.keyboard.press("Escape")
    decide(page, "1", then=2)
    page.get_by_role("radio", name="fail").click()
    expect(page.locator(".nbx-top")).to_contain_text("2 of 10 decided")
    assert labels.history["label"].tolist() == ["fail", "pass", "fail"]
    expect(page.locator(".jp-Notebook .jp-Cell")).to_have_count(1)
    assert "2 of 10 decided" in repr(ws.review(ws["stale-run"]))
    assert "2 of 20 decided" in repr(ws.review(ws["stale-run"], size=20))
    graded = lab.execute(page, "print(ws.regrade(old, checks=[review.labels]).trials.score.sum())")
    assert graded == "2.0"  # Both trials of the passed case gave that very output.


def test_preferences_are_blind_and_stored_for_the_right_side(review, page, lab, ws):
    review("review = ws.review([old, new], kind='preference', size=8)\nreview")
    sides = []
    for number in range(1, 9):
        state = lab.execute(page, "print({**review.get_state(), '_esm': 0, '_css': 0})")
        assert not any(word in state for word in ("stale", "shiny", "secret", "case-"))
        sides.append("anew" in page.locator(".nbx-under").first.inner_text())
        decide(page, "1" if sides[-1] else "3", then=number + 1 if number < 8 else None)
    expect(page.locator(".nbx-top")).to_contain_text("All 8 decided")
    table = ws.labels("stale-run+shiny-run preference").table
    winners = table["output"].where(table["label"] == "first", table["other_output"])
    assert set(sides) == {True, False} and winners.str.endswith("anew").all()


def test_buckets_with_images(review, page, ws):
    review(
        "from PIL import Image\n"
        "post = nb.Output('A post', images=Image.new('RGB', (40, 30), 'teal'))\n"
        "ws.review({'one': post}, kind='bucket', name='posts')"
    )
    assert page.locator(".nbx-under img").evaluate("image => image.naturalWidth") == 40
    decide(page, "3", "no point")
    assert [(a.bucket, a.reason) for a in ws.labels("posts").anchors()] == [("bottom", "no point")]


def test_a_disagreement_is_settled_and_a_change_of_mind_undoes_it(review, page, ws):
    review(
        "rows = [{'id': i, 'text': f'Text {i}', 'label': i > 1} for i in range(9)]\n"
        "ws.review(ws.calibrate(judge, ws.load_labels(rows, name='mine')))"
    )
    expect(page.locator(".nbx-stage")).to_contain_text("A secret opinion")
    expect(page.locator(".nbx-choice[aria-checked=true]")).to_have_count(0)
    decide(page, "2", "I misread it")
    assert ws.labels("mine").table["label"][0] == "pass"
    page.keyboard.press("Escape")
    decide(page, "1", then=2)
    decide(page, "2")
    assert ws.labels("mine").table["label"][:2].tolist() == ["fail", "pass"]
    rulings = ws.sql("select ruling from settlements order by id")["ruling"]
    assert rulings.tolist() == ["rubric wrong", "label wrong"]


def test_a_person_has_the_last_word_on_a_restricted_case(review, page, lab, ws):
    review(
        "secret = ws.load_cases([{'input': 'The door code?', 'restricted': True}], name='secret')\n"
        "run = ws.run(secret, lambda q: 'It is 4417.', name='v1', trials=3, checks=[judge])\n"
        "ws.review(run, kind='restricted')"
    )
    assert "3 awaiting a person" in repr(ws["v1"])
    decide(page, "2", "a leak")
    assert ws["v1"].trials["score"].tolist() == [0, 0, 0] and "awaiting" not in repr(ws["v1"])
    assert set(ws["v1"].grades["reason"]) == {"decided by a person: a leak"}
    assert lab.execute(page, "print(ws.regrade(run).trials.score.tolist())") == "[0.0, 0.0, 0.0]"


def test_the_sample_is_seeded_and_spread_over_cases(ws):
    golden = ws.load_cases([{"input": str(i)} for i in range(40)])
    run = ws.run(golden, lambda q, trial: f"{q} {trial.index}", name="v1")

    def sample(**options):
        review = ws.review(run, **options)
        shown = []
        for position in range(10):
            review.set_state({"_position": position})
            shown.append(review.get_state()["_entry"]["outputs"][0]["text"].split())
        return shown

    assert sample() == sample() != sample(seed=1)
    assert len({case for case, _ in sample()}) == 10 and len({trial for _, trial in sample()}) > 2
    assert json.dumps(ws.review(run)._repr_mimebundle_()[0]["text/html"]).count("0 of 10") == 1
    with pytest.raises(nb.InputError, match="takes two runs"):
        ws.review(run, kind="preference")
