"""What a workspace does with judges outside a run: calibrate, freeze, prefer and pick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from nbeval.analysis.health import trust_note
from nbeval.analysis.pairing import left_out_notes, pair
from nbeval.analysis.trials import trials_of
from nbeval.judges import picks
from nbeval.judges.calibration import Calibration, calibration_of, drift_of
from nbeval.judges.calibration_card import calibration_card
from nbeval.judges.exam import Exam, Marks
from nbeval.judges.families import authors_in, require_stranger
from nbeval.judges.preference import Match, Preference, preference_of
from nbeval.judges.questions import Answers
from nbeval.judges.settling import Settlement
from nbeval.judges.thresholds import Bars
from nbeval.labels.items import items_of
from nbeval.records.errors import InputError
from nbeval.records.item import Item
from nbeval.records.run import Run
from nbeval.records.values import to_json
from nbeval.runner.hearings import answers_of, hear
from nbeval.runner.roster import Seat
from nbeval.runner.runs import new_record
from nbeval.runner.session import Session
from nbeval.runner.task import Limits
from nbeval.store.judges import standing_of
from nbeval.store.labels import LabelSet
from nbeval.store.store import Store
from nbeval.views.units import judges_bill

_VERSION_COLUMNS = {
    **dict.fromkeys(("judge", "version", "kind", "model", "standing", "labels", "finding"), str),
    **dict.fromkeys(("agreement", "low", "high", "kappa"), float),
    **dict.fromkeys(("created_at", "frozen_at"), pl.Datetime("us")),
}


@dataclass(frozen=True)
class _Desk:
    store: Store
    labels: LabelSet
    names: Mapping[str, str]  # Of the judge, its version and the labels.

    def settle(self, settlement: Settlement) -> None:
        rulings = self.rulings() if settlement.upheld else {}
        if settlement.upheld and any(rulings.get(own) == "label wrong" for own in settlement.ids):
            self.store.labels.add(self.labels, settlement.upheld, "settled")
        if settlement.corrected:
            self.store.labels.add(self.labels, settlement.corrected, "settled")
        ruling = {"ruling": settlement.ruling, "reason": settlement.reason}
        self.store.judges.add_settlements(
            [{**self.names, "id": i, **ruling} for i in settlement.ids]
        )

    def rulings(self) -> dict[str, str]:
        return {row["id"]: row["ruling"] for row in self.store.judges.settlements(**self.names)}

    def history(self) -> list[dict[str, Any]]:
        return self.store.judges.calibrations(judge=self.names["judge"])


def calibrate(
    store: Store, seat: Seat, exam: Exam, into: LabelSet, bars: Bars, limits: Limits, resume: bool
) -> Calibration:
    require_stranger(seat.judge, _authors(exam.items))
    earlier = store.judges.calibrations(judge=seat.judge.name, version=seat.version)
    hearing = hear(store, seat, "calibrating", exam.questions, limits, resume)
    for reported in {answer.model for answer in hearing.answers.by_key.values()}:
        require_stranger(seat.judge, _authors(exam.items), reported)
    marks, drift = Marks(exam, hearing.answers), None
    frozen = [row for row in earlier if row["frozen_at"] and row["run_id"] != hearing.run_id]
    if frozen:
        then = Marks(exam, Answers(answers_of(store, frozen[-1]["run_id"])))
        drift = drift_of(then, marks, frozen[-1]["frozen_at"], frozen[-1]["agreement"])
    names = {"judge": seat.judge.name, "version": seat.version, "labels": into.name}
    desk = _Desk(store, into, names)
    result = calibration_of(marks, seat.version, bars, drift, desk, calibration_card)
    accuracy = result.agreement.accuracy
    store.judges.add_calibration(
        names
        | {"outcome": result.outcome, "finding": next((d.finding for d in result.diagnoses), None)}
        | {"agreement": accuracy.estimate, "low": accuracy.low, "high": accuracy.high}
        | {"kappa": result.agreement.kappa.estimate, "thresholds": to_json(bars.adjusted())}
        | {"run_id": hearing.run_id}
    )
    return result


def freeze(store: Store, seat: Seat) -> None:
    name = seat.judge.name
    own = store.judges.calibrations(judge=name, version=seat.version)
    if standing_of(own) not in ("passed", "frozen"):
        cause = "it has not been calibrated"
        if own:
            last = next((row for row in reversed(own) if row["finding"]), own[-1])
            cause = last["finding"] or f"its calibration is {last['outcome']}"
        elif store.judges.calibrations(judge=name):
            cause = "it has changed since it was calibrated"
        raise InputError(
            f"Judge {name!r} cannot be frozen: {cause}. It must pass ws.calibrate(judge, labels)."
        )
    if standing_of(own) != "frozen":
        store.judges.freeze([r for r in own if r["outcome"] == "passed"][-1]["calibration_id"])
    print(f"{name}: frozen as version {seat.version}. Any change to it lifts the freeze.")


def versions(store: Store) -> pl.DataFrame:
    """A row for each version of each judge, with its last whole calibration."""
    calibrations, rows = store.judges.calibrations(), []
    for version in store.judges.versions():
        own = [c for c in calibrations if all(c[n] == version[n] for n in ("judge", "version"))]
        last = next((row for row in reversed(own) if row["outcome"] != "incomplete"), {})
        frozen_at = max((row["frozen_at"] for row in own if row["frozen_at"]), default=None)
        rows.append(last | version | {"standing": standing_of(own), "frozen_at": frozen_at})
    table = pl.DataFrame(rows, _VERSION_COLUMNS)  # type: ignore[arg-type]
    return table.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))


def prefer(
    store: Store, seat: Seat, runs: Sequence[Run], trials: int, limits: Limits, resume: bool
) -> Preference:
    judge = seat.judge
    if judge.kind != "pairwise":
        raise InputError(
            f"{judge.name} grades one output at a time. Use it in checks= and nb.compare the "
            "runs, or make a judge with nb.judges.pairwise."
        )
    pairing = pair([trials_of(run) for run in runs])
    sides = [_by_case(run, trials) for run in runs]
    seat.admit(_authors([item for side in sides for own in side.values() for item in own if item]))
    apart = {name for run in runs for name in run.record.apart}
    matches = [
        Match(case_id, trial, old, new, _failures(old, new, apart))
        for case_id in pairing.ids
        for trial, (old, new) in enumerate(
            zip(*(side.get(case_id, [None]) for side in sides), strict=False)
        )
    ]
    asked = [(question, 0) for match in matches for question in match.duels(judge)]
    answers = hear(store, seat, "preferring", asked, limits, resume).answers
    notes = [*left_out_notes(pairing.left_out), *_trust_and_bill(seat, answers)]
    old, new = (
        f"{run.name} (run {run.id})" if runs[0].name == runs[1].name else run.name for run in runs
    )
    return preference_of(judge, matches, answers, (old, new), notes, runs[0].frames)


def pick(
    store: Store,
    session: Session,
    seat: Seat,
    drafts: Sequence[Item],
    name: str,
    limits: Limits,
    resume: bool,
) -> picks.Pick:
    judge = seat.judge
    asked = [(question, 0) for question in picks.questions_for(judge, drafts)]
    record = new_record(name, "loaded")
    answers = hear(store, seat.admit(_authors(drafts)), "picking", asked, limits, resume).answers
    table = picks.ranked(judge, drafts, answers)
    winner, reason = picks.winner_of(table, judge)
    checks = dict.fromkeys([judge.name, *judge.parts(judge.name).values()], seat.fingerprint)
    record = replace(record, checks=checks, judges={judge.name: seat.summary()})
    stored = store.add_run(record, None, picks.as_trials(judge, drafts, answers, table, winner))
    return picks.Pick(
        winner=winner,
        text=table["text"][0] if winner else None,
        reason=reason,
        run=session.opened(stored),
        _table=table,
        _notes=_trust_and_bill(seat, answers),
    )


def _trust_and_bill(seat: Seat, answers: Answers) -> list[str]:
    return [trust_note(seat.summary(), seat.trust), *judges_bill(answers.bill())]


def _authors(items: Sequence[Item]) -> set[str]:
    return {author for item in items for author in authors_in(item.fields)}


def _by_case(run: Run, most: int) -> dict[str, list[Item | None]]:
    """Each case's first trials in order, with None for one that gave no output."""
    items = {(item.case_id, item.trial): item for item in items_of(run)}
    found: dict[str, list[Item | None]] = {}
    for case_id, trial in sorted(run.source.lean().trials["case_id", "trial"].rows()):
        found.setdefault(case_id, []).append(items.get((case_id, trial)))
    return {case_id: own[:most] for case_id, own in found.items()}


def _failures(old: Item | None, new: Item | None, apart: set[str]) -> tuple[str | None, str | None]:
    """The first check that each failed, among those that both faced."""
    found = [{name: status for name, status, *_ in (i.checks if i else ())} for i in (old, new)]
    shared = [name for name in found[0] if name in found[1] and name not in apart]
    first, second = (next((n for n in shared if own[n] == "fail"), None) for own in found)
    return first, second
