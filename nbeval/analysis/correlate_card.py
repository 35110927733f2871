"""The card of a correlation."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from nbeval.analysis.post_pairs import ORIGIN, Pair
from nbeval.analysis.predictions import MIN_VARIED, USEFUL, PairResult, Prediction, Study
from nbeval.analysis.surprises import name_of
from nbeval.formats.numbers import to_numbers
from nbeval.records.errors import clip, count, listed
from nbeval.records.interval import Interval
from nbeval.stats.correlation import correlation, points_to_show
from nbeval.views.card import Bar, Card, Row, Section, Tone, first_rows
from nbeval.views.units import Unit, roughly

TONES: dict[Prediction, Tone] = {
    "predicts": "good",
    "predicts the reverse": "bad",
    "does not predict": "bad",
    "cannot tell": "plain",
}
_NARROWED = 0.8  # The published posts' spread of scores, against that of all drafts.


def correlation_card(
    study: Study, pearson: Interval, kendall: Interval, surprises: pl.DataFrame
) -> Card:
    best = study.findings[0]
    pair = best.pair
    if pair.constant and len(study.findings) == 1:
        return _constant_card(study, pair)
    tone = "warn" if is_weak(best) else TONES[best.verdict]
    readings = [
        ("Spearman", best.rho, "by rank; the verdict rests on this"),
        ("Pearson", pearson, "by value, so one viral post can sway it"),
        ("Kendall", kendall, _odds(kendall, pair)),
    ]
    names = [name_of(row) for row in surprises.head(6).to_dicts()]
    odd = [
        Row((clip(str(name), 50), why))
        for name, why in zip(names[:6], surprises["surprise"][:6], strict=True)
    ]
    inside = f" within {listed(study.within)}" * bool(study.within)
    return Card(
        title=title_of(best, len(study.findings)),
        figure=f"{Unit().change(best.rho.estimate)} on {count(pair.rows.size, 'post')}{inside}",
        tone=tone,
        bars=[
            Bar(name, own, Unit().change_with_range(own), said, tone)
            for name, own, said in readings
        ],
        bars_show_change=True,
        sections=[
            first_rows(
                f"All {len(study.findings)} pairs, with verdicts that allow for that many",
                _pairs(study),
                12,
            ),
            Section("Surprises", odd, len(surprises) - len(odd)),
        ],
        notes=[
            *_noise(pair, best.rho),
            *_narrowing(study, best),
            *_confounders(study, pair),
            *_left_out(study, pair),
            *study.notes,
        ],
        next_steps=[
            *_steps(study, best),
            *["Read the surprises: result.surprises, or result.explore()."] * bool(odd),
        ],
    )


def is_weak(finding: PairResult) -> bool:
    return finding.verdict == "predicts" and finding.rho.high < USEFUL


def title_of(finding: PairResult, tried: int = 1) -> str:
    score, measure = clip(finding.pair.score, 40), clip(finding.pair.measure, 60)
    if tried > 1 and finding.verdict == "cannot tell":
        return f"No score is yet shown to predict engagement; nearest is {score} for {measure}"
    if tried > 1 and finding.verdict == "does not predict":
        return "No score predicts engagement to any useful degree"
    return {
        "predicts": f"{score} predicts {measure}" + ", but only weakly" * is_weak(finding),
        "predicts the reverse": f"A higher {score} goes with fewer {measure}",
        "does not predict": f"{score} does not predict {measure} to any useful degree",
        "cannot tell": f"It cannot yet be told whether {score} predicts {measure}",
    }[finding.verdict]


def _odds(tau: Interval, pair: Pair) -> str:
    """Somers' D, which unlike tau-b leaves out the pairs whose scores tie."""
    x, y = (
        own.size**2 - (np.unique(own, return_counts=True)[1] ** 2).sum() for own in (pair.x, pair.y)
    )
    wins = (1 + tau.estimate * math.sqrt(y / max(x, 1))) / 2
    return f"the higher-scored post wins {wins:.0%} of pairs"


def _constant_card(study: Study, pair: Pair) -> Card:
    values = pair.scores if pair.constant == pair.score else pair.rates
    same = (
        f"is {values[0]:g} for every post"
        if not np.ptp(values)
        else "is the same within each group"
    )
    step = "The judge may be saturated: give it anchors, and check it with ws.calibrate."
    return Card(
        title=f"Nothing can be told, as {pair.constant} {same}",
        figure=count(pair.rows.size, "post"),
        tone="warn",
        notes=[
            "A correlation asks whether two things rise together, and this one never rises.",
            *study.notes,
        ],
        next_steps=[step if pair.constant == pair.score else "Choose an outcome= that varies."],
    )


def _pairs(study: Study) -> list[Row]:
    rows = []
    for own in study.findings:
        names = clip(own.pair.score, 40), clip(own.pair.outcome, 40)
        if own.pair.constant:
            rows.append(Row((*names, "", f"{own.pair.constant} does not vary"), "warn"))
        else:
            said = own.verdict + " weakly" * is_weak(own)
            rows.append(Row((*names, Unit().change_with_range(own.rho), said), TONES[own.verdict]))
    return rows if len(rows) > 1 else []


def _noise(pair: Pair, rho: Interval) -> Iterator[str]:
    if 0 < pair.off_the_mode < min(MIN_VARIED, pair.rows.size / 3):
        yield f"All but {pair.off_the_mode} posts score the same: the judge may be saturated."
    if (share := pair.noise_share) is None:
        return
    if share > 0.9:
        yield f"Nearly all the spread in {pair.outcome} is counting noise, beyond any judge."
    else:
        ceiling = f", so a perfect judge would reach about {math.sqrt(1 - share):.2f}" * (
            0.1 < share < 1 - rho.estimate**2
        )
        amount = f"About {share:.0%}" if share >= 0.01 else "Under 1%"
        yield f"{amount} of the spread in {pair.outcome} is only counting noise{ceiling}."


def _narrowing(study: Study, finding: PairResult) -> Iterator[str]:
    """Rows with a score and no outcome are taken for drafts that were not published."""
    pair, table = finding.pair, study.table
    if study.drafts is None:
        unseen = to_numbers(table[pair.outcome], ORIGIN).is_null()
        others = to_numbers(table[pair.score], ORIGIN).filter(unseen).drop_nulls().to_numpy()
    else:
        others = study.drafts.get(pair.score, np.empty(0))
    every = np.append(pair.scores, others)
    if others.size < 3 or pair.constant or pair.scores.mean() <= others.mean():
        return
    if (kept := pair.scores.std() / every.std()) < _NARROWED:
        rho = finding.rho.estimate
        wider = rho / math.sqrt(rho**2 + kept**2 * (1 - rho**2))  # Thorndike's (1949) case II.
        guess = f" Over all drafts it might be nearer {wider:+.2f}." * (
            finding.verdict == "predicts"
        )
        yield (
            f"Mostly top-scored drafts were published: their scores spread {kept:.0%} as widely as "
            f"all {every.size:,} drafts', which weakens any correlation.{guess}"
        )


def _confounders(study: Study, pair: Pair) -> Iterator[str]:
    """Time that moves both the score and the outcome can make a correlation, or hide one."""
    for name, words, advice in (
        ("published_at", "the date", "Compare like with like: within='month'."),
        ("age_days", "the age at which a post was counted", "Export weekly, or raise at_days=."),
    ):
        column = study.table.get_column(name, default=None)
        if study.within or column is None or column.null_count():
            return
        if column.dtype.is_temporal() or column.dtype.is_numeric():
            times = column.to_physical().cast(float).to_numpy()[pair.rows]
            moved = [
                correlation("spearman", times, own, study.bootstrap) for own in (pair.y, pair.x)
            ]
            if moved[0].p < 0.01 and abs(moved[0].interval.estimate) > USEFUL / 2:
                both = f" and {pair.score} both move" if moved[1].p < 0.05 else " moves"
                yield f"{pair.measure}{both} with {words}, which can fake or hide a link. {advice}"
                return


def _left_out(study: Study, pair: Pair) -> Iterator[str]:
    if lacking := study.table.height - pair.rows.size - pair.alone:
        yield f"Left out for lack of a value or of any exposure: {count(lacking, 'row')}."
    if pair.alone:
        yield f"Left out as alone in their group: {count(pair.alone, 'row')}."


def _steps(study: Study, finding: PairResult) -> list[str]:
    if finding.verdict == "cannot tell":
        level = 1 - (1 - study.bootstrap.level) / len(study.findings)
        groups, n = finding.pair.groups, finding.pair.rows.size
        usable = 1 if groups is None else (n - int(groups.max())) / n
        sizes = {
            rho: math.ceil(points_to_show(rho, level) / usable) for rho in (0.5, USEFUL, 0.2, 0.1)
        }
        ahead = [
            f"{roughly(size)} posts would show a correlation of {rho}"
            for rho, size in sizes.items()
            if size > n
        ]
        return [f"About {', and about '.join(ahead[:2])}, four times in five."] if ahead else []
    if finding.verdict == "predicts" and not is_weak(finding):
        return ["Keep writing back: result.chart('time') shows if the two drift apart."]
    return ["Use this score to check quality if you trust it, but not to forecast engagement."]
