"""A comparison in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbeval.analysis.breakdown import Part, moved_components
from nbeval.analysis.case_changes import DROPPED, FIXED, REGRESSED, ROSE, CaseChanges
from nbeval.analysis.health import Health
from nbeval.analysis.pairing import left_out_notes
from nbeval.analysis.raced import Raced, levels_around
from nbeval.analysis.verdicts import Verdict
from nbeval.records.errors import clip, count, listed
from nbeval.records.interval import Interval
from nbeval.stats.bootstrap import rerun_variances
from nbeval.stats.power import Outlook
from nbeval.views.card import Bar, Card, Row, Section, Tone, first_rows
from nbeval.views.units import RATE, Unit, roughly, unit_for

TONES: dict[str, Tone] = {
    "better": "good",
    "fixed": "good",
    "worse": "bad",
    "regressed": "bad",
    "incomplete": "warn",
}
_POWER = 0.8  # "Four times in five."
_MAX_CASE_ROWS = 8


@dataclass(frozen=True, kw_only=True)
class Findings:
    cases: CaseChanges
    rerun: tuple[Interval, Verdict]
    new_cases: tuple[Interval, Verdict]
    checks: list[Part]
    slices: list[Part]
    all_slices_wanted: bool
    health: list[Health]
    differences: list[str] | None
    race: Raced | None

    @cached_property
    def means(self) -> list[float]:
        runs = self.cases.baseline, self.cases.candidate
        old, new = (float(run.means.mean()) if run.counts.size else float("nan") for run in runs)
        if self.race and not np.isnan(old + (change := self.rerun[0].estimate)):
            return levels_around(change, *runs, self.cases.measure.scale)
        return [old, new]

    @property
    def unit(self) -> Unit:
        return self.cases.measure.unit

    @cached_property
    def mostly_one_trial(self) -> bool:
        lone = (self.cases.baseline.counts == 1) | (self.cases.candidate.counts == 1)
        return bool(2 * lone.sum() > lone.size) and not self.race


def comparison_card(found: Findings) -> Card:
    unit, verdict = found.unit, found.rerun[1]
    broke = _what_broke(found)
    bars = [
        ("rerun noise", *found.rerun, _rerun_reading(found)),
        ("new cases", *found.new_cases, _new_cases_reading(found)),
    ]
    return Card(
        title=_title(found),
        figure=" -> ".join(map(unit.value, found.means)) if found.cases.scored.any() else "",
        tone="warn" if broke and verdict != "worse" else TONES.get(verdict, "plain"),
        bars=[
            Bar(label, own, unit.change_with_range(own), reading, TONES.get(said, "plain"))
            for label, own, said, reading in bars
        ],
        bars_show_change=True,
        summary=_summary(found),
        sections=[
            _component_section(found),
            _case_section(found.cases),
            _check_section(found),
            _slice_section(found),
        ],
        notes=_notes(found),
        next_steps=_next_steps(found, broke),
    )


def _title(found: Findings) -> str:
    old, new = (health.name for health in found.health)
    n, score = int(found.cases.scored.sum()), found.cases.measure.name
    scope = "" if score == "score" else f" in {score}"
    scope += " on this one case" if n == 1 else f" on these {n:,} cases"
    return {
        "better": f"{new} is better than {old}{scope}",
        "worse": f"{new} is worse than {old}{scope}",
        "within noise": f"{new} is within noise of {old}{scope}",
        "incomplete": f"{new} against {old} is incomplete{scope if n else ''}",
    }[found.rerun[1]]


def _rerun_reading(found: Findings) -> str:
    (interval, verdict), unit = found.rerun, found.unit
    if verdict == "incomplete":
        is_cut = found.race and not found.race.is_finished
        return (
            "the race is not over"
            if is_cut
            else "the trials with no score could change the verdict"
        )
    if verdict != "within noise":
        return "beyond noise"
    loss, gain = (interval.low, interval.high)[:: found.cases.measure.sign]
    return (
        f"within noise, which could hide a gain of {unit.size(gain)} or a loss of {unit.size(loss)}"
    )


def _new_cases_reading(found: Findings) -> str:
    (interval, verdict), cases = found.new_cases, found.cases
    if verdict == "incomplete":
        return "the trials with no score could change this"
    if verdict != "within noise":
        return "should hold on other cases like these"
    if found.rerun[1] not in ("better", "worse"):
        return "not shown"
    spread = float(cases.delta[cases.scored].var(ddof=1)) if cases.scored.sum() > 1 else 0.0
    outlook = Outlook(within=0, between=spread, scale=cases.measure.scale, level=interval.level)
    needed = outlook.cases_for(interval.estimate, 1, _POWER)
    if needed is None:
        return "not shown"
    enough = roughly(max(needed, cases.scored.size + 1))
    return f"not shown; about {enough} cases would show it four times in five"


def _summary(found: Findings) -> str:
    cases, counts = found.cases, found.cases.counts
    words = _words(cases.measure.sign)
    parts = [
        f"{counts['regressed']:,} regressed",
        f"{counts['dropped']:,} {words['dropped']} within noise",
    ]
    parts += [f"{counts[s]:,} {words[s]}" for s in ("fixed", "rose") if counts[s]]
    parts += [f"{counts['flaky']:,} flaky"] * cases.measure.scale.pass_fail
    parts += [count(sum(health.errors for health in found.health), "error")]
    unfinished = sum(health.unfinished for health in found.health)
    return ", ".join(parts + [f"{unfinished:,} unfinished"] * bool(unfinished))


def _words(sign: int) -> dict[str, str]:
    """Of a latency, "rose" would say the opposite of what the status means."""
    if sign > 0:
        return {"dropped": "dropped", "rose": "rose", "fixed": "fixed"}
    return {"dropped": "worse", "rose": "better within noise", "fixed": "better"}


def _name(cases: CaseChanges, case: int) -> str:
    return clip(str(cases.pairing.ids[int(case)]), 60)


def _fallen(cases: CaseChanges) -> list[int]:
    return list(map(int, cases.worst_first((cases.status == REGRESSED) | cases.broken)))


def _case_section(cases: CaseChanges) -> Section:
    fallen = _fallen(cases)
    rows = []
    for case in fallen[:_MAX_CASE_ROWS]:
        is_sure = cases.status[case] == REGRESSED
        reading = "regressed" if is_sure else "broke, but too few trials to rule out noise"
        rows.append(
            Row((_name(cases, case), cases.move(case), reading), "bad" if is_sure else "warn")
        )
    # Going from always passing to always failing takes more than one trial.
    trials = cases.measure.runs[0].scores.counts
    rest = [case for case in fallen[len(rows) :] if cases.broken[case] and trials[case] > 1]
    names = listed(cases.pairing.ids.gather(rest), 40) if rest else ""
    return Section("Cases that fell", rows, len(fallen) - len(rows), names)


def _part_row(label: str, part: Part, unit: Unit, sign: int = 1, extra: str = "") -> Row:
    words = {"regressed": "worse, beyond noise", "fixed": "better, beyond noise", "same": "same"}
    noise = "beyond noise" if part["beyond_noise"] else "within noise"
    moved = part["status"] if sign > 0 else "worse" if part["status"] == "dropped" else "better"
    moved = "fell" if moved == "dropped" and part["beyond_noise"] else moved
    reading = words.get(part["status"], f"{moved}, {noise}")
    move = f"{unit.value(part['baseline'])} -> {unit.value(part['candidate'])}"
    tone = TONES.get(part["status"], "plain")
    return Row((clip(label, 60), move, unit.change(part["delta"]), reading + extra), tone)


def _component_section(found: Findings) -> Section:
    has_fallen = found.rerun[0].estimate * found.cases.measure.sign < 0
    moved = [
        check for check in moved_components(found.checks) if has_fallen or check["beyond_noise"]
    ]
    rows = [_part_row(c["component"], c, _check_unit(c), extra=f", in {c['check']}") for c in moved]
    return Section("Component that moved" if len(rows) == 1 else "Components that moved", rows)


def _check_unit(check: Part) -> Unit:
    return (
        RATE
        if check["pass_rate"]
        else unit_for("", max(abs(check["baseline"]), abs(check["candidate"])))
    )


def _check_section(found: Findings) -> Section:
    checks, main = found.checks, found.cases.measure
    if (
        len(checks) == 1
        and checks[0]["pass_rate"]
        and (checks[0]["delta"] == found.rerun[0].estimate or found.race)
    ):
        return Section("", [])  # The only check is the score itself.
    rows = [
        _part_row(
            c["check"],
            c,
            _check_unit(c),
            main.sign if c["check"] == main.name else 1,
            "" if c["in_score"] else "; scored apart",
        )
        for c in sorted(
            checks,
            key=lambda c: (c["status"] not in ("regressed", "dropped"), c["status"] == "same"),
        )
    ]
    return first_rows("Checks", rows, max(8, sum(c["status"] == "regressed" for c in checks)))


def _slice_section(found: Findings) -> Section:
    shown = found.slices
    if not found.all_slices_wanted:
        sign = found.cases.measure.sign
        hidden_by_total = found.rerun[0].estimate * sign > 0
        shown = [
            s
            for s in sorted(shown, key=lambda s: (s["status"] != "regressed", -s["regressed"]))
            if s["status"] == "regressed"
            or s["regressed"] > 1
            or (hidden_by_total and s["status"] == "dropped")
        ]
    rows = [
        _part_row(
            f"{s['tag']}: {s['value']}",
            s,
            found.unit,
            found.cases.measure.sign,
            f"; {count(s['regressed'], 'regression')} in {clip(s['value'], 40)}"
            if s["regressed"]
            else "",
        )
        for s in shown
    ]
    most = 12 if found.all_slices_wanted else 3
    # When the whole has fallen, it is no news that its slices have.
    sure = 0 if found.rerun[1] == "worse" else sum(s["status"] == "regressed" for s in shown)
    return first_rows(
        "Slices" if found.all_slices_wanted else "Slices that fell", rows, max(most, min(sure, 12))
    )


def _notes(found: Findings) -> list[str]:
    cases = found.cases
    notes = [found.race.note] if found.race else []
    if found.mostly_one_trial:
        doubt = "One trial a case cannot measure noise, so every changed case may be noise"
        is_clear = found.rerun[1] in ("better", "worse")
        notes.append(doubt + ("; even so, too many moved one way for luck." if is_clear else "."))
    notes += [
        f"{side.name} is a regrade of run {side.record.parent}."
        for side in cases.pairing.sides
        if side.record and side.record.kind == "regrade"
    ]
    notes += [note for health in found.health for note in health.notes()]
    notes += [*cases.measure.notes, *left_out_notes(cases.pairing.left_out)]
    if found.differences:
        notes.append(f"What differed: {listed(found.differences, 6)}.")
    elif found.differences is not None:
        notes.append("Nothing recorded differed between the runs: not code, prompt or settings.")
    return notes


def _what_broke(found: Findings) -> list[str]:
    cases = found.cases
    sure = cases.worst_first(cases.status == REGRESSED)
    # Which way is up for a bare number, only the user knows.
    moved = [c for c in found.checks if c["beyond_noise"] and c["status"] != "fixed"]
    broke = [f"check {c['check']}" for c in moved if c["check"] != cases.measure.name]
    broke += (
        [f"case {_name(cases, sure[0])}"]
        if sure.size == 1
        else [count(sure.size, "case")] * bool(sure.size)
    )
    return broke or [f"{s['tag']} {s['value']}" for s in found.slices if s["status"] == "regressed"]


def _next_steps(found: Findings, broke: list[str]) -> list[str]:
    (old, new), verdict, cases = (h.name for h in found.health), found.rerun[1], found.cases
    if verdict == "better" and not broke:  # Unproven, but too stark to wave through.
        broke = [f"case {_name(cases, case)}" for case in _fallen(cases)]
    read = f"look at {listed(broke, 4)}; change.explore() shows the outputs."
    if verdict == "incomplete":
        if found.race and not found.race.is_finished and found.cases.scored.any():
            return ["Finish the race: call it again with resume=True."]
        return [step for health in found.health if (step := health.next_step())] or [
            "Give every trial a score, or count the gaps as failures with errors='fail'."
        ]
    if verdict == "worse":
        steps = [f"Keep {old}, and {read}" if broke else f"Keep {old}."]
    elif verdict == "better":
        steps = [f"Before you keep {new}, {read}" if broke else f"Keep {new}."]
    else:
        steps = [f"Before you keep {new}, {read}"] * bool(broke) + [_how_to_tell(found)]
    dropped = cases.counts["dropped"]
    can_retest = all(health.can_resume for health in found.health) and cases.measure.scale.pass_fail
    if dropped and can_retest and verdict != "worse":
        steps.append(
            f"ws.retest(change) blames or clears the {count(dropped, 'case')} that dropped."
        )
    return steps


def _how_to_tell(found: Findings) -> str:
    cases, (interval, _) = found.cases, found.rerun
    if found.race:
        return (
            "Choose on cost or speed, or race with a smaller detect=. "
            "Racing on until it is clear would raise false alarms."
        )
    old, new = cases.baseline, cases.candidate
    if not np.isin(cases.status, (REGRESSED, DROPPED, ROSE, FIXED)).any():
        return "No case moved. If you expected one to, add cases that the change should affect."
    trials = 2 / float((1 / old.counts + 1 / new.counts).mean())
    within = float(rerun_variances(old, new).mean()) * trials
    outlook = Outlook(within=within, between=0, scale=cases.measure.scale, level=interval.level)
    # Chasing a change far smaller than the noise would cost more than it could be worth.
    target = max(abs(interval.estimate), (interval.high - interval.low) / 4)
    n = old.counts.size
    needed = max(outlook.trials_for(target, n, _POWER) or 0, int(trials) + 1)
    return (
        f"To see a change of {found.unit.size(target)} four times in five, make fresh runs of both "
        f"with trials={needed} ({2 * n * needed:,} calls), or use ws.race. "
        "Topping these up would raise false alarms."
    )
