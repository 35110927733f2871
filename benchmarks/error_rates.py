"""How often nbeval's claims are wrong, on simulated systems whose true scores are known."""

import sys

import numpy as np
import polars as pl
from timing import report

import nbeval as nb

REPEATS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000


def mostly_stable(rng, n):
    kind = rng.random(n)
    return np.select([kind < 0.62, kind < 0.72], [0.995, 0.005], rng.beta(2, 1.5, n))


def noisy(rng, n):
    return rng.beta(3, 2, n)


def table(scores, column="score"):
    cases, trials = scores.shape
    return pl.DataFrame({"case_id": np.arange(cases).repeat(trials), column: scores.ravel()})


def passes(rng, quality, trials):
    return table((rng.random((quality.size, trials)) < quality[:, None]) * 1.0)


def compare(baseline, candidate, **options):
    return nb.compare(baseline, candidate, resamples=2000, **options)


def share(event, rng, *arguments):
    return np.mean([event(rng, *arguments) for _ in range(REPEATS)], axis=0)


def at_most(label, rate, limit=0.05):
    slack = 2 * (limit * (1 - limit) / REPEATS) ** 0.5  # The simulation's own error.
    return report(label, f"{rate:.1%} (at most {limit:.0%})", rate <= limit + slack)


def any_regressed(rng, world, trials):
    quality = world(rng, 50)
    change = compare(passes(rng, quality, trials), passes(rng, quality, trials))
    return "regressed" in change.cases["status"]


def any_regressed_continuous(rng):
    typical = rng.lognormal(0, 1, (50, 1))
    old, new = (table(typical * rng.lognormal(0, 0.5, (50, 5)), "seconds") for _ in range(2))
    return "regressed" in compare(old, new, score="seconds").cases["status"]


def any_slice_regressed(rng):
    quality = noisy(rng, 50)
    tags = {"topic": (pl.col("case_id") % 12).cast(str), "mode": (pl.col("case_id") // 9).cast(str)}
    old, new = (passes(rng, quality, 3).with_columns(**tags) for _ in range(2))
    return "regressed" in compare(old, new).slices["status"]


def broken_case_named(rng):
    quality = mostly_stable(rng, 49)
    old, new = (passes(rng, np.append(first, quality), 5) for first in (1.0, 0.0))
    return compare(old, new).cases.filter(case_id=0)["status"].item() == "regressed"


def lucky_winner(rng, world, variants):
    quality = world(rng, 50)
    return nb.rank({f"v{i}": passes(rng, quality, 5) for i in range(variants)}).winner is not None


def latency_coverage(rng, cases, trials, tail, slowdown):
    """Each case has its own typical time, and each trial a long right tail around it."""
    draw, mean = {
        "lognormal(1)": (lambda size: rng.lognormal(0, 1, size), np.exp(0.5)),
        "Pareto(2.5)": (lambda size: 1 + rng.pareto(2.5, size), 2.5 / 1.5),
    }[tail]
    typical = rng.lognormal(0, 0.7, (cases, 1))
    old, new = (table(f * typical * draw((cases, trials)), "seconds") for f in (1, slowdown))
    change = compare(old, new, score="seconds")
    truths = (slowdown - 1) * mean * np.array([typical.mean(), np.exp(0.7**2 / 2)])
    return [
        i.low <= t <= i.high for i, t in zip((change.rerun, change.new_cases), truths, strict=True)
    ]


def moved(quality, change):
    room = 1 - quality if change > 0 else quality
    return quality + room * change / room.mean()


def planned_trials(rng, world, change):
    quality = world(rng, 50)
    plan = nb.noise(passes(rng, quality, 5), resamples=200).plan(detect=change)
    old, new = (passes(rng, q, plan.trials) for q in (quality, moved(quality, change)))
    return plan.power, compare(old, new).verdict == ("better" if change > 0 else "worse")


def planned_cases(rng, change):
    plan = nb.noise(passes(rng, mostly_stable(rng, 50), 5), resamples=200).plan(detect=change)
    quality = mostly_stable(rng, plan.cases)
    breaks = (quality > 0.99) & (rng.random(plan.cases) < -change / 0.62)
    old, new = (passes(rng, q, plan.cases_trials) for q in (quality, np.where(breaks, 0, quality)))
    return 0.8, compare(old, new).new_cases_verdict == "worse"


def reaches(label, promised, reached):
    return report(
        label, f"{reached:.1%} (promised {promised:.1%})", abs(reached - promised) <= 0.05
    )


def main():
    rng, met = np.random.default_rng(0), []
    for world in (mostly_stable, noisy):
        name = world.__name__
        for trials in (5, 10):
            rate = share(any_regressed, rng, world, trials)
            met.append(at_most(f"any case regressed, {name}, {trials} trials", rate))
        met.append(at_most(f"winner among 10 equal, {name}", share(lucky_winner, rng, world, 10)))
        for change in (0.05, -0.05):
            met.append(
                reaches(
                    f"plan.trials, {name}, {change:+}", *share(planned_trials, rng, world, change)
                )
            )
    met.append(at_most("winner among 3 equal, noisy", share(lucky_winner, rng, noisy, 3)))
    met.append(at_most("any case regressed, latencies", share(any_regressed_continuous, rng)))
    met.append(at_most("any of 18 slices regressed", share(any_slice_regressed, rng)))
    rate = share(broken_case_named, rng)
    met.append(report("5/5 to 0/5 is regressed", f"{rate:.1%} (at least 90%)", rate >= 0.9))
    met.append(reaches("plan.cases, mostly_stable, -0.08", *share(planned_cases, rng, -0.08)))
    for tail in ("lognormal(1)", "Pareto(2.5)"):
        for cases, trials in ((15, 3), (50, 5), (150, 5)):
            for slowdown in (1, 1.5):
                rerun, new = share(latency_coverage, rng, cases, trials, tail, slowdown)
                label = f"coverage, {tail}, {cases} x {trials}, x{slowdown}"
                met.append(
                    report(
                        label, f"rerun {rerun:.1%}, new cases {new:.1%}", min(rerun, new) >= 0.93
                    )
                )
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
