"""What kind of label a column holds, and which of its words is best."""

from collections.abc import Sequence

import polars as pl

from nbeval.formats.columns import plain_name
from nbeval.formats.labels import LADDERS, NO, YES, label_column
from nbeval.formats.numbers import MISSING, refuse_first
from nbeval.formats.sheet import Origin
from nbeval.records.errors import InputError, listed
from nbeval.records.labels import PASS_FAIL, LabelKind

_RANKED_NAMES = ("bucket", "tier", "rank")


def without_scale(cells: pl.Series) -> pl.Series:
    """Scores such as 4/5 as their first number, where all are out of the same."""
    out_of = r"\s*/\s*(\d+)\s*$"
    is_uniform = cells.dtype == pl.String and cells.str.extract(out_of).drop_nulls().n_unique() == 1
    return cells.str.replace(out_of, "") if is_uniform else cells


def are_scores(cells: pl.Series, origin: Origin) -> bool:
    words = _words(without_scale(cells)).drop_nulls()
    if words.is_empty() or words.str.contains(r"^[-+]?[\d.,]+(e[-+]?\d+)? ?%?$").mean() <= 0.5:  # type: ignore[operator]
        return False
    if plain_name(cells.name) in _RANKED_NAMES:
        raise InputError(
            f"{origin.label}: {cells.name} holds numbers, and 1 could be the best or the worst. "
            "List them best first, as in order=[1, 2, 3]."
        )
    return not set(words) <= {"0", "1"}


def words_of(
    cells: pl.Series, order: Sequence[str] | None, origin: Origin
) -> tuple[LabelKind, tuple[str, ...], pl.Series]:
    """The kind, its choices best first, and each row's."""
    words = _words(cells)
    used = set(words.drop_nulls())
    if order is not None:
        choices = choices_of(order, "order")
        _require_among(cells, words, choices, origin, "or add it to order=")
        return "bucket", choices, words
    if used <= {*YES, *NO}:
        # Yes and no stay as they are, since they may answer a question to which no passes.
        good, bad = ("yes", "no") if used <= {"yes", "y", "no", "n"} else PASS_FAIL
        return (
            "pass/fail",
            (good, bad),
            words.replace(dict.fromkeys(YES, good) | dict.fromkeys(NO, bad)),
        )
    for ladder in LADDERS:
        if used <= set(ladder):
            words = words.replace({"okay": "ok"} | {"mid": ladder[1]})
            return "bucket", tuple(rung for rung in ladder if rung in set(words)), words
    for ladder in (*LADDERS, (*YES, *NO)):
        if words.is_in(ladder).sum() > words.count() / 2:  # Likelier a slip than a new word.
            _require_among(cells, words, [w for w in ladder if w in used], origin, "or give order=")
    if plain_name(cells.name) in _RANKED_NAMES:
        raise InputError(
            f"{origin.label}: it is not clear which of {listed(sorted(used))} is best. "
            f"List them best first, as in order={sorted(used)[:5]}."
        )
    return "category", tuple(sorted(used)), words


def choices_of(given: object, option: str) -> tuple[str, ...]:
    written = [str(word) for word in given] if isinstance(given, list | tuple) else []
    words = label_column(pl.Series(written, dtype=pl.String))
    if len(words) < 2 or words.null_count() or words.n_unique() < len(words):
        raise InputError(f"{option}={given!r} must list two or more different labels.")
    return tuple(words)


def _words(cells: pl.Series) -> pl.Series:
    words = label_column(cells)
    return words.set(words.is_in([*MISSING, "?"]).fill_null(False) & (words != "none"), None)


def _require_among(
    cells: pl.Series, words: pl.Series, choices: Sequence[str], origin: Origin, otherwise: str
) -> None:
    advice = f"is not one of {listed(choices, 9)}. Correct it, {otherwise}"
    refuse_first(cells, ~words.is_in(list(choices)), origin, advice)
