"""The tables of a workspace, as the steps that build them."""

from typing import Any

# Step n takes a file from format version n to n + 1, and a new file takes them all. Once a
# release has shipped a step it is never edited: a change is a further step.
MIGRATIONS = [
    """
    CREATE TABLE nbeval_format (version INTEGER NOT NULL);
    INSERT INTO nbeval_format VALUES (0);
    CREATE TABLE golden_sets (
        set_id INTEGER NOT NULL,
        name TEXT NOT NULL,
        version TEXT NOT NULL,
        listing TEXT NOT NULL,  -- A hash that, unlike the version, also covers the cases' order.
        created_at TIMESTAMP NOT NULL
    );
    CREATE TABLE cases (
        set_id INTEGER NOT NULL,
        position INTEGER NOT NULL,
        case_id TEXT NOT NULL,
        input TEXT NOT NULL,
        input_json TEXT,
        key TEXT NOT NULL,
        tags TEXT NOT NULL
    );
    CREATE TABLE runs (
        run_id INTEGER NOT NULL,
        name TEXT NOT NULL,
        kind TEXT NOT NULL,
        token TEXT NOT NULL,
        created_at TIMESTAMP NOT NULL,
        parent INTEGER,
        golden TEXT,
        golden_file TEXT,
        golden_version TEXT,
        graded_version TEXT,
        set_id INTEGER,
        trials_per_case INTEGER,
        seed BIGINT NOT NULL,
        commit TEXT,
        dirty BOOLEAN,
        params TEXT NOT NULL,
        task TEXT NOT NULL,
        checks TEXT NOT NULL,
        apart TEXT NOT NULL,
        components TEXT NOT NULL,
        tags_read TEXT NOT NULL,
        judges TEXT NOT NULL,
        race TEXT NOT NULL,
        extras TEXT NOT NULL
    );
    CREATE TABLE trials (
        run_id INTEGER NOT NULL,
        case_id TEXT NOT NULL,
        trial BIGINT NOT NULL,
        output TEXT,
        score DOUBLE,
        error TEXT,
        seconds DOUBLE,
        input_tokens BIGINT,
        output_tokens BIGINT,
        cost DOUBLE,
        truncated BOOLEAN,
        details TEXT,
        judged TEXT,
        pending TEXT,
        extras TEXT,
        case_position INTEGER,  -- In the run's golden set, or else among its loaded cases.
        outcome UBIGINT DEFAULT 0  -- The same for a run's trials that came out alike.
    );
    CREATE TABLE grades (
        run_id INTEGER NOT NULL,
        case_id TEXT NOT NULL,
        trial BIGINT NOT NULL,
        "check" TEXT NOT NULL,
        status TEXT,
        score DOUBLE,
        reason TEXT,
        case_position INTEGER
    );
    CREATE TABLE loaded_cases (
        run_id INTEGER NOT NULL,
        position INTEGER NOT NULL,
        case_id TEXT NOT NULL
    );
    CREATE TABLE items (item TEXT NOT NULL, content TEXT NOT NULL);
    CREATE TABLE labels (
        name TEXT NOT NULL,
        kind TEXT NOT NULL,
        choices TEXT NOT NULL,
        item_id TEXT NOT NULL,
        other_id TEXT,
        dimension TEXT NOT NULL,
        label TEXT,  -- NULL takes an earlier label back.
        reason TEXT,
        origin TEXT NOT NULL,
        created_at TIMESTAMP NOT NULL,
        is_current BOOLEAN NOT NULL,
        run_id INTEGER,
        case_id TEXT,
        trial BIGINT,
        item TEXT NOT NULL,
        other TEXT NOT NULL,
        label_id BIGINT NOT NULL
    );
    CREATE TABLE judges (
        judge TEXT NOT NULL,
        version TEXT NOT NULL,
        kind TEXT NOT NULL,
        model TEXT NOT NULL,
        definition TEXT NOT NULL,
        fingerprint TEXT NOT NULL,
        created_at TIMESTAMP NOT NULL
    );
    CREATE TABLE calibrations (
        judge TEXT NOT NULL,
        version TEXT NOT NULL,
        labels TEXT NOT NULL,
        outcome TEXT NOT NULL,
        finding TEXT,
        agreement DOUBLE,
        low DOUBLE,
        high DOUBLE,
        kappa DOUBLE,
        thresholds TEXT NOT NULL,  -- Those that were adjusted.
        run_id INTEGER NOT NULL,  -- The first of the runs that hold the judge's answers.
        created_at TIMESTAMP NOT NULL,
        frozen_at TIMESTAMP,
        calibration_id BIGINT NOT NULL
    );
    CREATE TABLE posts (
        run_id INTEGER NOT NULL,
        case_id TEXT NOT NULL,
        trial BIGINT NOT NULL,
        post TEXT,  -- Its id or URL.
        published_at TIMESTAMP NOT NULL
    );
    CREATE TABLE engagement (
        run_id INTEGER NOT NULL,
        case_id TEXT NOT NULL,
        trial BIGINT NOT NULL,
        published_at TIMESTAMP NOT NULL,
        observed_at TIMESTAMP NOT NULL,
        metric TEXT NOT NULL,
        value DOUBLE,
        text TEXT  -- In place of a value, for a column such as the kind of post.
    );
    CREATE TABLE settlements (
        judge TEXT NOT NULL,
        version TEXT NOT NULL,
        labels TEXT NOT NULL,
        id TEXT NOT NULL,
        ruling TEXT NOT NULL,
        reason TEXT,
        created_at TIMESTAMP NOT NULL
    );
    """,
]


def format_version(connection: Any) -> int | None:
    """The file's format version, or None if nbeval did not make it."""
    if "nbeval_format" not in table_names(connection):
        return None
    query = "SELECT max(version) FROM nbeval_format"
    version: int | None = connection.execute(query).fetchall()[0][0]
    return version


def table_names(connection: Any) -> list[str]:
    query = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'"
    return [name for (name,) in connection.execute(f"{query} AND schema_name = 'main'").fetchall()]


def migrate(connection: Any, version: int) -> None:
    """Bring a file from `version` to the newest format, within the caller's transaction."""
    for step in MIGRATIONS[version:]:
        connection.execute(step)
    connection.execute("UPDATE nbeval_format SET version = ?", [len(MIGRATIONS)])
