"""Which of two runs a pairwise judge prefers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from nbeval.analysis.verdicts import Verdict, verdict_of
from nbeval.judges.exam import SHOWN_FIRST, SHOWN_SECOND
from nbeval.judges.judge import Judge, fault_of
from nbeval.judges.last_word import is_restricted
from nbeval.judges.questions import Answers, Question
from nbeval.records.errors import clip, count, listed
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.interval import Interval
from nbeval.records.item import Item
from nbeval.records.shown import Shown
from nbeval.stats.bootstrap import Bootstrap
from nbeval.stats.scale import Scale
from nbeval.stats.scores import group_scores
from nbeval.views.card import Bar, Card, Row, Tone, first_rows
from nbeval.views.units import RATE

_POINTS = {"win": 1.0, "tie": 0.5, "loss": 0.0, "error": np.nan}
_SCALE = Scale(0.0, 1.0, False, 1.0, 1.0)


class Match(NamedTuple):
    """One trial of each run. A side is None where its task gave no output."""

    case_id: str
    trial: int
    baseline: Item | None
    candidate: Item | None
    failed: tuple[str | None, str | None]  # The code check that each side failed.

    def without_judge(self) -> tuple[str, str, str] | None:
        """The outcome, who decided it and why, if no judge is needed or allowed."""
        old, new = self.baseline, self.candidate
        if old is None or new is None:
            return (
                "error",
                "nobody",
                f"the {'baseline' if old is None else 'candidate'} has no output",
            )
        if all(self.failed):
            return "tie", "code", "both fail a code check"
        if any(self.failed):
            loser = "baseline" if self.failed[0] else "candidate"
            reason = f"the {loser} fails {self.failed[0] or self.failed[1]}"
            return "win" if self.failed[0] else "loss", "code", reason
        if (old.output, old.images) == (new.output, new.images):
            return "tie", "identical", "the outputs are the same"
        return ("restricted", "nobody", "a judge may not decide it") if is_restricted(new) else None

    def duels(self, judge: Judge) -> list[Question]:
        if self.without_judge() or not self.baseline or not self.candidate:
            return []
        return [
            judge.duel(self.candidate, self.baseline),
            judge.duel(self.baseline, self.candidate),
        ]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Preference(Shown):
    """How often a candidate's output is preferred to a baseline's."""

    win_rate: Interval  # A tie is half a win, so 0.5 is no difference. It allows for new cases.
    verdict: Verdict
    wins: int
    losses: int
    ties: int
    _table: pl.DataFrame
    _names: tuple[str, str]
    _notes: Sequence[str]
    _frames: FrameKind

    @property
    def pairs(self) -> Frame:
        """A row for each pair of outputs, losses first: its outcome, who decided it and why."""
        return to_frame(self._table, self._frames)

    def _card(self) -> Card:
        (old, new), table = self._names, self._table
        findings: dict[Verdict, tuple[str, Tone]] = {
            "better": (f"{new} is preferred to {old}", "good"),
            "worse": (f"{old} is preferred to {new}", "bad"),
            "within noise": (f"Neither {old} nor {new} is clearly preferred", "plain"),
            "incomplete": (f"Too many pairs are undecided to compare {new} with {old}", "warn"),
        }
        title, tone = findings[self.verdict]
        losses = table.filter(outcome="loss").select("case_id", "reason").rows()
        errors = table.filter(outcome="error")["reason"]
        by = dict(table["decided_by"].value_counts().rows())
        how = {
            "swap": "flipped on a swap, so tied",
            "code": "decided by code",
            "identical": "identical",
        }
        notes = [f"{by[own]:,} {words}" for own, words in how.items() if own in by]
        if by.get("swap", 0) > by.get("judge", 0) and self.verdict == "within noise":
            title, tone = f"The judge cannot tell {new} from {old}: most verdicts flip", "warn"
        notes = [f"Of these pairs: {'; '.join(notes)}."] * bool(notes)
        if len(errors):
            notes += [f"{count(len(errors), 'pair')} undecided, such as: {clip(errors[0], 160)}"]
        if len(kept := table.filter(outcome="restricted")["case_id"].unique().sort()):
            notes += [f"Left for a person, as they are restricted: {listed(kept)}."]
        step = (
            "Read result.pairs, and judge a few yourself: ws.review([v1, v2], kind='preference')."
        )
        return Card(
            title=title,
            figure=f"{self.wins:,} won, {self.losses:,} lost, {self.ties:,} tied",
            tone=tone,
            bars=[
                Bar(
                    "win rate",
                    self.win_rate,
                    RATE.value_with_range(self.win_rate),
                    "50% is level; a tie is half a win",
                    tone,
                )
            ],
            sections=[
                first_rows(
                    f"Where {new} lost",
                    [Row((clip(c, 40), clip(r or "", 120)), "bad") for c, r in losses],
                )
            ],
            notes=[*notes, *self._notes],
            next_steps=["Call it again with resume=True." if len(errors) else step],
        )


def preference_of(
    matches: Sequence[Match],
    duels: Sequence[Sequence[Question]],
    answers: Answers,
    names: tuple[str, str],
    notes: Sequence[str],
    frames: FrameKind,
) -> Preference:
    rows = [
        (
            match.case_id,
            match.trial,
            *(_ruling(asked, answers) if asked else match.without_judge() or ()),
            *(side and side.output for side in (match.baseline, match.candidate)),
            [reply for own in asked for reply in answers.to(own).replies],
        )
        for match, asked in zip(matches, duels, strict=True)
    ]
    texts = ("outcome", "decided_by", "reason", "baseline", "candidate")
    schema = {"case_id": str, "trial": int, **dict.fromkeys(texts, str), "replies": list[str]}
    table = pl.DataFrame(rows, schema, orient="row")
    counted = table.filter(pl.col("outcome") != "restricted")
    points = counted["outcome"].replace_strict(_POINTS).to_numpy()
    cases = counted["case_id"].rank("dense").to_numpy().astype(np.intp) - 1
    seen, *extremes = (_win_rate(cases, np.nan_to_num(points, nan=gap)) for gap in (np.nan, 0, 1))
    verdicts = {_verdict(interval) for interval in (seen, *extremes)}
    order = pl.col("outcome").cast(pl.Enum(["loss", "error", "restricted", "tie", "win"]))
    wins, losses, ties = (int((table["outcome"] == own).sum()) for own in ("win", "loss", "tie"))
    return Preference(
        win_rate=seen,
        verdict=verdicts.pop() if len(verdicts) == 1 and wins + losses + ties else "incomplete",
        wins=wins,
        losses=losses,
        ties=ties,
        _table=table.sort(order, maintain_order=True),
        _names=names,
        _notes=notes,
        _frames=frames,
    )


def _ruling(asked: Sequence[Question], answers: Answers) -> tuple[str, str, str | None]:
    first, second = (answers.to(question) for question in asked)
    for lost in (answer for answer in (first, second) if answer.verdict is None):
        return "error", "nobody", fault_of(lost)
    sides = {SHOWN_FIRST[first.verdict], SHOWN_SECOND[second.verdict]}
    if len(sides) > 1:
        return "tie", "swap", "the verdict did not hold in both orders"
    outcome = {"first": "win", "second": "loss", "tie": "tie"}[sides.pop()]
    return outcome, "judge", second.reason and f"With the candidate as B: {second.reason}"


def _win_rate(cases: np.ndarray, points: np.ndarray) -> Interval:
    if np.isnan(points).all():
        return Interval(np.nan, 0.0, 1.0)
    scores = group_scores(cases, points.copy(), int(cases.max()) + 1)
    return Bootstrap().run_means(scores.only(scores.counts > 0), _SCALE)[1]


def _verdict(rate: Interval) -> Verdict:
    return verdict_of(Interval(rate.estimate - 0.5, rate.low - 0.5, rate.high - 0.5), 1)
