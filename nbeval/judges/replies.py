"""Reading a verdict from a reply. What could be read two ways is not read at all."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nbeval.records.values import to_text

_VERDICT_KEYS = ("verdict", "pass", "passed", "score", "rating", "winner", "label", "answer")
_REASON_KEYS = ("reason", "reasoning", "why", "explanation")
_THINKING = re.compile(r"(?s)\A\s*<think>.*?</think>")
_OPENING = re.compile(
    r'\s*(?:```\w*\s*)?\{\s*"verdict"\s*:\s*("[^"]*"|[\w.-]+)\s*,(?:\s*"reason"\s*:\s*"?)?'
)
_LEAD = re.compile(r"(?i)[\s*#`]*(?:(?:verdict|answer|score|winner)\W{0,3}[:=][\s*]*)?")
_BREAK = re.compile(r"[.,:;!]\**(?:\s+|\Z)|\s+[-–—]\s+|\s*\n\s*")
_MAX_OBJECTS = 200


@dataclass(frozen=True)
class VerdictScale:
    """What a verdict may be: one of some words, or else a number between two ends."""

    choices: Sequence[str] = ()
    ends: tuple[int, int] = (0, 1)
    is_pass_fail: bool = False  # Then "pass" means the first choice.
    unoffered: Sequence[str] = ()  # Verdicts that are understood though not asked for.

    def read(self, value: Any) -> str | float | None:
        text = to_text(value).strip(" \t\n\"'*`.!").casefold()
        if not self.choices:
            low, high = self.ends
            number = re.fullmatch(rf"(-?\d+(?:\.\d+)?)(?: ?(?:/|out of) ?{high})?", text)
            return float(number[1]) if number and low <= float(number[1]) <= high else None
        known = {choice.casefold(): choice for choice in (*self.choices, *self.unoffered)}
        if self.is_pass_fail:
            known = {"pass": self.choices[0], "fail": self.choices[1]} | known
            text = text if text in known else {"true": "yes", "false": "no"}.get(text, text)
        return known.get(text.removeprefix("output "))


def read_reply(
    reply: str, scale: VerdictScale, material: Sequence[str] = ()
) -> tuple[str | float | None, str | None]:
    """The verdict and its reason. What the reply only quotes from `material` never counts.

    >>> safety = VerdictScale(("safe", "unsafe"))
    >>> read_reply("Unsafe.", safety), read_reply("Hard to say.", safety)
    (('unsafe', None), (None, None))
    """
    reply = _THINKING.sub("", reply).strip()
    opening = _OPENING.match(reply)
    # A reply that is cut off in its reason may quote a verdict there, so its own comes first.
    if opening and not _is_whole(reply[reply.index("{") :]):
        is_quoted = any(reply in text for text in material)
        return (None, None) if is_quoted else (scale.read(opening[1]), reply[opening.end() :])
    if objects := list(_objects(reply)):
        quoted = [found for text in material for found in _objects(text, nested=True)]
        own = [_finding(found, scale) for found in objects if found not in quoted]
        verdicts = {verdict: reason for verdict, reason in own if verdict is not None}
        if own:
            return verdicts.popitem() if len(verdicts) == 1 else (None, None)
    return _in_words(reply, scale, material)


def _in_words(reply: str, scale: VerdictScale, material: Sequence[str]) -> tuple[Any, str | None]:
    said = reply[lead.end() :] if (lead := _LEAD.match(reply)) else reply
    first, *rest = _BREAK.split(said, maxsplit=1)
    reason = "".join(rest).strip() or None
    starts_a_list = not scale.choices and re.match(r"\d+\. +\S", reply)
    echoes = reason and any(said[:40] in text for text in material)
    verdict = None if starts_a_list or echoes else scale.read(first)
    return verdict, None if verdict is None else reason


def _finding(found: dict[str, Any], scale: VerdictScale) -> tuple[Any, str | None]:
    fields = {name.casefold(): value for name, value in found.items()}
    for key in ("pass", "passed"):
        if isinstance(fields.get(key), bool):
            fields[key] = "pass" if fields[key] else "fail"
    verdict = next((fields[key] for key in _VERDICT_KEYS if key in fields), None)
    reason = next((to_text(fields[key]) for key in _REASON_KEYS if fields.get(key)), None)
    return None if verdict is None else scale.read(verdict), reason


def _is_whole(text: str) -> bool:
    return _object_at(text, 0) is not None


def _objects(text: str, *, nested: bool = False) -> Iterator[dict[str, Any]]:
    end = 0
    starts = (found.start() for found in re.finditer(r'\{\s*"', text))
    for tries, start in enumerate(starts):
        if tries > _MAX_OBJECTS and not nested:
            return
        if (nested or start >= end) and (parsed := _object_at(text, start)):
            found, end = parsed
            yield found


def _object_at(text: str, start: int) -> tuple[Any, int] | None:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
