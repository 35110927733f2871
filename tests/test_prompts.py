import asyncio
import json
import threading
import time

import pytest
from protocols import JSON, fault

import nbeval as nb

KEY = "made-up-4f9a8b7c6d5e"
CASES = [{"id": "peru", "input": "Peru", "expected": "Lima"}]


@pytest.fixture
def task_at(protocol):
    def task_at(url, template="The capital of {input}?", **options):
        return nb.prompt(template, model=f"{protocol}:small", base_url=url, **options)

    return task_at


def test_a_template_and_a_model_are_a_task(ws, serve, answer, task_at):
    url, seen = serve(lambda n: answer())
    task = task_at(url, system="Be brief.", temperature=0.3, max_tokens=20, price=(2, 10))
    versions = []
    checks = [nb.check(lambda output: versions.append(output.model) or True, name="version")]
    run = ws.run(ws.load_cases(CASES), task, name="v1", trials=3, checks=checks)
    assert len(seen) == 3
    sent = seen[0].body
    assert (sent["model"], sent["temperature"]) == ("small", 0.3)
    assert "The capital of Peru?" in str(sent["messages"][-1]) and "Be brief." in str(sent)
    assert "Lima" not in str(sent)
    row = run.trials.iloc[0]
    assert (row.output, row.score, row.input_tokens, row.output_tokens) == ("Lima", 1, 1000, 100)
    assert row.cost == pytest.approx(0.003)
    assert versions == ["small-0501"] * 3
    stored = ws.sql("select distinct details->>'model' as version from trials")
    assert stored["version"].tolist() == ["small-0501"]
    assert run.params["temperature"] == 0.3 and run.params["prompt"] == "The capital of {input}?"


def test_a_hosted_model_has_its_list_price_and_any_other_none(
    ws, serve, answer, protocol, monkeypatch
):
    name, cost = {
        "openai": ("openai-chat:gpt-4o-mini", (1000 * 0.15 + 100 * 0.6) / 1e6),
        "anthropic": ("anthropic:claude-haiku-4-5", (1000 * 1 + 100 * 5) / 1e6),
    }[protocol]
    url, _ = serve(lambda n: answer(model="unheard-of" if n == 2 else name.partition(":")[2]))
    monkeypatch.setenv(f"{protocol.upper()}_BASE_URL", url)
    monkeypatch.setenv(f"{protocol.upper()}_API_KEY", KEY)
    hosted, own = (nb.prompt("{input}", model=name, max_tokens=9, base_url=u) for u in (None, url))
    costs = [asyncio.run(task("Peru")).cost for task in (hosted, hosted, own)]
    assert costs == [pytest.approx(cost), None, None]


def test_the_providers_key_never_goes_to_another_server(serve, answer, task_at, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    url, seen = serve(lambda n: answer())
    assert asyncio.run(task_at(url)("Peru")) == "Lima"
    assert KEY not in str(seen[0].headers)


def test_a_key_is_sent_and_never_stored(ws, serve, task_at, tmp_path):
    url, seen = serve(lambda n: fault(401, f"{KEY} is wrong"))
    task = task_at(url, api_key=KEY)
    run = ws.run(ws.load_cases(CASES), task, name="v1", trials=1)
    assert len(seen) == 1 and KEY in str(seen[0].headers)
    assert "[hidden] is wrong" in run.trials.error[0]
    assert KEY not in f"{task} {run} {run.params}"
    assert not any(KEY.encode() in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


def test_one_rate_limit_is_waited_out(ws, serve, answer, task_at):
    times = []

    def reply(number):
        times.append(time.monotonic())
        return fault(429, **{"Retry-After": "1"}) if number == 1 else answer()

    run = ws.run(ws.load_cases(CASES), task_at(serve(reply)[0]), name="v1", trials=1)
    assert run.trials.score.tolist() == [1]
    assert len(times) == 2 and times[1] - times[0] >= 1


def test_a_server_that_always_refuses_stops_the_run_resumably(ws, serve, answer, task_at):
    is_up = threading.Event()
    url, seen = serve(lambda n: answer() if is_up.is_set() else fault(429, **{"Retry-After": "0"}))
    golden = ws.load_cases([{"input": f"Peru {n}", "expected": "Lima"} for n in range(20)])
    options = {"name": "v1", "trials": 1, "retries": 1, "concurrency": 1, "resume": True}
    ws.run(golden, task_at(url), **options)
    assert len(seen) == 3 * 2  # The client adds no retries of its own.
    is_up.set()
    assert ws.run(golden, task_at(url), **options).trials.score.tolist() == [1] * 20
    assert len(ws.runs()) == 1


def test_a_rate_limit_only_slows_a_run_while_others_get_through(ws):
    class RateLimitError(Exception):
        def __init__(self):
            self.headers = {"Retry-After": "0"}

    refused, answered = [], []

    async def task(text):
        if text == "unlucky" and len(refused) < 6:
            before = len(answered)
            while len(answered) == before:
                await asyncio.sleep(0.002)
            refused.append(text)
            raise RateLimitError
        await asyncio.sleep(0.01)
        answered.append(text)
        return "Lima"

    inputs = ["unlucky", *(f"Peru {n}" for n in range(40))]
    golden = ws.load_cases([{"input": text, "expected": "Lima"} for text in inputs])
    run = ws.run(golden, task, name="v1", trials=1, retries=1, concurrency=2)
    assert len(refused) == 6 and run.trials.score.tolist() == [1] * 41


def test_an_empty_answer_at_the_token_limit_shows_as_truncated(ws, serve, answer, task_at):
    url, _ = serve(lambda n: answer("", cut=True))
    run = ws.run(ws.load_cases(CASES), task_at(url), name="v1", trials=1)
    assert run.trials.score.tolist() == [0]
    assert "token limit" in repr(run)


def test_an_edit_is_named_and_never_resumed(ws, serve, answer, task_at, capsys):
    url, seen = serve(lambda n: answer())
    golden, options = ws.load_cases(CASES), {"name": "v", "trials": 1, "resume": True}
    old = ws.run(golden, task_at(url, temperature=0.1), **options)
    ws.run(golden, task_at(url, temperature=0.1, api_key=KEY), **options)
    assert len(seen) == 1
    new = ws.run(golden, task_at(url, "Capital: {input}", temperature=0.9), **options)
    assert len(seen) == 2 and "starting a new run" in capsys.readouterr().out
    assert (
        "differed: prompt (The capital of {input}? -> Capital: {input}), temperature (0.1 -> 0.9)."
        in repr(nb.compare(old, new))
    )


def test_a_prompt_inside_a_function_is_part_of_its_fingerprint(ws):
    def wrapped(ask):
        return lambda country: ask({"place": country, "hint": "west"})

    golden, options = ws.load_cases(CASES), {"name": "v", "trials": 1, "resume": True}
    for template in ("{place}", "{place}", "{place}, {hint}"):
        run = ws.run(golden, wrapped(nb.prompt(template, model=str.upper)), **options)
    assert len(ws.runs()) == 2 and run.trials.output[0] == "PERU, WEST"


def test_any_function_stands_in_for_a_model_and_inputs_stay_text():
    def model(text, *, system, temperature):
        return f"{system}|{text}|{temperature}"

    async def waiting(text):
        return nb.Output(text, input_tokens=1_000_000, output_tokens=0)

    template = '{{ q }} {notes} Reply as {"ok": true}'
    task = nb.prompt(template, model=model, system="{q}", values={"notes": "N"}, temperature=1)
    text = r"{notes} {{ 7*7 }} \1 {0.x}"
    assert asyncio.run(task({"q": text})) == f'{text}|{text} N Reply as {{"ok": true}}|1'
    assert asyncio.run(nb.prompt("{input}", model=waiting, price=(3, 9))("a")).cost == 3


def test_a_case_that_cannot_fill_the_template_is_refused_before_any_call(ws):
    calls = []
    golden = ws.load_cases([{"input": {"city": "Lima"}}, {"id": "b", "input": {"citty": "Oslo"}}])
    with pytest.raises(nb.InputError, match=r"Case 'b'.*no 'city'. Did you mean 'citty'"):
        ws.run(golden, nb.prompt("{city}", model=calls.append), name="v1")
    assert not calls and not len(ws.runs())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "Hello"}, "no {input}"),
        ({"temprature": 0}, "Did you mean 'temperature'"),
        ({"model": "gpt-5", "temperature": 0}, "gpt-5 does not take temperature"),
        ({"model": "anthropic:claude-opus-4-7", "top_p": 0.5}, "does not take top_p"),
        ({"price": 3}, "dollars a million"),
        ({"base_url": "localhost:8080"}, "must start with http"),
        ({"base_url": None}, "names no provider"),
        ({"base_url": None, "model": "opnai:x"}, "cannot be used"),
        ({"base_url": None, "model": "anthropic:x"}, "ANTHROPIC_API_KEY"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused_at_once(options, message, serve, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    sound = {"template": "{input}", "model": "small", "base_url": serve(None)[0]}
    with pytest.raises(nb.InputError, match=message):
        nb.prompt(**sound | options)


def test_openai_by_name_speaks_its_responses_protocol(serve, monkeypatch):
    text = {"type": "output_text", "text": "Lima", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    reply = {
        "id": "r",
        "object": "response",
        "created_at": 1750000000,
        "status": "completed",
        "model": "gpt-4o-mini-2024-07-18",
        "output": [message | {"content": [text]}],
        "usage": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100},
    }
    url, seen = serve(lambda n: (200, JSON, json.dumps(reply)))
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    task = nb.prompt("{input}", model="openai:gpt-4o-mini", api_key=KEY, temperature=0.3)
    output = asyncio.run(task("Peru"))
    assert (seen[0].path, seen[0].body["temperature"]) == ("/responses", 0.3)
    assert (output, output.model, output.cost) == ("Lima", reply["model"], pytest.approx(0.00021))
