import threading
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import cases, python
from hypothesis import given
from hypothesis import strategies as st

import nbeval as nb
from nbeval.store import database, schema


@pytest.fixture
def used(ws):
    ws.run(cases(ws), lambda q: "yes", name="v")
    return ws


def edit(path, statement):
    with duckdb.connect(path) as connection:
        connection.execute(statement)


def test_a_workspace_reopens_whole_and_in_the_frames_asked_for(used):
    again = nb.Workspace(used.path, frames="polars")
    tables = (
        again["v"].trials,
        again["v"].grades,
        again.runs(),
        again.sql("FROM cases"),
        cases(again).cases,
    )
    assert [(type(table), len(table)) for table in tables] == [
        (pl.DataFrame, n) for n in (15, 15, 1, 3, 3)
    ]


def test_paths_with_quotes_and_new_folders(tmp_path):
    ws = nb.Workspace(tmp_path / "it's new" / "my evals.db")
    assert len(ws.run(cases(ws), str, name="'; DROP TABLE runs; --").trials) == 15


def test_memory_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ws = nb.Workspace(":memory:")
    ws.run(cases(ws), str, name="v")
    assert ("v" in ws, "v" in nb.Workspace(":memory:"), list(tmp_path.iterdir())) == (
        True,
        False,
        [],
    )


def scrambled(data):
    return data[:12288] + bytes(
        byte ^ 0x55 if i % 5000 == 0 else byte for i, byte in enumerate(data[12288:])
    )


DAMAGE = {
    "newer": (lambda path: edit(path, "UPDATE nbeval_format SET version = 99"), "Upgrade nbeval"),
    "foreign": (lambda path: edit(path, "DROP TABLE nbeval_format"), "did not make"),
    "a table gone": (lambda path: edit(path, "DROP TABLE trials"), "damaged"),
    "text": (lambda path: path.write_text("id,input\n" * 5000), "damaged"),
    "empty": (lambda path: path.write_bytes(b""), "damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:100_000]), "damaged"),
    "scrambled": (lambda path: path.write_bytes(scrambled(path.read_bytes())), "damaged"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_newer_or_damaged_file_is_refused_untouched(used, kind):
    damage, message = DAMAGE[kind]
    damage(used.path)
    before = used.path.read_bytes()
    with pytest.raises(nb.InputError, match=message):
        nb.Workspace(used.path)
    assert used.path.read_bytes() == before


def test_an_older_file_is_migrated_whole_or_not_at_all(used, monkeypatch):
    step = "ALTER TABLE runs ADD COLUMN note TEXT DEFAULT 'migrated';"
    today = list(schema.MIGRATIONS)
    monkeypatch.setattr(schema, "MIGRATIONS", [*today, step + "SELECT error('cut short');"])
    with pytest.raises(duckdb.Error, match="cut short"):
        nb.Workspace(used.path)
    assert "note" not in used.sql("FROM runs")
    monkeypatch.setattr(schema, "MIGRATIONS", [*today, step])
    ws = nb.Workspace(used.path)
    assert (ws.sql("SELECT note FROM runs")["note"][0], len(ws["v"].trials)) == ("migrated", 15)
    monkeypatch.setattr(schema, "MIGRATIONS", today)
    with pytest.raises(nb.InputError, match="Upgrade nbeval"):
        cases(used, 9)


@pytest.mark.parametrize("in_memory", [False, True])
def test_sql_cannot_change_the_store_or_reach_other_files(tmp_path, in_memory):
    ws = nb.Workspace(":memory:" if in_memory else tmp_path / "evals.duckdb")
    ws.run(cases(ws), str, name="v")
    (tmp_path / "private.txt").write_text("private")
    for query in [
        "DELETE FROM trials",
        "UPDATE trials SET score = 1",
        "DROP TABLE runs",
        "SELECT 1; COMMIT; DELETE FROM trials",
        "EXPLAIN ANALYZE DELETE FROM trials",
        "WITH gone AS (DELETE FROM trials RETURNING *) SELECT * FROM gone",
        "CREATE TEMP TABLE trials AS SELECT 1",
        "CREATE TABLE more AS PIVOT trials ON trial USING max(score)",
        "FROM query('DELETE FROM trials')",
        f"COPY trials TO '{tmp_path / 'evals.duckdb'}'",
        f"FROM read_text('{tmp_path / 'private.txt'}')",
        "SET enable_external_access = true",
        "SELECT nonsense FROM trials",
        "",
    ]:
        with pytest.raises(nb.InputError):
            ws.sql(query)
    assert ws.sql("SELECT count(*) AS n, sum(score) AS passed FROM trials").values.tolist() == [
        [15, 0]
    ]
    assert ws.runs()["trials"].tolist() == [15]


def test_sql_can_pivot_and_give_intervals(used):
    query = "PIVOT (SELECT case_id, trial, score FROM trials) ON trial USING max(score)"
    assert used.sql(query).shape == (3, 6)
    assert used.sql("SELECT INTERVAL 90 SECOND AS age")["age"][0].total_seconds() == 90


def test_a_file_held_by_another_client_is_explained(used):
    script = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with python(script, used.path, stdin=-1) as holder:
        holder.stdout.readline()
        with pytest.raises(nb.InputError, match="held open by another"):
            used.runs()
        holder.communicate("\n")
    assert len(used.runs()) == 1


WRITER = """
    import sys
    import nbeval as nb

    ws = nb.Workspace(sys.argv[1])
    for number in range(6):
        golden = ws.load_cases([{"id": i, "input": str(i), "expected": str(i)} for i in range(40)])
        run = ws.run(golden, str, name="shared", params={"by": sys.argv[2]})
        assert len(run.trials) == 200 and len(ws.runs()) > number
"""


def test_four_processes_create_and_write_one_workspace_at_once(tmp_path):
    writers = [python(WRITER, tmp_path / "evals.duckdb", n) for n in range(4)]
    assert [(writer.communicate(), writer.returncode)[1] for writer in writers] == [0] * 4
    ws = nb.Workspace(tmp_path / "evals.duckdb")
    history = ws.runs()
    assert history["run_id"].tolist() == list(range(1, 25))
    assert (set(history["trials"]), set(history["score"])) == ({200}, {1})
    assert history["params"].value_counts().tolist() == [6] * 4
    assert len(ws.sql("FROM golden_sets")) == 1


def test_a_run_in_progress_blocks_no_reader_and_cannot_be_resumed_twice(ws):
    started, release, golden = threading.Event(), threading.Event(), cases(ws)

    def task(question):
        started.set()
        return release.wait()

    thread = threading.Thread(target=lambda: ws.run(golden, task, name="v"))
    thread.start()
    started.wait()
    other = nb.Workspace(ws.path)
    assert other.runs()["unfinished"].tolist() == [15]
    with pytest.raises(nb.InputError, match="still running"):
        other.run(golden, task, name="v", resume=True)
    release.set()
    thread.join()
    assert len(other["v"].trials) == 15


def test_a_journal_stored_twice_or_torn_doubles_nothing(ws):
    journals = {}

    def task(question):
        journals.update((path, path.read_bytes()) for path in ws.path.parent.rglob("*.jsonl"))
        return "yes"

    before = ws.run(cases(ws), task, name="v", checks=[bool], concurrency=1).trials
    ((path, content),) = journals.items()
    path.write_bytes(content[:-30])
    assert ws["v"].trials.equals(before)
    assert (len(ws["v"].grades), path.exists()) == (30, False)


@given(st.lists(st.lists(st.sampled_from("ynte"), min_size=4, max_size=4), min_size=2, max_size=8))
def test_stored_runs_compare_as_their_plain_tables_do(letters):
    def task(question, trial, shift=0):
        letter = letters[int(question)][(trial.index + shift * int(question)) % (4 - shift)]
        return {"y": "yes", "n": "no", "t": nb.Output("yes", finish_reason="length")}[letter]

    ws = nb.Workspace(":memory:")
    golden = cases(ws, len(letters))
    old, new = (ws.run(golden, partial(task, shift=n), name=f"v{n}", trials=70) for n in (0, 1))
    tallied, plain = nb.compare(old, new), nb.compare(old.trials, new.trials)
    assert (
        tallied.verdict == plain.verdict
        and tallied.to_dict()["errors"] == plain.to_dict()["errors"]
    )
    for end in ("estimate", "low", "high"):
        ours, theirs = (getattr(own.rerun, end) for own in (tallied, plain))
        assert ours == pytest.approx(theirs, nan_ok=True)
    pd.testing.assert_frame_equal(tallied.cases[plain.cases.columns], plain.cases)


def test_damage_in_a_larger_file_is_found_before_the_first_write(used, monkeypatch):
    monkeypatch.setattr(database, "_VERIFIED_ON_OPENING", 0)
    edit(used.path, "INSERT INTO items SELECT 'x', 'a needle in the file'")
    data = used.path.read_bytes()
    used.path.write_bytes(damaged := data.replace(b"a needle", b"A NEEDLE"))
    assert damaged != data
    ws = nb.Workspace(used.path)
    with pytest.raises(nb.InputError, match="damaged"):
        cases(ws, 9)
    assert used.path.read_bytes() == damaged


@pytest.mark.parametrize("seed", range(8))
def test_stored_runs_compare_just_as_their_tables_do(seed):
    """With a golden set or none, in any order, and with cases that only one of them has."""
    rng, ws = np.random.default_rng(seed), nb.Workspace(":memory:", frames="polars")
    ids = [f"c{i}" for i in rng.permutation(30)]

    def made(name):
        own = ids if seed % 2 else rng.permutation(ids)[:25].tolist()
        if seed < 4:
            golden = ws.load_cases([{"id": i, "input": i, "expected": "y"} for i in own])
            return ws.run(golden, lambda q, trial: "yn"[trial.seed % 3 == 0], name=name, trials=4)
        rows = rng.permutation(own * 4)
        return ws.load_run({"case_id": rows, "score": rng.random(rows.size)}, name=name)

    runs = [made("old"), made("new")]
    stored = nb.compare(*runs)
    plain = nb.compare(*(run.trials["case_id", "score"] for run in runs))
    assert stored.cases.select(plain.cases.columns).equals(plain.cases)
    assert (stored.left_out, stored.delta) == (plain.left_out, pytest.approx(plain.delta))
