"""The card of a run."""

from dataclasses import replace
from typing import Any

import polars as pl

from nbeval.analysis.browsing import run_browser
from nbeval.analysis.health import health_of
from nbeval.analysis.measures import measure
from nbeval.analysis.noise import noise_of
from nbeval.analysis.pairing import pair
from nbeval.analysis.raced import is_raced
from nbeval.analysis.trials import Trials, trials_of
from nbeval.records.errors import clip, count, listed
from nbeval.records.grade import grade_value
from nbeval.records.judged import spent_on
from nbeval.records.run import Run
from nbeval.records.values import to_text
from nbeval.stats.bootstrap import Bootstrap
from nbeval.views.card import Card, Row, Section, first_rows
from nbeval.views.units import RATE, duration, judges_bill, money, unit_for


def run_card(run: Run) -> Card:
    return _card_of(run, trials_of(run))


def _card_of(run: Run, side: Trials) -> Card:
    health = health_of(side, None)
    facts = [*health.notes(), *_usage(side), *_provenance(run)]
    if is_raced(side):
        size = count(health.trials - health.unfinished, "trial")
        step = (
            "Its trials are spread unevenly, so read it beside its rival: "
            "nb.compare(baseline, candidate)."
        )
        return Card(
            title=f"{run.name}, one side of a race", figure=size, notes=facts, next_steps=[step]
        )
    if side.table["score"].count():
        card = noise_of(pair([side]), Bootstrap())._card()
        step = "Compare it with another run: nb.compare(baseline, candidate)."
        steps = [found for found in (health.next_step(), step) if found]
        return replace(
            card, sections=[_checks(side), *card.sections], notes=facts, next_steps=steps
        )
    made = health.trials - health.unfinished
    step = "Read run.trials, or grade the outputs with no new call: ws.regrade(run, checks=...)."
    return Card(
        title=f"{run.name} on {count(side.table['case_id'].n_unique(), 'case')}",
        figure=f"{count(made, 'trial')}, unscored"
        if health.scored
        else f"0 of {health.trials:,} scored",
        tone="warn" if health.scored < health.trials else "plain",
        sections=[_checks(side)],
        notes=facts,
        next_steps=[health.next_step() or step],
    )


def explore_run(run: Run) -> Any:
    from nbeval.views.explorer import Explorer

    side = trials_of(run)
    pairing = pair([side])
    measured = measure(pairing, "score", None) if side.table["score"].count() else None
    return Explorer(run_browser(pairing, measured), _card_of(run, side))


def _checks(side: Trials) -> Section:
    assert side.grades is not None
    deciding = [
        name for name, j in (side.record.judges if side.record else {}).items() if j["decides"]
    ]
    is_rate = pl.col("status").is_in(["pass", "fail"]) | pl.col("check").is_in(deciding)
    checks = (
        side.grades.group_by("check", "case_id")
        .agg(value=grade_value().mean(), is_rate=is_rate.any())
        .group_by("check")
        .agg(pl.col("value").mean(), pl.col("is_rate").any(), cases=pl.col("value").count())
        .drop_nulls()
        .sort(~pl.col("is_rate"), pl.col("value").round(9), "check")
    )
    if checks.height == 1 and checks["is_rate"][0]:
        return Section("", [])  # The only check is the score itself.
    rows = [
        Row(
            (
                clip(name, 60),
                (RATE if is_rate else unit_for("", mean)).value(mean),
                count(cases, "case") + _role(name, is_rate, side),
            )
        )
        for name, mean, is_rate, cases in checks.iter_rows()
    ]
    return first_rows("Checks", rows, 8)


def _role(check: str, is_rate: bool, side: Trials) -> str:
    if side.record and check in side.record.apart:
        return "; scored apart"
    if not is_rate and side.record and side.record.is_dimension(check):
        return ""
    return "" if is_rate else "; not in the score, having no pass_at="


def _usage(side: Trials) -> list[str]:
    seconds, cost = side.total("seconds"), side.total("cost")
    tokens = (side.total("input_tokens") or 0) + (side.total("output_tokens") or 0)
    used = (
        [] if seconds is None else [f"{duration(seconds / side.table['seconds'].count())} a call"]
    )
    used += [f"{tokens:,.0f} tokens"] * bool(tokens)
    used += [] if cost is None else [money(cost)]
    return [f"Used: {', '.join(used)}."] * bool(used) + judges_bill(spent_on(side.table))


def _provenance(run: Run) -> list[str]:
    record = run._record
    made = [f"Run {record.run_id}", f"{record.created_at:%Y-%m-%d %H:%M} UTC"]
    made += [f"regraded from run {record.parent}"] * (record.kind == "regrade")
    made += [f"on {record.golden} {record.golden_version}"] * bool(record.golden)
    made += (
        [f"commit {record.commit[:7]}{' with edits' * bool(record.dirty)}"] if record.commit else []
    )
    params = [f"{name}={clip(to_text(value), 40)}" for name, value in record.params.items()]
    return [f"{', '.join(made)}."] + [f"Params: {listed(params, 6)}."] * bool(params)
