"""One score against one outcome: the rows that have both, as the numbers that are correlated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nbeval.formats.columns import plain_name
from nbeval.formats.dates import to_times
from nbeval.formats.metrics import is_average, is_rate
from nbeval.formats.numbers import refuse_first, to_numbers
from nbeval.formats.sheet import Origin
from nbeval.records.errors import InputError, listed, suggest
from nbeval.stats.bootstrap import z_score
from nbeval.stats.correlation import from_group_means
from nbeval.stats.scores import Floats, Ints

ORIGIN = Origin("The table")
_PERIODS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


@dataclass(frozen=True)
class Pair:
    score: str
    outcome: str
    exposure: str | None
    rows: Ints  # In the user's table, in an order that does not depend on that table's.
    scores: Floats
    rates: Floats  # The outcome, for each unit of exposure if there is one.
    exposures: Floats | None
    groups: Ints | None
    is_counted: bool  # Whether the outcome is a count or a share, whose chance variation is known.
    alone: int  # Rows left out as the only one of their group.

    @cached_property
    def x(self) -> Floats:
        return self.scores if self.groups is None else from_group_means(self.scores, self.groups)

    @cached_property
    def y(self) -> Floats:
        return self.rates if self.groups is None else from_group_means(self.rates, self.groups)

    @property
    def measure(self) -> str:
        return self.outcome + (f" per {self.exposure.removesuffix('s')}" if self.exposure else "")

    @property
    def is_share(self) -> bool:
        return self.exposures is not None and bool(((self.rates >= 0) & (self.rates <= 1)).all())

    @property
    def constant(self) -> str | None:
        """The column that does not vary, if one does not."""
        return self.score if not np.ptp(self.x) else self.outcome if not np.ptp(self.y) else None

    @property
    def off_the_mode(self) -> int:
        """How many posts have another score than the commonest. The correlation rests on them."""
        return int(self.scores.size - np.unique(self.scores, return_counts=True)[1].max())

    @cached_property
    def noise_share(self) -> float | None:
        """How much of the outcome's variance the counting alone would give."""
        if not self.is_counted or self.constant == self.outcome or not np.ptp(self.y):
            return None
        sizes = np.ones(self.rates.size) if self.exposures is None else self.exposures
        groups = np.zeros(sizes.size, int) if self.groups is None else self.groups
        usual = (np.bincount(groups, self.rates * sizes) / np.bincount(groups, sizes))[groups]
        chance = usual * (1 - usual * self.is_share) / sizes * (1 - 1 / np.bincount(groups)[groups])
        return min(float(chance.mean() / self.y.var()), 1.0)

    def ranges(self, level: float) -> tuple[Floats, Floats]:
        """Where each post's own `y` could lie, by Wilson's interval or its like for counts."""
        if not self.is_counted:
            return self.y, self.y
        sizes = 1.0 if self.exposures is None else self.exposures
        pad, rates, share = z_score(level) ** 2 / sizes, self.rates, self.is_share
        half = np.sqrt(pad * rates * (1 - rates * share) + pad**2 / 4)
        low, high = ((rates + pad / 2 + own) / (1 + pad * share) for own in (-half, half))
        return low + self.y - rates, high + self.y - rates


def column_named(table: pl.DataFrame, name: object, option: str) -> str:
    """A column by its name, whatever its letter case."""
    if not isinstance(name, str):
        raise InputError(f"{option}= takes a column's name, not a {type(name).__name__}.")
    alike = [own for own in table.columns if plain_name(own) == plain_name(name)]
    if name not in table.columns and len(alike) != 1:
        known = [*table.columns, *_PERIODS] if option == "within" else table.columns
        raise InputError(f"{option}={name!r} is not a column. {suggest(name, known)}")
    return name if name in table.columns else alike[0]


def published_times(table: pl.DataFrame, purpose: str) -> pl.Series:
    if "published_at" not in table.columns:
        raise InputError(
            f"{purpose} needs a column `published_at`. Rename the one that has the dates."
        )
    return to_times([table["published_at"]], ORIGIN, None)[0]


def groups_of(table: pl.DataFrame, within: Sequence[str]) -> pl.Series | None:
    """A number for each row's group, null where it has none."""
    if not within:
        return None
    columns = [
        published_times(table, f"within={name!r}").dt.truncate(_PERIODS[name])
        if name in _PERIODS and name not in table.columns
        else table[column_named(table, name, "within")]
        for name in within
    ]
    keys = pl.DataFrame(
        (own.fill_nan(None) if own.dtype.is_float() else own).alias(str(i))
        for i, own in enumerate(columns)
    )
    is_known = pl.all_horizontal(pl.all().is_not_null())
    return keys.select(pl.when(is_known).then(pl.struct(pl.all()).rank("dense"))).to_series()


def require_one_version(table: pl.DataFrame, within: Sequence[str]) -> None:
    for column in table:
        is_version = plain_name(column.name) in ("judgeversion", "rubricversion")
        if (
            is_version
            and column.name not in within
            and len(own := column.drop_nulls().unique()) > 1
        ):
            raise InputError(
                f"The scores come from several versions of a judge ({listed(own.sort())}), "
                f"which are never pooled. Keep one, or say within={column.name!r}."
            )


def pair_of(
    table: pl.DataFrame, score: str, outcome: str, exposure: str | None, groups: pl.Series | None
) -> Pair:
    scores, counts = (
        to_numbers(table[n], ORIGIN, whole=n != score and bool(exposure)) for n in (score, outcome)
    )
    own = pl.DataFrame({"score": scores, "count": counts}).with_row_index("row")
    known = counts.drop_nulls()
    is_counted = bool(((known >= 0) & (known == known.round())).all()) and not is_average(outcome)
    own = own.with_columns(rate="count")
    if exposure:
        sizes = to_numbers(table[exposure], ORIGIN, whole=True)
        refuse_first(table[exposure], sizes < 0, ORIGIN, "is below zero. Correct it")
        own = own.with_columns(size=sizes).filter(pl.col("size") > 0)
        # An outcome such as 1.4% is a rate already, and its exposure only tells how sure it is.
        is_share = not is_counted and bool(known.is_between(0, 1).all())
        if is_share or is_rate(outcome):
            is_counted, exposure = is_share, None
        else:
            own = own.with_columns(rate=pl.col("count") / pl.col("size"))
    own = (own if groups is None else own.with_columns(group=groups[own["row"]])).drop_nulls()
    together = own if groups is None else own.filter(pl.len().over("group") > 1)
    if together.height < 3:
        cause = ", and another post in their group" * (groups is not None)
        raise InputError(
            f"Only {together.height} rows have both {score!r} and {outcome!r}{cause}. "
            "A correlation takes at least 3, and says little under 30. "
            + ("Use larger groups." if together.height < own.height else "Write back more posts.")
        )
    together = together.sort(n for n in ("group", "score", "rate", "size") if n in together.columns)
    return Pair(
        score=score,
        outcome=outcome,
        exposure=exposure,
        rows=together["row"].to_numpy().astype(np.intp),
        scores=together["score"].to_numpy(),
        rates=together["rate"].to_numpy(),
        exposures=together["size"].to_numpy() if "size" in together.columns else None,
        groups=None
        if groups is None
        else together["group"].rank("dense").to_numpy().astype(np.intp) - 1,
        is_counted=is_counted,
        alone=own.height - together.height,
    )
