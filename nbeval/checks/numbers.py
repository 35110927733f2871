"""Reading the numbers in an answer, however a model wrote them."""

import re
from decimal import Decimal

_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%])[-−–])?(?:[$€£¥₹] ?)?(?<![A-Za-z_\d])(?<![\d][.,])"
    r"(?:(?P<whole>\d{1,9}) (?=\d{1,2}/\d{1,2}\b))?(?:"
    r"(?P<grouped>[1-9]\d{0,2}(?:(?:,\d\d){0,9}[,'’ \u00a0\u202f\u2009]\d{3}){1,20}"
    r"(?:\.\d{1,99})?(?!,\d))"
    r"|(?P<comma>(?:[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3}){1,20},\d{1,99}|\d{1,99},\d{1,2}"
    r"|0,\d{1,99})(?!,\d)|[1-9]\d{0,2}(?:\.\d{3}){2,20})"
    r"|(?P<plain>(?:\d{1,400}(?:\.\d{1,400})?|(?<![\w.])\.\d{1,99})(?:[eE][-+]?\d{1,3})?)"
    r")(?!\d)(?:/(?P<divisor>[1-9]\d{0,99}))?(?: (?P<size>thousand|million|billion|trillion)\b)?",
    re.ASCII,
)
_SIZES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_WIDE = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
# What holds digits and is no part of the answer: a citation, or the power of a unit.
_ASIDE = re.compile(
    r"\[[^\[\]\n]{1,80}\]|【[^】\n]*】|\((?i:sources?):[^)\n]*\)|(?<=[A-Za-z])\^\{?\d"
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")


def numbers_in(text: str) -> list[Decimal]:
    """The numbers in a text, citations aside. Of LaTeX with a boxed answer, only that.

    >>> [str(number) for number in numbers_in("From -$1,200.50 to 2,5 % [kb-3].")]
    ['-1200.50', '2.5']
    """
    text = text if text.isascii() else text.translate(_WIDE)
    if "\\" in text:
        text = _FRACTION.sub(r"\1/\2", [text, *_BOXED.findall(text)][-1]).replace("{,}", ",")
    matches = list(_NUMBER.finditer(_ASIDE.sub("", text))) or _NUMBER.finditer(text)
    return [_value(match) for match in matches]


def as_number(text: str) -> Decimal | None:
    """The number that a whole text is, if it is one. `007` is a code, not a number."""
    match = _NUMBER.fullmatch(text.translate(_WIDE).strip().rstrip("%€ "))
    is_code = match and (match["divisor"] or re.match(r"0\d|\d+[eE]\d", match["plain"] or ""))
    return _value(match) if match and not is_code else None


def _value(match: re.Match[str]) -> Decimal:
    if match["comma"]:
        digits = re.sub(r"[^\d,]", "", match["comma"]).replace(",", ".")
    else:
        digits = match["plain"] or re.sub(r"[^\d.]", "", match["grouped"])
    value = Decimal(digits)
    if match["divisor"]:
        value = value / Decimal(match["divisor"]) + Decimal(match["whole"] or 0)
    value = value * _SIZES[match["size"]] if match["size"] else value
    return value.copy_negate() if match["sign"] else value
