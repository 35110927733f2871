"""Starting a run, and finishing one that was stopped."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, compress
from typing import Any

import numpy as np
import polars as pl

from nbeval.calls.budgets import Meter
from nbeval.calls.prompts import Prompt
from nbeval.calls.secrets import Secrets
from nbeval.checks.suite import is_graded, needs_folder, suites_for
from nbeval.judges.families import authors_in
from nbeval.judges.last_word import RESTRICTED, by_person
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, clip, count, listed, require_name
from nbeval.records.judged import spent_on
from nbeval.records.run import RunKind, RunRecord
from nbeval.records.values import digest
from nbeval.runner.engine import Engine
from nbeval.runner.judge_versions import TrackedJudge
from nbeval.runner.judging import Panel
from nbeval.runner.provenance import Provenance, Recipe, git_state
from nbeval.runner.remote import WorkerKit, needs_pickling, pickled, sender
from nbeval.runner.task import Job, Limits, Task, wants_trial
from nbeval.stats.scores import Mask
from nbeval.store.store import Store, StoredRun
from nbeval.views.progress import Progress


class Setup:
    """A recipe made ready for some cases. Bad input is refused here, before anything is stored."""

    def __init__(self, store: Store, golden: GoldenSet, recipe: Recipe, limits: Limits) -> None:
        shared, self.suites = suites_for(golden._items, recipe.checks)
        self.golden, self.recipe, self.limits = golden, replace(recipe, checks=shared), limits
        judged = {c.name: c for suite in self.suites.values() for c, _ in suite.judges}
        coded = {id(c): c for suite in self.suites.values() for c, _ in suite.tests}
        self.checks = [*coded.values(), *judged.values()]
        self.has_checks = any(is_graded(check) for check in self.checks)
        self.provenance = Provenance(self.recipe)
        if recipe.task and not wants_trial(recipe.task) and any(map(needs_folder, self.checks)):
            raise InputError(
                "file_exists looks in the trial's own folder, which the task cannot reach. "
                "Give it a parameter named `trial`, and have it write under `trial.folder`."
            )
        if needs_pickling(limits.executor):
            pickled((recipe.task, shared))
        authors: list[Any] = list(authors_in(recipe.params))
        authors += [recipe.task.model.named] if isinstance(recipe.task, Prompt) else [recipe.task]
        self.judges = {
            name: TrackedJudge(store, c.judge).admit(authors) for name, c in judged.items()
        }

    def grading_fields(self) -> dict[str, Any]:
        """What a run's record says of how it was graded."""
        return {
            "checks": self.provenance.checks(),
            "apart": sorted({check.name for check in self.checks if check.apart}),
            "components": {check.name: check.component for check in self.checks if check.component},
            "judges": {name: tracked.summary() for name, tracked in self.judges.items()},
            "tags_read": self.provenance.tags_read(self.golden, self.checks),
        }


def new_record(name: str, kind: RunKind, **fields: Any) -> RunRecord:
    require_name(name, "v1")
    token, now = secrets.token_hex(8), datetime.now(UTC)
    return RunRecord(name=name, kind=kind, token=token, created_at=now, **fields)


def start(store: Store, setup: Setup, record: RunRecord, earlier: object) -> RunRecord:
    """Store a new run and make its calls."""
    return finish(store, setup, stored_anew(store, setup, record, earlier), is_new=True)


def stored_anew(store: Store, setup: Setup, record: RunRecord, earlier: object) -> RunRecord:
    """`earlier` tells it from like runs before it."""
    commit, dirty = git_state(setup.recipe.task)
    record = replace(
        record,
        # Fresh for every run, so that a rerun is new evidence, yet the same in a new workspace.
        seed=int(digest(f"{record.kind} {record.name} {earlier}"), 16),
        commit=commit,
        dirty=dirty,
        params=setup.provenance.params,
        task=setup.provenance.task(),
        **setup.grading_fields(),
    )
    return store.add_run(record, setup.golden)


def finish(store: Store, setup: Setup, record: RunRecord, *, is_new: bool = False) -> RunRecord:
    """Make the calls and grades that `record` still lacks."""
    records, is_called = [record], setup.recipe.task is not None
    with running(store, [setup], records) as engine, store.journal(record) as journal:
        per_case = (record.trials_per_case or 0) if is_called else 0
        begun, jobs = np.zeros((per_case, len(setup.golden)), bool), list[Job]()
        cases, done = setup.golden._items, 0
        if not is_new:
            stored = store.source_of(record)
            begun, done = _take_up(stored.lean().trials, setup, per_case)
            jobs = [job for job in waiting_jobs(cases, stored) if is_called or job.stored]
        # Every case's first trial, then every second, so that a stopped run still covers the set.
        fresh = (Job(c, i) for i, own in enumerate(begun) for c in compress(cases, ~own))
        # Earlier faults come last: a case that always faults must not hold up the others.
        ungraded, faulted = [j for j in jobs if j.stored], [j for j in jobs if not j.stored]
        progress = Progress(record.name, int((~begun).sum()) + len(jobs), done)
        engine.run(chain(ungraded, fresh, faulted), [journal], progress)
    return records[0]


@contextmanager
def running(store: Store, setups: Sequence[Setup], records: list[RunRecord]) -> Iterator[Engine]:
    """An engine for a run, or for the sides of a race. Afterwards `records` are up to date."""
    setup, name, hint = setups[-1], records[-1].name, _resume_hint(records[-1])
    tasks = [
        Task(s.recipe.task, r.seed) for s, r in zip(setups, records, strict=True) if s.recipe.task
    ]
    hidden = Secrets(value for own in setups for value in own.provenance.secrets.values)
    kit = WorkerKit(tasks, setup.recipe.checks, hidden, setup.limits, _panel(store, setup, hidden))
    send = None if setup.limits.executor is None else sender(kit, setup.suites)
    engine = Engine(tasks, setup.suites, hidden, setup.limits, kit.panel, send)
    try:
        yield engine
    except KeyboardInterrupt:
        print(f"{name}: interrupted; {count(engine.done, 'new trial')} kept. {hint}")
        raise
    finally:
        records[:] = [_note_drift(store, *both) for both in zip(setups, records, strict=True)]
        for tracked in setup.judges.values():
            tracked.note_drift()
    meter = setup.limits.meter
    if meter and meter.stop and records[-1].kind != "retest":
        print(f"{name}: stopped, as {meter.stop}. To go on, raise it. {hint}")
    elif meter and meter.unpriced and "cost" in meter.limits:
        print(
            f"{name}: the budget cannot see calls with no price, "
            f"as in {count(meter.unpriced, 'trial')}."
        )
    if engine.outage:
        print(f"{name}: stopped early, as calls keep failing ({clip(engine.outage, 200)}). {hint}")


def count_earlier(meter: Meter, trials: pl.DataFrame) -> None:
    """A budget is for the whole run, so running the cell again does not spend it again."""
    judges, made = spent_on(trials), trials.filter(pl.col("pending").ne_missing("call"))
    meter.calls += made.height + judges.get("calls", 0)
    meter.cost += float(made["cost"].sum()) + judges.get("cost", 0)
    if made["cost"].count():
        meter.dearest = (
            float(made["cost"].drop_nulls().to_numpy().max()) + judges.get("cost", 0) / made.height
        )


def _panel(store: Store, setup: Setup, hidden: Secrets) -> Panel | None:
    if not setup.judges:
        return None
    for tracked in setup.judges.values():
        tracked.enrol()
    decided = {
        label.item.content: by_person(label.value, label.reason)
        for label in store.labels.current(RESTRICTED)
    }
    versions = {name: tracked.model_version for name, tracked in setup.judges.items()}
    return Panel(versions, decided, hidden)


def run_to_resume(
    earlier: Sequence[RunRecord], setup: Setup, trials: int
) -> tuple[RunRecord | None, str]:
    """The newest run of a name if `setup` would make the same one, or else why it would not."""
    if not earlier:
        return None, "there is none of that name yet"
    # Regrades share their outputs with the run that they came from, so any of them will do.
    start = max((i for i, record in enumerate(earlier) if record.kind != "regrade"), default=0)
    family = [earlier[start]]
    for record in earlier[start + 1 :]:
        family += [record] * any(record.parent == known.run_id for known in family)
    same = [record for record in family if not _reason_not_to_resume(record, setup, trials)]
    if same:
        return max(same, key=lambda record: (not changed_checks(record, setup), record.run_id)), ""
    return None, _reason_not_to_resume(family[-1], setup, trials) or ""


def _reason_not_to_resume(last: RunRecord, setup: Setup, trials: int) -> str | None:
    """Why `last` is not the run that this setup would make, checks aside."""
    if last.task is None or last.race:
        return f"the last run of that name was {'a race' if last.race else 'loaded, not run'}"
    changes = changes_since(last, setup)
    if last.trials_per_case != trials:
        changes.append(f"trials ({last.trials_per_case} -> {trials})")
    return f"this changed: {listed(changes)}" if changes else None


def changes_since(last: RunRecord, setup: Setup) -> list[str]:
    now = setup.provenance.task()
    changes = last.task.differences(now) if last.task and now else []
    return changes + ["the cases"] * (last.graded_version != setup.golden._graded_version)


def changed_checks(last: RunRecord, setup: Setup) -> list[str]:
    now = setup.provenance.checks()
    return [
        name
        for name in {**last.checks, **now}
        if not ((old := last.checks.get(name)) and (new := now.get(name))) or old.changed(new)
    ]


def _resume_hint(record: RunRecord) -> str:
    if record.kind == "retest" or record.name.endswith(" gate"):
        return ""
    if record.task and record.kind in ("run", "race"):
        return "Run it again with resume=True to finish."
    return f"ws.regrade(ws[{record.name!r}]) finishes it, and repeats no judge's call."


def _take_up(trials: pl.DataFrame, setup: Setup, per_case: int) -> tuple[Mask, int]:
    """By trial and case, whether it was begun; and how many trials are finished."""
    begun = np.zeros((per_case, len(setup.golden)), bool)
    if per_case:
        own = trials.filter(pl.col("trial") < per_case)  # Merged shards may have made more.
        places = own["case_id"].cast(pl.Enum(setup.golden._table["case_id"])).to_physical()
        begun[own["trial"], places] = True
        if setup.limits.meter:
            count_earlier(setup.limits.meter, trials)
    return begun, trials["pending"].null_count()


def waiting_jobs(cases: Sequence[Case], run: StoredRun, side: int = 0) -> list[Job]:
    """The stored trials that must be called again, or only graded."""
    by_id = {case.id: case for case in cases}
    return [
        Job(by_id[own["case_id"]], own["trial"], own if own["pending"] == "grade" else None, side)
        for own in run.waiting().to_dicts()
    ]


def _note_drift(store: Store, setup: Setup, record: RunRecord) -> RunRecord:
    task, checks = setup.provenance.settled()
    settled = replace(
        record,
        task=record.task and record.task.with_drift(task),
        checks={
            name: old and old.with_drift(checks.get(name)) for name, old in record.checks.items()
        },
    )
    if settled != record:
        store.update_fingerprints(settled)
    return settled
