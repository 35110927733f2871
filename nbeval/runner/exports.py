"""Whole runs as single Parquet files, on any file system that fsspec knows."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from nbeval.calls.secrets import Secrets, secrets_in
from nbeval.formats.writing import write_whole
from nbeval.golden.reading import golden_set
from nbeval.records.case import cases_table
from nbeval.records.errors import InputError, clip, listed
from nbeval.records.frames import FrameKind
from nbeval.records.grade import GRADE_SCHEMA, TRIAL_KEYS
from nbeval.records.run import TRIAL_SCHEMA, Run, RunRecord, record_from
from nbeval.records.values import digest, to_json
from nbeval.store.cases import to_cases
from nbeval.store.store import Store

FORMAT = 1
_FOOTER = "nbeval"
_CASE, _GRADES = "(case)", "(grades)"


def export(run: Run, url: str | os.PathLike[str], options: Mapping[str, Any] | None) -> None:
    """A row for each trial, holding its case and its grades. The run's record is in the footer."""
    tables = run._source.whole()
    grades = tables.grades.group_by(TRIAL_KEYS).agg(
        pl.struct(pl.exclude(TRIAL_KEYS)).alias(_GRADES)
    )
    cases = cases_table(run._source.cases()).with_row_index("position")
    cases = cases.select("case_id", pl.struct(pl.exclude("case_id")).alias(_CASE))
    table = tables.trials.join(grades, TRIAL_KEYS, how="left", maintain_order="left")
    table = table.join(cases, "case_id", how="full", coalesce=True, maintain_order="left")
    record = asdict(replace(run._record, golden_file=None, parent=None, set_id=None))
    table.write_parquet(
        data := io.BytesIO(), metadata={_FOOTER: to_json({"format": FORMAT, "run": record})}
    )
    with _reaching(url, options) as (system, path):
        if system.exists(path):
            raise FileExistsError
        if getattr(system, "local_file", False):
            write_whole(Path(path), data.getvalue(), replace=False)
        elif system.async_impl:  # An object store, where one conditional upload is all or nothing.
            system.pipe_file(path, data.getvalue(), mode="create")
        else:
            system.pipe_file(draft := f"{path}.{run._record.token}", data.getvalue())
            system.mv(draft, path)


def require_free(url: str | None) -> None:
    """Refuse a place that is taken or out of reach, before a run is paid for."""
    if url is not None:
        with _reaching(url, None) as (system, path):
            if system.exists(path):
                raise FileExistsError


def is_export(source: object) -> bool:
    """Whether a source names exported runs: by URL, by a pattern, or as a file that is one."""
    if isinstance(source, list | tuple):
        return bool(source) and all(map(is_export, source))
    if not isinstance(source, str | os.PathLike):
        return False
    name = os.fspath(source)
    if "://" in name or not name.lower().endswith(".parquet"):
        return "://" in name
    if not (path := Path(name).expanduser()).is_file():
        return is_pattern(name)
    try:
        with path.open("rb") as file:  # Polars would take a name with brackets for a pattern.
            return _FOOTER in pl.read_parquet_metadata(file)
    except (OSError, pl.exceptions.PolarsError):
        return False


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*[")


def load(
    store: Store,
    source: Any,
    name: str | None,
    options: Mapping[str, Any] | None,
    frames: FrameKind,
) -> RunRecord:
    """Store an exported run, or several shards of one as a single run. Doing it twice is once."""
    urls = source if isinstance(source, list | tuple) else [source]
    found = {record.token: (record, table) for url in urls for record, table in _read(url, options)}
    shards = sorted(found.values(), key=lambda shard: (shard[0].created_at, shard[0].token))
    first = shards[0][0]
    for record, _ in shards[1:]:
        _require_alike(first, record)
    name = name or first.name
    token = digest(f"{name} {sorted(found)}")
    if known := [own for own in store.runs_named(name) if own.token == token]:
        return known[0]
    table, planned = _merged(shards)
    cases = (
        table.select("case_id", _CASE)
        .drop_nulls()
        .unique("case_id", keep="first", maintain_order=True)
    )
    cases = cases.unnest(_CASE).sort("position", maintain_order=True).drop("position")
    golden = golden_set(first.golden, to_cases(cases), frames) if first.golden else None
    trials = table.drop_nulls("trial")
    grades = trials.select(*TRIAL_KEYS, _GRADES).explode(_GRADES).drop_nulls().unnest(_GRADES)
    record = replace(
        first, name=name, token=token, trials_per_case=first.trials_per_case and planned
    )
    tables = (
        trials.select(*TRIAL_SCHEMA, *(trials[own] for own in first.extras)),
        grades.cast(GRADE_SCHEMA),
    )
    return store.add_run(record, golden, tables)


def _read(url: Any, options: Mapping[str, Any] | None) -> Iterator[tuple[RunRecord, pl.DataFrame]]:
    with _reaching(url, options) as (system, path):
        paths = (
            sorted(system.glob(path)) if is_pattern(path) and not system.exists(path) else [path]
        )
        files = {own: system.cat_file(own) for own in paths}
        if not files:
            raise FileNotFoundError
    for own, data in files.items():
        try:
            footer = orjson.loads(pl.read_parquet_metadata(data)[_FOOTER])
            table = pl.read_parquet(data)
        except (KeyError, pl.exceptions.PolarsError):
            raise InputError(
                f"{own} is not a run that ws.export wrote. To load another file, download it first."
            ) from None
        if footer["format"] > FORMAT:
            raise InputError(f"{own} was exported by a newer nbeval. Upgrade to load it.")
        run = footer["run"]
        yield record_from(run | {"created_at": datetime.fromisoformat(run["created_at"])}), table


def _require_alike(first: RunRecord, other: RunRecord) -> None:
    changes = [f"the set ({first.golden}, {other.golden})"] * (first.golden != other.golden)
    changes += ["the columns"] * (first.extras != other.extras)
    pairs = {"the task": (first.task, other.task)}
    pairs |= {
        f"check {n}": (first.checks.get(n), other.checks.get(n))
        for n in {**first.checks, **other.checks}
    }
    for what, (a, b) in pairs.items():
        if (a is None) != (b is None) or (a and b and a.portable().changed(b.portable())):
            changes.append(what)
    if changes:
        raise InputError(
            f"These exports are not shards of one run: they differ in {listed(changes)}. "
            "Load each on its own."
        )


def _merged(shards: Sequence[tuple[RunRecord, pl.DataFrame]]) -> tuple[pl.DataFrame, int]:
    """Shards that share a case add trials to it. Also gives the fewest trials planned for any."""
    parts, begun = [], dict[str, int]()
    for record, table in shards:
        offset = pl.col("case_id").replace_strict(begun, default=0, return_dtype=pl.Int64)
        parts.append(table.with_columns(pl.col("trial") + offset))
        for case_id, last in table.group_by("case_id").agg(pl.max("trial")).rows():
            begun[case_id] = begun.get(case_id, 0) + max(
                record.trials_per_case or 0, (last or 0) + 1
            )
    table = pl.concat(parts, how="diagonal_relaxed")
    asked = table.select("case_id", pl.col(_CASE).struct.field("input", "key")).unique()
    if len(clashes := asked.filter(pl.col("case_id").is_duplicated())["case_id"].unique().sort()):
        raise InputError(
            f"These exports have different versions of {listed(clashes)}. Load each on its own."
        )
    is_loaded = shards[0][0].task is None
    return table, 1 if is_loaded else min(begun.values(), default=1)


@contextmanager
def _reaching(url: Any, options: Mapping[str, Any] | None) -> Iterator[tuple[Any, str]]:
    import fsspec

    hide = Secrets(secrets_in(dict(options or {}))).without_any
    shown = hide(os.fspath(url))
    try:
        yield fsspec.url_to_fs(os.fspath(url), **(options or {}))
    except FileExistsError:
        raise InputError(
            f"{shown} exists, and an export is never overwritten. Give another name."
        ) from None
    except FileNotFoundError:
        raise InputError(
            f"{shown} was not found. Check the path, and that its bucket exists."
        ) from None
    except InputError:
        raise
    except Exception as error:  # Each file system has errors of its own.
        raise InputError(f"{shown} cannot be reached: {clip(hide(str(error)), 300)}") from None
