"""What a reviewer should know of a gate's run, whether it passed or not."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nbeval.gate import files
from nbeval.gate.promoting import ADVISED_TRIALS
from nbeval.golden.edited_cases import edit_notes
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import count, listed
from nbeval.records.fingerprint import Fingerprint
from nbeval.records.run import Run


def task_changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    """A notebook may note params that the gate is not given, which is no change of task."""
    parts = {
        n: own for n, own in old.parts.items() if n in new.parts or not n.startswith("params[")
    }
    return replace(old, parts=parts).differences(new.portable())


def advice(run: Run, advising: Sequence[str]) -> Iterator[str]:
    for name in advising:
        statuses = run._source.lean().grades.filter(check=name)["status"]
        failed = f"; it failed {count(int((statuses == 'fail').sum()), 'output')}"
        yield f"Judge {name!r} is not frozen, so it only advises{failed * bool(statuses.count())}."


def set_notes(
    baseline: files.Baseline, golden: GoldenSet, fresh: Sequence[Case], failed: Collection[str]
) -> Iterator[str]:
    yield from edit_notes(*files.edits_since(baseline, golden, failed))
    excused = [case.id for case in fresh if case.has("known_failure")]
    for words, names in (
        (
            "ARCHIVED since the baseline",
            [c.id for c in golden if c.is_archived and c.id in baseline.cases],
        ),
        (
            "EDITED AND EXCUSED as known failures",
            [name for name in excused if name in baseline.cases],
        ),
        ("Added", [case.id for case in fresh if case.id not in baseline.cases]),
        ("Excused as known failures", [name for name in excused if name not in baseline.cases]),
    ):
        if names:
            yield f"{words}: {listed(names, 8)}."


def run_notes(
    baseline: files.Baseline,
    task: Fingerprint | None,
    unknown: Sequence[str],
    reviewed: Path | None,
) -> Iterator[str]:
    if unknown:
        yield f"Not in the baseline, so not gating until a run is promoted: {listed(unknown)}."
    if reviewed and (path := files.beside(reviewed, "review")).exists():
        with files.reading(path) as held:
            labels, by = list(held["cases"].values()), held["by"]
        yield f"Signed off by {by}, who passed {labels.count('pass')} of {len(labels)} cases."
    if baseline.task and task and (changes := task_changes(baseline.task, task)):
        yield f"What differed from {baseline.run}: {listed(changes)}."
    if any(own.result.trials < ADVISED_TRIALS / 2 for own in baseline.cases.values()):
        yield f"A baseline of so few trials can miss drops. Promote one of {ADVISED_TRIALS}."
