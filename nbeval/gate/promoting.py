"""Making a run the baseline, and signing off a person's review of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nbeval.gate import files
from nbeval.gate.case_results import case_results
from nbeval.records.case import GoldenSet
from nbeval.records.errors import InputError, count, listed
from nbeval.records.run import Run, Trust
from nbeval.store.store import Store

ADVISED_TRIALS, REVIEWED = 10, 10


def promote(store: Store, run: Run, path: Path, golden: GoldenSet | None) -> None:
    """`golden` is the set as its file has it now, if it has one."""
    record, cases = run._record, run._source.cases()
    tables = run._source.lean()
    if record.race:
        raise InputError("A race spreads its trials unevenly. Promote a run of ws.run(trials=10).")
    results = case_results(run) if cases else {}
    has_crashed = tables.trials["error"].null_count() == 0
    if not results or not (has_crashed or any(result.checks for result in results.values())):
        raise InputError(
            f"Run {run.name!r} has no golden set with checks that pass or fail, so it cannot gate."
        )
    is_unfinished = tables.trials["pending"].count() or len(tables.trials) < len(cases) * (
        record.trials_per_case or 0
    )
    if is_unfinished or (
        unscored := [name for name, result in results.items() if not result.trials]
    ):
        cause = "is unfinished" if is_unfinished else f"has no scored trial of {listed(unscored)}"
        raise InputError(
            f"Run {run.name!r} {cause}, so it is not known to be good. Finish or fix it."
        )
    if lacking := [
        case.id for case in (golden.working() if golden else ()) if case.id not in results
    ]:
        raise InputError(
            f"Run {run.name!r} lacks {listed(lacking)}. Promote a run of the whole set."
        )
    known = {
        case.id: files.BaselineCase(
            files.content_of(case, record.tags_read), results[case.id], case.has("smoke")
        )
        for case in cases
    }
    checks = {n: own for n, own in record.checks.items() if own and not record.is_dimension(n)}
    frozen, written = _freezes(store, run, tables.standings, files.read_freezes(path)), [path]
    judges = {name: name in frozen for name in record.judges}
    files.write_baseline(
        path, files.Baseline(run.name, record.task, checks, judges, record.tags_read, known)
    )
    if frozen or files.beside(path, "judges").exists():
        written.append(files.beside(path, "judges"))
        files.write(written[-1], {"frozen": frozen})
    print(
        f"{run.name} is the baseline for {count(len(known), 'case')}. "
        f"Commit {listed(own.name for own in written)}."
    )
    if (fewest := min(result.trials for result in results.values())) < ADVISED_TRIALS:
        print(
            f"Some cases have only {count(fewest, 'scored trial')}, so the gate can miss a drop. "
            f"{ADVISED_TRIALS} are advised."
        )
    if loose := [name for name in judges if name not in frozen]:
        print(f"Not frozen, so it will only advise: {listed(loose)}.")


def _freezes(
    store: Store, run: Run, standings: Mapping[str, Trust], committed: dict[str, Any]
) -> dict[str, Any]:
    """A committed freeze stands in a workspace that has never calibrated that very judge."""
    frozen = {}
    for check, judge in run._record.judges.items():
        held, standing = run._record.checks[check], standings[check].standing
        was = files.fingerprint(committed[check]["made_of"]) if check in committed else None
        if held and was and standing != "failed" and not was.changed(held.portable()):
            frozen[check] = committed[check]
        if held and standing == "frozen":
            own = store.judges.calibrations(judge=judge["judge"], version=judge["version"])
            last = [row for row in own if row["frozen_at"]][-1]
            frozen[check] = {name: judge[name] for name in ("version", "model")}
            frozen[check] |= {"labels": last["labels"], "agreement": round(last["agreement"], 3)}
            frozen[check] |= {"made_of": files.plain(held)}
    return frozen


def sign_off(store: Store, run: Run, by: str, path: Path) -> None:
    if not isinstance(by, str) or not by.strip():
        raise InputError("Say who reviewed it, with by=.")
    if run._record.task is None:
        raise InputError(f"Run {run.name!r} was loaded, so nothing says which task made it.")
    labels = store.labels.reviewed(run.id)
    if len(labels) < (needed := min(REVIEWED, len(run._source.cases()))):
        raise InputError(
            f"A person has passed or failed {count(len(labels), 'case')} of run {run.name!r}, "
            f"and a sign-off takes {needed}. Review more with ws.review(run)."
        )
    files.write(path, {"by": by.strip(), "task": files.plain(run._record.task), "cases": labels})
    passed = sum(label == "pass" for label in labels.values())
    print(f"{run.name}: signed off, with {passed} of {len(labels)} passed. Commit {path.name}.")
