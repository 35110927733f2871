"""Queries across all runs."""

import polars as pl

from nbeval.store.database import Connection
from nbeval.store.rows import fetch

_HISTORY = """
WITH by_case AS (
    SELECT run_id, case_id, avg(score) AS score, count(*) AS trials,
        count(error) FILTER (pending IS NULL) AS errors,
        count(*) - count(pending) AS finished, sum(seconds) AS seconds, sum(cost) AS cost,
        sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        sum((judged->>'cost')::DOUBLE) AS judge_cost
    FROM trials GROUP BY run_id, case_id
), by_run AS (
    SELECT run_id, avg(score) AS score, count(*) AS cases, sum(trials) AS trials,
        sum(errors) AS errors, sum(finished) AS finished, sum(seconds) AS seconds,
        sum(cost) AS cost, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        sum(judge_cost) AS judge_cost
    FROM by_case GROUP BY run_id
), sizes AS (SELECT set_id, count(*) AS size FROM cases GROUP BY set_id)
SELECT run_id, name, kind, created_at, golden, golden_version,
    coalesce(size, cases) AS cases, coalesce(trials, 0)::BIGINT AS trials,
    CASE WHEN race = '{}' THEN score END AS score,  -- A race's plain mean would be biased.
    coalesce(errors, 0)::BIGINT AS errors,
    greatest(coalesce(size * trials_per_case, 0), coalesce(trials, 0))::BIGINT
        - coalesce(finished, 0)::BIGINT AS unfinished,
    seconds, input_tokens::BIGINT AS input_tokens, output_tokens::BIGINT AS output_tokens, cost,
    judge_cost, commit, dirty, params
FROM runs LEFT JOIN by_run USING (run_id) LEFT JOIN sizes USING (set_id)
WHERE kind != 'judging' ORDER BY run_id
"""

# A regrade takes over its parent's calls, and a loaded run's were paid for elsewhere.
_SPEND = """
WITH own AS (
    SELECT run_id, count(output) AS calls, count(cost) AS priced, coalesce(sum(cost), 0) AS cost,
        coalesce(sum((judged->>'calls')::BIGINT), 0) AS judge_calls,
        coalesce(sum((judged->>'calls')::BIGINT) FILTER ((judged->>'cost') IS NULL), 0) AS unpriced,
        coalesce(sum((judged->>'cost')::DOUBLE), 0) AS judge_cost
    FROM trials GROUP BY run_id
), paid AS (
    SELECT runs.run_id, name, kind, created_at, own.judge_calls, own.judge_cost, own.unpriced,
        greatest(own.calls - coalesce(old.calls, 0), 0) * is_paid AS calls,
        greatest(own.priced - coalesce(old.priced, 0), 0) * is_paid AS priced,
        greatest(own.cost - coalesce(old.cost, 0), 0) * is_paid AS cost,
        (kind = 'judging')::INTEGER AS is_judge
    FROM (SELECT *, (kind != 'loaded')::INTEGER AS is_paid FROM runs
        -- An export that is loaded twice, or back into its own workspace, was paid for once.
        QUALIFY run_id = min(run_id) OVER (PARTITION BY created_at, kind, seed)) runs
    JOIN own USING (run_id) LEFT JOIN own old ON kind = 'regrade' AND old.run_id = parent
)
SELECT run_id, name, kind, created_at,
    (calls * (1 - is_judge))::BIGINT AS task_calls, cost * (1 - is_judge) AS task_cost,
    (judge_calls + calls * is_judge)::BIGINT AS judge_calls,
    judge_cost + cost * is_judge AS judge_cost,
    (calls - priced + unpriced)::BIGINT AS unpriced_calls
FROM paid ORDER BY run_id
"""

_CASES = """
WITH own AS (
    FROM runs WHERE kind NOT IN ('retest', 'judging')
        AND CASE WHEN $2 IS NULL THEN golden = $1 AND golden_file IS NULL ELSE golden_file = $2 END
    QUALIFY NOT $3 OR row_number() OVER (PARTITION BY set_id ORDER BY run_id DESC) <= 5
), scores AS (
    SELECT run_id, case_id, count(score) AS trials, avg(score) AS score
    FROM trials WHERE run_id IN (SELECT run_id FROM own) GROUP BY ALL
)
SELECT run_id, kind, created_at, case_id, input, key, tags, trials, score
FROM scores JOIN own USING (run_id) JOIN cases USING (set_id, case_id) ORDER BY run_id, case_id
"""


def history(connection: Connection) -> pl.DataFrame:
    return _in_utc(fetch(connection, _HISTORY))


def spend(connection: Connection) -> pl.DataFrame:
    return _in_utc(fetch(connection, _SPEND))


def case_history(connection: Connection, name: str, file: str | None, recent: bool) -> pl.DataFrame:
    """A row for each case of each run on one golden set, which is known by its file or its name.

    `recent` keeps just the last five runs on each version of it.
    """
    return _in_utc(fetch(connection, _CASES, name, file, recent))


def _in_utc(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col("created_at").dt.replace_time_zone("UTC"))
