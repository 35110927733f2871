"""Columns of dates, however they are spelled. Day and month are never guessed."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

import polars as pl

from nbeval.formats.numbers import MISSING, refuse_first
from nbeval.formats.sheet import Origin
from nbeval.records.errors import InputError

TIME = pl.Datetime("us")  # In UTC, which is also what a time with no zone is taken to be in.

_DAY_AND_MONTH = r"^(?:[a-z]{3,9}\.?,? )?(\d{1,2})[-/. ] ?(\d{1,2})[-/. ] ?(?:\d{4}|\d{2})\b"
_SHORT_AND_DASHED = r"^\d\d-\d\d-\d\d\b"
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
_SHEET_EPOCH = datetime(1899, 12, 30)
_YEARS = range(1990, 2101)


def to_times(
    columns: Sequence[pl.Series], origin: Origin, dayfirst: bool | None
) -> list[pl.Series]:
    """Columns from one source, which therefore all put day and month in one order."""
    texts = [_as_text(column) for column in columns if not _is_dated(column)]
    if dayfirst is None:
        dayfirst = _order_of(texts, origin)
    parsed = iter([_parsed(text, origin, dayfirst) for text in texts])
    return [_in_utc(column) if _is_dated(column) else next(parsed) for column in columns]


def to_time(value: str | date, option: str, dayfirst: bool | None = None) -> datetime:
    """One date that was given as an option. "today" and "now" are dates too."""
    now = datetime.now(UTC).replace(tzinfo=None)
    if value in ("now", "today"):
        return now if value == "now" else datetime.combine(now, datetime.min.time())
    text = value.isoformat() if isinstance(value, date) else str(value)
    place = Origin(option, places=[f"{option}="])
    if (found := to_times([pl.Series("date", [text])], place, dayfirst)[0][0]) is None:
        raise InputError(f"{option}={value!r} is not a date. Write it as 2026-09-20.")
    return datetime.combine(found, found.time())


def _is_dated(column: pl.Series) -> bool:
    return column.dtype == pl.Date or isinstance(column.dtype, pl.Datetime)


def _in_utc(column: pl.Series) -> pl.Series:
    if getattr(column.dtype, "time_zone", None):
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return column.cast(TIME)


def _as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String).str.normalize("NFKC").str.strip_chars()
    return text.set(text.str.to_lowercase().is_in([*MISSING, "nat"]).fill_null(False), None)


def _order_of(texts: Sequence[pl.Series], origin: Origin) -> bool:
    """Whether the day comes first, as some date such as 20/09/2026 must show."""
    parts = [
        [text.str.to_lowercase().str.extract(_DAY_AND_MONTH, n).cast(pl.Int64) for n in (1, 2)]
        for text in texts
    ]
    day_first, month_first = (any((own[side] > 12).any() for own in parts) for side in (0, 1))
    for text, (first, second) in zip(texts, parts, strict=True):
        advice = "could have its year first or last. Write the year in full, or say dayfirst="
        refuse_first(text, text.str.contains(_SHORT_AND_DASHED), origin, advice)
        if day_first and month_first:
            advice = "has its month first, and other dates have the day first. Use one order"
            refuse_first(text, second > 12, origin, advice)
        elif not day_first and not month_first:
            advice = "could have its day or its month first. Say which: dayfirst=True or False"
            refuse_first(text, first != second, origin, advice)
    return day_first


def _parsed(text: pl.Series, origin: Origin, dayfirst: bool) -> pl.Series:
    spellings = text.drop_nulls().unique().to_list()
    known = pl.Series([_one(own, dayfirst) for own in spellings], dtype=TIME)
    times = text.replace_strict(spellings, known, default=None, return_dtype=TIME)
    order = f"with its {'day' if dayfirst else 'month'} first" if _has_order(text, times) else ""
    advice = f"is not a whole date {order}".strip() + ". Write it as 2026-09-20"
    refuse_first(text, times.is_null() & text.is_not_null(), origin, advice)
    return times


def _has_order(text: pl.Series, times: pl.Series) -> bool:
    return bool(text.filter(times.is_null()).head(1).str.contains(_DAY_AND_MONTH).any())


def _one(text: str, dayfirst: bool) -> datetime | None:
    try:
        found = _counted(text) or _spelled(text, dayfirst)
    except (ValueError, OverflowError, Warning):
        return None
    found = found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found
    return found if found.year in _YEARS else None


def _counted(text: str) -> datetime | None:
    """A spreadsheet's count of days, or Unix seconds or milliseconds."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _SHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if found := re.fullmatch(r"(\d{10})(\d{3})?(\.\d+)?", text):
        return datetime.fromtimestamp(int(found[1]), UTC)
    return None


def _spelled(text: str, dayfirst: bool) -> datetime:
    from dateutil import parser

    if re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[-+][\d:]+)?)?|\d{8}", text):
        return datetime.fromisoformat(text)
    # In "GMT+2" the parser would read the sign as POSIX does, the other way round.
    text = re.sub(
        r"(?:GMT|UTC) ?(?=[-+]\d)|\(.*\)", " ", re.sub("[年月]", "-", text).replace("日", " ")
    )
    numbers = re.match(_DAY_AND_MONTH, text.lower())
    zones = {name: hours * 3600 for name, hours in _ZONES.items()}
    with warnings.catch_warnings(action="error"):  # As for a zone that it does not know.
        one, other = (
            parser.parse(text, default=default, dayfirst=bool(numbers and dayfirst), tzinfos=zones)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    # The parser fills in a missing part, and swaps day and month where only that gives a date.
    if one != other or (numbers and one.day != int(numbers[1 if dayfirst else 2])):
        raise ValueError(text)
    if re.match(r"\d{4}\D+(1[3-9]|[23]\d)\D", text):
        raise ValueError(text)
    return one
