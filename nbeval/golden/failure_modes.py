"""From labelled traffic to the failure modes that do the most harm, and on to cases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import polars as pl

from nbeval.records.errors import InputError, clip, count, listed, require_whole, suggest
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.interval import Interval
from nbeval.records.labels import Label, Labels
from nbeval.records.shown import Shown
from nbeval.stats.bootstrap import wilson
from nbeval.views.card import Bar, Card
from nbeval.views.units import RATE

_HARMLESS = ("fine", "ok", "good", "pass", "none", "no failure")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FailureModes(Shown):
    _table: pl.DataFrame
    _labels: Sequence[Label]
    _frames: FrameKind

    @property
    def table(self) -> Frame:
        """Most harm first. A mode's `harm` is its `rate` in the sample times its `severity`."""
        return to_frame(self._table, self._frames)

    def cases(self, *modes: str, each: int = 5) -> list[dict[str, object]]:
        """Rows for `golden.add`, from these modes or from all. They still need an answer key."""
        require_whole("each", each, 1)
        known = self._table["mode"].to_list()
        for strange in (mode for mode in modes if mode.lower() not in known):
            raise InputError(f"There is no failure mode {strange!r}. {suggest(strange, known)}")
        rows: list[dict[str, object]] = []
        for mode in [mode.lower() for mode in modes] or known:
            by_input = {str(own.item.input): own for own in self._labels if own.value == mode}
            for label in list(by_input.values())[:each]:
                if label.item.input is None:
                    raise InputError(
                        f"{label.item.id!r} has no input. Review transcripts that have one."
                    )
                note = label.reason or f"It answered: {clip(label.item.output or '', 200)}"
                rows.append({"input": label.item.input, "failure_mode": mode, "note": note})
        return rows

    def _card(self) -> Card:
        bars = [
            Bar(
                clip(mode, 40),
                Interval(harm, low * severity, high * severity),
                f"harm {harm:.2g}",
                f"{RATE.value(rate)} of transcripts ({seen:,}) x severity {severity:g}",
            )
            for mode, seen, rate, low, high, severity, harm in self._table.head(12).rows()
        ]
        return Card(
            title="Failure modes, most harm first",
            figure=f"{count(len(self._labels), 'transcript')} labelled",
            bars=bars,
            notes=["The order holds only if the transcripts were drawn at random."],
            next_steps=[
                "Make cases of the worst: golden.add(modes.cases(mode), owner=..., fact=...)."
            ],
        )


def failure_modes(labels: Labels, severity: Mapping[str, float]) -> FailureModes:
    if labels.kind != "category":
        raise InputError(
            "Failure modes come from ws.review(transcripts, kind='category', choices=...)."
        )
    if not isinstance(severity, Mapping) or not all(
        isinstance(v, Real) and v >= 0 for v in severity.values()
    ):
        raise InputError("severity= says how bad each mode is, as in {'leak': 10, 'too long': 1}.")
    weights = dict.fromkeys(_HARMLESS, 0.0) | {
        str(m).lower(): float(v) for m, v in severity.items()
    }
    current = labels._source.current()
    seen = Counter(label.value for label in current)
    if not current or (unrated := sorted(set(seen) - set(weights))):
        raise InputError(
            f"Give a severity for {listed(unrated)}." if current else "Nothing is labelled yet."
        )
    rows = []
    for mode in (mode for mode in dict.fromkeys([*labels.choices, *seen]) if weights.get(mode)):
        rate = wilson(seen[mode] / len(current), len(current), 0.95)
        rows.append(
            (
                mode,
                seen[mode],
                rate.estimate,
                rate.low,
                rate.high,
                weights[mode],
                rate.estimate * weights[mode],
            )
        )
    schema = {
        "mode": str,
        "seen": int,
        **dict.fromkeys(("rate", "low", "high", "severity", "harm"), float),
    }
    table = pl.DataFrame(rows, schema, orient="row").sort(-pl.col("harm"), "mode")
    return FailureModes(_table=table, _labels=current, _frames=labels._frames)
