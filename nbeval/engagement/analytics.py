"""An analytics export, as platforms write it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product

import polars as pl

from nbeval.formats import columns as names
from nbeval.formats.dates import TIME, to_time, to_times
from nbeval.formats.ids import id_column
from nbeval.formats.metrics import is_average, is_count
from nbeval.formats.numbers import MISSING, refuse_first, to_numbers
from nbeval.formats.sheet import Origin
from nbeval.formats.sources import Source, read_table
from nbeval.records.errors import InputError, listed
from nbeval.store.rows import now

ANALYTICS_COLUMNS: names.Aliases = {
    "case_id": ("case", "draft", "draft_id", "slug"),
    "post_id": ("id", "tweet_id", "media_id", "content_id", "video_id", "urn"),
    "url": (
        "post_url",
        "link",
        "post_link",
        "permalink",
        "tweet_permalink",
        "page",
        "page_path",
        "page_path_and_screen_class",
    ),
    "trial": (),
    "run": ("run_name",),
    "published_at": (
        *("published", "publish_date", "publish_time", "post_publish_date", "date_published"),
        *("published_on", "published_date", "post_date", "posted", "posted_at", "posted_on"),
        *("created", "created_at", "created_date", "video_publish_time", "sent_at", "send_date"),
    ),
    "observed_at": (
        *("observed", "exported", "exported_at", "exported_on", "export_date", "as_of"),
        *("snapshot", "snapshot_date", "measured_at", "report_date"),
    ),
}
KEYS = ("case_id", "post_id", "url")
_TITLES = (
    "post",
    "name",
    "title",
    "post_title",
    "content",
)  # Any of these names the case if nothing does.
_GROUPED = r"^[1-9]\d{0,2}[.,]\d{3}$"
_NUMBER_LIKE = r"(?i)^[-+−<>~$€£ ]*\d[\d.,'’\s]*(e[-+]?\d+)?\s*[kmb%€]?\+?$"


@dataclass(frozen=True)
class Analytics:
    keys: pl.DataFrame  # Every column of `ANALYTICS_COLUMNS`; null where the export has none.
    metrics: pl.DataFrame
    tags: pl.DataFrame  # Its columns of text, such as the kind of post.
    origin: Origin
    is_undated: bool  # It is taken for today's, which a stale file is not.


def read_analytics(
    source: Source,
    columns: names.Columns | None,
    observed_at: str | date | None,
    dayfirst: bool | None,
) -> Analytics:
    if not isinstance(columns, Mapping | None) or not all(
        isinstance(own, str | None) for own in (columns or {}).values()
    ):
        raise InputError("columns= maps our names to yours, as in {'case_id': 'Post'}.")
    ours = {name: to for name, to in (columns or {}).items() if name in ANALYTICS_COLUMNS}
    renamed = {to: name for name, to in (columns or {}).items() if name not in ours and to}
    known = names.known_names(ANALYTICS_COLUMNS, columns) | {
        "post",
        "impressions",
        "views",
        "clicks",
    }
    table, origin = read_table(source, known)
    if table.is_empty():
        raise InputError(f"{origin.label} has no rows. Export it again.")
    names.check_columns(columns, dict.fromkeys(columns or (), ()), table.columns, origin.label)
    used = ~table.select(pl.all_horizontal(pl.all().is_null())).to_series()
    table, origin = table.filter(used), origin.only(used.arg_true().to_list())
    taken = {names.plain_name(name) for name in renamed}
    free = [name for name in table.columns if names.plain_name(name) not in taken]
    found = names.match_columns(free, ANALYTICS_COLUMNS, ours, origin.label)
    _find_the_rest(found, free, ours, origin)
    keys = pl.DataFrame(
        id_column(table[found[name]]).alias(name)
        if name in found
        else pl.repeat(None, table.height, dtype=pl.String, eager=True).alias(name)
        for name in (*KEYS, "run", "trial")
    )
    if "trial" in found:
        keys = keys.with_columns(trial=to_numbers(table[found["trial"]], origin))
    keys = keys.cast({"trial": pl.Int64}).hstack(
        _times(table, found, origin, observed_at, dayfirst)
    )
    spelled = {names.plain_name(theirs): name for theirs, name in renamed.items()}
    rest = [column for column in table if column.name not in found.values() and column.count()]
    _refuse_second_table(keys, rest, origin)
    is_undated = observed_at in ("today", "now")
    return Analytics(keys, *_metrics_and_tags(rest, spelled, origin), origin, is_undated)


def _refuse_second_table(keys: pl.DataFrame, rest: Sequence[pl.Series], origin: Origin) -> None:
    """Some platforms set two rankings of the same posts side by side."""
    for key, column in product(keys[list(KEYS)], rest):
        if column.dtype == pl.String and key.count() > 1:
            own = id_column(column)
            if own.is_in(key.implode()).sum() > own.count() / 2 and (own != key).any():
                raise InputError(
                    f"{origin.label}: {column.name!r} names the posts again, in another order, so "
                    "these are two tables side by side. Load each one's columns on their own."
                )


def _find_the_rest(
    found: dict[str, str], free: Sequence[str], ours: names.Columns, origin: Origin
) -> None:
    """Columns whose names count only where no surer one is there."""
    spare = {names.plain_name(name): name for name in free if name not in found.values()}
    titles = [spare[own] for own in map(names.plain_name, _TITLES) if own in spare]
    if titles and "case_id" not in (*found, *ours):
        found["case_id"] = titles[0]
    if not any(key in found for key in KEYS):
        raise InputError(
            f"{origin.label} has no column that says which post a row is for, among "
            f"{listed(free, 8)}. Name one as case_id, post_id or url: columns={{'url': 'Link'}}."
        )
    # A lone "Date" is when the post went out only if another column says when it was counted.
    if "date" in spare and len(missing := {"published_at", "observed_at"} - {*found, *ours}) == 1:
        found[missing.pop()] = spare["date"]


def _times(
    table: pl.DataFrame,
    found: Mapping[str, str],
    origin: Origin,
    observed_at: str | date | None,
    dayfirst: bool | None,
) -> list[pl.Series]:
    present = [name for name in ("published_at", "observed_at") if name in found]
    parsed = dict(
        zip(present, to_times([table[found[n]] for n in present], origin, dayfirst), strict=True)
    )
    given = None if observed_at is None else to_time(observed_at, "observed_at", dayfirst)
    if given is None and "observed_at" not in found:
        raise InputError(
            f"{origin.label} does not say when its numbers were read, so the posts' ages are "
            "unknown. Give the day of the export: observed_at='2026-09-20', or 'today'."
        )
    nothing = pl.repeat(None, table.height, dtype=TIME, eager=True)
    published, observed = (parsed.get(n, nothing) for n in ("published_at", "observed_at"))
    if given is not None and observed.count() == table.height:
        raise InputError(
            f"{origin.label} says in {found['observed_at']!r} when it was read. Leave out "
            "observed_at=, or set that column aside with columns={'observed_at': None}."
        )
    observed = observed if given is None else observed.fill_null(given)
    refuse_first(observed, observed.is_null(), origin, "is empty. Fill it in, or give observed_at=")
    advice = "is in the future. Correct it, or the order of day and month"
    refuse_first(observed.dt.date(), observed > now() + timedelta(2), origin, advice)
    # A day's grace, since a date with no time or zone may be hours behind.
    advice = "is after its numbers were read. Correct the dates, or the order of day and month"
    is_early = (published - observed).dt.total_hours() >= 36
    refuse_first(table[found.get("published_at", table.columns[0])], is_early, origin, advice)
    return [published.alias("published_at"), observed.alias("observed_at")]


def _metrics_and_tags(
    columns: Sequence[pl.Series], spelled: Mapping[str, str], origin: Origin
) -> tuple[pl.DataFrame, pl.DataFrame]:
    metrics, tags, seen = [], [], dict[str, str]()
    for column in columns:
        own = re.sub(r"[\W_]+", "_", column.name.casefold().replace("%", " percent")).strip("_")
        name = spelled.get(names.plain_name(column.name), own or column.name)
        if seen.setdefault(name, column.name) != column.name:
            raise InputError(
                f"{origin.label}: {seen[name]!r} and {column.name!r} would both be {name!r}. "
                "Rename one, as in columns={'likes_total': ...}."
            )
        if not name.endswith("_id") and _holds_numbers(column):
            numbers = to_numbers(column, origin, whole=_is_whole(column, name, origin))
            # As in "Click rate (%)", over cells such as 4.5.
            is_bare = (
                "percent" in name.split("_") and not column.cast(pl.String).str.contains("%").any()
            )
            metrics.append(
                (numbers / 100 if is_bare and "%" in column.name else numbers).alias(name)
            )
        elif not column.dtype.is_nested():
            tags.append(id_column(column).alias(name))
    if not metrics:
        raise InputError(f"{origin.label} has no column of numbers. Export it with its metrics.")
    return pl.DataFrame(metrics), pl.DataFrame(tags)


def _is_whole(column: pl.Series, name: str, origin: Origin) -> bool:
    if is_count(name) or is_average(name) or column.dtype != pl.String:
        return is_count(name)
    text = column.str.strip_chars()
    grouped, plain = text.str.contains(_GROUPED), text.str.contains(r"^\d{1,3}$")
    if (grouped | plain).all():
        advice = (
            "could be a thousand times more or less. If these are counts, name them so: "
            f"columns={{'{name}_count': {column.name!r}}}; if not, as '{name}_avg'"
        )
        refuse_first(column, grouped, origin, advice)
    return False


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    text = column.str.normalize("NFKC").str.strip_chars().drop_nulls()
    text = text.filter(~text.str.to_lowercase().is_in(MISSING))
    is_date = text.str.contains(r"^\d{1,2}\.\d{1,2}\.\d{2,4}$")
    return 2 * (text.str.contains(_NUMBER_LIKE) & ~is_date).sum() >= max(len(text), 1)
