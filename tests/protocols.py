"""Replies as OpenAI's and Anthropic's servers write them."""

import json

JSON = {"Content-Type": "application/json"}


def openai_reply(text, cut, model):
    message = {"role": "assistant", "content": text}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1750000000,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    }


def anthropic_reply(text, cut, model):
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}] if text else [],
        "stop_reason": "max_tokens" if cut else "end_turn",
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    }


def fault(status, message="no", **headers):
    return status, JSON | headers, json.dumps({"error": {"type": "error", "message": message}})
