"""Does a judge say what a person says?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nbeval.formats.frames import frame_kind, from_frame
from nbeval.formats.ids import id_column
from nbeval.formats.labels import label_column, spelled_alike
from nbeval.formats.numbers import to_numbers
from nbeval.formats.sheet import Origin
from nbeval.records.errors import InputError, clip, count, listed, require_level, suggest
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.interval import Interval
from nbeval.records.labels import SIDES
from nbeval.records.shown import Shown
from nbeval.stats.agreement import clear_pairs, kappa, share
from nbeval.stats.correlation import kendall
from nbeval.stats.scores import Floats, Ints
from nbeval.views.card import Bar, Card, Row, Tone, first_rows
from nbeval.views.units import RATE, Unit, roughly

MAX_LABELS = 30
MAX_PAIRS = 20_000  # Of scores. Past this, a seeded sample of the pairs says as much.
_NARROW = 0.05  # The half-width past which the card says how many labels would reach it.


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Agreement(Shown):
    """A judge's verdicts against a person's labels. A missing verdict is a disagreement."""

    accuracy: Interval  # The share of labelled rows on which the two agree.
    kappa: Interval  # The same beyond chance: 0 is guessing and 1 is perfect.
    both_orders: Interval | None  # The share on which the judge agrees in both orders.
    flips: int | None  # Pairs with two readable, different verdicts,
    flip_rate: float | None  # and their share of the pairs with two readable verdicts.
    kendall: Interval | None = None  # For scores: tau-b over the rows that have both.
    rows: int  # With a label; for scores, pairs of rows.
    unlabelled: int
    unreadable: int  # Missing verdicts, in either order.
    _confusion: pl.DataFrame
    _disagreements: pl.DataFrame
    _frames: FrameKind
    _shares_items: bool

    @property
    def confusion(self) -> Frame:
        """A row for each `human` label and `judge` verdict that met, with how many `rows`."""
        return to_frame(self._confusion, self._frames)

    @property
    def disagreements(self) -> Frame:
        """The rows of the table on which the judge, in either order, differs from the label."""
        return to_frame(self._disagreements, self._frames)

    def chart(self) -> Any:
        """The confusion table as a grid."""
        from nbeval.views.charts.judges import confusion_chart

        return confusion_chart(self._confusion.to_dicts(), self._finding()[0])

    def _card(self) -> Card:
        title, tone, step = self._finding()
        commonest = self._confusion.group_by("human").agg(pl.sum("rows"))["rows"].to_numpy().max()
        guess = f"always giving the commonest label scores {RATE.value(commonest / self.rows)}"
        bars = [Bar("agreement", self.accuracy, RATE.value_with_range(self.accuracy), guess, tone)]
        if both := self.both_orders:
            reading = "right whichever side is shown first"
            bars += [Bar("both orders", both, RATE.value_with_range(both), reading, tone)]
        if not math.isnan(self.kappa.estimate):
            figure = Unit().value_with_range(self.kappa)
            bars += [Bar("kappa", self.kappa, figure, "0 is guessing, 1 is perfect", tone)]
        if self.kendall and not math.isnan(self.kendall.estimate):
            figure = Unit().value_with_range(self.kendall)
            bars += [Bar("Kendall's tau", self.kendall, figure, "over all rows", tone)]
        counts = [count(self._disagreements.height, "disagreement")]
        if self.flips is not None:
            counts[0] += " in either order"
            counts += [f"{count(self.flips, 'flip')} on a swap"]
        wrong = self._confusion.filter(pl.col("human").ne_missing(pl.col("judge")))
        mistakes = [
            Row((f"label {clip(label, 30)}", _said(verdict), count(rows, "row")), "bad")
            for label, verdict, rows in wrong.sort(
                "rows", descending=True, maintain_order=True
            ).rows()
        ]
        notes = ["The ranges allow for rows that share an item."] * self._shares_items
        if self.unlabelled:
            notes += [f"Left out: {count(self.unlabelled, 'row')} with no label."]
        return Card(
            title=title,
            figure=f"{round(self.accuracy.estimate * self.rows):,} of {self.rows:,} "
            + ("agree" if self.kendall is None else "pairs are in the labels' order"),
            tone=tone,
            bars=bars,
            summary=", ".join([*counts, count(self.unreadable, "unreadable verdict")]),
            sections=[first_rows("Where they differ", mistakes)],
            notes=notes,
            next_steps=[step] if tone == "bad" else [step, *self._labels_to_narrow()],
        )

    def _finding(self) -> tuple[str, Tone, str]:
        read = "Read result.disagreements, and decide for each whether the judge or label is wrong."
        verdicts = self._confusion["judge"].drop_nulls().unique()
        if math.isnan(self.kappa.estimate):
            step = "Label some rows of another kind: a judge with one answer could score 100% here."
            return "Every label is the same, so the judge is untested", "warn", step
        if verdicts.is_empty():
            return "The judge gave no readable verdict", "bad", "Look at its raw replies."
        if verdicts.len() == 1:
            step = "Do not grade with it. Ask it a narrower question, or try another model."
            return f"The judge always says {clip(verdicts[0], 30)}", "bad", step
        if self.kappa.high < 0:
            step = "Unless the two columns mean opposite things, do not grade with it."
            return "The judge does worse than guessing", "bad", step
        if (self.flip_rate or 0) > 0.2:
            step = "Ask in both orders, and count a win only if it holds in both."
            flipped = RATE.value(self.flip_rate or 0)
            return f"The judge changes {flipped} of its verdicts on a swap", "bad", step
        if self.kappa.low <= 0:
            step = read if self._disagreements.height else "Label more rows."
            return "The judge is not shown to beat guessing", "warn", step
        step = read if self._disagreements.height else "Check again when the judge changes."
        return "The judge agrees with the labels more than guessing would", "plain", step

    def _labels_to_narrow(self) -> list[str]:
        half = (self.accuracy.high - self.accuracy.low) / 2
        if half <= _NARROW * 1.1:
            return []
        needed = roughly(math.ceil(self.rows * (half / _NARROW) ** 2))
        fresh = ", on new items in proportion," if self._shares_items else ""
        return [f"About {needed} labels{fresh} would give agreement to within 5 points."]


def _said(verdict: str | None) -> str:
    return "no readable verdict" if verdict is None else f"judge said {clip(verdict, 30)}"


def agreement(
    frame: Frame,
    *,
    judge: str,
    human: str,
    swapped: str | None = None,
    items: str | Sequence[str] | None = None,
    ordered: bool = False,
    level: float = 0.95,
) -> Agreement:
    """Compare a column of a judge's verdicts with a column of a person's labels.

    `swapped` holds the verdicts with the two sides shown the other way round, named as in `judge`.
    `items` names the columns that tie rows together, such as the two drafts of each pair.
    `ordered` says that both columns are scores. The judge then has to put in order each pair of
    rows whose labels are a fifth of their range apart, or more.
    """
    require_level(level)
    if (kind := frame_kind(frame)) is None:
        raise InputError(
            f"nb.agreement takes a pandas, Polars or Arrow table, not {type(frame).__name__}."
        )
    table, tied = from_frame(frame), [items] if isinstance(items, str) else list(items or ())
    orders = [judge] if swapped is None else [judge, swapped]
    for name in (human, *orders, *tied):
        if name not in table.columns:
            hint = suggest(str(name), table.columns)
            raise InputError(f"The table has no column {name!r}. {hint}")
    if len({human, *orders}) <= len(orders):
        raise InputError("judge=, human= and swapped= must each name a different column.")
    if ordered and (swapped or tied):
        raise InputError("With ordered=True each row is one item. Leave out swapped= and items=.")
    if ordered:
        return _of_scores(table, judge, human, kind, level)
    return _of_labels(table, judge, human, swapped, tied, kind, level, in_users_terms=True)


def agreement_of_items(items: pl.DataFrame, level: float) -> Agreement:
    """`items` has `human` and `judge`."""
    return _of_labels(items, "judge", "human", None, [], "polars", level)


def _of_labels(
    table: pl.DataFrame,
    judge: str,
    human: str,
    swapped: str | None,
    tied: list[str],
    kind: FrameKind,
    level: float,
    *,
    in_users_terms: bool = False,
) -> Agreement:
    orders = [judge] if swapped is None else [judge, swapped]
    given = label_column(table[human])
    labelled = table.filter(given.is_not_null())
    labels, *verdicts = spelled_alike(
        given.drop_nulls(), *(label_column(labelled[name]) for name in orders)
    )
    known = _known_labels(labels)
    for column in verdicts if in_users_terms else ():
        _require_same_terms(column, known, are_numbers=table[column.name].dtype.is_float())
    truth, *said = (
        column.cast(pl.Enum(known), strict=False)
        .to_physical()
        .fill_null(len(known))
        .to_numpy()
        .astype(np.int64)
        for column in (labels, *verdicts)
    )
    numbers = _item_numbers(table, tied, given.is_not_null())
    always_right = np.all([own == truth for own in said], axis=0)
    flipped = None if swapped is None else (verdicts[0] != verdicts[1]).drop_nulls().to_numpy()
    met = pl.DataFrame({"human": labels, "judge": verdicts[0]}).group_by("human", "judge")
    return Agreement(
        accuracy=share(said[0] == truth, numbers, level),
        kappa=kappa(truth, said[0], numbers, level),
        both_orders=None if swapped is None else share(always_right, numbers, level),
        flips=None if flipped is None else int(flipped.sum()),
        flip_rate=float(flipped.mean()) if flipped is not None and flipped.size else None,
        rows=labelled.height,
        unlabelled=table.height - labelled.height,
        unreadable=sum(column.null_count() for column in verdicts),
        _confusion=met.agg(rows=pl.len().cast(pl.Int64)).sort("human", "judge", nulls_last=True),
        _disagreements=labelled.filter(~always_right),
        _frames=kind,
        _shares_items=bool(tied),
    )


def ordered_pairs(labels: Floats, most: int, seed: int) -> tuple[Ints, Ints]:
    """The positions of pairs that a person's scores clearly tell apart."""
    return clear_pairs(labels, float(np.ptp(labels)) / 5 if labels.size else 0, most, seed)


def side_ahead(lead: Floats) -> pl.Series:
    """Which of each pair is ahead, from the first's lead over the second."""
    signs = pl.Series(np.sign(lead.round(9))).fill_nan(None)
    return signs.replace_strict([1.0, 0.0, -1.0], SIDES, return_dtype=pl.String)


def _of_scores(
    table: pl.DataFrame, judge: str, human: str, kind: FrameKind, level: float
) -> Agreement:
    origin = Origin("The table")
    scores = pl.DataFrame(
        {"human": to_numbers(table[human], origin), "judge": to_numbers(table[judge], origin)}
    )
    scores = scores.with_row_index("row").drop_nulls("human").sort("human", "judge")
    rows, labels, said = (scores[name].to_numpy() for name in ("row", "human", "judge"))
    first, second = ordered_pairs(labels, MAX_PAIRS, 0)
    if not first.size:
        raise InputError(f"Column {human!r} has no two different scores. Label more varied rows.")
    pairs = pl.DataFrame(
        {"first": first, "second": second}
        | {"human": side_ahead(labels[first] - labels[second])}
        | {"judge": side_ahead(said[first] - said[second])}
    )
    found = agreement_of_pairs(pairs, level)
    wrong = found._disagreements
    return replace(
        found,
        kendall=kendall(labels[~np.isnan(said)], said[~np.isnan(said)], level),
        unlabelled=table.height - scores.height,
        unreadable=int(np.isnan(said).sum()),
        _disagreements=table[np.unique(rows[np.append(wrong["first"], wrong["second"])])],
        _frames=kind,
    )


def agreement_of_pairs(pairs: pl.DataFrame, level: float) -> Agreement:
    """`pairs` has `first`, `second`, `human`, `judge` and perhaps `swapped`."""
    swapped = "swapped" if "swapped" in pairs.columns else None
    return _of_labels(pairs, "judge", "human", swapped, ["first", "second"], "polars", level)


def _known_labels(labels: pl.Series) -> list[str]:
    known = sorted(labels.unique())
    if not known:
        raise InputError(f"Column {labels.name!r} has no labels. Name the column that has them.")
    if len(known) > MAX_LABELS:
        raise InputError(
            f"Column {labels.name!r} has {len(known):,} different labels, and the limit is "
            f"{MAX_LABELS}. Agreement counts exact matches, so for scores say ordered=True."
        )
    return known


def _require_same_terms(verdicts: pl.Series, known: list[str], *, are_numbers: bool) -> None:
    """Refuse a judge that answers in other terms, which would pass for one that is never right."""
    readable = verdicts.drop_nulls()
    strange = readable.filter(~readable.is_in(known))
    if len(known) == 1 and readable.n_unique() == 1:
        return
    if strange.len() > readable.len() / 2 and (are_numbers or strange.len() == readable.len()):
        theirs = listed((clip(verdict, 30) for verdict in sorted(strange.unique())), 3)
        raise InputError(
            f"Column {verdicts.name!r} says {theirs}, but the labels are {listed(known)}. "
            "Agreement counts exact matches, so put both in the same terms, "
            "or for scores say ordered=True."
        )


def _item_numbers(table: pl.DataFrame, names: list[str], labelled: pl.Series) -> Ints:
    """A number for each item of each labelled row. An id is one item in whichever column."""
    if not names:
        return np.arange(int(labelled.sum())).reshape(-1, 1)
    columns = [id_column(table[name]) for name in dict.fromkeys(names)]
    for column in columns:
        if (blank := (column.is_null() & labelled).arg_true()).len():
            raise InputError(
                f"The table, row {blank[0] + 1}: {column.name!r} is blank. Give every item an id."
            )
    ranks = pl.concat(column.filter(labelled) for column in columns).rank("dense")
    return ranks.to_numpy().astype(np.int64).reshape(len(columns), -1).T
