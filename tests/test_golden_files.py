"""Golden sets in the shapes and files that people have."""

import csv
import gzip
import json
import zipfile

import openpyxl
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import nbeval as nb
from nbeval.formats import files

SHAPES = [
    {
        "id": "a",
        "input": "a",
        "expect": {"must_contain": ["55 euros"], "must_cite": True, "must_refuse": False},
    },
    {"id": "b", "q": "b", "fact": "three keys", "source": "handbook"},
    {
        "id": "c",
        "input": {"text": "c"},
        "assertions": [{"type": "must_not_contain", "values": ["cash"]}],
    },
    {
        "id": "d",
        "input": "d",
        "check": "tool_called",
        "expected_tool": "book",
        "expected_args": {"flat": 3},
    },
    {"id": "e", "input": "e", "check": "contains", "expected": "2460"},
]
GOOD = nb.Output("55 euros, three keys, 2,460 in all [1]", tool_calls=[("book", {"flat": 3})])


@pytest.mark.parametrize("through", ["dicts", "frame", "csv", "flattened csv"])
def test_the_shapes_mix_in_one_set(ws, write, through):
    source = {
        "dicts": lambda: SHAPES,
        "frame": lambda: pd.DataFrame(SHAPES),
        "csv": lambda: write("a.csv", pd.DataFrame(SHAPES).to_csv(index=False)),
        "flattened csv": lambda: write(
            "a.csv",
            pd.json_normalize(
                [*SHAPES[:3], SHAPES[3] | {"expected_args": '{"flat": 3}'}, SHAPES[4]]
            ).to_csv(index=False),
        ),
    }[through]()
    golden = ws.load_cases(source)
    assert ws.run(golden, lambda q: GOOD, name="v", trials=1).trials["score"].tolist() == [1] * 5
    assert ws.run(golden, lambda q: "cash", name="v", trials=1).trials["score"].tolist() == [0] * 5


@pytest.mark.parametrize(
    ("cell", "phrases"),
    [
        ('"2,500 kg"', ["2,500 kg"]),
        ("a | b", ["a", "b"]),
        ('"a\nb"', ["a", "b"]),
        ('"[""a; b""]"', ["a; b"]),
    ],
)
def test_phrases_in_a_cell(ws, write, cell, phrases):
    (case,) = ws.load_cases(write("a.csv", f"Input,Must contain,Must refuse\nq,{cell},FALSE\n"))
    assert case.key == {"checks": [{"type": "must_contain", "values": phrases}]}


def test_template_signs_reach_the_task_unchanged(ws, write):
    text = "Explain {{ x }} and {#"
    for content in ([{"input": text}], [{"vars": {"question": text}}]):
        golden = ws.load_cases(write("a.yaml", yaml.safe_dump(content)))
        assert ws.run(golden, str, name="v", trials=1).trials["output"][0] == text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.yaml",
            "- id: a\n  input: q\n  asertions: []\n",
            "a.yaml, line 3: 'asertions'.*'assertions'",
        ),
        (
            "a.yaml",
            "- input: q\n  expect:\n    must_contian: [x]\n",
            "line 2: .*Did you mean 'must_contain'",
        ),
        (
            "a.yaml",
            "- input: q\n  expect: {must_contain: ['']}\n",
            "line 2: contains: an empty phrase",
        ),
        ("a.yaml", "- input: q\n  must_contain: ''\n", "line 2: contains: an empty phrase"),
        ("a.yaml", "- input: q\n  checks: [{type: length, maks: 3}]\n", "no option 'maks'"),
        ("a.yaml", "- input: q\n  checks: [{length: 3}]\n", "should be true, or a mapping"),
        ("a.yaml", "- input: q\n  check: contains\n", "needs `values`"),
        ("a.csv", "input,expceted\nq,a\n", "line 2: 'expceted'.*'expected'"),
        ("a.csv", "input,must_not_contain\nq,a; b\n", "one phrase or several"),
        ("a.csv", "input,must_refuse\nq,maybe\n", "true or false"),
        ("a.csv", "question,answer,ground_truth\nq,a,b\n", "either of 'answer' and 'ground_truth'"),
        ("a.csv", "instruction,input\nq,a\n", "or give a list of both"),
        (
            "a.yaml",
            "defaults: {must_cite: true}\ncases: [{input: q}]",
            "`defaults` beside the cases",
        ),
        ("a.yaml", "- input: q\n  checks:\n  - contains:\n", "needs `values`"),
        ("a.yaml", "- {input: q, must_not_leak: true}", "what must not leak"),
        ("a.md", "Just notes.", "has no table"),
        ("a.md", "|input|\n|-|\n|a|\n\n|input|x|\n|-|-|\n", "line 5: this table has other columns"),
        ("a.xlsx", "text", "not a workbook"),
    ],
)
def test_a_slip_is_an_error_with_its_place(ws, write, name, content, message):
    with pytest.raises(nb.InputError, match=message):
        ws.load_cases(write(name, content))


def test_cases_that_share_an_input_get_ids_that_survive_reordering(ws):
    rows = [
        {"input": "Hi", "lang": "fr"},
        {"input": "Hi", "lang": "de"},
        {"input": "Hi", "lang": "de"},
    ]
    assert len(golden := ws.load_cases(rows)) == 3
    assert golden.version == ws.load_cases(rows[::-1]).version


def test_an_input_of_several_columns(ws, write):
    (case,) = ws.load_cases(
        write("a.csv", "Lang,Body,owner\nfr,Hi,me\n"), columns={"input": ["lang", "body"]}
    )
    assert (case.input, case.tags) == ({"lang": "fr", "body": "Hi"}, {"owner": "me"})


def test_markdown_tables(ws, write):
    text = (
        "# Cases\n\n| Owner | Team |\n|--|--|\n| a | b |\n\n"
        "| **ID** | Question | Answer |\n|:--|:-:|--:|\n| `007` | a \\| b<br>c | 1 |\n\n## More\n\n"
        "ID | Question | Answer\n--- | --- | ---\nx | **y** and **z** |\n"
    )
    rows = [
        {"id": "007", "input": "a | b\nc", "expected": 1},
        {"id": "x", "input": "**y** and **z**"},
    ]
    assert ws.load_cases(write("a.md", text)).version == ws.load_cases(rows).version


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbooks(ws, tmp_path):
    rows = [
        ["My cases"],
        [],
        [None, "ID", "Question", "Answer", "Must refuse"],
        [None, 7, "Sum?", 0.1 + 0.2, False],
        [],
        [None, "007", "Code?", None, True],
    ]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Ask the team"]], Cases=rows)
    clean = [
        {"id": "7", "input": "Sum?", "expected": "0.3"},
        {"id": "007", "input": "Code?", "must_refuse": True},
    ]
    assert ws.load_cases(path).version == ws.load_cases(clean).version
    workbook(path, Old=rows[:4], New=rows)
    with pytest.raises(nb.InputError, match=r"a\.xlsx#Old"):
        ws.load_cases(path)
    assert len(ws.load_cases(f"{path}#New")) == 2
    book = openpyxl.load_workbook(workbook(path, Cases=[["input", "topic"], ["a", "rent"], ["b"]]))
    book["Cases"].merge_cells("B2:B3")
    book.save(path)
    assert ws.load_cases(path).cases["topic"].tolist() == ["rent", "rent"]
    with pytest.raises(nb.InputError, match="cell B2: its formula"):
        ws.load_cases(workbook(path, Cases=[["input", "expected"], ["q", "=1+1"]]))


def test_an_alias_bomb_is_refused(ws, write):
    lines = ["a0: &a0 [x, x]"] + [f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]" for i in range(1, 60)]
    with pytest.raises(nb.InputError, match=r"line 2\d: with its aliases written out"):
        ws.load_cases(write("a.yaml", "\n".join(lines)))


def test_files_past_the_limits_are_refused(ws, write, tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(files.MAX_BYTES + 1)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = files.MAX_BYTES + 1
    for name in ("huge.csv", "bomb.xlsx"):
        with pytest.raises(nb.InputError, match="more than 512 MB"):
            ws.load_cases(tmp_path / name)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "input"
    book.save(tmp_path / "stray.xlsx")
    with pytest.raises(nb.InputError, match="stray cells"):
        ws.load_cases(tmp_path / "stray.xlsx")
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with pytest.raises(nb.InputError, match="more than 1 MB"):
        ws.load_cases(write("bomb.csv.gz", gzip.compress(b"a" * 2**21)))


TRICKY = st.sampled_from(
    [
        "=1+1",
        "-5",
        "'=x",
        "007",
        "no",
        "null",
        "",
        " a ",
        "a\r\nb",
        "[1]",
        "['a']",
        "a|b;c",
        "<<",
        "1e3",
        "\ufeff",
        "é",
        "x\x85",
    ]
)
TEXT = TRICKY | st.text(max_size=12)
WORDS = TEXT.filter(lambda text: any(map(str.isalnum, text)))
SCALARS = TEXT | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
DATA = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner | st.none(), max_size=3) | st.dictionaries(TEXT, inner, max_size=3)
    ),
    max_leaves=5,
)
TAG_NAMES = TEXT | st.sampled_from(
    ["answer", "Input", "must_cite", "asertions", "source", "tags", "name", "a:json", "text"]
)
CHECKS = st.sampled_from(
    [{"is_json": True}, {"length": {"max": 3}, "negate": True}, {"type": "python", "value": "1"}]
) | st.fixed_dictionaries({"forbids": st.lists(WORDS, min_size=1, max_size=2)})
CASE = st.fixed_dictionaries(
    {"input": DATA.filter(lambda value: str(value).strip())},
    optional={
        "expected": WORDS
        | st.lists(WORDS, min_size=1, max_size=2)
        | st.dictionaries(TEXT, SCALARS, max_size=2),
        "fact": WORDS | st.lists(WORDS, min_size=1, max_size=2),
        "source": WORDS,
        "checks": st.lists(CHECKS, max_size=2),
        "metadata": st.dictionaries(TAG_NAMES, DATA, max_size=3),
    },
)


@pytest.mark.parametrize("ending", ["yaml", "json", "jsonl", "csv"])
@given(rows=st.lists(CASE, min_size=1, max_size=4))
def test_save_then_load_is_lossless(rows, ending, tmp_path):
    ws, path = nb.Workspace(":memory:"), tmp_path / f"cases.{ending}"
    golden = ws.load_cases(rows)
    golden.save(path)
    again = ws.load_cases(path)
    assert json.dumps(
        [[c.id, c.input, c.key, c.tags] for c in again], sort_keys=True
    ) == json.dumps([[c.id, c.input, c.key, c.tags] for c in golden], sort_keys=True)


def test_a_formula_stays_text_in_a_spreadsheet(ws, tmp_path):
    formulas = ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1+1"]
    rows = [
        {"id": f"{f}{i}", "input": f, "expected": f, "metadata": {f: f}, "note": f}
        for i, f in enumerate(formulas)
    ]
    ws.load_cases(rows).save(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert any("=1+1" in cell for cell in cells)
    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []


def test_a_hand_written_file_is_not_replaced_unasked(ws, write):
    path = write("a.yaml", "# Why this case exists.\n- input: q\n")
    with pytest.raises(nb.InputError, match="overwrite=True"):
        ws.load_cases(path).save(path)
    assert "Why" in path.read_text()
    ws.load_cases(path).save(path, overwrite=True)
    ws.load_cases(SHAPES).save(path)
    assert len(ws.load_cases(path)) == 5


@pytest.mark.parametrize(
    "asked",
    [
        {"forbids": "Lima"},
        {"should_refuse": True},
        {"checks": [{"is_json": None}]},
        {"expected_tool": "search", "expected_args": {"a": 1}},
        {"must_equal": False},
        {"must_not_retrieve": "hr.md"},
        {"expect": {"must_contain": "Peru"}, "expected_tools": ["search"]},
    ],
    ids=str,
)
def test_no_way_of_asking_for_a_check_is_taken_for_a_tag(ws, asked):
    golden = ws.load_cases([{"input": "q", "expected": "Lima", **asked}])
    run = ws.run(golden, lambda q: nb.Output("Lima", sources=["hr.md"]), name="v", trials=1)
    assert run.trials["score"].tolist() == [0]


def test_a_row_after_an_empty_one_is_not_taken_for_the_header(ws, write):
    text = "text,ground_truth\nhello,greeting\n\nwhere?,question\nbye,farewell\n"
    assert [case.input for case in ws.load_cases(write("a.csv", text))] == [
        "hello",
        "where?",
        "bye",
    ]


def test_an_answer_among_the_variables_or_messages_never_reaches_the_task(ws, write):
    config = {"prompts": ["{{ q }}"], "tests": [{"vars": {"q": "Capital?", "capital": "Lima"}}]}
    chat = [{"role": "user", "content": "Capital?"}, {"role": "assistant", "content": "Lima"}]
    table = write("a.csv", "q,answer,__expected\nCapital?,Lima,contains: Lima\n")
    for source in (config, [{"messages": chat}], table):
        assert "Lima" not in ws.load_cases(source).cases["input"][0]
