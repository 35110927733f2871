"""What a race is to be run with, checked before its first call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from nbeval.analysis.measures import Better, Errors, measure
from nbeval.analysis.pairing import pair
from nbeval.analysis.raced import refuse_raced, settled_variance
from nbeval.analysis.trials import trials_of
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, require_choice, suggest
from nbeval.records.output import USAGE
from nbeval.records.run import Run
from nbeval.runner import runs
from nbeval.runner.provenance import Recipe
from nbeval.runner.runner import require_task
from nbeval.runner.runs import Setup
from nbeval.runner.task import Limits
from nbeval.stats.scores import Floats, Scores
from nbeval.store.store import Store

_DETECT = 0.03
_STORED_ROOM = 3  # A stored baseline's standard error must fit into `detect` this many times.


@dataclass(frozen=True)
class RaceSetup:
    """`setups` and `names` are of the sides that are called: both, or only the candidate."""

    setups: Sequence[Setup]
    names: Sequence[str]
    stored: Run | None
    detect: float
    score: str
    errors: Errors


def race_setup(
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
) -> RaceSetup:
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
            f"Is a higher or a lower {score!r} better? Say better='lower', "
            "or better='higher', as for a check that passes or fails."
        )
    return RaceSetup(setups, names[-len(setups) :], stored, float(detect), score, errors)


def stored_scores(terms: RaceSetup, cases: Sequence[Case]) -> Scores | None:
    if (run := terms.stored) is None:
        return None
    setup, side = terms.setups[0], trials_of(run)
    refuse_raced([side])
    if run._record.graded_version != setup.golden._graded_version or runs.changed_checks(
        run._record, setup
    ):
        raise InputError(
            f"Run {run.name!r} has other cases or checks than this race. Pass the same, or bring "
            "it up to date with ws.regrade."
        )
    found = measure(pair([side]), terms.score, "higher", terms.errors)
    scores = found.runs[0].scores
    if scores.counts.size < len(cases) or scores.counts.min() < 2:
        raise InputError(
            f"Run {run.name!r} needs two scored trials of every case to serve as a baseline."
        )
    if (least := _STORED_ROOM * settled_variance(scores) ** 0.5) > terms.detect:
        raise InputError(
            f"Run {run.name!r} is itself too noisy to show a change of {terms.detect:g}, however "
            f"many calls are made. Say detect={least * 1.05:.2g}, or pass its task instead."
        )
    return scores


def past_variances(
    store: Store, terms: RaceSetup, cases: Sequence[Case], before: int
) -> tuple[Floats, Floats] | None:
    """How much each case has varied in recent runs of this set, and over how many trials."""
    golden = terms.setups[0].golden
    past = store.case_history(golden, recent=True) if terms.score == "score" else pl.DataFrame()
    if past.is_empty():
        return None
    rate, trials = pl.col("score"), pl.col("trials")
    seen = (
        past.join(golden._table.select("case_id", "input", "key"), ["case_id", "input", "key"])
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
