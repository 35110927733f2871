"""The workspace: where golden sets and runs are kept."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal

from nbeval.analysis.charts import Chart
from nbeval.analysis.compare import Comparison
from nbeval.analysis.history import judges_chart, runs_chart
from nbeval.analysis.posts import Engagement
from nbeval.analysis.retest import Retest
from nbeval.checks.suite import Checks
from nbeval.engagement import recording
from nbeval.engagement.exports import read_export
from nbeval.engagement.joining import engagement_of
from nbeval.formats.columns import Columns
from nbeval.formats.sources import Source
from nbeval.golden.reading import CaseColumns, load_golden
from nbeval.judges.calibration import Calibration
from nbeval.judges.exam import exam_for
from nbeval.judges.judge import Judge
from nbeval.judges.picks import Pick
from nbeval.judges.preference import Preference
from nbeval.judges.thresholds import Bars
from nbeval.labels.book import Book
from nbeval.labels.items import read_items
from nbeval.labels.reading import read_labels
from nbeval.labels.review import docket_for
from nbeval.records.case import GoldenSet
from nbeval.records.errors import require_choice, require_whole
from nbeval.records.frames import Frame, to_frame
from nbeval.records.labels import Labels
from nbeval.records.run import Run
from nbeval.runner import bench
from nbeval.runner.roster import Seat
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
        self._book = Book(self._store.labels, frames)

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

    def load_labels(
        self,
        source: Source,
        *,
        items: Any = None,
        name: str | None = None,
        columns: Mapping[str, Any] | None = None,
        order: Sequence[str] | None = None,
    ) -> Labels:
        """Store a person's labels: passes and fails, buckets, scores or preferences.

        Args:
            items: What was labelled, joined by id: a run, a frame, a file, or folders of text
                and images. Not needed if the labels' own rows hold the text.
            columns: Our names to yours. For scores, `label` may be a list, one for each dimension.
            order: The buckets, best first, where their names do not make that plain.
        """
        return self._book.load(read_labels(source, items, name, columns, order))

    def labels(self, name: str) -> Labels:
        """The labels that were loaded, or given in a review, under this name."""
        return self._book.named(name)

    def review(
        self,
        subject: Any,
        *,
        kind: Literal["pass/fail", "bucket", "preference", "category", "restricted"] = "pass/fail",
        size: int = 10,
        seed: int = 0,
        name: str | None = None,
        choices: Sequence[str] | None = None,
    ) -> Any:
        """A widget in which a person labels a blinded random sample. Its `.labels` are stored.

        `subject` is a run, a list of runs, or items as for `load_labels`. A calibration shows its
        disagreements instead, and kind="restricted" the outputs that a judge may not decide.
        """
        from nbeval.views.review import Review

        return Review(docket_for(self._store, self._book, subject, kind, size, seed, name, choices))

    def calibrate(
        self,
        judge: Judge,
        labels: Labels,
        *,
        min_agreement: float | None = None,
        min_sane: float = 0.75,
        floor: float = 6,
        max_flips: float = 0.2,
        max_spread: float = 2,
        pairs: int = 100,
        regraded: int = 10,
        seed: int = 0,
        concurrency: int = 8,
        timeout: float | None = 600,
        retries: int = 4,
        resume: bool = False,
    ) -> Calibration:
        """Test a judge against a person's labels. For a frozen judge, this also shows its drift.

        Args:
            min_agreement: By default 0.85 for passes and fails, and 0.8 for pairs.
            min_sane: The share of dimensions on which the top bucket must beat the bottom,
            floor: and average above this many points in 10.
            max_flips: The share of verdicts that may change on a swap.
            max_spread: How many points in 10 three gradings of an item may lie apart.
            pairs: The most pairs that a pairwise judge is asked about.
            regraded: How many items are graded three times.
            resume: Reuse this version's last answers, and ask only what is missing.
        """
        for option, value, least in (
            ("pairs", pairs, 2),
            ("regraded", regraded, 1),
            ("seed", seed, 0),
        ):
            require_whole(option, value, least)
        seat, into = Seat(self._store, judge), self._book.own(labels)
        bars = Bars(min_agreement, min_sane, floor, max_flips, max_spread)
        exam, limits = (
            exam_for(judge, labels, pairs, regraded, seed),
            Limits(concurrency, timeout, retries),
        )
        return bench.calibrate(self._store, seat, exam, into, bars, limits, resume)

    def freeze(self, judge: Judge) -> None:
        """Fix this version, which must have passed calibration, as the one its name stands for."""
        bench.freeze(self._store, Seat(self._store, judge))

    def judges(self) -> Frame:
        """A row for each version of each judge: its standing and its last calibration."""
        return to_frame(bench.versions(self._store), self._frames)

    def prefer(
        self,
        judge: Judge,
        baseline: Run,
        candidate: Run,
        *,
        trials: int = 1,
        concurrency: int = 8,
        timeout: float | None = 600,
        retries: int = 4,
        resume: bool = False,
    ) -> Preference:
        """Have a pairwise judge choose between two runs' outputs, for `trials` of each case."""
        require_whole("trials", trials, 1)
        runs = [self._run(baseline), self._run(candidate)]
        limits = Limits(concurrency, timeout, retries)
        return bench.prefer(self._store, Seat(self._store, judge), runs, trials, limits, resume)

    def pick(
        self,
        judge: Judge,
        drafts: Any,
        *,
        name: str = "drafts",
        concurrency: int = 8,
        timeout: float | None = 600,
        retries: int = 4,
        resume: bool = False,
    ) -> Pick:
        """Place fresh drafts against a rubric's anchors, pick one, and store them all as a run.

        `drafts` is a list of texts, a dict of them by id, a frame or a folder.
        """
        seat, limits = Seat(self._store, judge), Limits(concurrency, timeout, retries)
        return bench.pick(
            self._store, self._session, seat, read_items(drafts), name, limits, resume
        )

    def mark_published(
        self,
        source: Run | Pick,
        case_id: str | None = None,
        *,
        trial: int | None = None,
        post: str | int | Sequence[str] | None = None,
        at: str | date = "now",
    ) -> None:
        """Note which output was published: a case of a run, or by default the winner of a pick.

        `post` is its id or URL, or a list of both, by which an export's rows will find it.
        """
        if isinstance(source, Pick):
            case_id, source = source.winner if case_id is None else case_id, source.run
        recording.mark_published(
            self._store.engagement, self._run(source), case_id, trial, post, at
        )

    def record_engagement(
        self,
        source: Source,
        *,
        run: Run | str | None = None,
        observed_at: str | date | None = None,
        columns: Columns | None = None,
        dayfirst: bool | None = None,
    ) -> recording.Recorded:
        """Store a snapshot of published outputs' numbers, from a frame or an analytics export.

        Args:
            run: Look for the outputs in this run only.
            observed_at: When the numbers were read, if no column says so.
            columns: Our names to yours; any other name renames a metric.
            dayfirst: Whether 01/02/2026 is in February, where no date in the file settles it.
        """
        export = read_export(source, columns, observed_at, dayfirst)
        only = None if run is None else self._run(run)
        return recording.record(self._store.engagement, export, only, self._frames)

    def engagement(self, run: Run | str | None = None, *, at_days: float = 7) -> Engagement:
        """Each published output with its scores, its label and its first snapshot from that age."""
        only = None if run is None else self._run(run)
        return engagement_of(self._store, only, at_days, self._frames)

    def runs(self) -> Frame:
        """The history: a row for each run, oldest first."""
        return to_frame(self._store.history(), self._frames)

    def chart(
        self, kind: Literal["history", "cost", "judges"] = "history", *, golden: str | None = None
    ) -> Chart:
        """One golden set's scores run by run, or against cost and time; or judges' versions."""
        require_choice("kind", kind, ("history", "cost", "judges"))
        if kind == "judges":
            return judges_chart(bench.versions(self._store))
        return runs_chart(self._session.every_run(), kind, golden)

    def sql(self, query: str) -> Frame:
        """Run one read-only query over `cases`, `runs`, `trials`, `grades`, `labels` and more."""
        return to_frame(self._store.query(query), self._frames)

    def __getitem__(self, key: str | tuple[str, int]) -> Run:
        """`ws["v1"]` is the newest run of that name, and `ws["v1", -2]` the one before."""
        return self._session.named(*(key if isinstance(key, tuple) else (str(key), -1)))

    def _run(self, run: Run | str) -> Run:
        return self[run] if isinstance(run, str) else self._session.opened(self._session.own(run))

    def __contains__(self, name: str) -> bool:
        return bool(self._store.runs_named(name))

    def __repr__(self) -> str:
        return f"Workspace({self._label!r})"
