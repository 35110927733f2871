"""Running a race: rounds of both versions side by side, until it can stop."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import polars as pl

from nbeval.analysis.measures import measure
from nbeval.analysis.pairing import pair
from nbeval.analysis.raced import DESIGN, replay, settled_variance
from nbeval.analysis.trials import trials_of
from nbeval.records.case import Case
from nbeval.records.errors import listed
from nbeval.records.grade import grade_value
from nbeval.records.run import Run, RunRecord
from nbeval.records.values import to_json
from nbeval.runner import runs
from nbeval.runner.engine import Engine
from nbeval.runner.race_setup import RaceSetup, past_variances, stored_scores
from nbeval.runner.runner import Runner
from nbeval.runner.task import Job
from nbeval.stats.race import Race, Round
from nbeval.stats.scores import Floats, Ints
from nbeval.store.journal import Entry, Journal, to_tables
from nbeval.store.store import Store
from nbeval.views.live import LiveRace

_PLANNED = {"pending": "call", "error": "the race stopped before it"}


def race(store: Store, runner: Runner, terms: RaceSetup, resume: bool) -> list[Run]:
    """The baseline and the candidate, as stored."""
    cases = sorted(terms.setups[0].golden, key=lambda case: case.id)
    stored = stored_scores(terms, cases)
    records = _to_resume(store, terms) if resume else []
    is_new = not records
    records = records or _started(store, terms)
    sides = [
        runner.opened(own, setup.recipe) for own, setup in zip(records, terms.setups, strict=True)
    ]
    sides = [terms.stored, *sides] if terms.stored else sides
    with runs.running(store, terms.setups, records) as engine, ExitStack() as held:
        journals = [held.enter_context(store.journal(record)) for record in records]
        history = past_variances(store, terms, cases, records[0].run_id)
        state = Race(len(cases), terms.detect, settled_variance(stored) if stored else 0, history)
        made = np.zeros(len(cases), int)
        if not is_new:
            engine.run(iter(_left_to_do(store, terms, records, cases)), journals, None)
            for journal in journals:
                journal.flush()
            pairing = pair([trials_of(side) for side in sides])
            if any(side.table["pending"].count() for side in pairing.sides[-len(records) :]):
                return sides
            so_far = measure(pairing, terms.score, "higher", terms.errors)
            state = replay(pairing, so_far, terms.detect, history=history)
            made = np.bincount(pairing.codes[1], minlength=len(cases))
        live = held.enter_context(LiveRace(terms.names[-1], terms.detect, len(cases), len(records)))
        while state.state() == "open":
            planned = state.next_round(np.random.default_rng([records[-1].seed, state.rounds]))
            jobs = _jobs_for(planned, state.rounds, cases, made, len(records))
            if (scores := _round(engine, jobs, journals, records, terms, live)) is None:
                break
            if not state.rounds and np.isnan(scores).all(axis=1).any():
                break  # Nothing is being scored, so more calls would be wasted.
            scores = np.nan_to_num(scores) if terms.errors == "fail" else scores
            state.add(planned, stored.means[planned.cases] if stored else scores[0], scores[-1])
            live.add_round(state.interval(), state.pairs, state.fixed_trials())
    return sides


def _jobs_for(
    planned: Round, number: int, cases: Sequence[Case], made: Ints, sides: int
) -> list[Job]:
    """`made` counts each case's trials, and is brought up to date."""
    jobs: list[Job] = []
    for place, rate in zip(planned.cases.tolist(), planned.rates.tolist(), strict=True):
        design = to_json(dict(zip(DESIGN, (number, rate, planned.weight), strict=True)))
        for side in range(sides)[:: 1 if len(jobs) % 4 else -1]:  # Neither always goes first.
            jobs.append(Job(cases[place], int(made[place]), side=side, design=design))
        made[place] += 1
    return jobs


def _round(
    engine: Engine,
    jobs: Sequence[Job],
    journals: Sequence[Journal],
    records: Sequence[RunRecord],
    terms: RaceSetup,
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
    if terms.score not in trials.columns:
        values = grades.filter(check=terms.score).select("trial", grade_value().alias(terms.score))
        trials = trials.join(values, "trial", how="left", maintain_order="left")
    elif terms.score != "score":
        trials = trials.with_columns(pl.when(pl.col("output").is_not_null()).then(terms.score))
    return trials[terms.score].cast(pl.Float64).to_numpy().reshape(len(records), -1)


def _started(store: Store, terms: RaceSetup) -> list[RunRecord]:
    tokens = [secrets.token_hex(8) for _ in terms.setups]
    rivals = [str(terms.stored._record.seed)] if terms.stored else tokens[::-1]
    asked = {"detect": terms.detect, "score": terms.score, "errors": terms.errors}
    return [
        runs.stored_anew(
            store,
            setup,
            runs.new_record(
                name, "race", extras=DESIGN, race=asked | {"token": token, "rival": rival}
            ),
            len(store.runs_named(name)),
        )
        for setup, name, token, rival in zip(terms.setups, terms.names, tokens, rivals, strict=True)
    ]


def _to_resume(store: Store, terms: RaceSetup) -> list[RunRecord]:
    newest = [own[-1] for name in terms.names if (own := store.runs_named(name))]
    reason = "there is no race of those names yet"
    if len(newest) == len(terms.names) and all(own.kind == "race" for own in newest):
        design = newest[-1].race
        rival = str(terms.stored._record.seed) if terms.stored else newest[0].race["token"]
        changes = ["the baseline"] * (design["rival"] != rival)
        changes += [
            name for name in ("detect", "score", "errors") if design[name] != getattr(terms, name)
        ]
        for record, setup in zip(newest, terms.setups, strict=True):
            changes += runs.changes_since(record, setup) + runs.changed_checks(record, setup)
        if not changes:
            print(f"{newest[-1].name}: taking up the race of run {newest[-1].run_id}.")
            return newest
        reason = f"this changed: {listed(dict.fromkeys(changes))}"
    print(f"{terms.names[-1]}: starting a new race, because {reason}.")
    return []


def _left_to_do(
    store: Store, terms: RaceSetup, records: Sequence[RunRecord], cases: Sequence[Case]
) -> list[Job]:
    jobs = []
    for side, record in enumerate(records):
        stored = store.source_of(record)
        if meter := terms.setups[0].limits.meter:
            runs.count_earlier(meter, stored.lean().trials)
        jobs += runs.waiting_jobs(cases, stored, side)
    return sorted(jobs, key=lambda job: (job.index, job.case.id))
