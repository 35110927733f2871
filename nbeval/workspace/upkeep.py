"""A workspace's gate, spending, and care of golden sets."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from nbeval.analysis.carry_over import CarryOver, carry_over
from nbeval.analysis.compare import Comparison, compare
from nbeval.analysis.spending import Forecast, Spend, forecast_of, spend_of
from nbeval.calls.budgets import Budget, meter_for
from nbeval.checks.suite import Checks, named_checks
from nbeval.gate import files, promoting, running
from nbeval.gate.result import GateResult
from nbeval.gate.retests import FIRST_ROUND
from nbeval.golden.edited_cases import edited_cases, failed_cases
from nbeval.golden.failure_modes import FailureModes, failure_modes
from nbeval.golden.lint import lint, looks_at
from nbeval.golden.lint_card import Lint
from nbeval.golden.reading import load_golden
from nbeval.records.case import GoldenSet
from nbeval.records.errors import InputError, listed, require_choice, require_whole
from nbeval.records.labels import Labels
from nbeval.records.run import Run
from nbeval.runner.runner import recipe_of, require_golden
from nbeval.runner.task import Limits
from nbeval.store.rows import now
from nbeval.workspace.core import Core


class WithUpkeep(Core):
    def promote(self, run: Run | str, *, baseline: str | Path | None = None) -> None:
        """Make a run the last known good one, as small files to commit beside its cases."""
        run = self._run(run)
        source = self._store.path_of(run._record)
        path, golden = files.baseline_path(source, baseline), None
        with suppress(InputError):  # The file may need columns=, or be gone.
            golden = load_golden(source, None, None, self._frames) if source else None
        promoting.promote(self._store, run, path, golden)

    def sign_off(self, run: Run | str, *, by: str, baseline: str | Path | None = None) -> None:
        """Record that a person reviewed ten cases of a run, for a gate with `review=True`."""
        run = self._run(run)
        path = files.baseline_path(self._store.path_of(run._record), baseline)
        promoting.sign_off(self._store, run, by, files.beside(path, "review"))

    def gate(
        self,
        golden: GoldenSet,
        task: Callable[..., Any],
        *,
        tier: Literal["smoke", "full"] = "full",
        checks: Checks = (),
        trials: int | None = None,
        retests: int = 30,
        review: bool = False,
        baseline: str | Path | None = None,
        run: Run | None = None,
        params: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        timeout: float | None = 600,
        retries: int = 4,
        budget: Budget = None,
    ) -> GateResult:
        """Run the task against the promoted baseline, and say whether it may ship.

        Args:
            tier: "smoke" runs the cases tagged so, with code checks only.
            trials: First trials of each case: by default 5, and 1 for "smoke".
            retests: The most further trials of a case that dropped.
            review: Also require a person's sign-off of this very task.
            run: First trials that are already made, as by shards.
        """
        require_choice("tier", tier, ("smoke", "full"))
        require_whole("retests", retests, FIRST_ROUND)
        path = files.baseline_path(require_golden(golden).path, baseline)
        trials = {"smoke": 1, "full": 5}[tier] if trials is None else trials
        recipe = recipe_of(task, params, checks)
        failed = failed_cases(self._store.case_history(golden, recent=True))
        terms = running.Terms(path, tier, trials, retests, review, failed)
        limits = Limits(concurrency, timeout, retries, meter_for(budget))
        made = None if run is None else self._run(run)
        return running.gate(self._runner, golden, recipe, terms, limits, made)

    def forecast(
        self,
        golden: GoldenSet,
        *,
        trials: int = 5,
        checks: Checks = (),
        concurrency: int = 8,
        like: Run | str | None = None,
    ) -> Forecast:
        """The calls, cost and time of a run, going by the run `like` or the last on this set."""
        require_whole("trials", trials, 1)
        require_whole("concurrency", concurrency, 1)
        ids = [case.id for case in require_golden(golden).working()]
        questions = sum(len(check.judge.tasks) for check in named_checks(checks) if check.judge)
        basis = self._runner.last_on(golden) if like is None else self._run(like)
        return forecast_of(ids, trials, questions * len(ids), concurrency, basis)

    def spend(self, *, bill: float | None = None, share: float = 0.05) -> Spend:
        """What each run and month cost, with an alarm past `share` of the monthly `bill`."""
        return spend_of(self._store.spend(), f"{now():%Y-%m}", bill, share, self._frames)

    def lint(self, golden: GoldenSet, *, checks: Checks = ()) -> Lint:
        """A golden set's health, from its cases and its runs here. It makes no call."""
        history = self._store.case_history(require_golden(golden))
        failing, others = edited_cases(golden, history)
        if golden.path and (path := files.baseline_path(golden.path, None)).exists():
            # An edit stays on the card until a run is promoted, and shows in CI too.
            loud, quiet = files.edits_since(
                files.read_baseline(path), golden, failed_cases(history)
            )
            failing = sorted({*failing, *loud})
            others = sorted({*others, *quiet} - set(failing))
        return lint(golden, named_checks(checks), history, (failing, others))

    def failure_modes(self, labels: Labels, severity: Mapping[str, float]) -> FailureModes:
        """Order the modes of a category review by harm: how often, times how bad."""
        self._label_sets.own(labels)
        return failure_modes(labels, severity)

    def carry_over(
        self,
        change: Comparison,
        golden: GoldenSet,
        *,
        trials: int = 5,
        baseline: Callable[..., Any] | None = None,
        candidate: Callable[..., Any] | None = None,
        checks: Checks | None = None,
        concurrency: int = 8,
    ) -> CarryOver:
        """Run both sides of a gain on the held-out cases, to see whether it is overfitting."""
        if not isinstance(change, Comparison) or change.verdict != "better":
            raise InputError(
                "This takes a comparison that is `better`. Keep the held-out cases for one."
            )
        cases = change._findings.cases
        sides = [side.run for side in cases.pairing.sides]
        held = self._chosen(golden, held_out=True)
        if seen := {case.id for case in held}.intersection(cases.pairing.ids):
            raise InputError(
                f"That comparison took in held-out cases: {listed(sorted(seen))}. Run both again."
            )
        recipes = [
            self._runner.recipe_behind(run, task, checks)
            for run, task in zip(sides, (baseline, candidate), strict=True)
        ]
        old, new = (
            self._runner.run(
                held, recipe, f"{run and run.name} held out", trials, Limits(concurrency), False
            )
            for run, recipe in zip(sides, recipes, strict=True)
        )
        unseen = compare(
            old, new, score=change.score, better=change.better, errors=cases.measure.errors
        )
        return carry_over(change, unseen, looks_at(held._items, self._store.case_history(golden)))
