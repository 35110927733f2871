"""Inside real Jupyter kernels."""

from pathlib import Path

import nbformat
import pytest
from helpers import wait_until
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SETUP = """
import asyncio, pathlib, time
import nbeval as nb
ws = nb.Workspace("evals.duckdb")
golden = ws.load_cases([{"id": i, "input": str(i), "expected": "yes"} for i in range(5)])
"""


@pytest.fixture
def kernel(tmp_path):
    started = []

    def start():
        started.append(start_new_kernel(cwd=tmp_path))
        manager, client = started[-1]

        def execute(code):
            messages = []
            reply = client.execute_interactive(code, output_hook=messages.append, timeout=90)
            assert reply["content"]["status"] == "ok", reply["content"].get("traceback")
            return [m["content"]["data"] for m in messages if "data" in m["content"]]

        execute(SETUP)
        return manager, client, execute

    yield start
    for manager, client in started:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_an_async_task_needs_no_await_and_shows_progress_and_a_card(kernel):
    *_, execute = kernel()
    shown = execute("""
def state():
    return asyncio.run, asyncio.get_running_loop(), asyncio.BaseEventLoop.run_until_complete
before = state()
async def task(question):
    await asyncio.sleep(0.4)
    return "yes"
run = ws.run(golden, task, name="v")
assert before == state()
run""")
    assert any("/25" in data.get("text/plain", "") for data in shown[:-1])
    assert "100.0%" in shown[-1]["text/html"]


def test_interrupt_then_resume_in_one_kernel_while_another_uses_the_workspace(kernel, tmp_path):
    (manager, client, execute), (*_, execute_other) = kernel(), kernel()
    cell = """
async def task(question):
    calls.append(question)
    if question == "4" and not pathlib.Path("hung").exists():
        pathlib.Path("hung").touch()
        await asyncio.sleep(600)
    return "yes"
run = ws.run(golden, task, name="v", trials=1, resume=True)"""
    client.execute("calls = []" + cell, stop_on_error=False)
    wait_until((tmp_path / "hung").exists)
    execute_other("assert len(ws.run(golden, str, name='other').trials) == 25")
    manager.interrupt_kernel()
    execute("assert len(ws['v'].trials) == 4")
    execute(cell + "\nassert len(calls) == 6 and len(run.trials) == 5")
    execute_other("assert ws.runs()['trials'].tolist() == [5, 25]")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_the_notebooks_run_and_are_committed_with_their_outputs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)

    def results():
        outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
        return [sum(output.output_type == "execute_result" for output in own) for own in outputs]

    committed = results()
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "datasets").symlink_to(path.parents[1] / "datasets")
    NotebookClient(notebook, timeout=180).execute(cwd=tmp_path / "notebooks")
    assert results() == committed
