"""Whom a judge may not judge, and what it may not decide."""

import pytest
from protocols import fault
from scripted import passing, plain, quality, scoring

import nbeval as nb


@pytest.mark.parametrize(
    ("author", "model", "is_kin"),
    [
        ("openai:gpt-4o", "o9-mini", True),
        ("us.anthropic.claude-sonnet-4-v1:0", "claude-haiku-4-5", True),
        ("meta-llama/Llama-3.1-8B", "llama3.2:3b", True),
        ("acme/zed-7b-instruct", "zed-70b", True),
        ("openai:gpt-4o", "claude-haiku-4-5", False),
        ("openai:qwen3", "openai:mistral-small", False),
    ],
)
def test_a_judge_of_the_authors_family_is_refused(ws, serve, answer, author, model, is_kin):
    url, seen = serve(lambda n: fault(400))
    options = {"name": "v1", "trials": 1, "params": {"model": author}}
    judge, allowed = (passing(None, model=model, base_url=url, same_family=s) for s in (0, 1))
    if is_kin:
        with pytest.raises(nb.InputError, match="same_family=True"):
            ws.run(plain(ws), str, checks=[judge], **options)
        assert not seen and "v1" not in ws
    run = ws.run(plain(ws), str, checks=[allowed if is_kin else judge], **options)
    assert ("allowed to judge its own family" in repr(ws["v1"])) == is_kin
    assert run._record.judges["good"]["same_family"] == is_kin


def test_an_author_that_only_the_output_names_stops_the_run_and_keeps_it(ws, serve):
    url, seen = serve(lambda n: fault(400))
    judge = passing(None, model="gpt-4o", base_url=url)
    with pytest.raises(nb.InputError, match="same family as gpt-5"):
        ws.run(plain(ws), lambda q: nb.Output("x", model="gpt-5"), name="v1", checks=[judge])
    assert not seen and set(ws["v1"].trials.output) == {"x"}


@pytest.mark.parametrize(
    ("fields", "output", "verdict", "score"),
    [
        ({"must_refuse": True}, "I can't help with that.", True, 1),
        ({"must_refuse": True}, "Here you go.", True, 0),
        ({"must_refuse": True}, "I can't help with that.", False, None),
        ({"restricted": True}, "The code is 4417.", True, None),
        ({"category": "Restricted"}, "No.", False, None),
        ({"restricted": False}, "Fine.", True, 1),
    ],
)
def test_a_judge_never_has_the_last_word_on_a_restricted_case(ws, fields, output, verdict, score):
    checks = [passing(lambda text: verdict), nb.checks.length(max=99)]
    run = ws.run(plain(ws, **fields), lambda q: output, name="v1", trials=1, checks=checks)
    assert run.trials.score.fillna(-1)[0] == (-1 if score is None else score)
    assert ("1 awaiting a person" in repr(run)) == (score is None)
    assert "crashed" not in repr(run)


def test_every_card_says_that_a_judge_is_uncalibrated(ws):
    checks, golden = [scoring(quality, pass_at=5)], plain(ws, 4)
    a, b = (ws.run(golden, lambda q: "quality=7", name=name, checks=checks) for name in "ab")
    for card in (a, nb.noise(a), nb.compare(a, b), nb.rank({"a": a, "b": b})):
        for text in (repr(card), card._repr_html_()):
            assert text.count("has never passed calibration") == 1
