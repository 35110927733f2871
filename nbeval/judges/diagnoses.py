"""Why a judge fails, and what to do about it. The likeliest root cause comes first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbeval.analysis.agreement import Agreement
from nbeval.judges.exam import MarkedExam, verdict_words
from nbeval.judges.judge import fault_of
from nbeval.judges.thresholds import Criteria, Threshold, dimensions_of, tenth_of
from nbeval.records.errors import count, listed
from nbeval.stats.agreement import pull_beyond
from nbeval.stats.scores import Floats, Mask
from nbeval.views.units import RATE

TOO_FEW = "too few labels"
MIN_ITEMS = 10
_MAX_UNREADABLE = 0.1
_ONE_SIDED = 0.8  # The share of flips that must go one way for the position to be the cause.
_SURE_PULL = 2.33  # One in a hundred by chance.
_MIN_MISLED = 3


@dataclass(frozen=True)
class Diagnosis:
    name: str
    finding: str
    evidence: str
    advice: str


def diagnoses_of(
    marked: MarkedExam, found: Agreement, thresholds: Sequence[Threshold], criteria: Criteria
) -> list[Diagnosis]:
    failed = {threshold.name: threshold for threshold in thresholds if threshold.passed is False}
    causes = list(_unreadable(marked))
    if marked.rows["judge"].count():
        causes += _constant(marked, found)
        causes += _unsteady(marked, failed.get("swap") or failed.get("regrading"))
        causes += _saturated(marked, "agreement" in failed)
        causes += _length(marked, criteria.agreement_for(marked))
    if "agreement" in failed and not causes:
        causes.append(_disagrees(found, failed["agreement"]))
    if "sanity" in failed and marked.rows["judge"].count():
        causes += _insane(marked, criteria)
    causes += _pass_mark(marked, criteria.agreement_for(marked))
    if not causes and (items := len(marked.exam.items)) < MIN_ITEMS:
        causes.append(_too_few(f"there are {items} items, and it takes {MIN_ITEMS}"))
    return causes


def misled_by_length(marked: MarkedExam) -> Mask:
    """The rows on which going by length would be wrong."""
    longer, human, _ = _leanings(marked)
    return longer * human < 0


def _unreadable(marked: MarkedExam) -> Iterator[Diagnosis]:
    lost = [answer for answer in marked.every if answer.verdict is None]
    if len(lost) > _MAX_UNREADABLE * len(marked.every):
        yield Diagnosis(
            "unreadable",
            "its replies cannot be read",
            f"{len(lost):,} of {len(marked.every):,} questions got {fault_of(lost[0])}",
            "Read calibration.replies. Raise max_tokens, or use a model that can write JSON.",
        )


def _constant(marked: MarkedExam, found: Agreement) -> Iterator[Diagnosis]:
    if marked.exam.is_paired:
        return
    verdicts, share = marked.rows["judge"].drop_nulls(), RATE.value(found.accuracy.estimate)
    advice = "Ask a narrower question that the bad items plainly fail, or try another model."
    if verdicts.n_unique() == 1:
        evidence = f"its {share} agreement is only the share of labels that say so"
        yield Diagnosis("constant", f"it always says {verdicts[0]}", evidence, advice)
    elif (verdicts == (usual := verdicts.mode().min())).sum() >= 0.85 * len(verdicts):
        rare = marked.rows.filter(pl.col("human") != usual).drop_nulls("judge")
        if (caught := int((rare["judge"] == rare["human"]).sum())) < rare.height / 2:
            evidence = (
                f"despite {share} agreement, it gets {caught} of the other {rare.height} right"
            )
            yield Diagnosis("constant", f"it nearly always says {usual!s}", evidence, advice)


def _pass_mark(marked: MarkedExam, least: float) -> Iterator[Diagnosis]:
    """Pairs test only the order of the scores, and the pass mark is what will decide."""
    exam, mark = marked.exam, marked.exam.judge.pass_at
    if mark is None or exam.labels.kind != "bucket":
        return
    ranks, scores = exam.ranks[""], marked.score_on("")
    top, bottom = scores[ranks == ranks.max()], scores[ranks == ranks.min()]
    failed, passed = int((top < mark).sum()), int((bottom >= mark).sum())
    if 1 - (failed + passed) / (top.size + bottom.size) < least - 1e-9:
        yield Diagnosis(
            "pass mark",
            f"its pass mark of {mark:g} does not part the best items from the worst",
            f"it fails {failed} of the top {top.size} and passes {passed} of the bottom "
            f"{bottom.size}",
            "Move pass_at= to between them, and calibrate with resume=True, which costs no call.",
        )


def _unsteady(marked: MarkedExam, failed: Threshold | None) -> Iterator[Diagnosis]:
    if failed is None or np.isnan(failed.value):
        return
    if failed.name == "swap":
        flips = marked.rows.filter(pl.col("judge") != pl.col("swapped"))
        for place, other in (("first", "second"), ("second", "first")):
            if (same := flips.filter(judge=place, swapped=other).height) >= _ONE_SIDED * len(flips):
                yield Diagnosis(
                    "position",
                    f"it favours whichever is shown {place}",
                    f"it chose that place in both orders on {same:,} of {len(marked.rows):,} pairs",
                    "Name one quality to compare, use a stronger model, or score each alone.",
                )
                return
    yield Diagnosis(
        "erratic",
        "it is erratic, and changes its mind when asked again",
        failed.found,
        "Set temperature=0, and describe what earns each verdict more exactly.",
    )


def _saturated(marked: MarkedExam, disagrees: bool) -> Iterator[Diagnosis]:
    judge = marked.exam.judge
    if judge.kind != "rubric":
        return
    scores, tenth = marked.score_on(""), tenth_of(judge)
    scores = scores[~np.isnan(scores)]
    is_close = marked.exam.is_paired and np.nanmean(np.abs(marked.leads)) < tenth
    if scores.size > 1 and scores.std() <= 0.9 * tenth and (disagrees or is_close):
        yield Diagnosis(
            "saturated",
            "it is saturated, with scores too alike to separate items",
            f"all {count(scores.size, 'item')} score from {scores.min():.3g} to {scores.max():.3g}",
            "Give it anchors from every bucket, describe the low scores, or compare in pairs.",
        )


def _length(marked: MarkedExam, least: float) -> Iterator[Diagnosis]:
    exam, rows = marked.exam, marked.rows
    misled = misled_by_length(marked)
    wrong = int((rows["judge"] != rows["human"]).fill_null(False).to_numpy()[misled].sum())
    if wrong < _MIN_MISLED or 1 - wrong / misled.sum() >= least:
        return
    longer, human, said = _leanings(marked)
    if exam.judge.kind == "rubric" and "" in exam.ranks:
        longer, human, said = _length_ranks(marked), exam.ranks[""], marked.score_on("")
    known = ~np.isnan(said) & ~np.isnan(human)
    n = min(int(known.sum()), len(exam.items))
    if n and pull_beyond(longer[known], said[known], human[known], n) > _SURE_PULL:
        what = (
            "pairs whose better one is shorter" if exam.is_paired else "short passes and long fails"
        )
        yield Diagnosis(
            "length",
            "it favours longer outputs",
            f"it is wrong on {wrong:,} of the {int(misled.sum()):,} {what}",
            "Say in the question that padding counts against an output, and show a short anchor.",
        )


def _leanings(marked: MarkedExam) -> tuple[Floats, Floats, Floats]:
    """For each row, which way its length, its label and the judge lean, from -1 to 1."""
    rows, lengths = marked.rows, _length_ranks(marked)
    good, bad = ("first", "second") if marked.exam.is_paired else verdict_words(marked.exam.judge)
    other = lengths[rows["second"]] if marked.exam.is_paired else np.median(lengths)
    human, said = (
        rows[name].replace_strict({good: 1.0, bad: -1.0, "tie": 0.0}).cast(pl.Float64).to_numpy()
        for name in ("human", "judge")
    )
    return np.sign(lengths[rows["first"]] - other), human, said


def _length_ranks(marked: MarkedExam) -> Floats:
    return pl.Series([len(item.output or "") for item in marked.exam.items]).rank().to_numpy()


def _insane(marked: MarkedExam, criteria: Criteria) -> Iterator[Diagnosis]:
    wrong = dimensions_of(marked, criteria).filter(sane=False)
    name, top, bottom = wrong.select("dimension", "top", "bottom").row(0)
    yield Diagnosis(
        "dimensions",
        f"your best items do not score well on {listed(wrong['dimension'], 3)}",
        f"on {name}, the top bucket averages {top:.3g} and the bottom {bottom:.3g}",
        "Reword those dimensions to say what your best items have, or drop them.",
    )


def _disagrees(found: Agreement, threshold: Threshold) -> Diagnosis:
    if threshold.value >= threshold.limit - 1e-9 and found.kappa.estimate >= 0.5:
        return _too_few(f"kappa could be as low as {found.kappa.low:.2f}")
    if found.kappa.high < 0:
        advice = "Check that the labels mean what the judge does: the first of answers= passes."
        return Diagnosis("reversed", "it says the opposite of the labels", threshold.found, advice)
    settle = "Settle each of calibration.disagreements: ws.review(calibration)."
    if found.kappa.low <= 0:
        advice = "Ask a narrower question, or try a stronger model."
        return Diagnosis("guessing", "it does no better than guessing", threshold.found, advice)
    return Diagnosis("disagrees", "it disagrees with the labels too often", threshold.found, settle)


def _too_few(evidence: str) -> Diagnosis:
    advice = "Label more items, above all of the rarer kind, and calibrate with resume=True."
    return Diagnosis(TOO_FEW, "there are too few labels to tell it from guessing", evidence, advice)
