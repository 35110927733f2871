"""Case ids, spelled the same whatever they were loaded from."""

import re
import unicodedata

import polars as pl

from nbeval.formats.json_text import json_in_cell
from nbeval.records.frames import stretches_of
from nbeval.records.values import digest, to_text


def id_text(value: object) -> str:
    """An id as text. A frame with a gap in it turns 7 into 7.0, which is still case 7.

    >>> id_text(7.0), id_text(" 007 ")
    ('7', '007')
    """
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", to_text(value).strip())


def id_column(ids: pl.Series) -> pl.Series:
    """`id_text` for a whole column, with null for an empty id."""
    if ids.dtype.is_float() or ids.dtype.is_nested() or ids.dtype == pl.Object:
        texts = [None if value is None or value != value else id_text(value) for value in ids]
        return pl.Series(ids.name, texts, dtype=pl.String)
    if ids.dtype.is_integer():
        return ids.cast(pl.String)
    ids = ids.cast(pl.String)
    if not stretches_of(ids)[0].str.contains(r"^[!-~]([ -~]*[!-~])?$").all():
        return ids.str.strip_chars().str.normalize("NFC").replace("", None)
    return ids


def id_from_input(text: str) -> str:
    """An id that depends on the input alone, so that reordering a file changes none.

    >>> id_from_input("When is the heating on?")
    'when-is-the-heating-on-8ca355eb19'
    """
    text = unicodedata.normalize("NFC", text.strip())
    words = "-".join(re.findall(r"[^\W_]+", _gist(json_in_cell(text))[:200].lower())[:5])[
        :32
    ].rstrip("-")
    return f"{words}-{digest(text)[:10]}".lstrip("-")


def _gist(value: object) -> str:
    """The part of an input that tells most about it: the last message, or the longest field."""
    if isinstance(value, dict):
        return max(map(_gist, value.values()), key=len, default="")
    return _gist(value[-1]) if isinstance(value, list) and value else to_text(value)
