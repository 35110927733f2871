"""Every score that a published output was given, in any run, one version to a column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from nbeval.analysis.health import trust_note
from nbeval.formats.columns import plain_name
from nbeval.records.errors import count
from nbeval.records.grade import TRIAL_KEYS, grade_value
from nbeval.records.run import RunRecord, RunTables
from nbeval.records.values import digest, to_json, to_text
from nbeval.stats.scores import Floats

_VERSION_NAMES = ("judge", "judgeversion", "judgemodel", "rubricversion")


@dataclass(frozen=True)
class Scored:
    table: pl.DataFrame  # `post`, and a column for each score.
    drafts: Mapping[str, Floats]  # By column, the scores of the outputs that were not published.
    notes: Sequence[str]


def scores_of(runs: Sequence[tuple[RunRecord, RunTables]], posts: pl.DataFrame) -> Scored:
    """`posts` gives the `post` number of each trial (`run_id`, `case_id`, `trial`) that has one."""
    every = pl.concat(
        pl.concat(_values(record, tables)).with_columns(run_id=pl.lit(record.run_id, pl.Int32))
        for record, tables in runs
    ).join(posts, ["run_id", "case_id", "trial"], how="left")
    own = every.drop_nulls("post")
    # A later run that graded a post the same way stands in for an earlier one.
    own = own.filter(pl.col("run_id") == pl.col("run_id").max().over("post", "name", "version"))
    versions = (
        own.group_by("name", "version")
        .agg(posts=pl.n_unique("post"), newest=pl.max("run_id"))
        .sort("name", "posts", "newest", "version", descending=[False, True, True, False])
        .with_columns(
            column=pl.when(pl.col("name").is_first_distinct())
            .then("name")
            .otherwise(pl.format("{}@{}", "name", "version"))
        )
    )
    named = versions.select("name", "version", "column")
    means = own.join(named, ["name", "version"]).group_by("post", "column").agg(pl.mean("value"))
    table = means.select("post").unique().sort("post")
    others, drafts = every.filter(pl.col("post").is_null()), {}
    for name, version, column in named.rows():
        scores = means.filter(column=column).select("post", pl.col("value").alias(column))
        table = table.join(scores, "post", how="left", maintain_order="left")
        drafts[column] = others.filter(name=name, version=version)["value"].to_numpy()
    return Scored(table, drafts, list(_notes(runs, versions)))


def _values(record: RunRecord, tables: RunTables) -> Iterator[pl.DataFrame]:
    """A run's scores, each with the version of whatever gave it."""
    trials = tables.trials
    stated = [pl.col(n).cast(pl.String) for n in record.extras if plain_name(n) in _VERSION_NAMES]
    stated += [
        pl.lit(to_text(v)) for n, v in record.params.items() if plain_name(n) in _VERSION_NAMES
    ]
    loaded = pl.concat_str([*stated, pl.lit(None, pl.String)], separator=" ", ignore_nulls=True)
    loaded = loaded.replace("", "unversioned")
    versions = {name: _version(record, name) for name in record.checks}
    grades = tables.grades.filter(pl.col("status").ne_missing("skipped"))
    version = pl.col("check").replace_strict(versions, default="own", return_dtype=pl.String)
    yield grades.select(
        *TRIAL_KEYS, name="check", version=version, value=grade_value()
    ).drop_nulls()
    numbers = [n for n, kind in record.extras.items() if kind in ("int", "float")]
    for name in ("score", *(n for n in numbers if plain_name(n) not in _VERSION_NAMES)):
        is_graded = name == "score" and versions
        own = pl.lit(digest(to_json(versions, sort=True))[:6]) if is_graded else loaded
        yield trials.select(
            *TRIAL_KEYS, name=pl.lit(name), version=own, value=trials[name].cast(float)
        ).drop_nulls()


def _version(record: RunRecord, check: str) -> str:
    if judge := record.judge_of(check):
        return str(judge["version"])[:6]
    return found.digest[:6] if (found := record.checks[check]) else "own"


def _notes(runs: Sequence[tuple[RunRecord, RunTables]], versions: pl.DataFrame) -> Iterator[str]:
    apart = versions.filter(pl.col("column") != pl.col("name"), ~pl.col("name").str.contains(r"\."))
    for name, posts, column in apart["name", "posts", "column"].rows():
        yield (
            f"Another version of {name} scored {count(posts, 'post')}. Versions are never pooled, "
            f"so that is the column {column}; ws.regrade puts all posts under one."
        )
    used = set(versions.filter(pl.col("column") == pl.col("name"))["version"])
    yield from dict.fromkeys(
        trust_note(judge, tables.standings[check])
        for record, tables in runs
        for check, judge in record.judges.items()
        if judge["version"][:6] in used
    )
