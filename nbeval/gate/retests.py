"""Further trials of the cases that dropped, until each is blamed or cleared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from nbeval.gate.case_results import case_results
from nbeval.gate.decision import CASES_ALPHA, Compared, counts_of
from nbeval.gate.result import Failure
from nbeval.records.case import GoldenSet
from nbeval.records.errors import count
from nbeval.records.run import Run
from nbeval.runner.provenance import Recipe
from nbeval.runner.runner import Runner
from nbeval.runner.task import Limits
from nbeval.stats.drops import rulings

FIRST_ROUND, _LARGEST_ROUND = 5, 10


@dataclass(frozen=True)
class Retested:
    failures: Sequence[Failure]
    decided: Sequence[str]  # The dropped cases that got all the trials that they needed.
    trials: int


def retest(
    runner: Runner,
    run: Run,
    golden: GoldenSet,
    recipe: Recipe,
    compared: Sequence[Compared],
    most: int,
    limits: Limits,
) -> Retested:
    """Adds up to `most` trials to each dropped case of `compared`."""
    asked = {case.id for case in run._source.cases()}  # A missing shard is not made up for.
    planned = (run._record.trials_per_case or 1) + most
    is_down = counts_of(compared, errors_fail=True).dropped
    dropped = [own for own in compress(compared, is_down) if own.case.id in asked]
    before = _trials_in(dropped)
    unfinished = _in_rounds(runner, run, golden, recipe, compared, dropped, planned, limits)
    return Retested(
        list(_case_failures(compared, dropped, planned, unfinished)),
        [own.case.id for own in dropped if own.case.id not in unfinished],
        _trials_in(dropped) - before,
    )


def _trials_in(cases: Sequence[Compared]) -> int:
    return sum(own.new.trials + own.new.errors for own in cases)


def _in_rounds(
    runner: Runner,
    run: Run,
    golden: GoldenSet,
    recipe: Recipe,
    compared: Sequence[Compared],
    waiting: Sequence[Compared],
    planned: int,
    limits: Limits,
) -> set[str]:
    """Gives the cases that were left undecided."""
    made, size = run._record.trials_per_case or 1, FIRST_ROUND
    while waiting and made < planned:
        is_cut_short = run._source.tallies().trials["pending"].count()
        if is_cut_short or (limits.meter and limits.meter.stop):
            return {own.case.id for own in waiting}  # Out of budget, or the provider is down.
        trials = min(size, planned - made)
        cases = golden._with(c.case for c in waiting)
        fresh = runner.more_trials(run, cases, recipe, trials, limits)
        results, run = case_results(fresh), fresh
        for own in waiting:
            own.new.add(results[own.case.id])
        made, size = made + trials, _LARGEST_ROUND if made > FIRST_ROUND else size
        is_open = rulings(counts_of(compared, errors_fail=True), planned, CASES_ALPHA)[1]
        still = {own.case.id for own, flag in zip(compared, is_open, strict=True) if flag}
        waiting = [own for own in waiting if own.case.id in still]
    return set()


def _case_failures(
    compared: Sequence[Compared], dropped: Sequence[Compared], planned: int, unfinished: set[str]
) -> Iterator[Failure]:
    feared, _ = rulings(counts_of(compared, errors_fail=True), planned, CASES_ALPHA)
    seen = counts_of(compared, errors_fail=False)
    blamed = rulings(seen, planned, CASES_ALPHA)[0] if compared else feared
    suspects = {own.case.id for own in dropped}
    for index, own in enumerate(compared):
        name, new = own.case.id, own.new
        move = f"{seen.old_passes[index]}/{own.old.trials} -> {seen.passes[index]}/{new.trials}"
        if name in suspects and blamed[index]:
            yield Failure("regressed case", name, f"{move}. {new.example}")
        elif not new.trials or name in unfinished or (name in suspects and feared[index]):
            yield Failure(
                "incomplete", name, f"{move}, with {count(new.errors, 'error')}. {new.example}"
            )
