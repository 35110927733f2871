"""Tool calls and the final answer, from the message lists that model clients keep."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import orjson

from nbeval.records.errors import InputError, clip
from nbeval.records.values import to_text

# `name` and `arguments`; and once the tool has answered, `result` and perhaps `failed`.
ToolCall: TypeAlias = dict[str, Any]

_ARGUMENTS = (
    "arguments",
    "args",
    "input",
    "kwargs",
    "parameters",
    "inputParameters",
    "input_parameters",
)
_ASSISTANT = ("assistant", "ai", "model")
_CALL_BLOCKS = (
    "tool_use",
    "server_tool_use",
    "mcp_tool_use",
    "mcp_call",
    "function_call",
    "tool_call",
)


def is_conversation(value: Any) -> bool:
    """Whether a JSON value is a list of messages, or one message, with a turn by the model."""
    messages = value if isinstance(value, list) else [value]
    return all(isinstance(m, dict) and ("role" in m or "type" in m) for m in messages) and any(
        (m.get("role", m.get("type")) in _ASSISTANT and ("content" in m or "tool_calls" in m))
        or (m.get("type") == "function_call" and "arguments" in m)
        for m in messages
    )


def tool_call(call: Any) -> ToolCall:
    """One call, however its client spells it.

    >>> tool_call({"function": {"name": "find", "arguments": '{"id": 3}'}})
    {'name': 'find', 'arguments': {'id': 3}}
    """
    if isinstance(call, str):
        return {"name": call, "arguments": {}}
    if isinstance(call, list) and len(call) == 2:
        call = {"name": call[0], "arguments": call[1]}
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call | call["function"]
    names = (
        [call.get(key) for key in ("name", "tool", "function", "tool_name")]
        if isinstance(call, dict)
        else []
    )
    if not (name := next((name for name in names if isinstance(name, str)), None)):
        raise InputError(
            f"{clip(to_text(call), 60)} is not a tool call. Write one as "
            "{'name': ..., 'arguments': {...}}."
        )
    arguments: Any = next((call[key] for key in _ARGUMENTS if call.get(key) not in (None, "")), {})
    if isinstance(arguments, str):
        try:
            arguments = orjson.loads(arguments)
        except orjson.JSONDecodeError:  # The model's own slip, which then matches nothing.
            arguments = {"(not JSON)": arguments}
    outcome = {key: call[key] for key in ("result", "failed") if key in call}
    return {"name": name, "arguments": arguments, **outcome}


def tool_calls_in(messages: list[Any]) -> list[ToolCall]:
    """The calls in OpenAI- or Anthropic-style messages, in order, each with its result."""
    calls: list[ToolCall] = []
    waiting: dict[object, list[ToolCall]] = {}  # Some clients use an id more than once.
    for part in _parts(messages):
        if part.get("type") in _CALL_BLOCKS:
            calls.append(tool_call(part))
            waiting.setdefault(part.get("call_id", part.get("id")), []).append(calls[-1])
            continue
        ids = (part[key] for key in ("tool_call_id", "tool_use_id", "call_id") if part.get(key))
        is_result = part.get("role") in ("tool", "function") or str(part.get("type")).endswith(
            ("_result", "_output", "tool")
        )
        if is_result and (unanswered := waiting.get(next(ids, None))):
            call, result = unanswered.pop(0), _text(part.get("content", part.get("output")))
            call["result"] = result
            if part.get("is_error") or part.get("error") or result.startswith("Error"):
                call["failed"] = True
    return calls


def final_text(messages: Sequence[Any]) -> str:
    """The last thing that the model said in its last turn."""
    in_turn = False
    for message in reversed(messages):
        if said := model_texts([message]):
            return said[0]
        role = message.get("role", message.get("type"))
        if in_turn and role in ("user", "human") and _text(message.get("content")):
            break
        in_turn = in_turn or role in _ASSISTANT
    return ""


def turns_in(messages: Sequence[Any]) -> list[tuple[str, str]]:
    """What the user and the model said to each other, without prompts and tools."""
    turns = ((m.get("role", m.get("type")), _text(m.get("content"))) for m in messages)
    return [(role, text) for role, text in turns if text and role in (*_ASSISTANT, "user", "human")]


def model_texts(messages: Sequence[Any]) -> list[str]:
    own = (m for m in messages if m.get("role", m.get("type")) in _ASSISTANT)
    return [text for m in own if (text := _text(m.get("content")) or _text(m.get("refusal")))]


def _parts(messages: list[Any]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if not isinstance(message, dict):
            raise InputError(
                f"{clip(to_text(message), 60)} is not a message with a role and content."
            )
        yield message
        content = message.get("content")
        blocks = [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []
        yield from blocks
        # Some clients list a call both among the blocks and apart.
        if not any(block.get("type") in _CALL_BLOCKS for block in blocks):
            listed = message.get("tool_calls") or filter(None, [message.get("function_call")])
            yield from ({**call, "type": "tool_call"} for call in listed)


def _text(content: Any) -> str:
    if isinstance(content, list):
        texts = (
            block.get("text", block.get("refusal")) if isinstance(block, dict) else block
            for block in content
        )
        return "".join(text for text in texts if isinstance(text, str))
    return "" if content is None else to_text(content)
