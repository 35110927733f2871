"""Grading outputs that already exist: a regrade, or a run loaded with its golden set."""

import time
from dataclasses import replace

import polars as pl

from nbeval.analysis.trials import case_columns
from nbeval.calls.secrets import HIDDEN, Secrets
from nbeval.formats.ids import id_from_input
from nbeval.formats.numbers import refuse_first
from nbeval.formats.sheet import Origin
from nbeval.formats.trials import Loaded, comparable_inputs
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, listed
from nbeval.records.grade import Grade, grades_table, is_check_error, scored
from nbeval.records.judged import without_bill
from nbeval.records.output import USAGE, restored
from nbeval.records.run import RunRecord
from nbeval.runner import grading
from nbeval.runner.runs import Setup, finish, new_record
from nbeval.store.store import Store

# Checks slower than this are waiting on something, so they get workers and a journal.
_SLOW_GRADE = 0.002


def regrade(
    store: Store, old: RunRecord, name: str, setup: Setup, *, keep_grades: bool = False
) -> RunRecord:
    """A new run with the outputs of `old`, for those cases whose input is still the same."""
    tables = store.source_of(old).whole()
    trials = tables.trials
    if not trials["output"].count() and not trials["pending"].count() and old.task is None:
        raise InputError(f"Run {old.name!r} has scores but no outputs, so it cannot be regraded.")
    golden = setup.golden
    if old.set_id is None:
        asked = {c.id: None if c.input is None else c.input_text() for c in cases_in(trials)}
    else:
        asked = {case.id: case.input_text() for case in store.cases_of(old.set_id)}
    same = [c for c in golden if c.id in asked and asked[c.id] in (None, "null", c.input_text())]
    if not same:
        raise InputError(
            f"No case of {golden.name!r} has the id and input of a case in run {old.name!r}. "
            "An output only answers the input that it was made for; run the task again."
        )
    if len(same) < len(golden):
        kept = {case.id for case in same}
        left_out = [case.id for case in golden if case.id not in kept]
        print(
            f"{name}: left out, as run {old.run_id} has no output for their input: "
            f"{listed(left_out)}."
        )
        setup.golden = golden._with(same)
    fresh = new_record(name, "regrade")
    record = replace(
        old,
        name=name,
        kind="regrade",
        token=fresh.token,
        created_at=fresh.created_at,
        parent=old.run_id,
    )
    if trials["judged"].count():
        judged = [text and without_bill(text) for text in trials["judged"]]
        has_judges = keep_grades or bool(setup.judges)
        trials = trials.with_columns(
            judged=pl.Series(judged) if has_judges else pl.lit(None, pl.String)
        )
    if keep_grades:
        return store.add_run(record, golden, (trials, tables.grades))
    trials = trials.filter(pl.col("case_id").is_in([case.id for case in same]))
    # An error beside an output came from a check, and the checks are about to run again.
    from_task = pl.col("output").is_null() | (pl.col("pending").is_null() & ~is_check_error())
    trials = trials.with_columns(error=pl.when(from_task).then("error"))
    return _store_graded(store, record, setup, trials)


def load(store: Store, record: RunRecord, loaded: Loaded, setup: Setup | None) -> RunRecord:
    """Store trials made elsewhere, grading their outputs if there is something to grade by."""
    secrets = setup.provenance.secrets if setup else Secrets()
    trials = _without_secrets(loaded.trials, secrets, "error")
    grades = _without_secrets(loaded.grades, secrets, "reason")
    if setup is None:
        return store.add_run(record, None, (trials, grades))
    given, trials = trials["case_id"], _matched(trials, loaded.origin, setup.golden)
    grades = (
        grades.with_columns(
            pl.col("case_id").replace(dict(zip(given, trials["case_id"], strict=True)))
        )
        if len(grades)
        else grades
    )
    record = replace(record, trials_per_case=1)  # A case with no row is a gap, not a removed case.
    if setup.has_checks and not any(trials[name].count() for name in ("output", "score", "error")):
        raise InputError(
            f"{loaded.origin.label} has no outputs to grade. Say which column holds them: "
            f"columns={{'output': ...}}."
        )
    if not trials["output"].count() or not setup.has_checks:
        return store.add_run(record, setup.golden, (trials, grades))
    if trials["score"].count():
        trials = trials.with_columns(loaded_score="score")
    absent = pl.when(pl.col("output").is_null()).then(pl.lit("no output was loaded"))
    return _store_graded(
        store, record, setup, trials.with_columns(error=pl.coalesce("error", absent))
    )


def cases_in(trials: pl.DataFrame) -> tuple[Case, ...]:
    """The cases of a run that came with no golden set, as far as its own columns tell."""
    cases = case_columns(trials)
    rows = trials.select("case_id").unique(maintain_order=True)
    rows = rows if cases is None else rows.join(cases, on="case_id", maintain_order="left")
    return tuple(
        Case(
            row.pop("case_id"),
            row.pop("input", None),
            {},
            {k: v for k, v in row.items() if v is not None},
        )
        for row in rows.to_dicts()
    )


def _matched(trials: pl.DataFrame, origin: Origin, golden: GoldenSet) -> pl.DataFrame:
    """Trials under their golden set's ids. Rows that had no id are matched by their input."""
    ids = golden._table["case_id"]
    if "input" in trials.columns and not trials["case_id"].is_in(ids.implode()).all():
        known = set(ids)
        by_input = {id_from_input(case.input_text()): case.id for case in golden}
        trials = trials.with_columns(
            pl.col("case_id").replace({k: v for k, v in by_input.items() if k not in known})
        )
    advice = f"is not in golden set {golden.name!r}. Correct it, or drop the row"
    refuse_first(trials["case_id"], ~trials["case_id"].is_in(ids.implode()), origin, advice)
    if "input" in trials.columns:
        asked = trials["case_id"].replace_strict(ids, comparable_inputs(golden._table["input"]))
        advice = (
            "is not that case's input in the golden set. "
            "If that is meant, say columns={'input': None}"
        )
        differs = comparable_inputs(trials["input"]) != asked
        refuse_first(trials["input"], differs, origin, advice)
    return trials.drop("input", strict=False)


def _without_secrets(trials: pl.DataFrame, secrets: Secrets, messages: str) -> pl.DataFrame:
    texts = [column for column in trials if column.dtype == pl.String and column.count()]
    if secrets.values:
        leaking = [column for column in texts if column.str.contains_any(secrets.values).any()]
        trials = trials.with_columns(c.str.replace_many(secrets.values, [HIDDEN]) for c in leaking)
    errors = trials[messages].drop_nulls().unique()
    return trials.with_columns(
        trials[messages].replace({e: secrets.without_any(e) for e in errors})
    )


def _store_graded(store: Store, record: RunRecord, setup: Setup, trials: pl.DataFrame) -> RunRecord:
    """Grade here while that is quick; whatever is left goes to the engine as pending."""
    gradable = trials["error"].is_null() & trials["output"].is_not_null()
    rows = gradable.arg_true()
    grades, done = _grade_while_quick(trials[rows[: 0 if setup.judges else None]], setup)
    pending = trials["pending"].replace("grade", None)
    errors = trials["error"].clone()
    if done < len(rows):
        pending = pending.scatter(rows[done:], "grade")
        errors = errors.scatter(rows[done:], grading.UNGRADED)
    _, checks = setup.provenance.settled()
    record = replace(replace(record, **setup.grading_fields()), checks=checks)
    trials = scored(trials.with_columns(pending, errors), grades, record.apart)
    record = store.add_run(record, setup.golden, (trials, grades))
    return finish(store, setup, record) if done < len(rows) else record


def _grade_while_quick(trials: pl.DataFrame, setup: Setup) -> tuple[pl.DataFrame, int]:
    """The grades of the first trials, and how many trials those are."""
    suites, secrets = setup.suites, setup.provenance.secrets
    may_ask = any(c.spec is None or c.spec["type"].startswith("max_") for c in setup.checks)
    usage = [name for name in USAGE if may_ask and trials[name].count()]
    columns = [trials[name].to_list() for name in ("case_id", "output", "details", *usage)]
    found: list[Grade] = []
    allowed, done = time.perf_counter() + 0.1, 0
    for case_id, text, details, *numbers in zip(*columns, strict=True):
        output = restored(text, details)
        if usage:
            vars(output).update(zip(usage, numbers, strict=True))
        found += grading.grade(output, suites[case_id], secrets)
        done += 1
        now = time.perf_counter()
        if now > allowed:
            break
        allowed = min(allowed + _SLOW_GRADE, now + 1)
    checks = [suites[case_id].names for case_id in columns[0][:done]]
    return grades_table(trials, checks, found), done
