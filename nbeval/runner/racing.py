"""Running a race: rounds of both versions side by side, until it can stop."""

import math
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from nbeval.analysis.measures import Better, Errors, measure
from nbeval.analysis.pairing import pair
from nbeval.analysis.raced import DESIGN, refuse_raced, replay, settled_variance
from nbeval.analysis.trials import trials_of
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, listed, require_choice, suggest
from nbeval.records.grade import grade_value
from nbeval.records.output import USAGE
from nbeval.records.run import Run, RunRecord
from nbeval.records.values import to_json
from nbeval.runner import runs
from nbeval.runner.engine import Engine
from nbeval.runner.provenance import Recipe
from nbeval.runner.runs import Setup
from nbeval.runner.session import Session, require_task
from nbeval.runner.task import Job, Limits
from nbeval.stats.race import Race
from nbeval.stats.scores import Floats, Scores
from nbeval.store.journal import Entry, Journal, to_tables
from nbeval.store.store import Store
from nbeval.views.live import LiveRace

_PLANNED = {"pending": "call", "error": "the race stopped before it"}
_DETECT = 0.03
_STORED_ROOM = 3  # A stored baseline's standard error must fit into `detect` this many times.


@dataclass(frozen=True)
class Course:
    """`setups` and `names` are of the sides that are called: both, or only the candidate."""

    setups: Sequence[Setup]
    names: Sequence[str]
    stored: Run | None
    detect: float
    score: str
    errors: Errors


def course_of(
    store: Store,
    golden: GoldenSet,
    recipes: Sequence[Recipe],
    limits: Limits,
    stored: Run | None,
    names: Sequence[str],
    detect: float | None,
    score: str,
    better: Better | None,
    errors: Errors,
) -> Course:
    """Whatever is wrong with a race is refused here, before its first call."""
    require_choice("better", better, ("higher", "lower", None))
    if len(recipes) != 2 - bool(stored):
        raise InputError("The candidate must be a task. To compare two runs, use nb.compare.")
    require_choice("errors", errors, ("missing", "fail") if score == "score" else ("missing",))
    given = names if isinstance(names, tuple | list) and len(names) == 2 else ()
    if len({name for name in given if isinstance(name, str) and name.strip()}) != 2:
        raise InputError(f"names={names!r} must be two different names, as in ('v1', 'v2').")
    if stored and stored.name == names[1]:
        raise InputError(
            f"The baseline is called {stored.name!r}. Give the candidate other names=."
        )
    if detect is None and score in USAGE:
        raise InputError(f"Say detect=, the smallest change in a call's {score} that matters.")
    detect = _DETECT if detect is None else detect
    most = 1 if score == "score" else math.inf
    if isinstance(detect, bool) or not isinstance(detect, Real) or not 0 < detect < most:
        raise InputError(
            f"detect={detect!r} must be the smallest change that matters: 0.03 is 3 points."
        )
    for recipe in recipes:
        require_task(recipe.task, golden)
    setups = [Setup(store, golden, recipe, limits) for recipe in recipes]
    checks = {check.name: check for check in setups[0].checks}
    known = ["score"] * setups[0].has_checks + [*setups[0].provenance.checks(), *checks, *USAGE]
    if score not in known:
        raise InputError(
            f"There is no {score!r} to race on. Pass checks=, or name another score=. "
            f"{suggest(score, known)}"
        )
    own = checks.get(score)
    if better is None and own and not (own.judge or own.spec or own.pass_at is not None):
        raise InputError(
            f"Is a higher or a lower {score!r} better? Say better='higher' or 'lower'."
        )
    return Course(setups, names[-len(setups) :], stored, float(detect), score, errors)


def race(store: Store, session: Session, course: Course, resume: bool) -> list[Run]:
    """The baseline and the candidate, as stored."""
    cases = sorted(course.setups[0].golden, key=lambda case: case.id)
    stored = _stored_scores(course, cases)
    records = _to_resume(store, course) if resume else []
    is_new = not records
    records = records or _started(store, course)
    sides = [
        session.opened(own, setup.recipe) for own, setup in zip(records, course.setups, strict=True)
    ]
    sides = [course.stored, *sides] if course.stored else sides
    with runs.running(store, course.setups, records) as engine, ExitStack() as held:
        journals = [held.enter_context(store.journal(record)) for record in records]
        history = _history(store, course, cases, records[0].run_id)
        state = Race(len(cases), course.detect, settled_variance(stored) if stored else 0, history)
        made = np.zeros(len(cases), int)
        if not is_new:
            engine.run(iter(_left_to_do(store, course, records, cases)), journals, None)
            for journal in journals:
                journal.flush()
            pairing = pair([trials_of(side) for side in sides])
            if any(side.table["pending"].count() for side in pairing.sides[-len(records) :]):
                return sides
            so_far = measure(pairing, course.score, "higher", course.errors)
            state = replay(pairing, so_far, course.detect, history=history)
            made = np.bincount(pairing.codes[1], minlength=len(cases))
        live = held.enter_context(
            LiveRace(course.names[-1], course.detect, len(cases), len(records))
        )
        while state.state() == "open":
            planned = state.next_round(np.random.default_rng([records[-1].seed, state.rounds]))
            jobs: list[Job] = []
            for place, rate in zip(planned.cases.tolist(), planned.rates.tolist(), strict=True):
                design = to_json(
                    dict(zip(DESIGN, (state.rounds, rate, planned.weight), strict=True))
                )
                # Neither side always goes first.
                for side in range(len(records))[:: 1 if len(jobs) % 4 else -1]:
                    jobs.append(Job(cases[place], int(made[place]), side=side, design=design))
                made[place] += 1
            if (scores := _round(engine, jobs, journals, records, course, live)) is None:
                break
            if not state.rounds and np.isnan(scores).all(axis=1).any():
                break  # Nothing is being scored, so more calls would be wasted.
            scores = np.nan_to_num(scores) if course.errors == "fail" else scores
            state.add(planned, stored.means[planned.cases] if stored else scores[0], scores[-1])
            live.add_round(state.interval(), state.pairs, state.fixed_trials())
    return sides


def _round(
    engine: Engine,
    jobs: Sequence[Job],
    journals: Sequence[Journal],
    records: Sequence[RunRecord],
    course: Course,
    live: LiveRace,
) -> Floats | None:
    """Each side's scores in the order of the jobs; None if the round was cut short."""
    # The plan is kept first, so that a stopped round can be finished just as it was drawn.
    for side, journal in enumerate(journals):
        own = (job for job in jobs if job.side == side)
        journal.write_all(
            [{"case_id": j.case.id, "trial": j.index, "extras": j.design, **_PLANNED} for j in own]
        )
    done: dict[tuple[int, str, int], Entry] = {}
    engine.run(
        iter(jobs),
        journals,
        live,
        lambda job, entry: done.update({(job.side, job.case.id, job.index): entry}),
    )
    if len(done) < len(jobs) or any(entry.get("pending") for entry in done.values()):
        return None
    ordered = sorted(jobs, key=lambda job: job.side)
    entries = [done[j.side, j.case.id, j.index] | {"trial": row} for row, j in enumerate(ordered)]
    trials, grades = to_tables(entries, records[-1].apart)
    if course.score not in trials.columns:
        values = grades.filter(check=course.score).select(
            "trial", grade_value().alias(course.score)
        )
        trials = trials.join(values, "trial", how="left", maintain_order="left")
    elif course.score != "score":
        trials = trials.with_columns(pl.when(pl.col("output").is_not_null()).then(course.score))
    return trials[course.score].cast(pl.Float64).to_numpy().reshape(len(records), -1)


def _started(store: Store, course: Course) -> list[RunRecord]:
    tokens = [secrets.token_hex(8) for _ in course.setups]
    rivals = [str(course.stored.record.seed)] if course.stored else tokens[::-1]
    terms = {"detect": course.detect, "score": course.score, "errors": course.errors}
    return [
        runs.stored_anew(
            store,
            setup,
            runs.new_record(
                name, "race", extras=DESIGN, race=terms | {"token": token, "rival": rival}
            ),
            len(store.runs_named(name)),
        )
        for setup, name, token, rival in zip(
            course.setups, course.names, tokens, rivals, strict=True
        )
    ]


def _to_resume(store: Store, course: Course) -> list[RunRecord]:
    newest = [own[-1] for name in course.names if (own := store.runs_named(name))]
    reason = "there is no race of those names yet"
    if len(newest) == len(course.names) and all(own.kind == "race" for own in newest):
        design = newest[-1].race
        rival = str(course.stored.record.seed) if course.stored else newest[0].race["token"]
        changes = ["the baseline"] * (design["rival"] != rival)
        changes += [
            name for name in ("detect", "score", "errors") if design[name] != getattr(course, name)
        ]
        for record, setup in zip(newest, course.setups, strict=True):
            changes += runs.changes_since(record, setup) + runs.changed_checks(record, setup)
        if not changes:
            print(f"{newest[-1].name}: taking up the race of run {newest[-1].run_id}.")
            return newest
        reason = f"this changed: {listed(dict.fromkeys(changes))}"
    print(f"{course.names[-1]}: starting a new race, because {reason}.")
    return []


def _left_to_do(
    store: Store, course: Course, records: Sequence[RunRecord], cases: Sequence[Case]
) -> list[Job]:
    jobs = []
    for side, record in enumerate(records):
        trials = store.source_of(record).whole().trials
        if meter := course.setups[0].limits.meter:
            runs.count_earlier(meter, trials)
        jobs += [job._replace(side=side) for job in runs.jobs_left(cases, 0, trials, calls=True)[0]]
    return sorted(jobs, key=lambda job: (job.index, job.case.id))


def _stored_scores(course: Course, cases: Sequence[Case]) -> Scores | None:
    if (run := course.stored) is None:
        return None
    setup, side = course.setups[0], trials_of(run)
    refuse_raced([side])
    if run.record.graded_version != setup.golden.graded_version or runs.changed_checks(
        run.record, setup
    ):
        raise InputError(
            f"Run {run.name!r} has other cases or checks than this race. Pass the same, or bring "
            "it up to date with ws.regrade."
        )
    found = measure(pair([side]), course.score, "higher", course.errors)
    scores = found.runs[0].scores
    if scores.counts.size < len(cases) or scores.counts.min() < 2:
        raise InputError(
            f"Run {run.name!r} needs two scored trials of every case to serve as a baseline."
        )
    if (least := _STORED_ROOM * settled_variance(scores) ** 0.5) > course.detect:
        raise InputError(
            f"Run {run.name!r} is itself too noisy to show a change of {course.detect:g}, however "
            f"many calls are made. Say detect={least * 1.05:.2g}, or pass its task instead."
        )
    return scores


def _history(
    store: Store, course: Course, cases: Sequence[Case], before: int
) -> tuple[Floats, Floats] | None:
    """How much each case has varied in recent runs of this set, and over how many trials."""
    golden = course.setups[0].golden
    past = store.case_history(golden, recent=True) if course.score == "score" else pl.DataFrame()
    if past.is_empty():
        return None
    rate, trials = pl.col("score"), pl.col("trials")
    seen = (
        past.join(golden.table.select("case_id", "input", "key"), ["case_id", "input", "key"])
        .filter(
            trials > 1,
            rate.is_between(0, 1),
            pl.col("kind") != "regrade",
            pl.col("run_id") < before,
        )
        .group_by("case_id")
        .agg(squares=(rate * (1 - rate) * trials).sum(), freedom=(trials - 1).sum())
    )
    own = (
        pl.DataFrame({"case_id": [case.id for case in cases]})
        .join(seen, "case_id", how="left", maintain_order="left")
        .fill_null(0)
    )
    freedom = own["freedom"].to_numpy().astype(float)
    return own["squares"].to_numpy() / np.maximum(freedom, 1), freedom
