"""Running the gate: choose the cases and checks, make the trials, retest what dropped, decide."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from nbeval.checks.check import Check
from nbeval.gate import files
from nbeval.gate.case_results import CaseResult, case_results
from nbeval.gate.decision import Compared, broad_falls, counts_of
from nbeval.gate.guards import (
    Fingerprints,
    changed_checks,
    displaced_checks,
    removed_cases,
    require_same_task,
    unreviewed,
)
from nbeval.gate.notes import advice, run_notes, set_notes
from nbeval.gate.result import Failure, GateResult
from nbeval.gate.retests import retest
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, count
from nbeval.records.run import Run
from nbeval.runner.provenance import Provenance, Recipe
from nbeval.runner.runner import Runner
from nbeval.runner.task import Limits
from nbeval.views.units import RATE


@dataclass(frozen=True)
class Terms:
    baseline: Path
    tier: Literal["smoke", "full"]
    trials: int
    retests: int
    review: bool
    failed_before: Collection[str]  # The cases that have failed in this workspace.


def gate(
    runner: Runner,
    golden: GoldenSet,
    recipe: Recipe,
    terms: Terms,
    limits: Limits,
    made: Run | None,
) -> GateResult:
    """`made` holds first trials that were made elsewhere, as by shards."""
    baseline, now = files.read_baseline(terms.baseline), Provenance(recipe)
    task = now.task()
    chosen = golden._with(_cases_to_run(golden, baseline, terms.tier))
    checks = _checks_to_run(recipe.checks, baseline, now.checks(), terms.tier)
    reviewed = terms.baseline if terms.review else None
    failures = [*removed_cases(golden, baseline), *(unreviewed(reviewed, task) if reviewed else ())]
    recipe = replace(recipe, checks=checks)
    if made:
        require_same_task(made, task, chosen)
    run = made or runner.run(chosen, recipe, f"{terms.tier} gate", terms.trials, limits, False)
    record = run._record

    # Only checks that are as the baseline had them can gate.
    freezes = files.read_freezes(terms.baseline) if terms.tier == "full" else None
    changed = changed_checks(baseline, run, now.checks(), freezes)
    advising = [name for name in record.judges if not baseline.judges.get(name) or freezes is None]
    unknown = [name for name in record.checks if name not in baseline.checks]
    ignored = {*advising, *unknown, *(own.subject for own in changed)}
    results = case_results(run, ignored)
    changed += displaced_checks(baseline, chosen, results, ignored - set(unknown))
    compared, fresh = _sorted_out(chosen, baseline, results)
    failures += [*changed, *_new_failures(fresh, baseline, results)]

    first = [replace(own, new=own.new.copy()) for own in compared]
    gating = replace(recipe, checks=[check for check in checks if check.name not in ignored])
    retested = retest(runner, run, chosen, gating, compared, terms.retests, limits)
    # Retests are not a fair sample, and what a named case explains need not be said again.
    explained = {own.subject for own in retested.failures}
    broad = broad_falls([own for own in first if own.case.id not in explained])
    failures = [*retested.failures, *broad, *failures]
    if limits.meter and limits.meter.stop:
        known = [own for own in failures if own.kind != "incomplete"]
        failures = [Failure("budget", "this run", limits.meter.stop), *known]
    elif not failures and not compared:
        failures = [Failure("incomplete", "all cases", "none can be compared with the baseline")]

    failing = {own.subject for own in failures}
    return GateResult(
        failures=failures,
        run=run,
        tier=terms.tier,
        retests=retested.trials,
        _name=golden.name,
        _figure=_figure(first, len(chosen)),
        _cases={case.id: results[case.id].in_words() for case in chosen},
        _cleared=[name for name in retested.decided if name not in failing],
        _notes=[
            *advice(run, advising),
            *set_notes(baseline, golden, fresh, terms.failed_before),
            *run_notes(baseline, task, [n for n in unknown if not record.judge_of(n)], reviewed),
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
    checks: Sequence[Check], baseline: files.Baseline, prints: Fingerprints, tier: str
) -> list[Check]:
    """A judge that has changed since its freeze grades nothing, and the smoke tier calls none."""

    def is_lifted(name: str) -> bool:
        new = prints[name]
        return bool(
            baseline.judges.get(name) and new and baseline.checks[name].changed(new.portable())
        )

    return [c for c in checks if not c.judge or (tier == "full" and not is_lifted(c.name))]


def _sorted_out(
    golden: GoldenSet, baseline: files.Baseline, results: dict[str, CaseResult]
) -> tuple[list[Compared], list[Case]]:
    """The cases that the baseline knows as they are, and those that are added or edited."""
    compared, fresh = [], []
    for case in golden:
        new = results.setdefault(case.id, CaseResult(errors=1, example="it was not run"))
        known = baseline.cases.get(case.id)
        if known is None or known.content != files.content_of(case, baseline.tags_read):
            fresh.append(case)
        elif shared := known.result.checks & new.checks if new.trials else known.result.checks:
            compared.append(Compared(case, known.result, new, shared))
    return compared, fresh


def _new_failures(
    fresh: Sequence[Case], baseline: files.Baseline, results: Mapping[str, CaseResult]
) -> Iterator[Failure]:
    for case in (case for case in fresh if not case.has("known_failure")):
        result, how = results[case.id], "edited" if case.id in baseline.cases else "added"
        if (passes := result.passes(result.checks)) < result.trials:
            yield Failure(
                "failing new case",
                case.id,
                f"{how}, and passed {passes}/{result.trials}. {result.example}",
            )
        elif result.errors:
            yield Failure("incomplete", case.id, result.example)


def _figure(compared: Sequence[Compared], cases: int) -> str:
    if not (scored := [own for own in compared if own.new.trials]):
        return count(cases, "case")
    counts = counts_of(scored, errors_fail=False)
    old = np.mean(counts.old_passes / counts.old_trials)
    new = np.mean(counts.passes / counts.trials)
    return f"{RATE.value(float(old))} -> {RATE.value(float(new))} on {count(len(scored), 'case')}"
