"""The card of a calibration."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nbeval.judges.calibration import Calibration
from nbeval.judges.diagnoses import misled_by_length
from nbeval.judges.thresholds import dimensions_of
from nbeval.records.errors import clip, count, listed
from nbeval.store.judges import standing_of
from nbeval.views.card import Bar, Card, Row, Section, Tone, first_rows
from nbeval.views.units import RATE, Unit, judges_bill, roughly

# Causes for which going through the disagreements is wasted, or is the advice already.
_BEYOND_SETTLING = (
    "unreadable",
    "constant",
    "position",
    "erratic",
    "saturated",
    "guessing",
    "disagrees",
)
_TONES: dict[Any, Tone] = {
    "passed": "good",
    "failed": "bad",
    True: "good",
    False: "bad",
    None: "plain",
}


def calibration_card(result: Calibration) -> Card:
    found, exam = result.agreement, result._marked.exam
    tone = _TONES.get(result.outcome, "warn")
    rows = count(found.rows, "pair" if exam.is_paired else "label")
    bars = [replace(bar, tone=tone) for bar in found._card().bars]
    history = result._store.history()
    return Card(
        title=_title(result),
        figure=f"agrees on {round(found.accuracy.estimate * found.rows):,} of {rows}",
        tone=tone,
        bars=[_for_pairs(bar) if exam.is_paired else bar for bar in bars],
        sections=[
            Section(
                "Thresholds",
                [Row((t.name, t.found, t.needs), _TONES[t.passed]) for t in result._thresholds],
            ),
            Section("Diagnosis", [Row((d.name, d.evidence), tone) for d in result.diagnoses]),
            first_rows("Dimensions", list(_dimensions(result)), 8),
            Section("Confusion", [] if exam.is_paired else list(_confusion(result))),
            Section("Drift since it was frozen", list(_drift(result))),
            Section("Versions", _versions(result, history)),
        ],
        notes=[*_notes(result, history), *judges_bill(result._marked.answers.bill())],
        next_steps=_steps(result, history),
    )


def _title(result: Calibration) -> str:
    if result.outcome == "incomplete":
        return f"The calibration of judge {result.judge!r} is incomplete"
    said = {"passed": "passed calibration", "failed": "failed calibration"}
    cause = f", as {result.diagnoses[0].finding}" if result.diagnoses else ""
    return f"Judge {result.judge!r} {said.get(result.outcome, 'has not passed')}{cause}"


def _for_pairs(bar: Bar) -> Bar:
    return (
        replace(bar, reading="guessing scores 50%, and a tie counts as wrong")
        if bar.label == "agreement"
        else bar
    )


def _dimensions(result: Calibration) -> Iterator[Row]:
    for row in dimensions_of(result._marked, result._criteria).to_dicts():
        sides = ("top", "bottom") if "sane" in row else ("judge", "label")
        means = ", ".join(f"{side} {Unit(1, 1).value(row[side])}" for side in sides)
        tau = "" if math.isnan(row["kendall"]) else f"Kendall's tau {row['kendall']:.2f}"
        yield Row((clip(row["dimension"], 40), means, tau), _TONES[row.get("sane")])


def _confusion(result: Calibration) -> Iterator[Row]:
    for (label,), own in result.agreement._confusion.group_by("human", maintain_order=True):
        said = ", ".join(f"{said or 'no verdict'} {rows:,}" for _, said, rows in own.rows())
        yield Row((f"label {label}", f"judge said {said}"))


def _drift(result: Calibration) -> Iterator[Row]:
    if (drift := result.drift) is None:
        return
    now = result.agreement.accuracy.estimate
    yield Row(("agreement", f"{RATE.value(drift.agreement_then)} -> {RATE.value(now)}"))
    since = f"of {drift.compared:,} answers differ from {drift.since:%Y-%m-%d}"
    yield Row(("answers", f"{drift.changed:,} {since}"))
    if drift.shift is not None:
        yield Row(("mean score", Unit().change(drift.shift)))
    if drift.models[0] != drift.models[1]:
        yield Row(("model", " -> ".join(listed(own) or "unknown" for own in drift.models)), "warn")


def _versions(result: Calibration, history: list[dict[str, Any]]) -> list[Row]:
    latest = {row["version"]: row for row in history if row["outcome"] != "incomplete"}
    rows = [
        Row(
            (
                version[:6] + " (this one)" * (version == result.version),
                f"{RATE.value(row['agreement'])} on {clip(row['labels'], 30)}",
                row["outcome"] + (f": {row['finding']}" if row["finding"] else ""),
            ),
            _TONES.get(row["outcome"], "warn"),
        )
        for version, row in latest.items()
    ]
    return rows[-5:] if len(rows) > 1 else []


def _notes(result: Calibration, history: list[dict[str, Any]]) -> Iterator[str]:
    marked, exam = result._marked, result._marked.exam
    if faults := [answer.error for answer in marked.every if answer.error]:
        yield f"{count(len(faults), 'question')} went unanswered: {clip(faults[0], 200)}"
    if exam.is_paired:
        yield f"The pairs come from {count(len(exam.items), 'item')}; the ranges allow for that."
    if exam.anchors_left_out:
        yield f"Left out of every figure: {count(exam.anchors_left_out, 'label')} of anchors."
    if exam.undecided:
        yield f"Left out, as neither good nor bad: {count(exam.undecided, 'label')}."
    yield from _labels_to_narrow(result)
    lengths = {len(item.output or "") for item in exam.items}
    if len(lengths) > 1 and misled_by_length(marked).sum() < 3:
        yield "A taste for length is untested: in these labels, longer is nearly always better."
    if moved := [f"{name}={value:g}" for name, value in result._criteria.adjusted().items()]:
        yield f"Thresholds that were adjusted: {listed(moved)}."
    own = [row for row in history if row["version"] == result.version]
    if result.passed and (failures := sum(row["outcome"] == "failed" for row in own)):
        yield f"This same version failed {count(failures, 'earlier calibration')}."
    if result.outcome == "failed" and result.drift:
        yield "Its freeze is lifted: it grades nothing under this name until it passes again."


def _steps(result: Calibration, history: list[dict[str, Any]]) -> list[str]:
    if result.outcome == "incomplete":
        return ["Call ws.calibrate again with resume=True, which asks only what is missing."]
    steps = [diagnosis.advice for diagnosis in result.diagnoses[:2]]
    if result.passed:
        own = [row for row in history if row["version"] == result.version]
        is_frozen = standing_of(own) == "frozen"
        steps += ["Recheck it now and then." if is_frozen else "Freeze it: ws.freeze(judge)."]
    if all(diagnosis.name not in _BEYOND_SETTLING for diagnosis in result.diagnoses):
        rulings = result._store.rulings()
        if unsettled := sum(own not in rulings for own in result._wrong["id"]):
            steps += [f"Settle the {count(unsettled, 'disagreement')}: ws.review(calibration)."]
    return steps


def _labels_to_narrow(result: Calibration) -> Iterator[str]:
    accuracy, items = result.agreement.accuracy, len(result._marked.exam.items)
    half = (accuracy.high - accuracy.low) / 2
    if target := next((points for points in (0.1, 0.05) if half > 1.2 * points), None):
        needed = roughly(math.ceil(items * (half / target) ** 2))
        yield f"About {needed} labelled items would narrow agreement to ±{target * 100:g} points."
