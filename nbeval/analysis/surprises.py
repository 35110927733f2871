"""The posts on which readers disagreed with the judge, or with a person's bucket."""

from typing import Any

import numpy as np
import polars as pl

from nbeval.analysis.post_pairs import Pair
from nbeval.formats.labels import LADDERS, label_column
from nbeval.records.values import to_text
from nbeval.stats.correlation import percentiles

_THIRD = 1 / 3


def name_of(row: dict[str, Any]) -> str:
    names = ("case_id", "id", "post_id", "post", "slug", "title", "headline", "url")
    return to_text(next((row[name] for name in names if row.get(name) is not None), ""))


def bucket_places(table: pl.DataFrame, name: str = "bucket") -> tuple[list[str], np.ndarray]:
    """The buckets best first, and each row's place among them; NaN where that is unknown."""
    column = table.get_column(name, default=None)
    if column is None:
        return [], np.full(table.height, np.nan)
    words = label_column(column)
    used = set(words.drop_nulls())
    order = next(
        ([rung for rung in own if rung in used] for own in LADDERS if used <= set(own)), []
    )
    if isinstance(column.dtype, pl.Enum):
        order = label_column(column.dtype.categories).to_list()
    places = words.replace_strict(order, range(len(order)), default=None, return_dtype=pl.Float64)
    return order, places.to_numpy()


def surprises_of(table: pl.DataFrame, pair: Pair, level: float) -> pl.DataFrame:
    """A post's numbers count as high or low in the outer thirds, if not by mere counting noise."""
    judged, seen = percentiles(pair.x), percentiles(pair.y)
    (least, most), usual = pair.ranges(level), np.median(pair.y)
    is_high, is_low = (seen > 1 - _THIRD) & (least > usual), (seen < _THIRD) & (most < usual)
    order, places = bucket_places(table)
    places = places[pair.rows]
    findings = {
        "high score, low engagement": (judged > 1 - _THIRD) & is_low,
        "low score, high engagement": (judged < _THIRD) & is_high,
    }
    tiebreak = np.full(places.size, None, object)
    if len(order) > 1:
        findings[f"{order[0]} bucket, low engagement"] = (places == 0) & is_low
        findings[f"{order[-1]} bucket, high engagement"] = (places == len(order) - 1) & is_high
    for place, name in enumerate(order):
        if (members := places == place).any():
            typical = np.median(pair.y[members])
            tiebreak[(places == place + 1) & is_high & (least > typical)] = name
            tiebreak[(places == place - 1) & is_low & (most < typical)] = name
    nudged = pl.Series(tiebreak.tolist(), dtype=pl.String)
    kinds = [pl.when(pl.Series(hits)).then(pl.lit(name)) for name, hits in findings.items()]
    surprise = pl.concat_str(kinds, separator="; ", ignore_nulls=True).replace("", None)
    found = table[pair.rows].with_columns(
        surprise=surprise, score_percentile=judged, engagement_percentile=seen
    )
    found = found.with_columns(tiebreak=nudged) if order else found
    gap = (pl.col("score_percentile") - pl.col("engagement_percentile")).abs()
    found = found.drop_nulls("surprise").sort(gap, descending=True, maintain_order=True)
    if "output" in found.columns:  # So that they load as a golden set, which needs an input.
        given = pl.col("input").cast(pl.String) if "input" in found.columns else pl.lit(None)
        found = found.with_columns(input=pl.coalesce(given, "output"))
    first = [name for name in ("case_id", "surprise", "tiebreak") if name in found.columns]
    return found.select(*first, *(column for column in found if column.name not in first))
