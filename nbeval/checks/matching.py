"""Finding phrases in text, the way a person reading it would."""

import json
import re
import unicodedata
from functools import lru_cache
from typing import Any

_LOOKALIKES = str.maketrans(
    dict.fromkeys("‘’‚ʼ", "'")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\u00ad", "")
)
# Letters of the scripts that put spaces between words: up to Arabic, and Latin's additions.
_LETTER = r"[^\W\d_\u0900-\u1dff\u2000-\U0010ffff]"
_IS_LETTER = re.compile(_LETTER).match
_STARTS_WORD = re.compile(rf"(?<!{_LETTER})").match
_ENDS_WORD = re.compile(rf"(?:s|(?<=[sxzho])es|(?<=e)d|ed|ing)?(?!{_LETTER})").match
_ENDS_SHORT_WORD = re.compile(rf"(?:s|(?<=[sxz])es)?(?!{_LETTER})").match
_STARTS_NUMBER = re.compile(r"(?<!\d)(?<!\d[.,])(?<!\s[-.])(?<!^[-.])").match
_ENDS_NUMBER = re.compile(r"(?:\.0+)?(?!\d|[.,]\d|k\b)").match
_ENDS_DECIMAL = re.compile(r"0*(?!\d|[.,]\d|k\b)").match
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_LONG_NUMBER = re.compile(r"\d,?\d{3}")

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|vs)\.)(?<!\b(?:e\.g|i\.e|Mrs)\.)"
    r"(?<=[.!?…])[\"'”’)]*\s+(?![a-z])|(?<=[。！？])|\n\s*\n|\n(?=\s*(?:[-*•#]|\d+[.)]))"
)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_JSON_ESCAPE = re.compile(r'\\(?:[nrt"/\\]|u[0-9a-fA-F]{4}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?)')
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(?=[^\s*])([^*\n]{1,500})(?<=\S)\1(?![\w*])")


@lru_cache(maxsize=16)  # Several checks in a row look at the same output.
def folded(text: str) -> str:
    """Text without the differences that a reader ignores: case, spacing, Unicode form, emphasis.

    >>> folded("  Café’s\\nOPEN ")
    "café's open"
    """
    if "\\" in text and text.lstrip()[:1] in "{[":  # In JSON, the n of \n is not a letter.
        text = _JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)
    if "*" in text:
        text = _EMPHASIS.sub(r"\2", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_LOOKALIKES))
    return " ".join(text.casefold().split())


class Phrase:
    """Found only as whole words and whole numbers, with a plural or verb ending allowed.

    >>> Phrase("21 day").is_in("within 21 days"), Phrase("40 to 55").is_in("140 to 550")
    (True, False)
    """

    def __init__(self, text: str) -> None:
        self._has_long_number = bool(_LONG_NUMBER.search(text))
        self._text = _THOUSANDS.sub("", text) if self._has_long_number else text
        first, last = text[0], text[-1]
        self._starts = _STARTS_NUMBER if first.isdigit() else _IS_LETTER(first) and _STARTS_WORD
        ends_word = _ENDS_WORD if len(text.rpartition(" ")[2]) > 3 else _ENDS_SHORT_WORD
        ends_number = _ENDS_DECIMAL if re.search(r"\d\.\d+$", text) else _ENDS_NUMBER
        self._ends = ends_number if last.isdigit() else _IS_LETTER(last) and ends_word

    def is_in(self, text: str) -> bool:
        if self._has_long_number:
            text = _THOUSANDS.sub("", text)
        at, starts, ends = text.find(self._text), self._starts, self._ends
        while at >= 0:
            if (not starts or starts(text, at)) and (not ends or ends(text, at + len(self._text))):
                return True
            at = text.find(self._text, at + 1)
        return False


def without_code(text: str) -> str:
    """Markdown without its code, in which brackets and stock words mean something else."""
    return _CODE.sub(" ", text) if "`" in text else text


def sentences_in(text: str) -> list[str]:
    """Sentences and list items.

    >>> sentences_in("Ask Dr. Wu, e.g. today. It costs 2.50! Why?")
    ['Ask Dr. Wu, e.g. today.', 'It costs 2.50!', 'Why?']
    """
    return [piece.strip() for piece in _SENTENCE_END.split(text) if any(map(str.isalpha, piece))]


def parsed_json(text: str) -> Any:
    """The JSON value that a text is, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def same_json(one: object, other: object) -> bool:
    """Equal as JSON values, where 1 is 1.0 but is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)
