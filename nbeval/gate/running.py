"""Running the gate: choose the cases and checks, make the trials, retest what dropped, decide."""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from nbeval.checks.check import Check
from nbeval.gate import files
from nbeval.gate.decision import CASES_ALPHA, Compared, broad_falls, counts_of
from nbeval.gate.notes import advice, run_notes, set_notes, task_changes
from nbeval.gate.result import Failure, GateResult
from nbeval.gate.tallies import Tally, tallies_of
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, count, listed
from nbeval.records.fingerprint import Fingerprint
from nbeval.records.run import Run
from nbeval.runner.provenance import Provenance, Recipe
from nbeval.runner.session import Session
from nbeval.runner.task import Limits
from nbeval.stats.drops import rulings
from nbeval.views.units import RATE

Prints: TypeAlias = Mapping[str, Fingerprint | None]

FIRST_ROUND, _LARGEST_ROUND = 5, 10


@dataclass(frozen=True)
class Terms:
    baseline: Path
    tier: Literal["smoke", "full"]
    trials: int
    retests: int
    review: bool
    failed_before: Collection[str]  # The cases that have failed in this workspace.


def gate(
    session: Session,
    golden: GoldenSet,
    recipe: Recipe,
    terms: Terms,
    limits: Limits,
    made: Run | None,
) -> GateResult:
    """`made` holds first trials that were made elsewhere, as by shards."""
    baseline, now = files.read_baseline(terms.baseline), Provenance(recipe)
    chosen = replace(golden, items=tuple(_cases_to_run(golden, baseline, terms.tier)))
    checks = _checks_to_run(recipe.checks, baseline, now.checks(), terms.tier)
    failures = [*_removed(golden, baseline), *_unreviewed(terms, now.task())]
    recipe = replace(recipe, checks=checks)
    if made:
        _require_same(made, now.task(), chosen)
    run = made or session.run(chosen, recipe, f"{terms.tier} gate", terms.trials, limits, False)
    freezes = files.read_freezes(terms.baseline) if terms.tier == "full" else None
    changed = _changed_checks(baseline, run, now.checks(), freezes)
    advising = [
        name for name in run.record.judges if not baseline.judges.get(name) or freezes is None
    ]
    unknown = [name for name in run.record.checks if name not in baseline.checks]
    ignored = {*advising, *unknown, *(own.subject for own in changed)}
    tallies = tallies_of(run, ignored)
    changed += _displaced(baseline, chosen, tallies, ignored - set(unknown))
    compared, fresh = _sorted_out(chosen, baseline, tallies)
    failures += [*changed, *_new_failures(fresh, baseline, tallies)]
    first = [replace(own, new=copy.deepcopy(own.new)) for own in compared]
    asked = {case.id for case in run.source.cases()}  # A missing shard is not made up for.
    planned = (run.record.trials_per_case or 1) + terms.retests
    dropped = [
        c
        for c, is_down in zip(compared, counts_of(compared, errors_fail=True).dropped, strict=True)
        if is_down and c.case.id in asked
    ]
    retesting = replace(recipe, checks=[check for check in checks if check.name not in ignored])
    unfinished = _retest(session, run, chosen, retesting, compared, dropped, planned, limits)
    named = list(_case_failures(compared, dropped, planned, unfinished))
    # Retests are not a fair sample, and what a named case explains need not be said again.
    explained = {own.subject for own in named}
    failures = [*named, *broad_falls([c for c in first if c.case.id not in explained]), *failures]
    if limits.meter and limits.meter.stop:
        failures = [
            Failure("budget", "this run", limits.meter.stop),
            *(f for f in failures if f.kind != "incomplete"),
        ]
    elif not failures and not compared:
        failures.append(
            Failure("incomplete", "all cases", "none can be compared with the baseline")
        )
    failing = {own.subject for own in failures}
    return GateResult(
        failures=failures,
        run=run,
        tier=terms.tier,
        retests=sum(c.new.trials + c.new.errors for c in compared)
        - sum(c.new.trials + c.new.errors for c in first),
        _name=golden.name,
        _figure=_figure(first, len(chosen)),
        _cases={
            c.id: f"{t.passes(t.checks)}/{t.trials}"
            for c in chosen
            if (t := tallies.get(c.id, Tally()))
        },
        _cleared=[own.case.id for own in dropped if own.case.id not in failing | unfinished],
        _notes=[
            *advice(run, advising),
            *set_notes(baseline, golden, fresh, terms.failed_before),
            *run_notes(
                baseline,
                now.task(),
                [n for n in unknown if not run.record.judges.get(n.partition(".")[0])],
                terms.baseline if terms.review else None,
            ),
        ],
    )


def _cases_to_run(golden: GoldenSet, baseline: files.Baseline, tier: str) -> list[Case]:
    """Holding out or untagging a case does not take it out of the gate; only a promotion does."""
    cases = [
        c for c in golden if not c.is_archived and (c.id in baseline.cases or not c.is_held_out)
    ]
    if tier == "smoke":
        was_smoke = {name for name, own in baseline.cases.items() if own.is_smoke}
        cases = [case for case in cases if case.has("smoke") or case.id in was_smoke]
    if not cases:
        advice = "Tag about 15 with `smoke: true`." if tier == "smoke" else "Add some."
        raise InputError(f"{golden.name} has no case for the {tier} tier. {advice}")
    return cases


def _checks_to_run(
    checks: Sequence[Check], baseline: files.Baseline, prints: Prints, tier: str
) -> list[Check]:
    """A judge that has changed since its freeze grades nothing, and the smoke tier calls none."""

    def is_lifted(name: str) -> bool:
        new = prints[name]
        return bool(
            baseline.judges.get(name) and new and baseline.checks[name].changed(new.portable())
        )

    return [c for c in checks if not c.judge or (tier == "full" and not is_lifted(c.name))]


def _changed_checks(
    baseline: files.Baseline, run: Run, given: Prints, freezes: Collection[str] | None
) -> list[Failure]:
    """Dropping or loosening a check is a way to pass, so it takes a new baseline."""
    gating = {name for known in baseline.cases.values() for name in known.tally.checks}
    failures = []
    for name, old in baseline.checks.items():
        is_judge = name in baseline.judges
        if name not in gating or (is_judge and (freezes is None or not baseline.judges[name])):
            continue
        if (new := run.record.checks.get(name) or given.get(name)) is None:
            failures.append(
                Failure("changed check", name, "the baseline has it, and this run does not")
            )
        elif changes := old.differences(new.portable()):
            failures.append(Failure("changed check", name, f"its {listed(changes)} changed"))
        elif is_judge and name not in (freezes or ()):
            failures.append(Failure("changed check", name, "its freeze is no longer on file"))
    return failures


def _displaced(
    baseline: files.Baseline, golden: GoldenSet, tallies: Mapping[str, Tally], known: set[str]
) -> list[Failure]:
    """A given check can take the place of an answer key's, which then gates nothing."""
    lost = {
        name
        for case in golden
        if (old := baseline.cases.get(case.id)) and (new := tallies.get(case.id)) and new.trials
        if old.content == files.content_of(case, baseline.tags_read)
        for name in old.tally.checks - new.checks - known - baseline.checks.keys()
        if name in ("expected", "fact")
    }
    return [
        Failure("changed check", name, "another check has taken its place") for name in sorted(lost)
    ]


def _require_same(run: Run, task: Fingerprint | None, golden: GoldenSet) -> None:
    theirs = {case.id: files.content_of(case, ()) for case in run.source.cases()}
    changes = [c.id for c in golden if theirs.get(c.id) not in (None, files.content_of(c, ()))]
    if run.record.task and task:
        changes += run.record.task.portable().differences(task.portable())
    if changes or not theirs:
        raise InputError(
            f"Run {run.name!r} is not of this task and these cases: "
            f"{listed(changes) or 'the set'} differs."
        )


def _removed(golden: GoldenSet, baseline: files.Baseline) -> Iterator[Failure]:
    for name in sorted(baseline.cases.keys() - {case.id for case in golden}):
        yield Failure("removed case", name, "it is gone, and was not archived")


def _unreviewed(terms: Terms, task: Fingerprint | None) -> Iterator[Failure]:
    path = files.beside(terms.baseline, "review")
    if not terms.review or task is None:
        return
    if not path.exists():
        yield Failure("review", path.name, "no person has signed this task off")
        return
    with files.reading(path) as held:
        changes = task_changes(files.fingerprint(held["task"]), task)
    if changes:
        yield Failure("review", path.name, f"since the sign-off, this changed: {listed(changes)}")


def _sorted_out(
    golden: GoldenSet, baseline: files.Baseline, tallies: dict[str, Tally]
) -> tuple[list[Compared], list[Case]]:
    """The cases that the baseline knows as they are, and those that are added or edited."""
    compared, fresh = [], []
    for case in golden:
        new = tallies.setdefault(case.id, Tally(errors=1, example="it was not run"))
        known = baseline.cases.get(case.id)
        if known is None or known.content != files.content_of(case, baseline.tags_read):
            fresh.append(case)
        elif shared := known.tally.checks & new.checks if new.trials else known.tally.checks:
            compared.append(Compared(case, known.tally, new, shared))
    return compared, fresh


def _new_failures(
    fresh: Sequence[Case], baseline: files.Baseline, tallies: Mapping[str, Tally]
) -> Iterator[Failure]:
    for case in (case for case in fresh if not case.has("known_failure")):
        tally, how = tallies[case.id], "edited" if case.id in baseline.cases else "added"
        if (passes := tally.passes(tally.checks)) < tally.trials:
            yield Failure(
                "failing new case",
                case.id,
                f"{how}, and passed {passes}/{tally.trials}. {tally.example}",
            )
        elif tally.errors:
            yield Failure("incomplete", case.id, tally.example)


def _retest(
    session: Session,
    run: Run,
    golden: GoldenSet,
    recipe: Recipe,
    compared: Sequence[Compared],
    waiting: Sequence[Compared],
    planned: int,
    limits: Limits,
) -> set[str]:
    """Add trials to each dropped case until it is blamed or cleared. Gives those left undecided."""
    made, size = run.record.trials_per_case or 1, FIRST_ROUND
    while waiting and made < planned:
        if (limits.meter and limits.meter.stop) or run.source.lean().trials["pending"].count():
            return {own.case.id for own in waiting}  # Out of budget, or the provider is down.
        trials, cases = (
            min(size, planned - made),
            replace(golden, items=tuple(c.case for c in waiting)),
        )
        fresh = session.more_trials(run, cases, recipe, trials, limits)
        tallies, run = tallies_of(fresh), fresh
        for own in waiting:
            own.new.add(tallies[own.case.id])
        made, size = made + trials, _LARGEST_ROUND if made > FIRST_ROUND else size
        is_open = rulings(counts_of(compared, errors_fail=True), planned, CASES_ALPHA)[1]
        still = {own.case.id for own, flag in zip(compared, is_open, strict=True) if flag}
        waiting = [own for own in waiting if own.case.id in still]
    return set()


def _case_failures(
    compared: Sequence[Compared], dropped: Sequence[Compared], planned: int, unfinished: set[str]
) -> Iterator[Failure]:
    feared, _ = rulings(counts_of(compared, errors_fail=True), planned, CASES_ALPHA)
    seen = counts_of(compared, errors_fail=False)
    blamed = rulings(seen, planned, CASES_ALPHA)[0] if compared else feared
    suspects = {own.case.id for own in dropped}
    for index, own in enumerate(compared):
        name, new = own.case.id, own.new
        move = f"{seen.old_passes[index]}/{own.old.trials} -> {seen.passes[index]}/{new.trials}"
        if name in suspects and blamed[index]:
            yield Failure("regressed case", name, f"{move}. {new.example}")
        elif not new.trials or name in unfinished or (name in suspects and feared[index]):
            yield Failure(
                "incomplete", name, f"{move}, with {count(new.errors, 'error')}. {new.example}"
            )


def _figure(compared: Sequence[Compared], cases: int) -> str:
    if not (scored := [own for own in compared if own.new.trials]):
        return count(cases, "case")
    counts = counts_of(scored, errors_fail=False)
    old, new = (
        np.mean(counts.old_passes / counts.old_trials),
        np.mean(counts.passes / counts.trials),
    )
    return f"{RATE.value(float(old))} -> {RATE.value(float(new))} on {count(len(scored), 'case')}"
