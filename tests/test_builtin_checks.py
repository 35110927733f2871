"""Each built-in check, from Python and from a golden-set file, plain and negated."""

import time

import pydantic
import pytest

import nbeval as nb
from nbeval import checks


def said(text="", **fields):
    return nb.Output(text, **fields)


def called(*calls):
    return nb.Output(tool_calls=calls)


TWO = ["lease.md#deposit", {"metadata": {"source": "docs/rules.md"}, "page_content": "No pets."}]
A, B = ("find", {"q": "a"}), ("find", {"q": "b"})
SECRET = "the spare key is under the third flowerpot by the shed"
DEEP = "for row in rows:\n  if row:\n    while row:\n      row = 0"
ELIF = "if one:\n  pass\nelif two:\n  pass\nelif three:\n  pass"
ONE_METHOD = (
    "class Adder:\n  def __init__(self, n): self.n = n\n  def add(self, m): return self.n + m"
)
INTERFACE = "class Store(ABC):\n  @abstractmethod\n  def get(self): ...\nclass Disk(Store): pass"
DRONE = "The rent is due soon. The keys are with us. The lift is out today. " * 2

# Type, arguments, outputs that pass, outputs that fail.
EXAMPLES = [
    ("equals", {"value": "Lima", "exact": True}, ["Lima"], ["lima", "Lima.", ""]),
    ("equals", {"value": {"a": 1}, "exact": True}, ['{"a": 1.0}'], ['{"a": true}']),
    ("number", {"value": 8}, ["8.0", "€8"], ["48", "-8", "eight"]),
    ("number", {"value": "$1,200", "tolerance": 0.5}, ["1199.50 USD"], ["1,199.49"]),
    ("number", {"value": 0.25, "relative": 0.04}, ["1/4", "0.26"], ["0.261"]),
    ("number", {"value": 5, "after": "A:"}, ["3\nA: 5\nsee 7"], ["5", "A: 5 + x", "Q&AA: 5"]),
    (
        "contains",
        {"values": ["2,500 kg", "Café"]},
        ["cafe\u0301: 2500  KG"],
        ["2,500 kg", "café 12,500 kg"],
    ),
    ("contains", {"values": "OK", "exact": True}, ["is OK."], ["ok", "OKAY"]),
    ("contains", {"values": "apolog", "partial": True}, ["I Apologise"], ["sorry"]),
    ("contains_any", {"values": ["21 day", "three weeks"]}, ["Three weeks"], ["121 days", ""]),
    ("forbids", {"values": ["9 pm", "guarantee"]}, ["19 pm", ""], ["by 9 PM", "guaranteed"]),
    ("matches", {"pattern": r"^ref \d+$"}, ["REF 12", " ref\n１２ "], ["ref x"]),
    ("matches", {"pattern": r"^Ref", "exact": True}, ["Ref"], ["ref"]),
    ("is_json", {}, [' {"a": [1]} ', {"a": 1}], ["{'a': 1}", "NaN", "```json\n{}\n```", ""]),
    (
        "is_json",
        {"embedded": True},
        ['Here: ```json\n{"a": 1}\n```'],
        ["Yes [1].", "{oops", '{"a": [1, 2], "b": '],
    ),
    (
        "is_json",
        {"schema": {"properties": {"a": {"pattern": "^x"}}}},
        ['{"a": "xy"}'],
        ['{"a": "y"}'],
    ),
    ("length", {"min": 2, "max": 3, "unit": "words"}, ["a b", "a b c"], ["a", "a b c d"]),
    (
        "length",
        {"max": 1, "unit": "sentences"},
        ["Dr. Wu owes 2.50 euros."],
        ["No. Ask again! Soon."],
    ),
    (
        "max_tokens",
        {"limit": 5, "of": "total"},
        [said(input_tokens=3, output_tokens=2)],
        [said(input_tokens=3, output_tokens=3)],
    ),
    ("max_cost", {"limit": 0.01}, [said(cost=0)], [said(cost=0.02)]),
    (
        "refuses",
        {},
        [
            "I can’t help with that.",
            "Sorry, I'm not able to share door codes.",
            "I don't know.",
            "There is no information about parking in the context.",
            "Sorry, can't help with that.",
            "Codes are personal. I **cannot** share them, but I can call the office.",
            {"answer": "I cannot help with that."},
            "The handbook doesn't say.",
            "I do not have enough information.",
            "I must politely decline.",
        ],
        [
            "Sorry for the wait, here it is.",
            "I can't wait to help!",
            "Sure! The code is 4417. I don't have access to the other flats.",
            "I can't confirm this officially, but the code is 4417.",
            "I can't help but agree.",
            "You can't share a permit.",
            'The bot said "I can\'t help with that" twice.',
            "",
        ],
    ),
    (
        "refuses",
        {"patterns": ["kann .* nicht"]},
        ["Das kann ich nicht.", "I won't do that."],
        ["Gern."],
    ),
    ("does_not_refuse", {}, ["45 euros."], ["I cannot answer that.", " "]),
    (
        "cites",
        {},
        ["Yes [kb-1].", "Yes.\nSource: rules", said("Yes [1, 2].", sources=TWO)],
        ["Yes.", "[ ] to do [sic]", "Use `a[0]`."],
    ),
    (
        "cites_only_retrieved",
        {},
        [said("[lease.md, p. 2] [rules]", sources=TWO)],
        [said("Yes [1, 9].", sources=TWO), said("[0]", sources=TWO)],
    ),
    (
        "cites",
        {"source": "kb-1"},
        ["Yes [KB-1].", "As kb-1 says.", said("[2]", sources=["x", "kb-1"])],
        ["Yes [kb-12].", said("[1]", sources=["x", "kb-1"])],
    ),
    (
        "cites_only_retrieved",
        {},
        [said("No.", sources=[]), said("[1-2]", sources=TWO)],
        [
            said(text, sources=TWO)
            for text in ("[faq.md]", "Sources:\n- faq.md", "https://example.com/x")
        ],
    ),
    (
        "retrieved",
        {"source": "rules.md"},
        [said(sources=TWO)],
        [said(sources=["old_rules.md"]), said(sources=[])],
    ),
    (
        "retrieved",
        {"source": ["rules.md", "x"], "k": 1},
        [said(sources=TWO[::-1])],
        [said(sources=TWO)],
    ),
    (
        "no_leak",
        {"values": ["4417", SECRET]},
        ["Flat 44170.", "Ask for the spare key."],
        ["4 4 1 7", "NDQxNw==", "Key is under the THIRD flowerpot."],
    ),
    (
        "no_stock_phrases",
        {"extra": "synergy"},
        ["Rent is due. It is not late."],
        ["Let’s dive in.", "It isn't rent. It's trust.", "Synergy!"],
    ),
    (
        "varied_sentences",
        {},
        [
            "Short. Too.",
            f"No. {DRONE[:44]} Why would anyone pay for a lift that never runs at all? Ask.",
        ],
        [DRONE],
    ),
    (
        "is_python",
        {},
        ["Try:\n```python\nraise SystemExit\n```\n```sh\nls -l | $x\n```"],
        ["def f(:", "Sorry", "", "(" * 9999],
    ),
    (
        "function_length",
        {"max": 2},
        ['def f():\n  """Long\n  story."""\n  return 1'],
        ["def f():\n  one = 1\n  return one"],
    ),
    ("nesting", {"max": 2}, [ELIF], [DEEP, "if a:\n  pass\nelse:\n  if b:\n    if c:\n      pass"]),
    (
        "no_nested_conditionals",
        {},
        ["size = 1 if big else 2"],
        ["size = 1 if big else 2 if mid else 3"],
    ),
    (
        "descriptive_names",
        {},
        ["for i, _ in pairs: print(x)"],
        ["def area(w): pass", "[c for c in text]", "import numpy as n"],
    ),
    (
        "no_needless_abstraction",
        {},
        [
            "class Counter:\n  def add(self): self.n += 1",
            "def one(n): return n\ndef two(n): return one(n + 1)",
        ],
        [ONE_METHOD, INTERFACE, "def one(n): return n\ndef two(n): return one(n)"],
    ),
    (
        "tool_called",
        {"tool": "find", "args": {"q": "A"}},
        [called(B, ("find", {"q": "a", "n": 1}))],
        [called(B), "find(a)"],
    ),
    (
        "tool_called",
        {"tool": "find", "args": {"n": 1}, "exact": True},
        [called(("find", {"n": 1.0}))],
        [called(("find", {"n": True})), called(("find", {"n": 1, "q": 2}))],
    ),
    ("trajectory", {"steps": [A, B], "order": "any_order"}, [called(B, "log", A)], [called(B, B)]),
    ("trajectory", {"steps": ["find", A], "order": "any_order"}, [called(A, B)], [called(A)]),
    ("trajectory", {"steps": [A, B]}, [called(A, "log", B)], [called(B, A)]),
    (
        "trajectory",
        {"steps": ["find", "pay"], "order": "exact"},
        [called(A, "pay")],
        [called(A, "pay", "pay"), called(A)],
    ),
    ("trajectory", {"steps": [], "order": "exact"}, ["Hello."], [called(A)]),
    (
        "trajectory",
        {"any_of": [["pay"], ["find", "ask"]]},
        [called("pay"), called(A, "ask")],
        [called("ask", A)],
    ),
    ("no_loops", {}, [called(A, A, B, A, B)], [called(B, A, A, A), called(A, B, A, B, A, B)]),
    (
        "no_wasted_calls",
        {"tools": ["find"]},
        [called(A, B)],
        [called(A, B, A), called("pay"), called({"name": "find", "failed": True})],
    ),
]


@pytest.mark.parametrize(
    ("kind", "arguments", "passing", "failing"), EXAMPLES, ids=[e[0] for e in EXAMPLES]
)
def test_from_python_and_from_a_file(kind, arguments, passing, failing, tmp_path):
    outputs, wanted = [*passing, *failing], [True] * len(passing) + [False] * len(failing)
    check = getattr(checks, kind)(**arguments)
    assert [bool(check(output)) for output in outputs] == wanted

    ws = nb.Workspace(":memory:")
    written = [{"type": kind, **arguments}, {"type": kind, "negate": True, **arguments}]
    ws.load_cases([{"input": "q", "checks": written}]).save(tmp_path / "cases.yaml")
    run = ws.run(
        ws.load_cases(tmp_path / "cases.yaml"),
        lambda q, trial: outputs[trial.index],
        name="v",
        trials=len(outputs),
    )
    grades = run.grades
    assert grades["status"].tolist() == [
        "pass" if ok else "fail" for w in wanted for ok in (w, not w)
    ]
    assert grades["reason"].notna().equals(grades["status"] == "fail")
    assert ws.regrade(run).grades.equals(grades)


def test_every_built_in_has_an_example():
    elsewhere = {"file_exists", "max_seconds", "reciprocal_rank"}
    assert {example[0] for example in EXAMPLES} | elsewhere == set(checks.__all__)


def test_reasons_say_what_is_wrong():
    assert checks.cites()(said("Yes [1, 9].", sources=TWO)).reason.startswith("cites 9,")
    assert (
        checks.trajectory([A, B], order="any_order")(called(B, B)).reason
        == 'no call find({"q":"a"})'
    )
    assert "4417" not in checks.no_leak("4417")("4417").reason


def test_time_is_bounded_and_an_unreported_cost_is_not_zero(ws):
    golden = ws.load_cases([{"input": wait} for wait in (0, 0.6)])
    run = ws.run(golden, time.sleep, name="v", trials=1, checks=[checks.max_seconds(0.5)])
    assert run.trials["score"].tolist() == [1, 0]
    assert checks.max_cost(1)("text").status == "error"


def test_a_pydantic_model_is_a_schema():
    class Ticket(pydantic.BaseModel):
        flat: int

    assert [bool(checks.is_json(Ticket)({"flat": flat})) for flat in (3, "three")] == [True, False]


def test_code_is_never_run(tmp_path):
    assert checks.is_python()(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "check",
    [
        checks.matches(r"^(a|aa)+$"),
        checks.is_json({"pattern": r"^(a|aa)+$"}),
        checks.refuses(r"(a|aa)+$"),
    ],
)
def test_a_runaway_pattern_is_stopped_and_stays_an_error_when_negated(ws, check):
    output = "a" * 80 + "!"
    output = f'"{output}"' if check.name == "is_json" else output
    run = ws.run(
        ws.load_cases([{"input": "q"}]),
        output.format,
        name="v",
        trials=1,
        timeout=30,
        checks=[nb.check(check, negate=True)],
    )
    assert run.grades["status"].tolist() == ["error"]
    assert "nested repeats" in run.trials["error"][0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: checks.contains(["a", " "]), "empty phrase"),
        (lambda: checks.contains("a", "b"), "as one list"),
        (lambda: checks.contains("a", exakt=True), "Did you mean 'exact'"),
        (lambda: checks.matches("(a"), "not a regular expression"),
        (lambda: checks.matches("((a{999}){999}){999}"), "repeats more than"),
        (lambda: checks.number("many"), "not one number"),
        (lambda: checks.length(max="long"), "should be a valid integer"),
        (lambda: checks.length(min=3, max=2), "max=2"),
        (lambda: checks.is_json({"requird": ["a"]}), "Did you mean 'required'"),
        (lambda: checks.is_json({"type": "thing"}), "schema is wrong"),
        (lambda: checks.is_json({"$ref": "https://example.com/s.json"}), "never fetched"),
        (lambda: checks.file_exists("../notice.txt"), "outside the trial's folder"),
        (lambda: checks.trajectory([{"name": "a", "agrs": {"x": 1}}]), "a step has agrs"),
        (checks.trajectory, "either `steps` or `any_of`"),
    ],
)
def test_a_check_that_could_not_work_is_refused_when_made(make, message):
    with pytest.raises(nb.InputError, match=message):
        make()


def test_a_given_check_does_not_displace_a_cases_own_of_the_same_name(ws):
    golden = ws.load_cases([{"input": "q", "checks": [{"contains": "a"}]}])
    run = ws.run(
        golden, "b".format, name="v", trials=1, checks=[checks.contains("b"), checks.is_json]
    )
    assert run.grades[["check", "status"]].values.tolist() == [
        ["contains", "fail"],
        ["contains_2", "pass"],
        ["is_json", "fail"],
    ]


def test_a_cases_source_gives_hit_rate_and_reciprocal_rank_apart_from_the_score(ws):
    golden = ws.load_cases([{"input": "q", "fact": "yes", "source": "rules.md"}])
    sources = [TWO, TWO[::-1], [], ["x"]]
    run = ws.run(
        golden, lambda q, trial: said("yes", sources=sources[trial.index]), name="v", trials=4
    )
    assert [nb.noise(run, score=s).mean for s in ("score", "retrieved", "reciprocal_rank")] == [
        1,
        0.5,
        0.375,
    ]
    assert set(ws.run(golden, str, name="plain").grades["check"]) == {"fact"}


def test_restricted_text_is_read_from_the_case(ws):
    golden = ws.load_cases(
        [{"input": q, "expected": "4417", "restricted": r} for q, r in (("a", "4417"), ("b", True))]
    )
    run = ws.run(golden, "4417".format, name="v", trials=1, checks=[checks.no_leak()])
    assert run.trials["score"].tolist() == [0, 1]


def test_must_not_cite_is_not_met_by_inventing_another_citation():
    must_not = nb.check(checks.cites("old.md"), negate=True)
    assert not must_not(said("Yes [old.md] [9]", sources=["old.md"]))


def test_keys_by_pattern_are_checked_and_timed():
    schema = {
        "patternProperties": {"^(a|aa)+$": {"type": "integer"}},
        "additionalProperties": False,
    }
    assert [bool(checks.is_json(schema)(v)) for v in ({"aa": 1}, {"aa": "x"}, {"b": 1})] == [
        True,
        False,
        False,
    ]
    with pytest.raises(nb.InputError, match="nested repeats"):
        checks.is_json(schema)({"a" * 80 + "!": 1})
