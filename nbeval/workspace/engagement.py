"""A workspace's published outputs."""

from collections.abc import Sequence
from datetime import date

from nbeval.analysis.posts import Engagement
from nbeval.engagement import recording
from nbeval.engagement.analytics import read_analytics
from nbeval.engagement.joining import engagement_of
from nbeval.formats.columns import Columns
from nbeval.formats.sources import Source
from nbeval.judges.picks import Pick
from nbeval.records.run import Run
from nbeval.workspace.core import Core


class WithEngagement(Core):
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
        export = read_analytics(source, columns, observed_at, dayfirst)
        only = None if run is None else self._run(run)
        return recording.record(self._store.engagement, export, only, self._frames)

    def engagement(self, run: Run | str | None = None, *, at_days: float = 7) -> Engagement:
        """Each published output with its scores, its label and its first snapshot from that age."""
        only = None if run is None else self._run(run)
        return engagement_of(self._store, only, at_days, self._frames)
