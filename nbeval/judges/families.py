"""A model favours what its own family wrote (Panickssery et al., 2024), so it may not judge it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from nbeval.judges.judge import Judge
from nbeval.records.errors import InputError

_FAMILIES = {
    "gpt": r"gpt|^o\d|codex|davinci",
    "claude": r"claude|\b(opus|sonnet|haiku)\b",
    "gemini": r"gemini|gemma",
    "deepseek": r"deepseek",
    "llama": r"llama",
    "mistral": r"(mis|mix|minis|codes|devs|magis|pix)tral",
    "qwen": r"qwen|qwq",
    "grok": r"grok",
    "command": r"\bcommand\b",
    "nova": r"\bnova\b",
    "phi": r"\bphi(\b|\d)",
    "smollm": r"smol",
    "glm": r"glm",
    "kimi": r"kimi",
}
_SIZES_AND_TUNINGS = r"\b(instruct|chat|it|base|latest|preview|mini|gguf|v?\d\w*)\b|\d+|[\W_]"


@lru_cache(maxsize=256)
def family_of(model: str) -> str:
    """A known family, or else the name without its provider, size and version.

    >>> family_of("openai:o3-mini"), family_of("us.anthropic.claude-4"), family_of("acme/Zed2:7b")
    ('gpt', 'claude', 'zed')
    """
    own = model.lower().rpartition("/")[2]
    # A provider stands before a colon; what stands after one may also be a size, as in Ollama.
    pieces = [piece for piece in own.split(":") if re.sub(_SIZES_AND_TUNINGS, "", piece)]
    own = pieces[-1] if pieces else own
    known = (family for family, pattern in _FAMILIES.items() if re.search(pattern, own))
    return next(known, None) or re.sub(_SIZES_AND_TUNINGS, "", own) or own


def authors_in(params: Mapping[str, Any]) -> Iterator[str]:
    """The models that a run's params name."""
    for name, value in params.items():
        if isinstance(value, Mapping):
            yield from authors_in(value)
        elif isinstance(value, str) and re.fullmatch(r"(?i)(llm_?)?model(_?name|_?id)?", str(name)):
            yield value


def require_stranger(judge: Judge, authors: Iterable[Any], reported: str | None = None) -> None:
    """`authors` are names or functions. `reported` is the model that answered for the judge."""
    if judge.same_family:
        return
    own = [name for name in (judge.model.named, reported) if isinstance(name, str)]
    for author in filter(None, authors):
        is_kin = isinstance(author, str) and family_of(author) in map(family_of, own)
        if is_kin or author is judge.model.named:
            raise InputError(
                f"Judge {judge.name!r} uses {reported or judge.model.name}, of the same family as "
                f"{getattr(author, '__name__', author)}, which wrote the outputs. Models favour "
                "their own writing. Use another family, or give the judge same_family=True."
            )
