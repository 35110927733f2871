"""The posts of a correlation, as its charts draw them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nbeval.analysis.correlate_card import title_of
from nbeval.analysis.post_pairs import Pair, published_times
from nbeval.analysis.predictions import PairResult, Study
from nbeval.analysis.surprises import bucket_places, name_of
from nbeval.records.errors import InputError, clip, listed
from nbeval.records.values import to_text
from nbeval.stats.correlation import percentiles
from nbeval.stats.trend import line_with_band
from nbeval.views.browsable import View
from nbeval.views.units import Unit

# What a saved notebook can carry, and a browser redraw at once.
_MAX_POSTS, _MAX_POINTS, _MAX_PAIRS = 1200, 4500, 30
_TEXTS = ("output", "text", "headline", "title", "post")
_TIME_STEPS = 60


@dataclass(frozen=True)
class Scatter:
    study: Study

    @property
    def _bucket(self) -> str:
        return "bucket" if "bucket" in self.study.table.columns else "judge_bucket"

    def chart(self) -> Any:
        from nbeval.views.charts.engagement import scatter_chart

        study, findings = self.study, self.study.findings[:_MAX_PAIRS]
        every = np.unique(np.concatenate([own.pair.rows for own in findings]))
        shown = _sample(
            study.findings[0].pair, every, min(_MAX_POSTS, _MAX_POINTS // len(findings))
        )
        return scatter_chart(
            points=[
                row for n, own in enumerate(findings) for row in self._points(n, own.pair, shown)
            ],
            posts=[{"post": int(row)} | self.described(int(row), 140) for row in shown],
            trends=[row for n, own in enumerate(findings) for row in self._trend(n, own.pair)],
            pairs=[self._caption(n, own) for n, own in enumerate(findings)],
            buckets=bucket_places(study.table, self._bucket)[0],
            is_skewed=any(_is_skewed(own.pair) for own in findings),
            sampled=f"{shown.size:,} of {every.size:,} are drawn; trend and brush use all."
            * (shown.size < every.size),
        )

    def brushed(self, score: str, outcome: str, x: list[float], y: list[float]) -> pl.DataFrame:
        """The user's rows inside a box on the chart, highest outcome first."""
        pairs = (own.pair for own in self.study.findings)
        pair = next((p for p in pairs if (p.score, p.outcome) == (score, outcome)), None)
        if pair is None:
            return self.study.table.clear()
        ys = pair.y * _factor(pair)
        inside = (pair.x >= min(x)) & (pair.x <= max(x)) & (ys >= min(y)) & (ys <= max(y))
        return self.study.table[pair.rows[inside][np.argsort(-ys[inside], kind="stable")]]

    def described(self, row: int, most: int, table: pl.DataFrame | None = None) -> View:
        own = (self.study.table if table is None else table).row(row, named=True)
        text = next((own[name] for name in _TEXTS if own.get(name)), "")
        return {
            "id": clip(name_of(own), 60),
            "text": clip(to_text(text), most),
            "bucket": to_text(own.get(self._bucket) or "no bucket").strip().lower(),
        }

    def _points(self, number: int, pair: Pair, shown: np.ndarray) -> list[View]:
        low, high = pair.ranges(self.study.bootstrap.level)
        columns = {"y": pair.y, "low": low, "high": high}
        table = pl.DataFrame(
            {"post": pair.rows, "x": pair.x, "size": pair.exposures}
            | {name: own * _factor(pair) for name, own in columns.items()}
        ).filter(np.isin(pair.rows, shown))
        return table.with_columns(pl.col(pl.Float64).round_sig_figs(4), pair=number).to_dicts()

    def _trend(self, number: int, pair: Pair) -> list[View]:
        if pair.constant:
            return []
        # One viral post is held at the outer fence, or it would draw the line by itself.
        low, high = np.quantile(pair.y, [0.1, 0.9])
        tamed = pair.y.clip(2 * low - high, 2 * high - low) if high > low else pair.y
        line = line_with_band(pair.x, tamed * _factor(pair), self.study.bootstrap.level)
        line[:, 1:] = line[:, 1:].clip(0 if pair.y.min() >= 0 else -np.inf)
        table = pl.DataFrame(line, ["x", "y", "low", "high"], orient="row")
        return table.with_columns(pl.all().round_sig_figs(4), pair=number).to_dicts()

    def _caption(self, number: int, finding: PairResult) -> View:
        pair, within = finding.pair, self.study.within
        against = f", against its {listed(within)}'s mean" * bool(within)
        figure = f"Spearman {Unit().change_with_range(finding.rho)}"
        return {
            "pair": number,
            "score": pair.score,
            "outcome": pair.outcome,
            "x_title": pair.score + against,
            "y_title": pair.measure + ", %" * pair.is_share + against,
            "finding": f"{pair.constant} does not vary"
            if pair.constant
            else f"{title_of(finding)}: {figure}",
        }


def over_time(study: Study) -> Any:
    """Both as percentiles, which puts them on one axis. Groups are set aside, to show the drift."""
    from nbeval.views.charts.engagement import drift_chart

    pair = study.findings[0].pair
    table = pl.DataFrame(
        {"when": published_times(study.table, "This chart")[pair.rows], "row": pair.rows}
        | {"score": percentiles(pair.scores) * 100, "outcome": percentiles(pair.rates) * 100}
    )
    table = table.drop_nulls().sort("when", maintain_order=True)
    if table.is_empty():
        raise InputError("No post has a `published_at`. Fill it in to see them over time.")
    window = max(table.height // 5, 3) | 1
    table = table.with_columns(
        pl.col("when").dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        pl.col("score", "outcome")
        .rolling_mean(window, min_samples=1, center=True)
        .name.suffix("_usual"),
    )
    names, scatter = {"score": pair.score, "outcome": pair.measure}, Scatter(study)

    def rows(most: int, suffix: str) -> list[View]:
        return [
            {"when": row["when"], "series": name, "percentile": round(row[field + suffix], 1)}
            | ({} if suffix else scatter.described(row["row"], 140))
            for row in table.gather_every(-(-table.height // most)).to_dicts()
            for field, name in names.items()
        ]

    return drift_chart(
        rows(_MAX_POSTS // 3, ""), rows(_TIME_STEPS, "_usual"), list(names.values()), window
    )


def _is_skewed(pair: Pair) -> bool:
    return bool(np.abs(pair.y).max() > 20 * np.median(np.abs(pair.y)) > 0)


def _factor(pair: Pair) -> int:
    return 100 if pair.is_share else 1


def _sample(first: Pair, rows: np.ndarray, most: int) -> np.ndarray:
    if rows.size <= most:
        return rows
    return np.sort(np.random.default_rng(0).permutation(first.rows)[:most])
