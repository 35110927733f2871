"""A workspace's labels and judges."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from nbeval.formats.sources import Source
from nbeval.judges.calibration import Calibration
from nbeval.judges.exam import exam_for
from nbeval.judges.judge import Judge
from nbeval.judges.picks import Pick
from nbeval.judges.preference import Preference
from nbeval.judges.thresholds import Criteria
from nbeval.labels.items import read_items
from nbeval.labels.reading import read_labels
from nbeval.labels.review import queue_for
from nbeval.records.errors import require_whole
from nbeval.records.frames import Frame, to_frame
from nbeval.records.labels import Labels
from nbeval.records.run import Run
from nbeval.runner import judge_calls
from nbeval.runner.judge_versions import TrackedJudge
from nbeval.runner.task import Limits
from nbeval.workspace.core import Core


class WithJudges(Core):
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
        return self._label_sets.load(read_labels(source, items, name, columns, order))

    def labels(self, name: str) -> Labels:
        """The labels that were loaded, or given in a review, under this name."""
        return self._label_sets.named(name)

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

        return Review(
            queue_for(self._store, self._label_sets, subject, kind, size, seed, name, choices)
        )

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
        require_whole("pairs", pairs, 2)
        require_whole("regraded", regraded, 1)
        require_whole("seed", seed, 0)
        tracked, into = TrackedJudge(self._store, judge), self._label_sets.own(labels)
        criteria = Criteria(min_agreement, min_sane, floor, max_flips, max_spread)
        exam = exam_for(judge, labels, pairs, regraded, seed)
        limits = Limits(concurrency, timeout, retries)
        return judge_calls.calibrate(self._store, tracked, exam, into, criteria, limits, resume)

    def freeze(self, judge: Judge) -> None:
        """Fix this version, which must have passed calibration, as the one its name stands for."""
        judge_calls.freeze(self._store, TrackedJudge(self._store, judge))

    def judges(self) -> Frame:
        """A row for each version of each judge: its standing and its last calibration."""
        return to_frame(judge_calls.versions(self._store), self._frames)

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
        return judge_calls.prefer(
            self._store, TrackedJudge(self._store, judge), runs, trials, limits, resume
        )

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
        tracked, limits = TrackedJudge(self._store, judge), Limits(concurrency, timeout, retries)
        return judge_calls.pick(
            self._store, self._runner, tracked, read_items(drafts), name, limits, resume
        )
