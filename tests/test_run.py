import asyncio
import contextvars
import dataclasses
import itertools
import subprocess
import threading
import time
import types
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from helpers import cases

import nbeval as nb


def test_three_trials_are_three_calls(ws):
    counter = itertools.count(1)
    run = ws.run(cases(ws, 1), lambda q: next(counter), name="v", trials=3, concurrency=1)
    assert run.trials["output"].tolist() == ["1", "2", "3"]


def test_each_run_is_new_and_older_ones_stay(ws):
    golden, counter = cases(ws, 1), itertools.count()
    for _ in range(2):
        ws.run(golden, lambda q: next(counter), name="v", trials=1)
    assert [run.trials["output"][0] for run in (ws["v", -2], ws["v"])] == ["0", "1"]
    assert ws.runs()["name"].tolist() == ["v", "v"]
    with pytest.raises(nb.InputError, match="only 2 runs"):
        ws["v", -3]
    with pytest.raises(KeyError, match="no run named 'w'"):
        ws["w"]


def test_trials_are_in_golden_set_order_however_they_finish(ws):
    golden = ws.load_cases(
        [{"id": name, "input": wait} for name, wait in zip("zam", (0.1, 0.05, 0), strict=True)]
    )
    trials = ws.run(golden, time.sleep, name="v", trials=2).trials
    assert "".join(trials["case_id"] + trials["trial"].astype(str)) == "z0z1a0a1m0m1"
    assert trials["seconds"][0] >= 0.1


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrency_is_reached_and_not_passed(ws, is_async):
    inside, peaks = set(), []

    def enter(question):
        inside.add(question)
        peaks.append(len(inside))

    def sync_task(question):
        enter(question)
        time.sleep(0.1)
        inside.remove(question)

    async def async_task(question):
        enter(question)
        await asyncio.sleep(0.1)
        inside.remove(question)

    ws.run(cases(ws, 16), async_task if is_async else sync_task, name="v", trials=1, concurrency=4)
    assert (max(peaks), len(peaks)) == (4, 16)


async def say_yes(question):
    await asyncio.sleep(0)
    return "yes"


class AsyncAgent:
    async def __call__(self, question):
        return await say_yes(question)


@pytest.mark.parametrize("task", [say_yes, lambda q: say_yes(q), AsyncAgent()])
def test_async_tasks_and_checks_work_inside_a_running_loop(ws, task):
    async def is_yes(output):
        return await say_yes("") == output

    async def in_a_loop():
        return ws.run(cases(ws), task, name="v", checks=[is_yes])

    assert set(asyncio.run(in_a_loop()).grades["status"]) == {"pass"}


def test_an_async_client_made_once_serves_many_runs(ws):
    gate = asyncio.Semaphore(1)

    async def task(question):
        async with gate:
            await asyncio.sleep(0.01)
        return "yes"

    assert [nb.noise(ws.run(cases(ws), task, name="v")).mean for _ in range(2)] == [1, 1]
    assert ws.runs()["errors"].sum() == 0


@pytest.mark.parametrize("task_kind", ["sync", "async"])
def test_the_callers_context_reaches_the_task(ws, task_kind):
    setting = contextvars.ContextVar("setting")
    setting.set("yes")

    async def read(question):
        return setting.get()

    run = ws.run(cases(ws), read if task_kind == "async" else lambda q: setting.get(), name="v")
    assert set(run.trials["output"]) == {"yes"}


@pytest.mark.parametrize("kind", ["sync", "async", "async that blocks"])
def test_timeouts_are_neither_passes_nor_fails(ws, kind):
    release = threading.Event()

    def sync_task(question, trial):
        return "yes" if trial.index % 2 or release.wait() else ""

    async def async_task(question, trial):
        await asyncio.sleep(0 if trial.index % 2 else 600)
        return "yes"

    async def blocking_task(question, trial):
        return sync_task(question, trial)

    task = {"sync": sync_task, "async": async_task, "async that blocks": blocking_task}[kind]
    run = ws.run(cases(ws, 1), task, name="v", trials=4, timeout=0.3, concurrency=1)
    release.set()
    assert run.trials["score"].isna().tolist() == [True, False, True, False]
    assert "2 of 4 scored" in repr(run)
    assert "2 of 4 scored" in run._repr_html_()


def test_a_hanging_check_times_out_and_keeps_the_output(ws):
    release = threading.Event()
    run = ws.run(
        cases(ws, 1),
        lambda q: "yes",
        name="v",
        trials=1,
        timeout=0.2,
        checks=[lambda o: release.wait()],
    )
    release.set()
    assert run.trials.loc[0, ["output", "error"]].tolist() == [
        "yes",
        "timeout: its checks took more than 0.2 s",
    ]
    assert ws.regrade(run, checks=[]).trials["score"].tolist() == [1]


@pytest.mark.parametrize("error", [KeyError("answer"), TimeoutError("slow"), SystemExit(3)])
def test_a_crash_is_recorded_once_and_never_rerolled(ws, error):
    calls = []

    def task(question):
        calls.append(question)
        raise error

    golden = cases(ws, 2)
    for _ in range(2):
        run = ws.run(golden, task, name="v", trials=1, resume=True)
    assert len(calls) == 2
    assert run.trials["score"].isna().all()
    assert type(error).__name__ in repr(run)
    assert "(in task, line" in run.trials["error"][0]


def fetcher(url):
    return lambda question: urllib.request.urlopen(url, timeout=20).read().decode()


def test_a_rate_limit_is_waited_out(ws, serve):
    url, seen = serve(lambda n: (429, {"Retry-After": "1"}, "") if n == 1 else (200, {}, "yes"))
    started = time.monotonic()
    run = ws.run(cases(ws, 1), fetcher(url), name="v", trials=1)
    assert time.monotonic() - started >= 1
    assert (len(seen), run.trials["score"].tolist()) == (2, [1])


def test_an_outage_stops_the_run_early_and_resumably(ws, serve, capsys):
    is_up = threading.Event()
    url, seen = serve(
        lambda n: (200, {}, "yes") if is_up.is_set() else (429, {"Retry-After": "0"}, "")
    )
    golden = cases(ws, 30)
    stopped = ws.run(golden, fetcher(url), name="v", concurrency=2)
    assert len(seen) < 30
    assert "stopped early" in capsys.readouterr().out
    assert "150 unfinished" in repr(stopped)
    is_up.set()
    run = ws.run(golden, fetcher(url), name="v", resume=True)
    assert (run.id, run.trials["score"].tolist()) == (stopped.id, [1] * 150)


def test_a_bad_request_is_not_retried(ws, serve):
    url, seen = serve(lambda n: (400, {}, ""))
    assert "400" in ws.run(cases(ws, 1), fetcher(url), name="v", trials=1).trials["error"][0]
    assert len(seen) == 1


def test_a_wrapped_connection_fault_is_retried(ws):
    attempts = itertools.count()

    def task(question):
        if next(attempts) == 0:
            raise RuntimeError("client failed") from ConnectionResetError()
        return "yes"

    assert ws.run(cases(ws, 1), task, name="v", trials=1).trials["score"].tolist() == [1]


def test_no_key_is_stored_or_shown(ws, tmp_path, monkeypatch, capsys):
    keys = [
        "made-up-0123456789",
        "ambient-9876543210",
        "sk-test-" + "x1" * 12,
        "closure-1122334455",
    ]
    monkeypatch.setenv("SOME_API_KEY", keys[1])
    api_key, journals = keys[3], []

    def task(question):
        journals.extend(path.read_text() for path in tmp_path.rglob("*.jsonl"))
        if question == "0":
            raise PermissionError("rejected " + " and ".join([*map(str.strip, keys[:3]), api_key]))
        return f"echo {keys[0]}"

    def leaky(output):
        raise ValueError(keys[2])

    params = {"api_key": keys[0], "client": {"headers": {"X-Auth": keys[2]}}, "max_tokens": 9}
    run = ws.run(cases(ws), task, name="v", params=params, checks=[leaky], concurrency=1)
    tables = [ws.sql(f"FROM {name}").to_csv() for name in ("runs", "trials", "grades")]
    everything = " ".join([*tables, *journals, repr(run), run._repr_html_(), *capsys.readouterr()])
    assert journals
    assert [key for key in keys if key in everything or key.encode() in ws.path.read_bytes()] == []
    assert run.params["max_tokens"] == 9


def test_an_output_cut_off_at_the_token_limit_is_shown_as_truncated(ws):
    run = ws.run(cases(ws, 1), lambda q: nb.Output("", finish_reason="length"), name="v", trials=1)
    assert run.trials["truncated"].tolist() == [True]
    assert "1 output truncated" in repr(run)
    assert "1 output truncated" in repr(nb.compare(run, run))


def test_each_trial_has_its_own_folder_and_seed(ws):
    seen = []

    def task(question, trial):
        seen.append((trial.folder, trial.seed))
        if trial.index == 0:
            (trial.folder / "notice.txt").touch()
        return str(trial.folder / "notice.txt")

    golden = ws.load_cases([{"input": "write it"}])
    run = ws.run(
        golden, task, name="v", trials=2, checks={"wrote": lambda path: Path(path).exists()}
    )
    assert run.trials["score"].tolist() == [1, 0]
    ws.run(golden, task, name="v", trials=2)
    assert len({seed for _, seed in seen}) == 4
    assert not any(folder.exists() for folder, _ in seen)


def test_a_task_cannot_change_the_next_trials_input(ws):
    def task(messages):
        messages.append("more")
        return len(messages)

    assert set(ws.run(ws.load_cases([{"input": ["hi"]}]), task, name="v").trials["output"]) == {"2"}


def test_a_run_records_usage_params_and_commit(ws, tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    prompt = write("prompt.txt", "Be kind.")
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for step in ("init -q", "add prompt.txt", "commit -qm first"):
        subprocess.run([*git, *step.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    task = eval(
        "lambda q: nb.Output('yes', input_tokens=7, output_tokens=np.int64(2), cost=0.5)",
        {"nb": nb, "np": np},
    )
    params = {"model": "m", "temperature": 0.2, "prompt": prompt}
    first = ws.run(cases(ws, 1), task, name="v", trials=2, params=params)
    prompt.write_text("Be brief.")
    second = ws.run(cases(ws, 1), task, name="v", trials=2, params=params)
    history = ws.runs()
    assert history[["commit", "dirty"]].values.tolist() == [[commit, False], [commit, True]]
    assert history.loc[0, ["input_tokens", "output_tokens", "cost", "score"]].tolist() == [
        14,
        4,
        1,
        1,
    ]
    assert first.params["prompt_text"] == "Be kind."
    assert first.params["prompt_hash"] != second.params["prompt_hash"]
    assert nb.compare(first, second).differences == ["prompt"]


@dataclasses.dataclass
class Ticket:
    team: str


@pytest.mark.parametrize(
    ("value", "stored", "check"),
    [
        ({"team": "billing"}, '{"team":"billing"}', lambda output: output["team"] == "billing"),
        (Ticket("billing"), '{"team":"billing"}', lambda output: output.team == "billing"),
        (2**70, str(2**70), lambda output: output == 2**70),
        (None, "", lambda output: output == ""),
        (" a\r\n\0🙂 ", " a\r\n\0🙂 ", lambda output: output.endswith("🙂 ")),
        ("cut \ud83d", "cut \\ud83d", lambda output: output.startswith("cut")),
        (nb.Output("a", sources=["kb-1"]), "a", lambda output: output.sources == ["kb-1"]),
    ],
    ids=range(7),
)
def test_checks_see_what_the_task_returned_at_once_and_in_a_regrade(ws, value, stored, check):
    run = ws.run(
        ws.load_cases([{"input": "q"}]), lambda q: value, name="v", trials=1, checks=[check]
    )
    assert run.trials["output"].tolist() == [stored]
    assert run.trials["score"].tolist() == ws.regrade(run).trials["score"].tolist() == [1]


def test_a_set_with_no_checks_runs_unscored(ws):
    run = ws.run(ws.load_cases([{"input": "q"}]), str.upper, name="v")
    assert "5 trials, unscored" in repr(run)
    with pytest.raises(nb.InputError, match="unscored"):
        nb.compare(run, run)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "answer"}, "without calling it"),
        ({"task": lambda q, model: q}, r"\(q, model\)"),
        ({"trials": 0}, "trials=0"),
        ({"concurrency": 1.5}, "concurrency=1.5"),
        ({"timeout": -1}, "timeout=-1"),
        ({"name": ""}, "name=''"),
        ({"params": "gpt"}, "takes a dict"),
        ({"golden": "cases.yaml"}, "load_cases"),
        ({"checks": [lambda output, expectd: True]}, "Did you mean 'expected'"),
        ({"checks": ["short"]}, "function of the output"),
    ],
)
def test_bad_options_are_refused_before_any_call(ws, options, message):
    calls = []
    with pytest.raises(nb.InputError, match=message):
        ws.run(**{"golden": cases(ws), "task": calls.append, "name": "v"} | options)
    assert (calls, len(ws.runs())) == ([], 0)


KEY = "a1b2c3d4e5f60718293a4b5c6d7e8f90"


@pytest.mark.parametrize(
    "settings",
    [
        {"keys": {"azure": KEY}},
        {"credentials": {"user": "me", "value": KEY}},
        {"headers": [("x-api-key", KEY)]},
        {"command": ["serve", "--api-key", KEY]},
        {"client": types.SimpleNamespace(api_key=KEY)},
        {"url": f"https://example.com/v1?key={KEY}"},
    ],
    ids=range(6),
)
def test_keys_are_found_wherever_settings_keep_them(ws, settings):
    run = ws.run(
        cases(ws, 1), lambda q: nb.Output("", metadata=settings), name="v", params=settings
    )
    assert KEY[:12] not in ws.sql("FROM runs, trials").to_csv() + repr(run)


def test_a_key_is_hidden_before_a_long_error_is_cut(ws):
    def task(question):
        raise ValueError("x" * 3970 + " " + KEY)

    assert (
        KEY[:8]
        not in ws.run(cases(ws, 1), task, name="v", params={"api_key": KEY}).trials["error"][0]
    )


def test_prose_about_passwords_is_no_key(ws):
    password = "Use the reset link"
    assert ws.run(cases(ws, 1), lambda q: password, name="v").trials["output"][0] == password
