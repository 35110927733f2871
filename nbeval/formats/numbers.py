"""Columns of numbers, however people and spreadsheets wrote them."""

import polars as pl

from nbeval.formats.sheet import Origin
from nbeval.records.errors import InputError, clip

_WORDS = dict.fromkeys(["true", "pass", "passed", "yes", "correct"], "1") | dict.fromkeys(
    ["false", "fail", "failed", "no", "incorrect"], "0"
)
_FACTORS = {"k": 1e3, "m": 1e6, "b": 1e9}
MISSING = ["", "--", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"]

# With a decimal point, and with a decimal comma. "1,250" and "1.250" fit both.
_POINT = r"^[-+]?(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})?(\.\d*)?(e[-+]?\d+)?$"
_COMMA = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?(e[-+]?\d+)?$"


def to_numbers(column: pl.Series, origin: Origin, *, whole: bool = False) -> pl.Series:
    """A column as floats, with true as 1. `whole` says that "1,250" cannot be a fraction."""
    if isinstance(column.dtype, pl.Duration):
        numbers = column.dt.total_microseconds() / 1e6
    elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        numbers = column.cast(pl.Float64)
    elif column.dtype in (pl.String, pl.Categorical) or isinstance(column.dtype, pl.Enum):
        numbers = _parsed(column.cast(pl.String), origin, whole)
    else:
        raise InputError(f"{origin.label}: {column.name!r} holds {column.dtype}, not numbers.")
    if numbers.is_finite().all():
        return numbers
    refuse_first(column, numbers.is_infinite(), origin, "is not finite. Leave it empty")
    return numbers.fill_nan(None)


def _parsed(column: pl.Series, origin: Origin, whole: bool) -> pl.Series:
    text = column.str.normalize("NFKC").str.strip_chars().str.to_lowercase().replace(_WORDS)
    text = text.set(text.is_in(MISSING).fill_null(False), None)
    percent = text.str.ends_with("%").fill_null(False)
    text = text.str.replace_all("−", "-").str.replace_all(r"[\s'’$€£%]", "")
    short = r"(\d)([kmb])$" if whole else r"(\d)(k)$"  # Elsewhere, 5m may be minutes.
    factors = text.str.extract(short, 2).replace_strict(_FACTORS, default=1.0)
    text = text.str.replace(short, "${1}")
    # In 1.250K or 1.250% the point cannot be told to part thousands.
    whole = whole and not (((factors > 1) | percent) & text.str.contains("[.,]")).any()
    point, comma = text.str.contains(_POINT), text.str.contains(_COMMA)
    advice = "is not a number. Write a number, true or false, or leave it empty"
    refuse_first(column, ~(point | comma) | ~text.str.contains(r"\d"), origin, advice)
    if point.all() and comma.all() and whole:
        text = text.str.replace_all("[.,]", "")
    elif point.all():
        if comma.all():
            advice = "could have a decimal comma or a thousands separator. Write it as 1250 or 1.25"
            refuse_first(column, text.str.contains(","), origin, advice)
        text = text.str.replace_all(",", "")
    else:
        advice = "has a decimal point where other rows have a decimal comma. Use one of the two"
        refuse_first(column, ~comma, origin, advice)
        text = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    numbers = text.cast(pl.Float64)
    numbers = (numbers * factors).round(3).zip_with(factors > 1, numbers)
    return (numbers / 100).zip_with(percent, numbers)


def refuse_first(column: pl.Series, wrong: pl.Series, origin: Origin, complaint: str) -> None:
    """Raise for the first row where `wrong` holds, if there is one."""
    if wrong.any():
        row = wrong.arg_true()[0]
        value = "" if column[row] is None else f" {clip(repr(column[row]), 40)}"
        raise InputError(f"{origin.place(row)}: {column.name}{value} {complaint}.")
