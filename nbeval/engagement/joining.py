"""Each published output with its scores, its label and its numbers at a like age."""

from collections.abc import Sequence
from numbers import Real

import polars as pl

from nbeval.analysis.posts import Engagement
from nbeval.engagement.recording import dates_of
from nbeval.engagement.scores import scores_of
from nbeval.records.errors import InputError, count
from nbeval.records.frames import FrameKind
from nbeval.records.run import Run, RunRecord, RunTables
from nbeval.store.engagement import POST
from nbeval.store.rows import now
from nbeval.store.store import Store

_DAY = 86_400
_OURS = ("run", "post", "input", "output", "age_days", "bucket", "bucket_reason", *POST)


def engagement_of(store: Store, run: Run | None, at_days: float, frames: FrameKind) -> Engagement:
    if isinstance(at_days, bool) or not isinstance(at_days, Real) or not 0 <= at_days < 10_000:
        raise InputError(f"at_days={at_days!r} must be a number of days, such as 7.")
    stored = store.engagement.read()
    posts = dates_of(stored).sort("published_at", *POST).with_row_index("post")
    firsts = posts.select("post", "case_id", first_run="run_id", first_trial="trial")
    trials = store.engagement.outputs(posts["case_id"]).join(firsts, firsts.columns[1:])
    if run:
        posts = posts.join(trials.filter(run_id=run.id), "post", how="semi", maintain_order="left")
        trials = trials.join(posts, "post", how="semi")
    if posts.is_empty():
        raise InputError(
            f"Nothing{f' of {run.name!r}' if run else ''} is known to be published. Load an "
            "export with ws.record_engagement(...), or note a post with ws.mark_published(...)."
        )
    wanted = set(trials["run_id"])
    runs = [(own, store.source_of(own).lean()) for own in store.every_run() if own.run_id in wanted]
    scored = scores_of(runs, trials.select(*POST, "post"))
    posts = _with_labels(store, _with_texts(store, posts, runs))
    observed, published = pl.col("observed_at"), pl.col("published_at")
    # A snapshot with a date but no time counts whole days, or Monday to Monday would be 6.6.
    since = pl.when(observed == observed.dt.truncate("1d")).then(published.dt.truncate("1d"))
    age = (observed - since.otherwise(published)).dt.total_seconds() / _DAY
    snapshots = stored.snapshots.drop("published_at").join(
        posts["post", "published_at", *POST], POST
    )
    ripe = snapshots.with_columns(age_days=age).filter(pl.col("age_days") >= at_days - 1e-9)
    # Exports of different metrics that were made within a day of each other are one snapshot.
    ripe = ripe.filter(observed - observed.min().over("post") < pl.duration(days=1))
    ripe = ripe.filter(observed == observed.min().over("post", "metric"))
    ripe = ripe.with_columns(pl.col("observed_at", "age_days").min().over("post"))
    numbers, metrics = _by_post(ripe, {*_OURS, *posts.columns, *scored.table.columns})
    table = posts.join(scored.table, "post", how="left").join(numbers, "post").sort("post")
    waiting = posts.join(numbers, "post", how="anti").sort("post")
    waiting = waiting.with_columns(observed_at=now()).select(
        "run", "case_id", "published_at", age_days=age
    )
    first = ["case_id", "run", "trial", "published_at", "observed_at", "age_days"]
    scores = scored.table.columns[1:]
    first += [*scores, *metrics]
    return Engagement(
        at_days=float(at_days),
        scores=scores,
        metrics=metrics,
        held_back=int((waiting["age_days"] < at_days).sum()),
        _table=table.select(*first, *(c for c in table.columns if c not in (*first, "post"))),
        _due=waiting.filter(pl.col("age_days") >= at_days),
        _drafts=scored.drafts,
        _notes=[*scored.notes, *_unscored(table, scores)],
        _frames=frames,
    )


def _with_texts(
    store: Store, posts: pl.DataFrame, runs: Sequence[tuple[RunRecord, RunTables]]
) -> pl.DataFrame:
    """With each post's run, input, output and the text tags of its case."""
    parts = []
    for record, tables in runs:
        if (own := posts.filter(run_id=record.run_id)).is_empty():
            continue
        few = own["case_id"].unique().to_list() if len(own) < 500 else []
        trials = store.source_of(record).of_cases(few).trials
        tags = [name for name, kind in record.extras.items() if kind == "text"]
        own = own.join(
            trials["case_id", "trial", "output", *(t for t in tags if t not in own)], POST[1:]
        )
        if (cases := tables.cases) is not None:
            texts = [
                c.name
                for c in cases
                if c.dtype == pl.String and c.name not in (*own.columns, "key")
            ]
            own = own.join(cases["case_id", *texts], "case_id", how="left")
        parts.append(own.with_columns(run=pl.lit(record.name)))
    table = pl.concat(parts, how="diagonal")
    return table.drop(column.name for column in table if not column.count())


def _with_labels(store: Store, posts: pl.DataFrame) -> pl.DataFrame:
    """A person's bucket: for that very text, or for that id if the labels came with no text."""
    sets = [own for own in store.labels.sets().values() if own.kind == "bucket"]
    outputs = posts["output"] if "output" in posts.columns else [None] * len(posts)
    best, order = [None] * len(posts), tuple[str, ...]()
    # Sets with other buckets cannot share a column, so the one that covers the most posts wins.
    for choices in dict.fromkeys(own.choices for own in reversed(sets)):
        labels = [
            label
            for own in sets
            if own.choices == choices
            for label in store.labels.current(own.name)
        ]
        by_text = {(own.item.output or "").strip(): own for own in labels if own.item.output}
        by_id = {own.item.id: own for own in labels if own.item.is_empty}
        found = [
            by_text.get((text or "").strip(), by_id.get(name))
            for name, text in zip(posts["case_id"], outputs, strict=True)
        ]
        if found.count(None) < best.count(None):
            best, order = found, choices  # type: ignore[assignment]
    if not order:
        return posts
    return posts.with_columns(
        bucket=pl.Series([own and own.value for own in best], dtype=pl.Enum(order)),
        bucket_reason=pl.Series([own and own.reason for own in best], dtype=pl.String),
    )


def _by_post(snapshots: pl.DataFrame, taken: set[str]) -> tuple[pl.DataFrame, list[str]]:
    """A row for each post's snapshot, and the names of its metrics."""
    table, metrics = snapshots["post", "observed_at", "age_days"].unique(), []
    for (name,), own in snapshots.group_by("metric", maintain_order=True):
        field = "value" if own["value"].count() else "text"
        column = f"{name}_exported" if name in taken else name
        metrics += [column] * (field == "value")
        table = table.join(own.select("post", pl.col(field).alias(column)), "post", how="left")
    return table, metrics


def _unscored(table: pl.DataFrame, scores: Sequence[str]) -> list[str]:
    lacking = table.filter(pl.all_horizontal(pl.lit(True), *(table[s].is_null() for s in scores)))
    note = f"{count(len(lacking), 'post')} never got a score: ws.regrade(run, checks=[judge])."
    return [note] * bool(len(lacking))
