"""The workspace: where golden sets and runs are kept."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from nbeval.analysis.charts import Chart
from nbeval.analysis.compare import Comparison
from nbeval.analysis.history import runs_chart
from nbeval.analysis.retest import Retest
from nbeval.checks.suite import Checks
from nbeval.formats.columns import Columns
from nbeval.formats.sources import Source
from nbeval.golden.reading import CaseColumns, load_golden
from nbeval.records.case import GoldenSet
from nbeval.records.errors import require_choice
from nbeval.records.frames import Frame, to_frame
from nbeval.records.run import Run
from nbeval.runner.session import Session, recipe_of
from nbeval.runner.task import Limits
from nbeval.store.store import Store


class Workspace:
    """One DuckDB file of golden sets and runs, which any number of kernels can share.

    There is nothing to close: the file is only held for the moment of each read or write.

    >>> ws = Workspace(":memory:")
    >>> golden = ws.load_cases([{"input": "lima", "expected": "Lima"}])
    >>> ws.run(golden, str.title, name="v1", trials=2).trials["score"].tolist()
    [1.0, 1.0]
    """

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
        self._session = Session(self._store, frames)

    def load_cases(
        self, source: Source, *, name: str | None = None, columns: CaseColumns | None = None
    ) -> GoldenSet:
        """Load a golden set from a file, a frame or dicts, and store this version of it.

        `columns` maps our names to yours, as in {"input": "Question"}.
        """
        golden = load_golden(source, name, columns, self._frames)
        self._store.save_golden(golden)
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
        """
        recipe, limits = recipe_of(task, params, checks), Limits(concurrency, timeout, retries)
        return self._session.run(golden, recipe, name, trials, limits, resume)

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
    ) -> Run:
        """Store outputs or scores made elsewhere. With `golden` or `checks`, outputs are graded."""
        recipe = recipe_of(None, params, checks)
        return self._session.load(source, name, golden, recipe, columns, variant)

    def regrade(
        self,
        run: Run,
        *,
        golden: GoldenSet | None = None,
        checks: Checks | None = None,
        name: str | None = None,
        concurrency: int = 8,
        timeout: float | None = 600,
    ) -> Run:
        """Grade a run's stored outputs again, as a new run, with no call to the task.

        Whatever is not given stays as it was: the answer keys, the checks and the name.
        """
        return self._session.regrade(run, golden, checks, name, Limits(concurrency, timeout))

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
        return self._session.retest(change, [baseline, candidate], checks, trials, limits)

    def runs(self) -> Frame:
        """The history: a row for each run, oldest first."""
        return to_frame(self._store.history(), self._frames)

    def chart(
        self, kind: Literal["history", "cost"] = "history", *, golden: str | None = None
    ) -> Chart:
        """Scores run by run, or against cost and time, on one golden set (the latest used)."""
        return runs_chart(self._session.every_run(), kind, golden)

    def sql(self, query: str) -> Frame:
        """Run one read-only query over `cases`, `golden_sets`, `runs`, `trials` and `grades`."""
        return to_frame(self._store.query(query), self._frames)

    def __getitem__(self, key: str | tuple[str, int]) -> Run:
        """`ws["v1"]` is the newest run of that name, and `ws["v1", -2]` the one before."""
        return self._session.named(*(key if isinstance(key, tuple) else (str(key), -1)))

    def __contains__(self, name: str) -> bool:
        return bool(self._store.runs_named(name))

    def __repr__(self) -> str:
        return f"Workspace({self._label!r})"
