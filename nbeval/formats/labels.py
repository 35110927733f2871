"""Labels and verdicts, spelled alike however each column has them."""

import polars as pl

from nbeval.formats.ids import id_column

YES = ("true", "yes", "y", "pass", "passed", "1")
NO = ("false", "no", "n", "fail", "failed", "0")
# The usual names for buckets, each set best first.
LADDERS: tuple[tuple[str, ...], ...] = (
    ("top", "middle", "mid", "bottom"),
    ("high", "medium", "mid", "low"),
    ("best", "excellent", "great", "good", "ok", "okay", "average", "fair", "poor", "bad", "worst"),
    ("strong", "medium", "weak"),
)


def label_column(labels: pl.Series) -> pl.Series:
    """Labels as lower-case text, with null for a blank.

    >>> label_column(pl.Series(["Unsafe.", " safe", ""])).to_list()
    ['unsafe', 'safe', None]
    """
    text = id_column(labels).str.to_lowercase().str.strip_chars_end(".!")
    return text.str.replace(r"^(-?\d+)\.0+$", "${1}").replace("", None)


def spelled_alike(labels: pl.Series, *verdicts: pl.Series) -> list[pl.Series]:
    """Where the labels are all yes or no, one spelling of each for every column.

    >>> spelled_alike(pl.Series(["pass", "fail"]), pl.Series(["true", "0", "tie"]))[1].to_list()
    ['pass', 'fail', 'tie']
    """
    used, columns = set(labels.unique()), [labels, *verdicts]
    if not used <= {*YES, *NO}:
        return columns
    spellings = {
        word: min(used.intersection(words), key=words.index)
        for words in (YES, NO)
        if used.intersection(words)
        for word in words
    }
    return [column.replace(spellings) for column in columns]
