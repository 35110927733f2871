"""Every check that each case of a run must face, settled before the first call is paid for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from nbeval.checks.answers import expected_check, fact_check
from nbeval.checks.check import Bound, Check, check
from nbeval.records.case import Case
from nbeval.records.errors import InputError, count, listed
from nbeval.records.run import TRIAL_SCHEMA

Checks: TypeAlias = (
    Callable[..., Any] | Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
)


class Suite(NamedTuple):
    """One case's checks, each made ready for it."""

    names: tuple[str, ...]
    tests: list[tuple[Check, Bound]]


def named_checks(checks: Checks) -> list[Check]:
    """The user's `checks=` as a list in which no two have the same name."""
    if isinstance(checks, Mapping):
        made = [check(test, name=str(name)) for name, test in checks.items()]
    elif isinstance(checks, Iterable) and not isinstance(checks, str):
        made = [check(test) for test in checks]
    else:
        made = [check(checks)]
    return _numbered(made)


def case_checks(case: Case) -> list[Check]:
    """The checks that a case's own answer key asks for."""
    made = []
    if "expected" in case.key:
        made.append(expected_check(case.expected))
    if "fact" in case.key:
        made.append(fact_check(case.fact))
    return made


def suites_for(cases: Sequence[Case], shared: Sequence[Check]) -> dict[str, Suite]:
    """Each case's checks by its id. A shared check replaces a case's own of the same name."""
    taken = {found.name for found in shared}
    suites = {}
    for case in cases:
        every = [*(found for found in case_checks(case) if found.name not in taken), *shared]
        names = tuple(found.name for found in every)
        suites[case.id] = Suite(names, [(found, found.bind(case)) for found in every])
    unchecked = [case_id for case_id, suite in suites.items() if not suite.names]
    if unchecked and len(unchecked) < len(suites):
        raise InputError(
            f"{count(len(unchecked), 'case')} would go unchecked while the others are scored: "
            f"{listed(unchecked)}. Give each an `expected` or a `fact`, or pass checks= for all."
        )
    return suites


def _numbered(checks: list[Check]) -> list[Check]:
    """A name that is taken, by another check or by a column of trials, gets a number."""
    taken, made = set(TRIAL_SCHEMA), []
    for found in checks:
        name, number = found.name, 1
        if name in TRIAL_SCHEMA:
            name = f"{name}_check"
        while name in taken:
            number += 1
            name = f"{found.name}_{number}"
        taken.add(name)
        made.append(found if name == found.name else replace(found, name=name))
    return made
