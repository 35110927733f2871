"""What fresh trials say of the cases that dropped."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nbeval.analysis.case_changes import REGRESSED, case_changes
from nbeval.analysis.compare import Comparison
from nbeval.analysis.health import health_of
from nbeval.analysis.measures import measure
from nbeval.analysis.pairing import pair
from nbeval.analysis.trials import trials_of
from nbeval.records.errors import clip, count, listed
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.run import Run
from nbeval.records.shown import Shown
from nbeval.views.card import Card, Row, Tone, first_rows

# A fresh drop that luck gives less often than this is too suspicious to clear.
_SUSPICIOUS = 0.25
_OUTCOMES: dict[str, tuple[Tone, str]] = {
    "regressed": ("bad", "regressed"),
    "unclear": ("warn", "dropped again, but within noise"),
    "errored": ("warn", "errors could hide a drop"),
    "cleared": ("good", "cleared"),
}
_COLUMNS = {
    "case_id": pl.String,
    "baseline": pl.Float64,
    "candidate": pl.Float64,
    "delta": pl.Float64,
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Retest(Shown):
    """Each dropped case, blamed or cleared. Its trials stay out of both runs' scores."""

    _table: pl.DataFrame
    _notes: tuple[str, ...]
    _frames: FrameKind

    @property
    def cases(self) -> Frame:
        """A row for each retested case: "regressed", "unclear", "errored" or "cleared"."""
        return to_frame(self._table.drop("first", "fresh"), self._frames)

    @property
    def blamed(self) -> list[str]:
        return self._with("regressed")

    @property
    def cleared(self) -> list[str]:
        return self._with("cleared")

    def _with(self, status: str) -> list[str]:
        return self._table.filter(status=status)["case_id"].to_list()

    def _card(self) -> Card:
        if self._table.is_empty():
            return Card(
                title="No case dropped within noise", next_steps=["There is nothing to retest."]
            )
        blamed, open_ = self.blamed, self._with("unclear") + self._with("errored")
        rows = [
            Row(
                (clip(case, 60), f"first {first}", f"fresh {fresh}", _OUTCOMES[status][1]),
                _OUTCOMES[status][0],
            )
            for case, first, fresh, status in self._table.select(
                "case_id", "first", "fresh", "status"
            ).rows()
        ]
        steps = [f"Read the outputs of {listed(blamed)}: the drop is real."] * bool(blamed)
        steps += [f"Read the outputs of {listed(open_)}, or retest once with more trials."] * bool(
            open_
        )
        return Card(
            title=f"Retest of {count(len(rows), 'dropped case')}",
            figure=f"{len(blamed)} regressed, {len(self.cleared)} cleared"
            + f", {len(open_)} unclear" * bool(open_),
            tone="bad" if blamed else "warn" if open_ else "good",
            sections=[first_rows("Cases", rows, 12)],
            notes=[
                *self._notes,
                "Cleared means that no clear drop came back; a small one is still possible.",
            ],
            next_steps=steps or ["Treat these drops as noise."],
        )


def nothing_to_retest(frames: FrameKind) -> Retest:
    columns = _COLUMNS | dict.fromkeys(("status", "first", "fresh"), pl.String)
    return Retest(_table=pl.DataFrame(schema=columns), _notes=(), _frames=frames)


def retest_result(change: Comparison, baseline: Run | None, candidate: Run) -> Retest:
    """Judge fresh runs of the dropped cases. With no fresh baseline, the stored one stands in."""
    first = change._findings.cases
    old = first.pairing.sides[0] if baseline is None else trials_of(baseline)
    pairing = pair([old, trials_of(candidate)])
    measured = measure(pairing, change.score, change.better, first.measure.errors)
    alpha = 1 - change.rerun.level
    fresh = case_changes(pairing, measured, alpha)
    blamed, notes = fresh.status == REGRESSED, []
    if baseline is None:
        # These cases were picked for a high baseline, by luck perhaps. Allowing for every case
        # that could have been picked keeps that luck from passing for a regression.
        blamed = fresh.p_worse * first.scored.sum() <= alpha
        notes.append(f"{old.name} could not be called again, so its stored trials stand in.")
    for side, run in list(zip(pairing.sides, measured.runs, strict=True))[baseline is None :]:
        notes += health_of(side, run).notes()
    earlier = first.pairing.codes_of(pairing.ids)
    has_errors = measured.runs[1].gaps + measured.runs[0].gaps * (baseline is not None) > 0
    came_back = (fresh.delta - first.delta[earlier]) * measured.sign <= 1e-12
    doubts = [blamed, has_errors, came_back | (fresh.p_worse <= _SUSPICIOUS)]
    status = np.select(doubts, ["regressed", "errored", "unclear"], "cleared")
    table = pl.DataFrame(
        {
            "case_id": pairing.ids,
            "baseline": measured.runs[0].scores.means,
            "candidate": measured.runs[1].scores.means,
            "delta": fresh.delta,
            "status": status,
            "first": [first.move(case) for case in earlier],
            "fresh": [fresh.move(case) for case in range(status.size)],
        },
        nan_to_null=True,
    )
    order = pl.col("status").cast(pl.Enum(list(_OUTCOMES))), pl.col("delta") * measured.sign
    return Retest(
        _table=table.sort(*order, "case_id"), _notes=tuple(notes), _frames=candidate._frames
    )
