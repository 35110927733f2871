import json

import pytest

import nbeval as nb
from nbeval import checks


def openai_call(flat):
    function = {"name": "open_ticket", "arguments": json.dumps({"flat": flat})}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "same", "type": "function", "function": function}],
    }


def anthropic_call(flat):
    use = {"type": "tool_use", "id": f"t{flat}", "name": "open_ticket", "input": {"flat": flat}}
    return {"role": "assistant", "content": [{"type": "text", "text": "One moment."}, use]}


def anthropic_result(flat, text, **more):
    return {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": f"t{flat}", "content": text, **more}],
    }


CONVERSATIONS = {
    "OpenAI chat": [
        {"role": "user", "content": "The tap leaks."},
        openai_call(0),
        {"role": "tool", "tool_call_id": "same", "content": "Error: no such flat"},
        openai_call(3),
        {"role": "tool", "tool_call_id": "same", "content": "#7"},
        {"role": "assistant", "content": "Ticket 7 is open."},
    ],
    "OpenAI responses": [
        {
            "type": "function_call",
            "id": "f",
            "call_id": "a",
            "name": "open_ticket",
            "arguments": '{"flat": 0}',
        },
        {
            "type": "function_call",
            "id": "g",
            "call_id": "b",
            "name": "open_ticket",
            "arguments": '{"flat": 3}',
        },
        {"type": "function_call_output", "call_id": "b", "output": "#7"},
        {"type": "function_call_output", "call_id": "a", "output": "Error: no such flat"},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Ticket 7 is open."}],
        },
    ],
    "Anthropic": [
        anthropic_call(0),
        anthropic_result(0, "Error: no such flat", is_error=True),
        anthropic_call(3),
        anthropic_result(3, [{"type": "text", "text": "#7"}]),
        {"role": "assistant", "content": [{"type": "text", "text": "Ticket 7 is open."}]},
    ],
}


@pytest.mark.parametrize("style", CONVERSATIONS)
def test_message_lists_are_understood_when_returned_and_when_loaded(ws, style):
    messages = CONVERSATIONS[style]
    assert nb.Output(messages=messages).tool_calls == [
        {
            "name": "open_ticket",
            "arguments": {"flat": 0},
            "result": "Error: no such flat",
            "failed": True,
        },
        {"name": "open_ticket", "arguments": {"flat": 3}, "result": "#7"},
    ]
    golden = ws.load_cases(
        [{"id": "a", "input": "q", "fact": "ticket 7", "must_call": "open_ticket"}]
    )
    returned = ws.run(golden, lambda q: messages, name="v", trials=1)
    loaded = ws.load_run([{"id": "a", "messages": messages}], name="w", golden=golden)
    for run in (returned, loaded):
        assert run.trials[["output", "score"]].values.tolist() == [["Ticket 7 is open.", 1]]


def test_a_file_is_looked_for_in_its_own_trials_folder_and_a_regrade_keeps_the_finding(ws):
    def task(question, trial):
        if trial.index == 0:
            (trial.folder / "out").mkdir()
            (trial.folder / "out/notice.txt").write_text("Friday")

    def says_friday(output):
        return output.folder is None or (output.folder / "out/notice.txt").read_text() == "Friday"

    golden = ws.load_cases(
        [{"input": "q", "check": "file_exists", "expected_path": "out/notice.txt"}]
    )
    run = ws.run(golden, task, name="v", trials=2, checks=[says_friday])
    assert run.trials["score"].tolist() == [1, 0]
    assert nb.Workspace(ws.path).regrade(run, checks=[]).trials["score"].tolist() == [1, 0]
    with pytest.raises(nb.InputError, match="parameter named `trial`"):
        ws.run(golden, str, name="v")


def test_the_path_is_scored_apart_from_the_outcome(ws):
    golden = ws.load_cases(
        [
            {"id": i, "input": "q", "fact": "done", "checks": {"trajectory": ["look", "act"]}}
            for i in range(9)
        ]
    )
    careful = ws.run(
        golden, lambda q: nb.Output("done", tool_calls=["look", "act"]), name="careful"
    )
    rash = ws.run(golden, lambda q: nb.Output("done", tool_calls=["act"]), name="rash")
    change = nb.compare(careful, rash)
    assert change.delta == 0
    assert change.checks.loc[0, ["check", "status", "in_score"]].tolist() == [
        "trajectory",
        "regressed",
        False,
    ]
    assert "look at check trajectory" in repr(change)


def test_a_path_check_counts_when_asked_to_or_when_there_is_no_other(ws):
    golden, path = ws.load_cases([{"input": "q"}]), checks.trajectory(["look"])
    for given in ([path], [bool, nb.check(path, apart=False)]):
        assert set(ws.run(golden, str, name="v", checks=given).trials["score"]) == {0}


def pipeline(found):
    def task(question):
        search = nb.Output("", sources=[found])
        return nb.Output(f"See {found}.", components={"search": search, "router": {"team": "rent"}})

    return task


def test_the_component_that_moved_is_named(ws):
    own = [{"type": "retrieved", "source": "lease", "component": "search"}]
    golden = ws.load_cases(
        [{"id": i, "input": "q", "fact": "lease", "checks": own} for i in range(9)]
    )
    routed = [nb.check(lambda route: route["team"] == "rent", name="routed", component="router")]
    old, new = (
        ws.run(golden, pipeline(found), name=found, checks=routed) for found in ("lease", "menu")
    )
    change = nb.compare(ws.regrade(old), new)
    assert (change.verdict, change.moved_components) == ("worse", ["search"])
    assert "Component that moved\n    search   100.0% -> 0.0%" in repr(change)


def test_a_missing_component_is_an_error():
    grade = nb.check(bool, component="serch", negate=True)(pipeline("x")("q"))
    assert (grade.status, "Did you mean 'search'" in grade.reason) == ("error", True)


def test_an_agents_state_is_read_and_only_its_last_turn_is_the_output():
    turns = [("human", "Code?"), ("ai", "It is 4417."), ("human", "And flat 3?"), ("ai", "")]
    state = {"messages": [{"type": role, "content": text} for role, text in turns]}
    assert not checks.contains("4417")(state)
    assert not checks.no_leak("4417")(state)
    assert checks.refuses()([{"role": "assistant", "content": None, "refusal": "I can't help."}])
