"""The runs of a race, whose trials were spread unevenly and stopped on what they showed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbeval.analysis.measures import Measure, Measured
from nbeval.analysis.pairing import Pairing
from nbeval.analysis.trials import Trials
from nbeval.analysis.verdicts import Verdict, verdict_of
from nbeval.records.errors import InputError, count
from nbeval.records.interval import Interval
from nbeval.records.output import USAGE
from nbeval.stats.race import STEP, Race, Round
from nbeval.stats.scale import Scale
from nbeval.stats.scores import Floats, Mask, Scores, mean_change
from nbeval.views.units import roughly

# Each trial's round, how many its case could expect in that round, and the round's weight.
DESIGN = {"race_round": "int", "race_rate": "float", "race_weight": "float"}
# What a race's many looks leave of the usual 5%, for claims on checks, slices and cases.
CLAIM_LEVEL = 0.99
# Fixed runs sized for `detect` would call a change of this share of it beyond noise.
_HIDDEN_SHARE = 0.7


@dataclass(frozen=True)
class Raced:
    rerun: tuple[Interval, Verdict]
    note: str
    is_finished: bool

    def for_new_cases(self, plain: Interval, sign: int) -> tuple[Interval, Verdict]:
        """The interval of the plain case means, moved to the race's estimate and no narrower."""
        own, verdict = self.rerun
        shift = own.estimate - plain.estimate
        low, high = min(plain.low + shift, own.low), max(plain.high + shift, own.high)
        found = Interval(own.estimate, low, high)
        return found, verdict if verdict == "incomplete" else verdict_of(found, sign)


def is_raced(side: Trials) -> bool:
    return "race_rate" in side.table.columns


def refuse_raced(sides: Sequence[Trials]) -> None:
    for side in filter(is_raced, sides):
        raise InputError(
            f"{side.origin.label} is from a race, which chose where to spend its trials and when "
            "to stop. It can only be compared with its rival, as stored runs: "
            "nb.compare(ws[baseline], ws[candidate]). For anything else, use ws.run."
        )


def raced(pairing: Pairing, measure: Measure, level: float) -> Raced | None:
    """The change by the race's own weights. None if neither run is from a race."""
    old, new = pairing.sides
    if not any(map(is_raced, pairing.sides)):
        return None
    designs = [side.record.race if side.record else {} for side in (old, new)]
    design = designs[1] or designs[0]
    origins = {
        own.get("token") or (s.record and str(s.record.seed))
        for own, s in zip(designs, (old, new), strict=True)
    }
    if not design or origins != {design["token"], design["rival"]} or pairing.members is not None:
        refuse_raced(pairing.sides)
    if level != 0.95:
        raise InputError("A race is run for level=0.95, and its interval holds only at that.")
    is_primary = (measure.name, measure.errors) == (design["score"], design["errors"]) and all(
        s.record and s.record.kind != "regrade" for s in (old, new)
    )
    # For another score, the race may have stopped anywhere, so take its early and widest margin.
    margin = None if is_primary else 2 * STEP
    race = replay(pairing, measure, design["detect"])
    seen = _of_scored_cases(race.interval(margin), measure)
    is_finished = not any(side.table["pending"].count() for side in (old, new) if is_raced(side))
    is_finished &= not is_primary or race.state() != "open"
    verdict = verdict_of(seen, measure.sign)
    if any(run.gaps.any() for run in measure.runs):
        ends = measure.scale.low, measure.scale.high
        for own in (ends, ends[::-1]):
            filled = replay(pairing, measure, design["detect"], own).interval(margin)
            could_hide = abs(filled.estimate - seen.estimate) >= _HIDDEN_SHARE * design["detect"]
            if verdict_of(filled, measure.sign) != verdict or (
                verdict == "within noise" and could_hide
            ):
                verdict = "incomplete"
    if np.isnan(seen.estimate) or (verdict == "within noise" and not is_finished):
        verdict = "incomplete"
    calls = sum(side.table["pending"].null_count() for side in (old, new) if is_raced(side))
    note = f"A race of {count(race.rounds, 'round')} and {count(calls, 'call')}"
    if is_primary and is_finished:
        fixed = race.fixed_trials() * len(pairing.ids) * sum(map(is_raced, (old, new)))
        note += f", where fixed runs would take about {roughly(fixed)}" * (race.rounds > 1)
        found = f". It finds a change of {measure.unit.size(design['detect'])} four times in five"
        note += found * (verdict == "within noise")
    elif not is_primary:
        note += ". It did not stop on these scores, so the interval is widened"
    return Raced((seen, verdict), f"{note}.", is_finished)


def _of_scored_cases(found: Interval, measure: Measure) -> Interval:
    """A race counts a case with no score as unchanged, but the comparison leaves it out."""
    scored = np.all([run.scores.counts > 0 for run in measure.runs], axis=0)
    ends = np.array([found.estimate, found.low, found.high])
    ends *= _asked(measure).sum() / (scored.sum() or 1)
    old, new = (run.scores.only(scored) for run in measure.runs)
    if not scored.any():
        ends[0] = np.nan
    elif not (old.squares + new.squares).any():  # Nothing varied, so weights would only blur it.
        ends[0] = np.clip(mean_change(old, new), *ends[1:])
    most = np.inf if measure.name in USAGE else measure.scale.high - measure.scale.low
    return Interval(*map(float, ends.clip(-most, most) if most else ends))


def _asked(measure: Measure) -> Mask:
    return np.asarray(np.all([run.scores.counts + run.gaps > 0 for run in measure.runs], axis=0))


def levels_around(change: float, old: Scores, new: Scores, scale: Scale) -> list[float]:
    """The plain scores, each moved as far as it is noisy, until their gap is the race's change."""
    plain = [float(run.means.mean()) for run in (old, new)]
    noise = [float((run.variances / run.counts).sum()) for run in (old, new)]
    share = noise[0] / sum(noise) if sum(noise) else 0.5
    before = plain[0] - share * (change - (plain[1] - plain[0]))
    before = min(max(before, scale.low - min(change, 0)), scale.high - max(change, 0))
    return [before, before + change]


def replay(
    pairing: Pairing,
    measure: Measure,
    detect: float,
    fill: tuple[float, float] = (np.nan, np.nan),
    history: tuple[Floats, Floats] | None = None,
) -> Race:
    """The race as it stood after its last whole round. `fill` stands in for each side's gaps."""
    asked = _asked(measure)
    codes, tables, settled = np.cumsum(asked) - 1, [], 0.0
    for place, (side, run) in enumerate(zip(pairing.sides, measure.runs, strict=True)):
        if is_raced(side):
            tables.append(_trials(side, run, fill[place]).rename({"value": str(place)}))
        else:
            stored = run.scores if np.isnan(fill[place]) else run.filled(fill[place])
            stored_at = place
            settled = settled_variance(stored.only(asked))
    table = tables[0]
    if len(tables) == 2:
        rival = tables[1].select("case", "trial", "1", rival_pending="pending")
        table = table.join(rival, ["case", "trial"], how="left", maintain_order="left")
        table = table.with_columns(
            pending=pl.col("pending") | pl.col("rival_pending").fill_null(True)
        )
    else:
        table = table.with_columns(pl.Series(str(stored_at), stored.means[table["case"]]))
    race = Race(max(int(asked.sum()), 1), detect, settled, history)
    table = table.filter(asked[table["case"]]).sort("race_round", "case", "trial")
    for own in table.partition_by("race_round"):
        if own["pending"].any():
            break
        done = Round(codes[own["case"]], own["race_rate"].to_numpy(), own["race_weight"][0])
        race.add(done, own["0"].to_numpy(), own["1"].to_numpy())
    return race


def settled_variance(stored: Scores) -> float:
    """Of a stored run's mean, with one flip that it may not have shown."""
    trials = np.maximum(stored.counts, 1)
    flip = float(np.nanmax(stored.highest - stored.lowest)) or float(np.ptp(stored.values)) or 1.0
    return float((stored.variances / trials).sum() + (flip**2 / trials**2).mean()) / trials.size**2


def _trials(side: Trials, run: Measured, fill: float) -> pl.DataFrame:
    own = pl.DataFrame([run.column(side.table, name) for name in ("trial", "pending", *DESIGN)])
    values = np.where(np.isnan(run.values), fill, run.values)
    return own.with_columns(pl.col("pending").is_not_null(), case=run.case_of, value=values)
