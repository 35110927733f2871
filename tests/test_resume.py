import functools
import random
import signal
import string
import sys
import threading
import time
import types

import pytest
from helpers import cases, python, wait_until

import nbeval as nb


def test_a_finished_run_is_reused_though_its_task_keeps_count(ws, capsys):
    calls, state = ["from an earlier run"], {"calls": 0, "prompt": "Be kind."}

    def task(question):
        calls.append(question)
        state["calls"] += 1
        return "yes"

    golden = cases(ws)
    first = ws.run(golden, task, name="v", resume=True)
    ws.run(golden, task, name="other")
    assert ws.run(golden, task, name="v", resume=True).id == first.id
    assert state["calls"] == 30
    assert "reusing run 1" in capsys.readouterr().out
    state["prompt"] = "Be brief."
    assert ws.run(golden, task, name="v", resume=True).id != first.id
    assert "changed: state['prompt']." in capsys.readouterr().out


# Each cell defines `task`, from something that holds {text}; the label is what the message names.
CELLS = {
    "PROMPT": "PROMPT = '{text}'\ndef task(q): return PROMPT",
    "code": "def task(q): return '{text}'",
    "code of helper": "def helper(): return '{text}'\ndef task(q): return helper()",
    "DEEP": "DEEP = ['{text}']\ndef helper(): return [x for x in DEEP][0]\n"
    "def task(q): return helper()",
    "held": "def make(held): return lambda q: held\ntask = make('{text}')",
    "default": "def task(q, default='{text}'): return default",
    "given": "task = functools.partial(lambda q, given: given, given='{text}')",
    "self.prompt": "class A:\n  def go(self, q): return self.prompt\n"
    "a = A(); a.prompt = '{text}'; task = a.go",
    "A.PROMPT": "class A:\n  PROMPT = '{text}'\n"
    "  def __call__(self, q): return self.PROMPT\ntask = A()",
    "CACHED": "CACHED = '{text}'\n@functools.cache\ndef get(): return CACHED\n"
    "def task(q): return get()",
    "T.template": "T = string.Template('{text}')\ndef task(q): return T.substitute()",
    "prompts.SYSTEM": "prompts.SYSTEM = '{text}'\ndef task(q): return prompts.SYSTEM",
    "path": "path.write_text('{text}')\ndef task(q): return path.read_text()",
    "file p.txt": "path.write_text('{text}')\ndef task(q):\n"
    "  with open('p.txt') as f: return f.read()",
    "$PROMPT": "import os\nsetenv('PROMPT', '{text}')\ndef task(q): return os.environ['PROMPT']",
    "frame": "import pandas\nframe = pandas.DataFrame(['{text}'])\ndef task(q): return frame[0][0]",
    "SECRETARY": "SECRETARY = {'password': 'Say {text}'}\n"
    "def task(q): return list(SECRETARY.values())[0][4:]",
    "code of root": "import jinja2\nT = jinja2.Template('{text}')\ndef task(q): return T.render()",
    "class Schema": "class Schema: '{text}'\ndef task(q): return Schema.__doc__",
    "prompt": "def task(q): return task.prompt\ntask.prompt = '{text}'",
    "code of D.get": "class D(dict):\n  def get(self): return '{text}'\n"
    "d = D()\ndef task(q): return d.get()",
    "$MODE": "import os\nsetenv('MODE', '{text}')\ndef env(name): return os.getenv(name)\n"
    "def task(q): return env('MODE')",
    "file q.txt": "path.with_stem('q').write_text('{text}')\nNAMES = ['q.txt']\ndef task(q):\n"
    "  with open('calls.txt', 'a') as log, open(NAMES[0]) as f: log.write(q); return f.read()",
    "task": "task = '{text}'.format",
}


@pytest.mark.parametrize("label", CELLS)
def test_an_edit_to_anything_the_task_reads_starts_a_new_run(
    ws, label, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    golden = cases(ws, 1)
    notebook = {"__name__": "__main__", "functools": functools, "string": string}
    notebook |= {
        "prompts": types.ModuleType("prompts"),
        "path": tmp_path / "p.txt",
        "setenv": monkeypatch.setenv,
    }

    def run_cell(text, blank_lines=0):
        exec("\n" * blank_lines + CELLS[label].replace("{text}", text), notebook)
        return ws.run(golden, notebook["task"], name="v", trials=1, resume=True)

    assert run_cell("old").id == run_cell("old", blank_lines=3).id
    assert run_cell("new").trials["output"].tolist() == ["new"]
    assert label in capsys.readouterr().out.partition("changed: ")[2]


def test_a_module_imported_inside_the_task_counts(ws, write, monkeypatch):
    monkeypatch.syspath_prepend(write("late_prompts.py", "TEXT = 'old'").parent)

    def task(question):
        from late_prompts import TEXT

        return TEXT

    ws.run(cases(ws, 1), task, name="v", trials=1)
    write("late_prompts.py", "TEXT = 'newer'")
    del sys.modules["late_prompts"]
    assert (
        ws.run(cases(ws, 1), task, name="v", trials=1, resume=True).trials["output"][0] == "newer"
    )
    del sys.modules["late_prompts"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"params": {"model": "b"}}, "params['model'] (a -> b)"),
        ({"trials": 9}, "trials (5 -> 9)"),
        ({"n": 4}, "the cases"),
    ],
)
def test_other_params_cases_or_trial_counts_start_a_new_run(ws, edit, reason, capsys):
    def run(n=3, **options):
        return ws.run(
            cases(ws, n), str, name="v", resume=True, **{"params": {"model": "a"}} | options
        )

    assert run().id != run(**edit).id
    assert reason in capsys.readouterr().out


def test_a_rotated_key_is_no_change(ws):
    runs = [ws.run(cases(ws), str, name="v", params={"api_key": key}, resume=True) for key in "ab"]
    assert runs[0].id == runs[1].id


def test_new_checks_or_tags_keep_the_outputs_but_never_serve_old_grades(ws):
    calls = []

    def task(question):
        calls.append(question)
        return "yes"

    ws.run(cases(ws, owner="a"), task, name="v")
    retagged = ws.run(cases(ws, owner="b"), task, name="v", resume=True)
    assert set(nb.compare(retagged, retagged).cases["owner"]) == {"b"}
    assert set(retagged.trials["score"]) == {1}
    stricter = ws.run(cases(ws, owner="b"), task, name="v", checks=[str.isupper], resume=True)
    assert (set(stricter.trials["score"]), len(calls)) == ({0}, 15)


def test_interrupt_keeps_what_finished_and_resume_makes_one_new_call(ws):
    calls, release = [], threading.Event()

    def task(question):
        calls.append(question)
        if question == "4" and not release.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            release.wait()
        return "yes"

    golden = cases(ws, 5)
    with pytest.raises(KeyboardInterrupt):
        ws.run(golden, task, name="v", trials=1, concurrency=1)
    assert len(ws["v"].trials) == 4
    assert ws.runs()["unfinished"].tolist() == [1]
    assert "resume=True" in repr(ws["v"])
    release.set()
    assert len(ws.run(golden, task, name="v", trials=1, resume=True).trials) == 5
    assert calls == ["0", "1", "2", "3", "4", "4"]


def test_an_unfinished_run_cannot_win_even_when_errors_count_as_failures(ws):
    def stops(question):
        if int(question) >= 10:
            raise KeyboardInterrupt
        return "yes"

    golden = cases(ws, 30)
    old = ws.run(golden, lambda q: "yes" * (int(q) >= 10), name="old", trials=1)
    with pytest.raises(KeyboardInterrupt):
        ws.run(golden, stops, name="new", trials=1, concurrency=1)
    assert {nb.compare(old, ws["new"], errors=e).verdict for e in ("missing", "fail")} == {
        "incomplete"
    }


def test_an_output_whose_grading_was_cut_short_is_not_paid_for_again(ws):
    calls, is_fixed = [], threading.Event()

    def task(question):
        calls.append(question)
        return nb.Output("yes", sources=["kb"])

    def judge(output):
        if not is_fixed.is_set():
            raise KeyboardInterrupt
        return output.sources == ["kb"]

    golden = cases(ws, 1)
    with pytest.raises(KeyboardInterrupt):
        ws.run(golden, task, name="v", trials=1, checks=[judge])
    assert ws["v"].trials["output"].tolist() == ["yes"]
    is_fixed.set()
    run = ws.run(golden, task, name="v", trials=1, checks=[judge], resume=True)
    assert (calls, run.trials["score"].tolist(), len(run.grades)) == (["0"], [1], 2)


KILLED = """
    import os, sys, time
    import nbeval as nb
    from nbeval.runner import engine

    engine._STORE_EVERY = 0.05  # So that kills also land while the database is being written.
    log = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def task(question, trial):
        os.write(log, f"{question}/{trial.index}\\n".encode())
        time.sleep(0.01)
        return f"{question}/{trial.index}/{os.getpid()}"

    ws = nb.Workspace(sys.argv[1])
    golden = ws.load_cases([{"id": i, "input": str(i), "fact": str(i)} for i in range(600)])
    ws.run(golden, task, name="v", trials=4, concurrency=4, resume=True)
"""


def test_kill_9_at_twenty_random_moments_loses_no_finished_trial(tmp_path):

    path, log, rng = tmp_path / "evals.duckdb", tmp_path / "calls", random.Random(0)
    log.touch()
    kept = set()
    for kill in range(21):
        before = len(log.read_text().split())
        with python(KILLED, path, log) as process:
            if kill < 20:
                wait_until(lambda: len(log.read_text().split()) > before)  # noqa: B023
                time.sleep(rng.uniform(0, 0.2))
                process.kill()
            assert process.wait() == (-signal.SIGKILL if kill < 20 else 0)
        called = log.read_text().split()
        assert not {output.rpartition("/")[0] for output in kept} & set(called[before:])
        if kill % 2 == 0:  # Otherwise it is the resuming process that recovers the journal.
            now = set(nb.Workspace(path)["v"].trials["output"])
            assert kept <= now
            assert len(set(called)) - len(now) <= 4  # Only calls in flight are missing.
            kept = now
    ws = nb.Workspace(path)
    assert ws.runs()[["trials", "score"]].values.tolist() == [[2400, 1]]
    assert len(ws["v"].grades) == len(kept) == 2400
    assert len(called) <= 2400 + 20 * 4


def test_an_agents_log_is_no_change_but_a_prompt_that_it_fills_in_is(ws):
    class Agent:
        def __init__(self):
            self.log, self.prompt = ["started"], None

        def __call__(self, question):
            self.log.append(question)
            self.prompt = self.prompt or "old"
            return self.prompt

    agent, golden = Agent(), cases(ws, 1)
    first = ws.run(golden, agent, name="v")
    agent("by hand")
    assert ws.run(golden, agent, name="v", resume=True).id == first.id
    agent.prompt = "new"
    assert set(ws.run(golden, agent, name="v", resume=True).trials["output"]) == {"new"}


def test_a_regrade_in_between_does_not_make_the_first_cell_pay_again(ws):
    first = ws.run(cases(ws), str, name="v")
    ws.regrade(first, golden=cases(ws, fact="x"))
    assert ws.run(cases(ws), str, name="v", resume=True).id == first.id


def test_a_run_that_stopped_before_its_first_trial_resumes(ws):
    calls = []

    def task(question):
        calls.append(question)
        if len(calls) == 1:
            raise KeyboardInterrupt
        return "yes"

    with pytest.raises(KeyboardInterrupt):
        ws.run(cases(ws), task, name="v", trials=2, concurrency=1)
    assert len(ws["v"].trials) == 0
    first = ws["v"].id
    run = ws.run(cases(ws), task, name="v", trials=2, resume=True)
    assert (run.id, len(run.trials)) == (first, 6)
