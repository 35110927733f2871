"""Ways to pass the gate without being good, each of which fails it."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from nbeval.gate import files
from nbeval.gate.case_results import CaseResult
from nbeval.gate.notes import task_changes
from nbeval.gate.result import Failure
from nbeval.records.case import GoldenSet
from nbeval.records.errors import InputError, listed
from nbeval.records.fingerprint import Fingerprint
from nbeval.records.run import Run

Fingerprints: TypeAlias = Mapping[str, Fingerprint | None]


def changed_checks(
    baseline: files.Baseline, run: Run, given: Fingerprints, freezes: Collection[str] | None
) -> list[Failure]:
    """Dropping or loosening a check is a way to pass, so it takes a new baseline."""
    gating = {name for known in baseline.cases.values() for name in known.result.checks}
    failures = []
    for name, old in baseline.checks.items():
        is_judge = name in baseline.judges
        if name not in gating or (is_judge and (freezes is None or not baseline.judges[name])):
            continue
        if (new := run._record.checks.get(name) or given.get(name)) is None:
            failures.append(
                Failure("changed check", name, "the baseline has it, and this run does not")
            )
        elif changes := old.differences(new.portable()):
            failures.append(Failure("changed check", name, f"its {listed(changes)} changed"))
        elif is_judge and name not in (freezes or ()):
            failures.append(Failure("changed check", name, "its freeze is no longer on file"))
    return failures


def displaced_checks(
    baseline: files.Baseline, golden: GoldenSet, results: Mapping[str, CaseResult], known: set[str]
) -> list[Failure]:
    """A given check can take the place of an answer key's, which then gates nothing."""
    lost = {
        name
        for case in golden
        if (old := baseline.cases.get(case.id)) and (new := results.get(case.id)) and new.trials
        if old.content == files.content_of(case, baseline.tags_read)
        for name in old.result.checks - new.checks - known - baseline.checks.keys()
        if name in ("expected", "fact")
    }
    return [
        Failure("changed check", name, "another check has taken its place") for name in sorted(lost)
    ]


def require_same_task(run: Run, task: Fingerprint | None, golden: GoldenSet) -> None:
    theirs = {case.id: files.content_of(case, ()) for case in run._source.cases()}
    changes = [c.id for c in golden if theirs.get(c.id) not in (None, files.content_of(c, ()))]
    if run._record.task and task:
        changes += run._record.task.portable().differences(task.portable())
    if changes or not theirs:
        raise InputError(
            f"Run {run.name!r} is not of this task and these cases: "
            f"{listed(changes) or 'the set'} differs."
        )


def removed_cases(golden: GoldenSet, baseline: files.Baseline) -> Iterator[Failure]:
    for name in sorted(baseline.cases.keys() - {case.id for case in golden}):
        yield Failure("removed case", name, "it is gone, and was not archived")


def unreviewed(baseline: Path, task: Fingerprint | None) -> Iterator[Failure]:
    path = files.beside(baseline, "review")
    if task is None:
        return
    if not path.exists():
        yield Failure("review", path.name, "no person has signed this task off")
        return
    with files.reading(path) as held:
        changes = task_changes(files.fingerprint(held["task"]), task)
    if changes:
        yield Failure("review", path.name, f"since the sign-off, this changed: {listed(changes)}")
