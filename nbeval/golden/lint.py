"""Is a golden set still worth running?"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import orjson
import polars as pl

from nbeval.checks.builtin import BUILT_IN
from nbeval.checks.check import Check
from nbeval.checks.specs import maker_of
from nbeval.checks.suite import case_checks, is_graded
from nbeval.golden.lint_card import Finding, Lint
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import count
from nbeval.records.values import to_text
from nbeval.stats.power import Outlook
from nbeval.stats.scale import PASS_FAIL_SCALE
from nbeval.views.units import RATE

SIZES = (40, 150)
MAX_COMPARED = 5000  # Cases, for near-duplicates.
_UNRELATED = "The weather in the mountains was mild for the time of year."
_REASONS = ("note", "notes", "reason", "why", "incident", "description", "rationale")
_CATEGORIES = ("category", "bucket", "topic")
_ALIKE, _THIN_BUCKET, _THIN_MODE = 0.9, 5, 3
_RECENT_RUNS, _MIN_RUNS = 10, 3
_USUAL_VARIANCE = 0.07  # Between a case's trials, where a third of the cases are flaky.


def lint(
    golden: GoldenSet,
    checks: Sequence[Check],
    history: pl.DataFrame,
    edits: tuple[list[str], list[str]],
) -> Lint:
    cases = [case for case in golden if not case.is_archived]
    current = history.join(
        golden._table.select("case_id", "input", "key"), ["case_id", "input", "key"]
    )
    current = current.filter(
        pl.col("case_id").is_in([c.id for c in cases]), pl.col("kind") != "regrade"
    )
    failing, others = edits
    category = next((name for name in _CATEGORIES if any(name in c.tags for c in cases)), "")
    reach = _reach(sum(not case.is_held_out for case in cases), current)
    findings = [
        *(Finding("edited after failing", own) for own in failing),
        *_cannot_fail(cases, checks),
        *(Finding("edited", own) for own in others),
        *_near_duplicates(cases),
        *_flaky(current),
        *_to_prune(cases, current),
        *(Finding("no owner", case.id) for case in cases if "owner" not in _tag_names(case)),
        *(Finding("no reason", case.id) for case in cases if _tag_names(case).isdisjoint(_REASONS)),
        *_thin(cases, category, _THIN_BUCKET, "thin bucket"),
        *_thin(cases, "failure_mode", _THIN_MODE, "thin failure mode"),
        *_of_the_whole(cases),
    ]
    owners = Counter(
        (_tag(case, category) or "all", _tag(case, "owner") or "nobody") for case in cases
    )
    return Lint(
        name=golden.name,
        cases=len(cases),
        _findings=findings,
        _owners=sorted((*key, number) for key, number in owners.items()),
        _notes=[reach, *_set_aside(golden, history)],
        _frames=golden._frames,
    )


def looks_at(cases: Sequence[Case], history: pl.DataFrame) -> int:
    """The most runs that any of these cases has been in while it was held out."""
    was_held = pl.col("tags").map_elements(_was_held_out, pl.Boolean)
    own = history.filter(
        pl.col("case_id").is_in([c.id for c in cases]), pl.col("kind") != "regrade"
    )
    return max(own.filter(was_held)["case_id"].value_counts()["count"], default=0)


def _was_held_out(tags: str) -> bool:
    return Case("", None, tags=orjson.loads(tags)).is_held_out


def _tag_names(case: Case) -> set[str]:
    return {name.lower() for name in case.tags}


def _tag(case: Case, wanted: str) -> str:
    own = (v for name, v in case.tags.items() if name.lower().replace(" ", "_") == wanted)
    return to_text(next(own, ""))


def _cannot_fail(cases: Sequence[Case], shared: Sequence[Check]) -> Iterator[Finding]:
    if any(check.judge and check.judge.decides for check in shared):
        return  # Only a paid call could tell.
    for case in cases:
        own = [c for c in (*case_checks(case), *shared) if is_graded(c) and not c.judge]
        own = [check for check in own if not check.apart] or own
        if not own:
            yield Finding("cannot fail", case.id, "it has nothing to check")
        elif passed := [
            w
            for w, text in (("an empty", ""), ("an unrelated", _UNRELATED))
            if _passes(case, own, text)
        ]:
            yield Finding("cannot fail", case.id, f"{passed[0]} answer passes")


def _passes(case: Case, checks: Sequence[Check], text: str) -> bool:
    with suppress(Exception):  # A crash is no pass.
        statuses = {check(text, case).status for check in checks}
        return "pass" in statuses and statuses.isdisjoint(("fail", "error"))
    return False


def _near_duplicates(cases: Sequence[Case]) -> Iterator[Finding]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [re.sub(r"\W+", " ", case.input_text()[-2000:]) for case in cases[:MAX_COMPARED]]
    if sum(bool(text.strip()) for text in texts) < 2:
        return
    vectors = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), dtype=np.float32
    ).fit_transform(texts)
    for start in range(0, len(texts), 500):
        likeness = np.tril((vectors[start : start + 500] @ vectors.T).toarray(), start - 1)
        for row in np.flatnonzero(likeness.max(axis=1) >= _ALIKE).tolist():
            twin = cases[int(likeness[row].argmax())]
            yield Finding(
                "near-duplicate", cases[start + row].id, f"{likeness[row].max():.0%} like {twin.id}"
            )


def _flaky(history: pl.DataFrame) -> Iterator[Finding]:
    wavers = pl.col("score").sort_by("run_id").tail(_RECENT_RUNS).is_between(0, 1, "none")
    counts = (
        history.filter(pl.col("trials") > 1)
        .group_by("case_id")
        .agg(n=wavers.len(), mixed=wavers.sum())
    )
    often = counts.filter(pl.col("mixed") >= _MIN_RUNS, pl.col("mixed") > pl.col("n") / 2)
    for case_id, runs, mixed in often.sort("case_id").rows():
        yield Finding("always flaky", case_id, f"{mixed} of {runs} runs")


def _to_prune(cases: Sequence[Case], history: pl.DataFrame) -> Iterator[Finding]:
    is_recent = pl.col("created_at") > datetime.now(UTC) - timedelta(365)
    quiet = history.group_by("case_id").agg(
        is_quiet=(~is_recent).any() & (pl.col("score").filter(is_recent).min() == 1)
    )
    ids = set(quiet.filter("is_quiet")["case_id"])
    modes = Counter(_tag(c, "failure_mode") for c in cases)
    for case in (case for case in cases if case.id in ids):
        # The last case of a failure mode stays, however quiet it is.
        if not (mode := _tag(case, "failure_mode")) or modes[mode] > 1:
            modes[mode] -= 1
            yield Finding("could be pruned", case.id, "no failure in a year")


def _thin(cases: Sequence[Case], tag: str, least: int, rule: str) -> Iterator[Finding]:
    for value, number in sorted(Counter(filter(None, (_tag(case, tag) for case in cases))).items()):
        if number < least:
            yield Finding(rule, None, f"{value} ({number})")


def _of_the_whole(cases: Sequence[Case]) -> Iterator[Finding]:
    specs = (spec for case in cases for spec in case.key.get("checks", ()))
    if all(maker_of(spec["type"]) != (BUILT_IN["refuses"], False) for spec in specs):
        yield Finding("no refusal cases", None, "nothing tests what must be declined")
    if not SIZES[0] <= len(cases) <= SIZES[1]:
        yield Finding(
            "size", None, f"{count(len(cases), 'case')}, outside {SIZES[0]} to {SIZES[1]}"
        )
    if len(surfaces := {_tag(case, "surface") for case in cases} - {""}) > 1:
        yield Finding("several surfaces", None, ", ".join(sorted(surfaces)))


def _reach(cases: int, history: pl.DataFrame) -> str:
    last = history.filter(pl.col("trials") > 1, pl.col("score").is_between(0, 1)).unique(
        "case_id", keep="last"
    )
    rate, trials = last["score"].to_numpy(), last["trials"].to_numpy()
    variance = (
        float((rate * (1 - rate) * trials / (trials - 1)).mean()) if rate.size else _USUAL_VARIANCE
    )
    outlook = Outlook(within=2 * variance, between=None, scale=PASS_FAIL_SCALE, level=0.95)
    n = max(cases, 2)
    shown = (
        c for c in np.arange(0.005, 1, 0.005) if outlook.new_cases_power(float(c), n, 5) >= 0.8
    )
    same, other = (
        RATE.size(min(own, 1)) for own in (outlook.detectable(n, 5, 0.8), float(next(shown, 1)))
    )
    basis = "going by its last runs" if rate.size else "if a third of its cases are flaky"
    return (
        f"At 5 trials it shows a change of {same}, and one of {other} for new cases too, {basis}."
    )


def _set_aside(golden: GoldenSet, history: pl.DataFrame) -> Iterator[str]:
    if held := [case for case in golden if case.is_held_out and not case.is_archived]:
        looks = count(looks_at(held, history), "run")
        yield f"Held out: {count(len(held), 'case')}, seen in {looks}."
    if archived := sum(case.is_archived for case in golden):
        yield f"Archived: {count(archived, 'case')}."
    if len(golden) > MAX_COMPARED:
        yield f"Only the first {MAX_COMPARED:,} cases were searched for near-duplicates."
