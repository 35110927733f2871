"""`ws.run` against pydantic-evals: 2,000 cases x 5 trials of an instant task."""

import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from timing import faster, side_by_side

import nbeval as nb

CASES, TRIALS = 2000, 5
QUESTIONS = [f"question number {i}, about something" for i in range(CASES)]


def sync_task(question):
    return question.upper()


async def async_task(question):
    return question.upper()


def answer_key(index):
    """One case in five fails, so that both tools also write reasons."""
    return "another answer" if index % 5 == 0 else QUESTIONS[index].upper()


def main():
    # Nothing here configures Logfire, without which pydantic-evals sends nothing anywhere.
    cases = [
        Case(name=f"c{i}", inputs=q, expected_output=answer_key(i)) for i, q in enumerate(QUESTIONS)
    ]
    dataset = Dataset(name="bench", cases=cases, evaluators=[EqualsExpected()])
    met, names = [], count()
    with tempfile.TemporaryDirectory() as folder:
        ws = nb.Workspace(Path(folder, "evals.duckdb"))
        golden = ws.load_cases(
            [
                {"id": f"c{i}", "input": q, "expected": answer_key(i)}
                for i, q in enumerate(QUESTIONS)
            ]
        )

        def ours(task):
            ws.run(golden, task, name=f"run {next(names)}", trials=TRIALS, concurrency=8)

        for task in (sync_task, async_task):
            theirs = partial(
                dataset.evaluate_sync, task, repeat=TRIALS, max_concurrency=8, progress=False
            )
            mine, peer = side_by_side(partial(ours, task), theirs, rounds=9)
            met.append(
                faster(f"run, 10,000 trials, {task.__name__}", mine, "pydantic-evals", peer, 10)
            )
        assert set(ws.runs()["trials"]) == {CASES * TRIALS}
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
