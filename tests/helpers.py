import subprocess
import sys
import textwrap
import time

import numpy as np
import pandas as pd


def table(scores, column="score", **tags):
    """Trials from a list of each case's scores. None is an error."""
    rows = [
        {
            "case_id": f"c{case}",
            "trial": trial,
            column: score,
            "error": "boom" if score is None else None,
        }
        | {name: values[case] for name, values in tags.items()}
        for case, own in enumerate(scores)
        for trial, score in enumerate(own)
    ]
    return pd.DataFrame(rows)


def draws(rng, quality, trials):
    return table(((rng.random((len(quality), trials)) < np.c_[quality]) * 1.0).tolist())


def cases(ws, n=3, **fields):
    rows = [{"id": f"c{i}", "input": str(i), "expected": "yes", **fields} for i in range(n)]
    return ws.load_cases(rows)


def statuses(change):
    return dict(zip(change.cases["case_id"], change.cases["status"], strict=True))


def python(script, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, text=True, stdout=subprocess.PIPE, **options)


def cli(*arguments, cwd=None):
    command = [sys.executable, "-m", "nbeval", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
