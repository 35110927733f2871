"""What a workspace does with judges outside a run: calibrate, freeze, prefer and pick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from nbeval.analysis.health import trust_note
from nbeval.analysis.pairing import left_out_notes, pair
from nbeval.analysis.trials import told_apart, trials_of
from nbeval.judges import picks
from nbeval.judges.calibration import Calibration, calibration_of, drift_of
from nbeval.judges.calibration_card import calibration_card
from nbeval.judges.exam import Exam, MarkedExam
from nbeval.judges.families import authors_in, require_stranger
from nbeval.judges.preference import Match, Preference, preference_of
from nbeval.judges.questions import Answers
from nbeval.judges.settling import Settlement
from nbeval.judges.thresholds import Criteria
from nbeval.labels.items import items_from
from nbeval.records.errors import InputError
from nbeval.records.grade import TRIAL_KEYS
from nbeval.records.item import Item
from nbeval.records.run import Run
from nbeval.records.values import to_json
from nbeval.runner.asking import answers_of, ask_all
from nbeval.runner.judge_versions import TrackedJudge
from nbeval.runner.runner import Runner
from nbeval.runner.runs import new_record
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
class _StoredCalibration:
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
    store: Store,
    tracked: TrackedJudge,
    exam: Exam,
    into: LabelSet,
    criteria: Criteria,
    limits: Limits,
    resume: bool,
) -> Calibration:
    require_stranger(tracked.judge, _authors(exam.items))
    earlier = store.judges.calibrations(judge=tracked.judge.name, version=tracked.version)
    replied = ask_all(store, tracked, "calibrating", exam.questions, limits, resume)
    for reported in {answer.model for answer in replied.answers.by_key.values()}:
        require_stranger(tracked.judge, _authors(exam.items), reported)
    marked, drift = MarkedExam(exam, replied.answers), None
    frozen = [row for row in earlier if row["frozen_at"] and row["run_id"] != replied.run_id]
    if frozen:
        then = MarkedExam(exam, Answers(answers_of(store, frozen[-1]["run_id"])))
        drift = drift_of(then, marked, frozen[-1]["frozen_at"], frozen[-1]["agreement"])
    names = {"judge": tracked.judge.name, "version": tracked.version, "labels": into.name}
    stored = _StoredCalibration(store, into, names)
    result = calibration_of(marked, tracked.version, criteria, drift, stored, calibration_card)
    accuracy = result.agreement.accuracy
    store.judges.add_calibration(
        names
        | {"outcome": result.outcome, "finding": next((d.finding for d in result.diagnoses), None)}
        | {"agreement": accuracy.estimate, "low": accuracy.low, "high": accuracy.high}
        | {"kappa": result.agreement.kappa.estimate, "thresholds": to_json(criteria.adjusted())}
        | {"run_id": replied.run_id}
    )
    return result


def freeze(store: Store, tracked: TrackedJudge) -> None:
    name = tracked.judge.name
    own = store.judges.calibrations(judge=name, version=tracked.version)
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
    print(f"{name}: frozen as version {tracked.version}. Any change to it lifts the freeze.")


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
    store: Store,
    tracked: TrackedJudge,
    runs: Sequence[Run],
    trials: int,
    limits: Limits,
    resume: bool,
) -> Preference:
    judge = tracked.judge
    if judge.kind != "pairwise":
        raise InputError(
            f"{judge.name} grades one output at a time. Use it in checks= and nb.compare the "
            "runs, or make a judge with nb.judges.pairwise."
        )
    pairing = pair(told_apart(*map(trials_of, runs)))
    sides = [_by_case(run, trials) for run in runs]
    tracked.admit(
        _authors([item for side in sides for own in side.values() for item in own if item])
    )
    apart = {name for run in runs for name in run._record.apart}
    matches = [
        Match(case_id, trial, old, new, _failures(old, new, apart))
        for case_id in pairing.ids
        for trial, (old, new) in enumerate(
            zip(*(side.get(case_id, [None]) for side in sides), strict=False)
        )
    ]
    duels = [match.duels(judge) for match in matches]
    asked = [(question, 0) for both in duels for question in both]
    answers = ask_all(store, tracked, "preferring", asked, limits, resume).answers
    notes = [*left_out_notes(pairing.left_out), *_trust_and_bill(tracked, answers)]
    old, new = (side.name for side in pairing.sides)
    return preference_of(matches, duels, answers, (old, new), notes, runs[0]._frames)


def pick(
    store: Store,
    runner: Runner,
    tracked: TrackedJudge,
    drafts: Sequence[Item],
    name: str,
    limits: Limits,
    resume: bool,
) -> picks.Pick:
    judge = tracked.judge
    asked = [(question, 0) for question in picks.questions_for(judge, drafts)]
    record = new_record(name, "loaded")
    answers = ask_all(
        store, tracked.admit(_authors(drafts)), "picking", asked, limits, resume
    ).answers
    table = picks.ranked(judge, drafts, answers)
    winner, reason = picks.winner_of(table, judge)
    checks = dict.fromkeys([judge.name, *judge.parts(judge.name).values()], tracked.fingerprint)
    record = replace(record, checks=checks, judges={judge.name: tracked.summary()})
    stored = store.add_run(record, None, picks.as_trials(judge, drafts, answers, table, winner))
    return picks.Pick(
        winner=winner,
        text=table["text"][0] if winner else None,
        reason=reason,
        run=runner.opened(stored),
        _table=table,
        _notes=_trust_and_bill(tracked, answers),
    )


def _trust_and_bill(tracked: TrackedJudge, answers: Answers) -> list[str]:
    return [trust_note(tracked.summary(), tracked.trust), *judges_bill(answers.bill())]


def _authors(items: Sequence[Item]) -> set[str]:
    return {author for item in items for author in authors_in(item.fields)}


def _by_case(run: Run, most: int) -> dict[str, list[Item | None]]:
    """Each case's first trials in order, with None for one that gave no output."""
    tables = run._source.whole()
    first = tables.trials.filter(pl.int_range(pl.len()).over("case_id") < most)
    grades = tables.grades.join(first, TRIAL_KEYS, how="semi", maintain_order="left")
    items = {(item.case_id, item.trial): item for item in items_from(run, first, grades)}
    found: dict[str, list[Item | None]] = {}
    for case_id, trial in first[TRIAL_KEYS].rows():
        found.setdefault(case_id, []).append(items.get((case_id, trial)))
    return found


def _failures(old: Item | None, new: Item | None, apart: set[str]) -> tuple[str | None, str | None]:
    """The first check that each failed, among those that both faced."""
    found = [{name: status for name, status, *_ in (i.checks if i else ())} for i in (old, new)]
    shared = [name for name in found[0] if name in found[1] and name not in apart]
    first, second = (next((n for n in shared if own[n] == "fail"), None) for own in found)
    return first, second
