"""A workspace's main path: golden sets, runs, and finding them again."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from nbeval.analysis.charts import Chart
from nbeval.analysis.compare import Comparison, compare
from nbeval.analysis.history import judges_chart, runs_chart
from nbeval.analysis.measures import Better, Errors
from nbeval.analysis.retest import Retest
from nbeval.calls.budgets import Budget, meter_for
from nbeval.checks.suite import Checks
from nbeval.formats.columns import Columns
from nbeval.formats.sources import Source
from nbeval.golden.edited_cases import edit_notes, edited_cases
from nbeval.golden.lint import looks_at
from nbeval.golden.reading import CaseColumns, load_golden
from nbeval.labels.sets import LabelSets
from nbeval.records.case import GoldenSet
from nbeval.records.errors import InputError, count, require_choice
from nbeval.records.frames import Frame, to_frame
from nbeval.records.run import Run
from nbeval.runner import exports, judge_calls, racing
from nbeval.runner.race_setup import race_setup
from nbeval.runner.runner import Runner, recipe_of, require_golden
from nbeval.runner.task import Limits
from nbeval.store.store import Store


class Core:
    def __init__(
        self,
        path: str | os.PathLike[str] = "evals.duckdb",
        *,
        frames: Literal["pandas", "polars"] = "pandas",
    ) -> None:
        require_choice("frames", frames, ("pandas", "polars"))
        self._label = os.fspath(path)
        self.path = None if self._label == ":memory:" else Path(path).expanduser().resolve()
        self._frames = frames
        self._store = Store(self.path)
        self._runner = Runner(self._store, frames)
        self._label_sets = LabelSets(self._store.labels, frames)

    def load_cases(
        self, source: Source, *, name: str | None = None, columns: CaseColumns | None = None
    ) -> GoldenSet:
        """Load a golden set from a file, a frame or dicts, and store this version of it.

        `columns` maps our names to yours, as in {"input": "Question"}.
        """
        golden = load_golden(source, name, columns, self._frames)
        self._store.save_golden(golden)
        if golden.path or name:  # Unnamed frames are not versions of one set.
            history = self._store.case_history(golden, recent=True)
            for note in edit_notes(*edited_cases(golden, history)) if len(history) else ():
                print(f"{golden.name}: {note}")
        return golden

    def run(
        self,
        golden: GoldenSet,
        task: Callable[..., Any],
        *,
        name: str,
        trials: int = 5,
        checks: Checks = (),
        params: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        timeout: float | None = 600,
        retries: int = 4,
        resume: bool = False,
        budget: Budget = None,
        executor: Any = None,
        held_out: bool = False,
    ) -> Run:
        """Call `task(input)` several times for each case, grade each output, and store it all.

        Args:
            task: A function, sync or async. With a parameter named `trial` it also gets a `Trial`.
            name: What to call the run. Older runs of the same name stay.
            trials: How many times each case is run.
            checks: Functions of the output that every case must pass, besides its answer key.
            params: What to record of the model, its settings and the prompt.
            concurrency: The most calls in flight at once.
            timeout: Seconds after which a call is given up as an error.
            retries: Further tries after a rate limit, an outage or a lost connection.
            resume: Finish or reuse the newest run of this name, if nothing has changed since.
            budget: Dollars, or {"cost": ..., "calls": ..., "seconds": ...}, at which to stop.
            executor: A concurrent.futures.Executor or a Dask client, to call and grade on.
            held_out: Run the held-out cases in place of the working ones. Each look is counted.
        """
        cases, recipe = self._chosen(golden, held_out=held_out), recipe_of(task, params, checks)
        limits = Limits(concurrency, timeout, retries, meter_for(budget), executor)
        run = self._runner.run(cases, recipe, name, trials, limits, resume)
        if held_out:
            self._note_look(name, cases)
        return run

    def race(
        self,
        golden: GoldenSet,
        baseline: Callable[..., Any] | Run,
        candidate: Callable[..., Any],
        *,
        detect: float | None = None,
        names: tuple[str, str] = ("baseline", "candidate"),
        score: str = "score",
        better: Better | None = None,
        errors: Errors = "missing",
        checks: Checks = (),
        params: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        timeout: float | None = 600,
        retries: int = 4,
        resume: bool = False,
        budget: Budget = None,
        executor: Any = None,
        held_out: bool = False,
    ) -> Comparison:
        """Compare two versions with as few calls as will do. It takes the options of `run`.

        It stops once the change is clear, or one of `detect` is ruled out.

        Args:
            baseline: A task, or a stored run, which is then not called again.
            detect: The smallest change that matters. It is 0.03, or 3 points, unless given.
            names: What to store the two runs as.
            score: What to race on: the trials' score, a check, or a column such as "seconds".
            errors: With "fail", a trial that crashes scores 0.
        """
        cases = self._chosen(golden, held_out=held_out)
        limits = Limits(concurrency, timeout, retries, meter_for(budget), executor)
        stored = self._run(baseline) if isinstance(baseline, Run) else None
        recipes = [
            recipe_of(task, params, checks)
            for task in (baseline, candidate)
            if not isinstance(task, Run)
        ]
        terms = race_setup(
            self._store, cases, recipes, limits, stored, names, detect, score, better, errors
        )
        sides = racing.race(self._store, self._runner, terms, resume)
        if held_out:
            self._note_look(names[1], cases)
        return compare(*sides, score=score, better=better, errors=errors)

    def load_run(
        self,
        source: Source,
        *,
        name: str,
        golden: GoldenSet | None = None,
        columns: Columns | None = None,
        variant: str | None = None,
        checks: Checks = (),
        params: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Run:
        """Store outputs or scores made elsewhere. With `golden` or `checks`, outputs are graded.

        What `export` wrote loads whole, from any fsspec URL. A list or a * merges shards.
        """
        if exports.is_export(source):
            if golden or columns or variant or checks or params:
                raise InputError(
                    "An export loads as it was. To grade it anew, use ws.regrade after."
                )
            return self._runner.opened(
                exports.load(self._store, source, name, storage_options, self._frames)
            )
        recipe = recipe_of(None, params, checks)
        return self._runner.load(source, name, golden, recipe, columns, variant)

    def regrade(
        self,
        run: Run,
        *,
        golden: GoldenSet | None = None,
        checks: Checks | None = None,
        name: str | None = None,
        concurrency: int = 8,
        timeout: float | None = 600,
        budget: Budget = None,
    ) -> Run:
        """Grade a run's stored outputs again, as a new run, with no call to the task.

        Whatever is not given stays as it was: the answer keys, the checks and the name.
        """
        limits = Limits(concurrency, timeout, meter=meter_for(budget))
        return self._runner.regrade(run, golden, checks, name, limits)

    def export(
        self,
        run: Run | str,
        url: str | os.PathLike[str],
        *,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Write a whole run as one Parquet file, at a path or any fsspec URL that is not taken."""
        exports.export(self._run(run), url, storage_options)

    def retest(
        self,
        change: Comparison,
        *,
        trials: int = 10,
        baseline: Callable[..., Any] | None = None,
        candidate: Callable[..., Any] | None = None,
        checks: Checks | None = None,
        concurrency: int = 8,
        timeout: float | None = 600,
        retries: int = 4,
    ) -> Retest:
        """Make fresh trials of only the cases that dropped within noise, to blame or clear each.

        The tasks and checks need only be given for runs that another process made.
        """
        limits = Limits(concurrency, timeout, retries)
        return self._runner.retest(change, [baseline, candidate], checks, trials, limits)

    def runs(self) -> Frame:
        """The history: a row for each run, oldest first."""
        return to_frame(self._store.history(), self._frames)

    def chart(
        self,
        kind: Literal["history", "cost", "judges"] = "history",
        *,
        golden: GoldenSet | str | None = None,
    ) -> Chart:
        """One golden set's scores run by run, or against cost and time; or judges' versions."""
        require_choice("kind", kind, ("history", "cost", "judges"))
        if kind == "judges":
            return judges_chart(judge_calls.versions(self._store))
        name = golden.name if isinstance(golden, GoldenSet) else golden
        return runs_chart(self._runner.every_run(), kind, name)

    def sql(self, query: str) -> Frame:
        """Run one read-only query over `cases`, `runs`, `trials`, `grades`, `labels` and more."""
        return to_frame(self._store.query(query), self._frames)

    def __getitem__(self, key: str | tuple[str, int]) -> Run:
        """`ws["v1"]` is the newest run of that name, and `ws["v1", -2]` the one before."""
        return self._runner.named(*(key if isinstance(key, tuple) else (str(key), -1)))

    def _chosen(self, golden: GoldenSet, *, held_out: bool) -> GoldenSet:
        cases = require_golden(golden).working()
        if held_out:
            cases = golden._with(c for c in golden if c.is_held_out and not c.is_archived)
        if not len(cases):
            advice = "Set some aside with golden.hold_out()." if held_out else "Add some."
            raise InputError(
                f"{golden.name} has no {'held-out' if held_out else 'working'} case. {advice}"
            )
        return cases

    def _note_look(self, name: str, held: GoldenSet) -> None:
        looks = looks_at(held._items, self._store.case_history(held))
        print(f"{name}: these held-out cases have now been seen in {count(looks, 'run')}.")

    def _run(self, run: Run | str) -> Run:
        return self[run] if isinstance(run, str) else self._runner.opened(self._runner.own(run))

    def __contains__(self, name: str) -> bool:
        return bool(self._store.runs_named(name))

    def __repr__(self) -> str:
        return f"Workspace({self._label!r})"
