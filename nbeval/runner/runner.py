"""The runs that one workspace makes, and what it remembers of the functions behind them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from nbeval.analysis.case_changes import DROPPED
from nbeval.analysis.compare import Comparison
from nbeval.analysis.retest import Retest, nothing_to_retest, retest_result
from nbeval.analysis.run_card import explore_run, run_card
from nbeval.calls.prompts import Prompt
from nbeval.checks.check import Check
from nbeval.checks.suite import Checks, named_checks
from nbeval.formats.columns import Columns
from nbeval.formats.sources import Source
from nbeval.formats.trials import read_trials
from nbeval.golden.reading import golden_set
from nbeval.records.case import GoldenSet
from nbeval.records.errors import InputError, count, listed, require_whole, suggest
from nbeval.records.frames import FrameKind
from nbeval.records.run import Run, RunRecord
from nbeval.runner import regrading, runs
from nbeval.runner.provenance import Provenance, Recipe
from nbeval.runner.runs import Setup
from nbeval.runner.task import Limits, wants_trial
from nbeval.store.store import Store


class Runner:
    def __init__(self, store: Store, frames: FrameKind) -> None:
        self._store, self._frames = store, frames
        self._recipes: dict[str, Recipe] = {}  # By run token. Functions cannot be stored.

    def named(self, name: str, index: int) -> Run:
        if not (records := self._store.runs_named(name)):
            raise UnknownRunError(
                f"There is no run named {name!r}. {suggest(name, self._store.run_names())}"
            )
        if not -len(records) <= index < len(records):
            raise UnknownRunError(
                f"There is only {count(len(records), 'run')} named {name!r}, so none at {index}. "
                "-1 is the newest, and -2 the one before."
            )
        return self.opened(records[index])

    def every_run(self) -> list[Run]:
        return [self.opened(record) for record in self._store.every_run()]

    def last_on(self, golden: GoldenSet) -> Run | None:
        """The newest run of a task on this set."""
        wanted = golden.name, self._store.file_of(golden)
        own = [r for r in self._store.every_run() if (r.golden, r.golden_file) == wanted]
        return self.opened(own[-1]) if own else None

    def run(
        self,
        golden: GoldenSet,
        recipe: Recipe,
        name: str,
        trials: int,
        limits: Limits,
        resume: bool,
    ) -> Run:
        """Runs every case of `golden`: the caller has chosen them."""
        require_whole("trials", trials, 1)
        require_task(recipe.task, golden)
        record = runs.new_record(name, "run", trials_per_case=int(trials))
        setup, earlier = Setup(self._store, golden, recipe, limits), self._store.runs_named(name)
        if resume:
            last, reason = runs.run_to_resume(earlier, setup, trials)
            if last:
                return self._resume(last, setup)
            print(f"{name}: starting a new run, because {reason}.")
        return self.opened(runs.start(self._store, setup, record, len(earlier)), recipe)

    def load(
        self,
        source: Source,
        name: str,
        golden: GoldenSet | None,
        recipe: Recipe,
        columns: Columns | None,
        variant: str | None,
    ) -> Run:
        loaded = read_trials(source, columns, variant)
        if golden is not None:
            golden = _working_or_in(require_golden(golden), loaded.trials["case_id"])
        recipe = replace(recipe, params={**loaded.params, **recipe.params})
        record = runs.new_record(name, "loaded", params=Provenance(recipe).params)
        if golden is None and recipe.checks:
            golden = self._golden(name, regrading.cases_in(loaded.trials))
        setup = None if golden is None else Setup(self._store, golden, recipe, Limits())
        if setup and "model" in loaded.trials.columns:
            for tracked in setup.judges.values():
                tracked.admit(loaded.trials["model"].unique())
        return self.opened(regrading.load(self._store, record, loaded, setup), recipe)

    def regrade(
        self,
        run: Run,
        golden: GoldenSet | None,
        checks: Checks | None,
        name: str | None,
        limits: Limits,
    ) -> Run:
        old = self.own(run)
        shared = self._checks_of(old) if checks is None else named_checks(checks)
        if golden is None:
            golden = self._golden_of(old)
        elif require_golden(golden).working() is not golden:
            golden = _working_or_in(golden, self._store.source_of(old).lean().trials["case_id"])
        setup = Setup(self._store, golden, Recipe(None, old.params, shared), limits)
        if not setup.has_checks:
            raise InputError(
                "There is nothing to grade by. Pass checks=, or golden= with answer keys."
            )
        record = regrading.regrade(self._store, old, name or old.name, setup)
        known = self._recipes.get(old.token, Recipe(None, {}, shared))
        return self.opened(record, replace(known, checks=shared))

    def retest(
        self,
        change: Comparison,
        tasks: list[Callable[..., Any] | None],
        checks: Checks | None,
        trials: int,
        limits: Limits,
    ) -> Retest:
        require_whole("trials", trials, 2)
        if not isinstance(change, Comparison):
            raise InputError("ws.retest takes the result of nb.compare(baseline, candidate).")
        cases = change._findings.cases
        old, new = (self.own(side.run) for side in cases.pairing.sides)
        if cases.pairing.members is not None:
            raise InputError("A retest is of single cases. Compare the runs without case=.")
        dropped = set(cases.pairing.ids.filter(cases.status == DROPPED))
        if not dropped:
            return nothing_to_retest(self._frames)
        setups = [
            self._retest_setup(r, task, checks, dropped, limits)
            for r, task in zip((old, new), tasks, strict=True)
        ]
        if setups[1] is None:
            raise InputError(
                f"The task of {new.name!r} is not at hand as it was run: it was loaded, "
                "run in another process, or edited since. Pass it as candidate=, or run it again."
            )
        fresh = [
            self._retest_run(r, setup, trials) if setup else None
            for r, setup in zip((old, new), setups, strict=True)
        ]
        assert fresh[1]
        return retest_result(change, fresh[0], fresh[1])

    def more_trials(
        self, run: Run, golden: GoldenSet, recipe: Recipe, trials: int, limits: Limits
    ) -> Run:
        """Fresh trials of some of a run's cases, stored apart from it."""
        return self._retest_run(run._record, Setup(self._store, golden, recipe, limits), trials)

    def recipe_behind(
        self, run: Run | None, task: Callable[..., Any] | None, checks: Checks | None
    ) -> Recipe:
        """The task and checks that made a run, as long as neither has been edited since."""
        record = self.own(run)
        ids = {case.id for case in self._golden_of(record)._items[:1]}
        if (setup := self._retest_setup(record, task, checks, ids, Limits())) is None:
            raise InputError(
                f"The task of {record.name!r} is not at hand as it was run. Pass it as baseline= "
                "or candidate=, or run it again."
            )
        return setup.recipe

    def _resume(self, last: RunRecord, setup: Setup) -> Run:
        name, changed = last.name, runs.changed_checks(last, setup)
        is_outdated = bool(changed) or last.golden_version != setup.golden.version
        if is_outdated:
            edited = f"checks ({listed(changed)})" if changed else "tags"
            print(f"{name}: keeping the outputs of run {last.run_id}; only the {edited} changed.")
            last = regrading.regrade(
                self._store, last, name, setup, keep_grades=not (changed or last.tags_read)
            )
        done = self._store.source_of(last).lean().trials["pending"].null_count()
        if done < (planned := len(setup.golden) * (last.trials_per_case or 0)):
            print(f"{name}: resuming run {last.run_id}, which has {done:,} of {planned:,} trials.")
            last = runs.finish(self._store, setup, last)
        elif not is_outdated:
            print(f"{name}: reusing run {last.run_id}, which is finished and has this fingerprint.")
        return self.opened(last, setup.recipe)

    def _retest_setup(
        self,
        record: RunRecord,
        task: Callable[..., Any] | None,
        checks: Checks | None,
        ids: set[str],
        limits: Limits,
    ) -> Setup | None:
        """None if the run's task is gone or edited, as its trials would not be that run's."""
        known = self._recipes.get(record.token)
        if (function := task or (known.task if known else None)) is None:
            return None
        wants_trial(function)
        golden = self._golden_of(record)
        shared = self._checks_of(record) if checks is None else named_checks(checks)
        recipe = Recipe(function, known.params if known else {}, shared)
        setup = Setup(
            self._store,
            golden._with(c for c in golden if c.id in ids),
            recipe,
            limits,
        )
        now = setup.provenance.task()
        edits = record.task.differences(now) if record.task and now else []
        edits = [edit for edit in edits if known or not edit.startswith("params[")]
        if edits and task:
            raise InputError(
                f"That task is not the one that made {record.name!r}: {listed(edits)} changed."
            )
        if changed := runs.changed_checks(record, setup):
            raise InputError(
                f"The checks are not those that graded {record.name!r}: {listed(changed)} changed. "
                "Bring both runs up to date with ws.regrade, and compare them again."
            )
        return None if edits else setup

    def _retest_run(self, parent: RunRecord, setup: Setup, trials: int) -> Run:
        record = runs.new_record(
            parent.name, "retest", parent=parent.run_id, trials_per_case=trials
        )
        earlier = f"{parent.run_id}.{len(self._store.children_of(parent.run_id, 'retest'))}"
        return self.opened(runs.start(self._store, setup, record, earlier))

    def opened(self, record: RunRecord, recipe: Recipe | None = None) -> Run:
        if recipe:
            self._recipes[record.token] = recipe
        return Run(record, self._frames, self._store.source_of(record), run_card, explore_run)

    def own(self, run: object) -> RunRecord:
        if not isinstance(run, Run) or not self._store.holds(run._record):
            raise InputError(
                "That is not a run of this workspace. Use ws[name], or load it with ws.load_run."
            )
        return run._record

    def _checks_of(self, record: RunRecord) -> list[Check]:
        if known := self._recipes.get(record.token):
            return list(known.checks)
        if own := [name for name, fingerprint in record.checks.items() if fingerprint]:
            raise InputError(
                f"Run {record.name!r} was graded by {listed(own)}, and functions are not stored. "
                "Pass them as checks=, or checks=[] to do without."
            )
        return []

    def _golden_of(self, record: RunRecord) -> GoldenSet:
        if record.set_id is None:
            return self._golden(
                record.name, regrading.cases_in(self._store.source_of(record).lean().trials)
            )
        return self._golden(record.golden or record.name, self._store.cases_of(record.set_id))

    def _golden(self, name: str, cases: Any) -> GoldenSet:
        return golden_set(name, cases, self._frames)


class UnknownRunError(InputError, KeyError):
    """`ws[name]` found nothing, which is both bad input and a missing key."""

    def __str__(self) -> str:
        return str(self.args[0])


def recipe_of(
    task: Callable[..., Any] | None, params: Mapping[str, Any] | None, checks: Checks
) -> Recipe:
    if not isinstance(params, Mapping | None):
        raise InputError(
            f"params= takes a dict, such as {{'model': ...}}, not a {type(params).__name__}."
        )
    return Recipe(
        task,
        {**(task.params if isinstance(task, Prompt) else {}), **(params or {})},
        named_checks(checks),
    )


def _working_or_in(golden: GoldenSet, ids: pl.Series) -> GoldenSet:
    """A case that is set aside counts only where there are outputs for it."""
    if golden.working() is golden:
        return golden
    present = set(ids.unique())
    is_held_out = all(case.is_held_out for case in golden if case.id in present)
    wanted = present | {case.id for case in golden.working() if not is_held_out}
    return golden._with(case for case in golden if case.id in wanted)


def require_golden(golden: object) -> GoldenSet:
    if not isinstance(golden, GoldenSet):
        raise InputError(
            f"The cases are a {type(golden).__name__}. Load them first: ws.load_cases(...)."
        )
    return golden


def require_task(task: object, golden: GoldenSet) -> None:
    wants_trial(task)
    if isinstance(task, Prompt):
        task.require_fit(golden)
