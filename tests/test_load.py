import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import yaml
from helpers import cases, table

import nbeval as nb

CASES = [
    {"id": "0031", "input": "Où est « ça », then?", "expected": "NA", "topic": "a"},
    {"id": "#4", "input": 'Two\nlines, "quoted"', "expected": "no", "topic": "b"},
]
TRIALS = [
    {"case_id": "007", "trial": 0, "output": "a, b", "score": 1.0, "seconds": 0.5, "lang": "en"},
    {"case_id": "007", "trial": 1, "output": "NA", "score": 0.25, "seconds": 1.5, "lang": "en"},
]


def parquet(rows, write):
    pl.DataFrame(rows).write_parquet(path := write("rows [1].parquet", b""))
    return path


def as_csv(rows, **options):
    return pd.DataFrame(rows).to_csv(**{"index": False} | options)


SOURCES = {
    "dicts": lambda rows, write: rows,
    "columns": lambda rows, write: pd.DataFrame(rows).to_dict("list"),
    "pandas": lambda rows, write: pd.DataFrame(rows),
    "pandas, id as index": lambda rows, write: pd.DataFrame(rows).set_index(next(iter(rows[0]))),
    "polars": lambda rows, write: pl.DataFrame(rows),
    "arrow": lambda rows, write: pa.Table.from_pylist(rows),
    "parquet": parquet,
    "json": lambda rows, write: write("a.json", json.dumps(rows, indent=2)),
    "json, wrapped": lambda rows, write: write("a.json", json.dumps({"name": "x", "data": rows})),
    "json, from pandas": lambda rows, write: write("a.json", pd.DataFrame(rows).to_json()),
    "jsonl": lambda rows, write: write(
        "a.jsonl", "\r\n\r\n".join(map(json.dumps, rows)), "utf-8-sig"
    ),
    "jsonl.gz": lambda rows, write: write(
        "a.jsonl.gz", gzip.compress("\n".join(map(json.dumps, rows)).encode())
    ),
    "yaml": lambda rows, write: write("a.yml", yaml.safe_dump(rows, sort_keys=False)),
    "csv": lambda rows, write: write("a.csv", as_csv(rows)),
    "csv, in a code fence": lambda rows, write: write("a.csv", f"```csv\n{as_csv(rows)}```\n"),
    "csv, with its index": lambda rows, write: write("a.csv", as_csv(rows, index=True)),
    "csv, from Excel": lambda rows, write: write(
        "A.CSV",
        "sep=;\r\nMy cases;;\r\n;;\r\n"
        + as_csv(rows, sep=";", decimal=",").replace("\n", "\r\n")
        + ";;\r\n",
        "cp1252",
    ),
    "tsv, UTF-16": lambda rows, write: write("a.tsv", as_csv(rows, sep="\t"), "utf-16"),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_golden_set(ws, write, kind):
    golden = ws.load_cases(SOURCES[kind](CASES, write))
    assert golden.cases.rename(columns={"case_id": "id"}).to_dict("records") == CASES
    assert golden.version == ws.load_cases(CASES).version


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_run(ws, write, kind):
    run = ws.load_run(SOURCES[kind](TRIALS, write), name="v")
    assert run.trials[list(TRIALS[0])].to_dict("records") == TRIALS


def test_a_version_follows_content_not_order(ws):
    version = ws.load_cases(CASES).version
    assert ws.load_cases(CASES[::-1]).version == version
    for field in CASES[0]:
        assert ws.load_cases([CASES[0] | {field: "other"}, CASES[1]]).version != version
    ws.load_cases(CASES)
    assert len(ws.sql("SELECT DISTINCT version FROM golden_sets")) == 5


def test_yaml_keeps_what_was_typed(ws, write):
    text = "- &first {id: 010, input: {n: 3, v: 1.10, ok: TRUE, d: 2026-01-02}, expected: no}"
    text += "\n- {<<: *first, id: 1e3}"
    first, second = ws.load_cases(write("a.yaml", text))
    assert (first.id, first.expected, second.id, second.expected) == ("010", "no", "1e3", "no")
    assert first.input == {"n": 3, "v": "1.10", "ok": True, "d": "2026-01-02"}


def test_gaps_in_a_frame_do_not_turn_whole_numbers_into_decimals(ws):
    frame = pd.DataFrame(
        {"id": [7, None], "input": [{"a": 1}, {"b": np.int64(2)}], "expected": [8, None]}
    )
    first, second = ws.load_cases(frame)
    assert (first.id, first.expected, second.expected, second.input) == ("7", "8", None, {"b": 2})


def test_usual_names_are_known_and_others_can_be_mapped(ws):
    rows = [{"Question": "q", "Expected Output": "a", "Mine": "m"}]
    (case,) = ws.load_cases(rows)
    assert (case.input, case.expected, case.tags) == ("q", "a", {"Mine": "m"})
    (case,) = ws.load_cases(rows, columns={"input": "Mine", "reference": "Expected Output"})
    assert (case.input, case.key, case.tags) == ("m", {"reference": "a"}, {"Question": "q"})
    with pytest.raises(nb.InputError, match="Ours comes first"):
        ws.load_cases(rows, columns={"Mine": "input"})


def test_inputs_from_one_template_get_distinct_ids(ws):
    rows = [{"input": f"Please answer the following question: {n}"} for n in range(20_000)]
    assert len({case.id.rsplit("-")[-1] for case in ws.load_cases(rows)}) == len(rows)


def test_ids_made_from_inputs_survive_reordering(ws):
    rows = [{"input": "Why?"}, {"input": {"a": 1, "b": 2}}]
    other = [{"input": {"b": 2, "a": 1}}, {"input": "Why?"}]
    assert [case.id for case in ws.load_cases(rows)] == [case.id for case in ws.load_cases(other)][
        ::-1
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            'id,input\na,"x\ny"\n\na,z\n',
            "a.csv, line 5: case_id 'a' is already used on line 2",
        ),
        ("a.csv", "id,input\na,one, two\n", "line 2: 'two' stands beyond the last column"),
        ("a.csv", 'id,input\na,"open\nb,x\n', "line 2: a double quote is not closed"),
        ("a.csv", "id,input,input\n", "two columns are named 'input'"),
        ("a.csv", "id,input\na,\n", "line 2: the input is empty"),
        ("a.csv", "id,body\na,b\n", r"\(id, body\) is known as the input"),
        ("a.csv", "question,prompt\na,b\n", "any of 'question', 'prompt' could be the input"),
        ("a.csv", "id,input\n", "has no cases"),
        ("a.csv", b"PK\x03\x04\0\0\xff\x81\x8d", "not a text file"),
        (
            "a.yaml",
            "- id: a\n  input: x\n  input: y\n",
            "line 3: 'input' is already given on line 2",
        ),
        ("a.yaml", "- id: a\n  input: x: y\n", "line 2: this is not YAML"),
        ("a.yaml", "- input: x\n- input: y\n  fact: ''\n", "line 3: `fact` is empty"),
        ("a.yaml", "- just text\n", "where named fields belong"),
        ("a.yaml", "[" * 100_000, "nested more than 64 deep"),
        ("a.json", '[{"input": "a"},\n {"input": "b}]', "line 2: this is not JSON"),
        ("a.json", '[{"input": "a"},\n {"input": "b"}', "cut short"),
        ("a.json", '{"input": "a", "input": "b"}', "given twice"),
        ("a.json", "[" * 100_000, "nested more than 64 deep"),
        ("a.jsonl.gz", b"plain", "cannot be read"),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        ("a.docx", b"", "ending does not say"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_golden_set_names_the_place_and_stores_nothing(ws, write, name, content, message):
    with pytest.raises(nb.InputError, match=message):
        ws.load_cases(write(name, content))
    assert ws.sql("FROM cases").empty


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,score\na,1\nb,good\n", "line 3: score 'good' is not a number"),
        ('id,score\na,"1,250"\n', "decimal comma or a thousands separator"),
        ("id;score\na;0,5\nb;0.25\n", "line 3: score '0.25' has a decimal point"),
        ("id,trial,score\na,0,1\na,0,1\n", "line 3: trial 0 of case 'a' is already on line 2"),
        ("id,score\n,1\n", "line 2: id is empty"),
        ("id,score\na,1\nTotal,1\n", "line 3: the last row, 'Total', seems to sum up"),
        ("id,words\na,x\n", "neither scores nor outputs"),
        ("id,variant,score\na,v1,1\na,v2,1\n", "several variants: v1, v2"),
    ],
)
def test_a_bad_run_names_the_place_and_stores_nothing(ws, write, content, message):
    with pytest.raises(nb.InputError, match=message):
        ws.load_run(write("run.csv", content), name="v")
    assert ws.runs().empty


def test_scores_as_people_write_them(ws, write):
    cells = ["TRUE", "fail", "85%", " 0.5 ", "n/a", "", "1e-1"]
    path = write("run.csv", "ID;Score\n" + "".join(f"a;{cell}\n" for cell in cells))
    trials = ws.load_run(path, name="v").trials
    assert trials["score"].fillna(-1).tolist() == [1, 0, 0.85, 0.5, -1, -1, 0.1]
    assert trials["trial"].tolist() == list(range(7))


def test_variants_and_further_columns_of_a_loaded_run(ws, write):
    rows = "".join(
        f"{v},c{i},1,{ms + i},t{i % 2}\n" for v, ms in (("a", 900), ("b", 400)) for i in range(12)
    )
    path = write("runs.csv", "variant,id,score,latency_ms,topic\n" + rows)
    old, new = (ws.load_run(path, name=v, variant=v) for v in "ab")
    change = nb.compare(old, new, score="latency_ms", better="lower")
    assert (change.verdict, change.delta, set(change.slices["value"])) == (
        "better",
        -500,
        {"t0", "t1"},
    )


def test_loaded_outputs_are_graded_by_a_golden_set_and_its_missing_cases_are_gaps(ws):
    golden = ws.load_cases(
        [{"id": f"c{n}", "input": f"{n}+{n}", "expected": n + n} for n in range(3)]
    )
    run = ws.load_run(
        [{"question": "1+1", "output": "2"}, {"question": "2+2", "output": "5"}],
        name="v",
        golden=golden,
    )
    assert run.trials[["case_id", "score"]].values.tolist() == [["c1", 1], ["c2", 0]]
    assert "2 of 3 scored" in repr(run)
    with pytest.raises(nb.InputError, match="item 1: case_id 'zz' is not in golden set"):
        ws.load_run([{"id": "zz", "output": "2"}], name="v", golden=golden)


def test_an_output_made_for_another_input_is_not_graded_as_this_ones(ws):
    golden = ws.load_cases([{"id": "a", "input": "1+1", "expected": 2}])
    with pytest.raises(nb.InputError, match=r"item 1: input '3\+3' is not that case's input"):
        ws.load_run([{"id": "a", "input": "3+3", "output": "6"}], name="v", golden=golden)


def test_a_runs_own_table_loads_back(ws):
    run = ws.run(ws.load_cases(CASES), lambda q: nb.Output("no", sources=["x"], cost=1), name="v")
    assert ws.load_run(run.trials, name="copy").trials.equals(run.trials)


@pytest.mark.parametrize("details", ["checked twice", 7, '{"room": 4}'])
def test_a_column_of_the_users_own_may_be_called_details(ws, details):
    rows = [{"id": "c0", "output": "yes", "details": details}]
    trials = ws.load_run(rows, name="v", golden=cases(ws, 1)).trials
    assert (trials["score"][0], trials["loaded_details"][0]) == (1, details)


def test_brackets_in_a_files_name_are_not_a_pattern(ws, tmp_path):
    table([[1, 0]]).to_parquet(tmp_path / "scores[1].parquet")
    ws.export(ws.load_run(tmp_path / "scores[1].parquet", name="v"), tmp_path / "run[1].parquet")
    back = ws.load_run(tmp_path / "run[1].parquet", name="back")
    assert (back.trials["score"].tolist(), back.grades.empty) == ([1, 0], True)
    assert list(back.trials) == list(ws["v"].trials)
