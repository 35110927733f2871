"""Loading a million trials against DuckDB itself, and regrading against a bare Python loop."""

import re
import sys
import tempfile
import unicodedata
from itertools import count
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from timing import side_by_side, within

import nbeval as nb

WORDS = "the deposit is returned within 21 days of moving out unless repairs are needed to a flat"


def simulated_trials(cases, trials, words, rng):
    vocabulary = pl.Series(WORDS.split())
    size = cases * trials
    picks = [
        vocabulary.gather(rng.integers(0, len(vocabulary), size)).alias(f"w{i}")
        for i in range(words)
    ]
    return pl.DataFrame(
        {
            "case_id": pl.Series([f"case-{i}" for i in range(cases)]).gather(
                np.arange(size) // trials
            ),
            "trial": np.arange(size) % trials,
            "score": (rng.random(size) < 0.8) * 1.0,
            "seconds": rng.random(size),
            "output": pl.DataFrame(picks)
            .select(pl.concat_str(pl.all(), separator=" "))
            .to_series(),
        }
    )


def load(folder, label, trials):
    source, numbers = folder / "trials.parquet", count()
    trials.write_parquet(source)

    def ours():
        nb.Workspace(folder / f"{label}{next(numbers)}.duckdb").load_run(source, name="v")

    def theirs():
        with duckdb.connect(folder / f"{label}{next(numbers)}.duckdb") as connection:
            connection.execute("CREATE TABLE trials AS FROM read_parquet(?)", [str(source)])

    mine, peer = side_by_side(ours, theirs)
    return within(f"load 1,000,000 trials, {label}", mine, "DuckDB", peer, 2)


def regrade(folder, trials):
    ws = nb.Workspace(folder / "regrade.duckdb", frames="polars")
    golden = ws.load_cases([{"id": id_, "input": id_} for id_ in trials["case_id"].unique()])
    run = ws.load_run(trials.drop("score"), name="v", golden=golden)
    checks = [
        nb.checks.contains("21 days"),
        nb.checks.forbids("unless repairs"),
        nb.checks.matches(r"\bdeposit is\b"),
    ]
    outputs = trials["output"].to_list()
    wanted, banned, pattern = (
        re.compile(rf"\b{text}\b") for text in ("21 days", "unless repairs", "deposit is")
    )

    def bare_loop():
        """The same tests, written by hand. It reads and stores nothing, and gives no reasons."""
        found = []
        for output in outputs:
            text = " ".join(unicodedata.normalize("NFKC", output).casefold().split())
            says = "21 days" in text and bool(wanted.search(text))
            slips = "unless repairs" in text and bool(banned.search(text))
            found.append((says, not slips, bool(pattern.search(text))))
        return found

    mine, peer = side_by_side(lambda: ws.regrade(run, checks=checks), bare_loop)
    assert ws["v"].trials["score"].sum() == sum(map(all, bare_loop()))
    return within("regrade 100,000 outputs, 3 text checks", mine, "bare loop", peer, 3)


def main():
    rng = np.random.default_rng(0)
    million = simulated_trials(200_000, 5, 10, rng)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return all(
            [
                load(folder, "scores", million.drop("output")),
                load(folder, "with outputs", million),
                regrade(folder, simulated_trials(20_000, 5, 40, rng)),
            ]
        )


if __name__ == "__main__":
    sys.exit(not main())
