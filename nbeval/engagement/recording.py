"""Attaching each row of an export to the very output that was published."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, urlencode

import polars as pl

from nbeval.engagement.analytics import KEYS, Analytics
from nbeval.formats.dates import TIME, to_time
from nbeval.formats.ids import id_text
from nbeval.formats.metrics import is_count
from nbeval.formats.sheet import Origin
from nbeval.records.errors import InputError, clip, count, listed, require_whole, suggest
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.run import Run
from nbeval.records.shown import Shown
from nbeval.store.engagement import POST, EngagementStore, Published
from nbeval.views.card import Card, Row, first_rows

Post: TypeAlias = tuple[int, str, int]

_POST_SCHEMA = {"run_id": pl.Int32, "case_id": pl.String, "trial": pl.Int64}
_SNAPSHOT = [*POST, "observed_at"]
_TRACKING = re.compile(r"utm_\w*|fbclid|gclid|igsh\w*|rcm|trk|ref|si|s|t")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Recorded(Shown):
    """What became of each row of an export."""

    added: int  # Snapshots.
    unchanged: int
    _left_out: pl.DataFrame
    _label: str
    _columns: str
    _frames: FrameKind

    @property
    def left_out(self) -> Frame:
        """Each row that was not stored: its `place`, its `post`, the `problem` and the `detail`."""
        return to_frame(self._left_out, self._frames)

    def _card(self) -> Card:
        sections = [
            first_rows(
                problem.capitalize(),
                [
                    Row((place, clip(post, 60), detail), "warn")
                    for place, post, _, detail in own.rows()
                ],
                10,
            )
            for (problem,), own in self._left_out.group_by("problem", maintain_order=True)
        ]
        counts = [f"{self.unchanged:,} already stored"] * bool(self.unchanged)
        counts += [f"{count(len(self._left_out), 'row')} left out"] * bool(len(self._left_out))
        mark = "Note which output each post was, with ws.mark_published(run, case_id, post=url)."
        is_unplaced = self._left_out["problem"].is_in(["unmatched", "ambiguous"]).any()
        return Card(
            title=f"Engagement from {self._label}",
            figure=f"{count(self.added, 'snapshot')} added",
            tone="warn" if len(self._left_out) else "plain",
            summary=", ".join(counts),
            sections=sections,
            notes=[self._columns],
            next_steps=[*[mark] * is_unplaced, "Set it beside the scores: ws.engagement()."],
        )


def plain_reference(text: str) -> str:
    """A post's id, or its URL without what differs from one share of it to the next.

    >>> plain_reference("https://www.Example.org/p/7/?utm_source=feed&v=2#top")
    'example.org/p/7?v=2'
    """
    url = re.fullmatch(
        r"(?i)(?:https?://)?(?:www\.)?([\w.-]+\.\w+)(/[^?#]*)(?:\?([^#]*))?(#.*)?", text
    )
    if url is None:
        return text
    kept = [
        (name, value) for name, value in parse_qsl(url[3] or "") if not _TRACKING.fullmatch(name)
    ]
    return url[1].lower() + url[2].rstrip("/") + (f"?{urlencode(sorted(kept))}" if kept else "")


def mark_published(
    store: EngagementStore,
    run: Run,
    case_id: str | None,
    trial: int | None,
    post: str | int | Sequence[str] | None,
    at: str | date,
) -> None:
    if trial is not None:
        require_whole("trial", trial, 0)
    ids = run._source.lean().trials["case_id"].unique().sort()
    if case_id is None and len(ids) > 1:
        raise InputError(
            f"Run {run.name!r} has several cases. Say which was published: {listed(ids)}."
        )
    name = ids[0] if case_id is None else id_text(case_id)
    outputs = store.outputs(pl.Series([name])).filter(run_id=run.id)
    outputs = outputs if trial is None else outputs.filter(trial=trial)
    found = outputs.select("first_run", "case_id", "first_trial").unique().rows()
    if len(found) != 1:
        cause = f"has no output for {name!r}" + (f" in trial {trial}." if trial else ".")
        cause = f"has {len(found)} outputs for {name!r}. Say which with trial=." if found else cause
        raise InputError(
            f"Run {run.name!r} {cause} {suggest(name, ids) * (name not in ids)}".strip()
        )
    given = post if isinstance(post, list | tuple) else [post]
    references = [own if own is None else plain_reference(id_text(own)) for own in given]
    rows = [(*found[0], reference, to_time(at, "at")) for reference in references]

    def choose(stored: Published) -> Published:
        fresh = pl.DataFrame(rows, stored.posts.schema, orient="row")
        holders = (
            stored.posts.unique("post", keep="last")
            .join(fresh, "post")
            .join(fresh, POST, how="anti")
        )
        for taken in holders.to_dicts():
            was = (
                f"{taken['post']} was noted as the post of {taken['case_id']!r} in run "
                f"{taken['run_id']}"
            )
            if len(stored.snapshots.join(holders, POST, how="semi")):
                raise InputError(f"{was}, which has numbers stored. Check the id or URL.")
            print(f"{was}; it is now that of {name!r}.")
        known = dates_of(stored).join(fresh, POST, how="semi")["published_at"]
        if at == "now" and len(known):  # A cell that is run again must not move the date to today.
            fresh = fresh.with_columns(published_at=pl.lit(known[0], TIME))
        is_dated = known.to_list() == [fresh["published_at"][0]]
        is_noted = set(references) - {None} <= set(
            stored.posts.join(fresh, POST, how="semi")["post"]
        )
        is_known = is_dated and is_noted and holders.is_empty()
        return Published(fresh.clear() if is_known else fresh, stored.snapshots.clear())

    store.add(choose)


def dates_of(stored: Published) -> pl.DataFrame:
    """When each post went out. A later note, or a later export, corrects an earlier one."""
    return stored.posts.unique(POST, keep="last").select(*POST, "published_at")


def record(
    store: EngagementStore, export: Analytics, run: Run | None, frames: FrameKind
) -> Recorded:
    before, origin = store.read(), export.origin
    matcher = _Matcher(store, export, before, run)
    matches = [matcher.post_of(row) for row in export.keys.iter_rows(named=True)]
    titles = export.keys.select(pl.coalesce(*KEYS, pl.lit("(empty)"))).to_series()
    left_out = [
        (origin.position(row), titles[row], *match)
        for row, match in enumerate(matches)
        if len(match) == 2
    ]
    rows = [(row, *match) for row, match in enumerate(matches) if len(match) == 3]
    if not rows:
        place, title, problem, detail = left_out[0]
        raise InputError(
            f"No row of {origin.label} could be placed. On {place}, {title!r} is {problem}: "
            f"{detail}. Name the column of case ids with columns=, or note each post's id or URL "
            "with ws.mark_published."
        )
    placed = pl.DataFrame(rows, {"row": pl.Int64, **_POST_SCHEMA}, orient="row")
    placed = _dated(
        placed.hstack(export.keys[placed["row"], ["published_at", "observed_at"]]), before, origin
    )
    values = _values(export).join(placed, "row")
    _refuse_rivals(values, origin)
    _refuse_daily_figures(values, origin)
    values, clashes = values.unique([*_SNAPSHOT, "metric"], keep="first", maintain_order=True), []

    def choose(stored: Published) -> Published:
        both = values.join(stored.snapshots, [*_SNAPSHOT, "metric"], suffix="_old")
        differing = both.filter(pl.col("value") != pl.col("value_old")).unique("row", keep="first")
        clashes.extend(differing.sort("row")["row", "metric", "value_old"].rows())
        fresh = values.join(differing, "row", how="anti")
        fresh = fresh.join(stored.snapshots, [*_SNAPSHOT, "metric"], how="anti")
        latest = stored.snapshots.sort("observed_at").unique([*POST, "metric"], keep="last")
        moved = fresh.drop_nulls("value").join(latest, [*POST, "metric", "value"], how="anti")
        if export.is_undated and moved.is_empty():  # Yesterday's file, loaded again.
            fresh = fresh.clear()
        dates = placed.unique(POST, keep="last").select(*POST, "published_at")
        return Published(dates.join(dates_of(stored), dates.columns, how="anti"), fresh.drop("row"))

    added = store.add(choose).snapshots.n_unique(_SNAPSHOT)
    left_out += [
        (
            origin.position(row),
            titles[row],
            "conflicting",
            f"{metric} at that time is stored as {old:,g}",
        )
        for row, metric, old in clashes
    ]
    schema = dict.fromkeys(("place", "post", "problem", "detail"), pl.String)
    return Recorded(
        added=added,
        unchanged=values.n_unique(_SNAPSHOT) - added - len(clashes),
        _left_out=pl.DataFrame(left_out, schema, orient="row"),
        _label=origin.label.replace("The ", "the "),
        _columns=f"Metrics: {listed(export.metrics.columns, 12)}."
        + f" Kept as text: {listed(export.tags.columns, 8)}." * bool(export.tags.columns),
        _frames=frames,
    )


class _Matcher:
    def __init__(
        self, store: EngagementStore, export: Analytics, known: Published, run: Run | None
    ) -> None:
        notes = known.posts.drop_nulls("post").unique("post", keep="last").rows()
        self._with_url = {row[:3] for row in notes if "/" in row[3]}
        # An export may give just a URL's path, another host for it, or the id at its end.
        parts: dict[str, set[Post]] = defaultdict(set)
        for row in notes:
            for part in _parts_of(row[3]):
                parts[part].add(row[:3])
        self._noted = {part: own.pop() for part, own in parts.items() if len(own) == 1}
        self._noted |= {row[3]: row[:3] for row in notes}
        self._dates = {row[:3]: row[3] for row in dates_of(known).rows()}
        outputs = store.outputs(pl.concat([export.keys[name] for name in KEYS]))
        self._trials: dict[str, list[Any]] = defaultdict(list)
        for own in (outputs.filter(run_id=run.id) if run else outputs).sort("run_id").rows():
            self._trials[own[1]].append(own)
        self._where = f" in run {run.name!r}" if run else ""

    def post_of(self, row: dict[str, Any]) -> Post | tuple[str, str]:
        """The output, or else the problem and its detail."""
        keys = [row[name] for name in KEYS if row[name] is not None]
        spellings = [
            own for key in map(plain_reference, keys) for own in (key, *_parts_of(key)[:1])
        ]
        noted = {self._noted[own] for own in spellings if own in self._noted}
        if len(noted) > 1:
            return "ambiguous", "its id and its URL were noted for different outputs"
        trials = next((self._trials[key] for key in keys if key in self._trials), [])
        trials = [t for t in trials if row["run"] in (None, t[3]) and row["trial"] in (None, t[2])]
        found = {(first, case_id, trial): name for _, case_id, _, name, first, trial in trials}
        # An earlier week's post may have the same case id, but not the same date or URL.
        fitting = {post for post in found if not self._contradiction(post, row)}
        chosen = noted or fitting.intersection(self._dates) or fitting
        if found and not chosen:
            return "conflicting", self._contradiction(min(found), row)
        if len(chosen) == 1:
            return chosen.pop()
        if not chosen:
            return "unmatched", f"no case{self._where} or noted post has that id"
        runs = listed(dict.fromkeys(found[post] for post in sorted(chosen)), 3)
        return (
            "ambiguous",
            f"it could be any of {len(chosen)} outputs, in {runs}; give its run and trial",
        )

    def _contradiction(self, post: Post, row: dict[str, Any]) -> str:
        noted, given = self._dates.get(post), row["published_at"]
        if noted and given and abs(noted - given) > timedelta(2):
            return (
                f"it is noted as published on {noted:%Y-%m-%d}; "
                "ws.mark_published(at=...) corrects that"
            )
        return "that case is noted under another URL" * bool(row["url"] and post in self._with_url)


def _parts_of(reference: str) -> list[str]:
    """A URL's path, and the id that it ends in if that is long enough to be no coincidence."""
    path = reference[reference.find("/") :].rstrip("/") if "/" in reference else ""
    return [path, *re.findall(r"[/=:]([\w-]{8,})$", path)] if path else []


def _dated(placed: pl.DataFrame, known: Published, origin: Origin) -> pl.DataFrame:
    """Where the export does not say when a post went out, an earlier one or a note may."""
    dates = pl.concat([dates_of(known), placed.select(*POST, "published_at")])
    dates = dates.drop_nulls().unique(POST, keep="last").rename({"published_at": "noted"})
    placed = placed.join(dates, POST, how="left", maintain_order="left")
    placed = placed.with_columns(pl.coalesce("published_at", "noted")).drop("noted")
    for row in placed.filter(pl.col("published_at").is_null())["row"]:
        raise InputError(
            f"{origin.place(row)}: it is not known when this was published, and so how old it is. "
            "Add that date, or name its column: columns={'published_at': 'Date'}."
        )
    for row, noted in placed.filter(
        pl.col("published_at") - pl.col("observed_at") >= timedelta(hours=36)
    )["row", "published_at"].rows():
        raise InputError(
            f"{origin.place(row)}: this post is noted as published on {noted:%Y-%m-%d}, after "
            "these numbers were read. Give the real date: ws.mark_published(..., at=...)."
        )
    return placed


def _values(export: Analytics) -> pl.DataFrame:
    """A row for each cell that has a number or a text."""
    parts = [
        column.to_frame(field)
        .with_row_index("row")
        .drop_nulls()
        .with_columns(metric=pl.lit(column.name))
        for table, field in ((export.metrics, "value"), (export.tags, "text"))
        for column in table
    ]
    empty = pl.DataFrame(schema={"text": pl.String})
    return pl.concat([*parts, empty], how="diagonal").cast({"row": pl.Int64})


def _refuse_rivals(values: pl.DataFrame, origin: Origin) -> None:
    same = values.group_by(*_SNAPSHOT, "metric").agg(pl.col("row").sort(), n=pl.n_unique("value"))
    for rows in same.filter(pl.col("n") > 1).sort("row")["row"].head(1):
        raise InputError(
            f"{origin.place(rows[-1])}: this is the same post at the same time as on "
            f"{origin.position(rows[0])}, with other numbers. Add the rows up, or keep one."
        )


def _refuse_daily_figures(values: pl.DataFrame, origin: Origin) -> None:
    counts = values.filter(
        pl.col("metric").is_in([n for n in values["metric"].unique() if is_count(n)])
    )
    steps = (
        counts.sort("observed_at").select(pl.col("value").diff().over(*POST, "metric")).to_series()
    )
    if steps.count() >= 3 and (steps < 0).sum() > steps.count() / 3:
        raise InputError(
            f"{origin.label}: its counts often fall from one date to the next, so they seem to be "
            "each day's own. Export running totals, or add them up first."
        )
