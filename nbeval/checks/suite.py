"""Every check that each case of a run must face, settled before the first call is paid for."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from nbeval.checks.answers import answer_test
from nbeval.checks.check import Bound, Check, check
from nbeval.checks.retrieval import if_sources_reported, reciprocal_rank, retrieved
from nbeval.checks.specs import UNSUPPORTED, from_spec
from nbeval.checks.text import contains_test
from nbeval.records.case import Case
from nbeval.records.errors import InputError, count, listed
from nbeval.records.item import Item
from nbeval.records.labels import Labels
from nbeval.records.run import TRIAL_SCHEMA
from nbeval.records.values import to_json

_One: TypeAlias = Callable[..., Any] | Labels
Checks: TypeAlias = _One | Iterable[_One] | Mapping[str, _One]


class Suite(NamedTuple):
    """One case's checks, each made ready for it."""

    names: tuple[str, ...]
    tests: list[tuple[Check, Bound]]
    # Judges come after the code, each with the case as it is to be shown.
    judges: Sequence[tuple[Check, Item]] = ()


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
    made, key = [], case.key
    for part in ("expected", "fact"):
        if part in key:
            made.append(_answer_check(part, to_json(key[part])))
    made += [from_spec(spec) for spec in key.get("checks", ())]
    if "source" in key:
        own = {found.name for found in made}
        ranked = [
            make(key["source"]) for make in (retrieved, reciprocal_rank) if make.__name__ not in own
        ]
        made += [replace(found, test=if_sources_reported(found.test)) for found in ranked]
    return _numbered(made) if "checks" in key else made


@lru_cache(maxsize=4096)  # Many cases may share one answer.
def _answer_check(part: str, answer: str) -> Check:
    make, kind = (answer_test, "equals") if part == "expected" else (contains_test, "contains")
    return Check(part, make(json.loads(answer)), spec={"type": kind})


def is_graded(found: Check) -> bool:
    return found.spec is None or found.spec["type"] != UNSUPPORTED


def needs_folder(found: Check) -> bool:
    return found.spec is not None and found.spec["type"] == "file_exists"


def suites_for(
    cases: Sequence[Case], given: Sequence[Check]
) -> tuple[list[Check], dict[str, Suite]]:
    """The given checks under their final names, and each case's checks by its id.

    A given check faces every case. But one that has the name of an answer key replaces that key's
    check, and one that has the name of an unsupported assertion stands in for it where it occurs.
    """
    own = {case.id: case_checks(case) for case in cases}
    every = [found for checks in own.values() for found in checks]
    wanting = {_written_name(found) for found in every if not is_graded(found)}
    taken = {found.name for found in every if is_graded(found)} - {"expected", "fact"}
    given = _numbered(list(given), taken)
    stand_ins = {found.name: found for found in given if found.name in wanting}
    shared = [found for found in given if found.name not in stand_ins]
    replaced = {found.name for found in shared}
    has_referee = any(found.judge and found.judge.kind == "reference" for found in shared)
    depends_on_case = any(found.judge or found.asks_for for found in shared)
    suites: dict[str, Suite] = {}
    plain: Suite | None = None  # Every case with no checks of its own has the same suite.
    for case in cases:
        if plain and not own[case.id]:
            suites[case.id] = plain
            continue
        # A judge that reads `expected` as its reference is there to accept other wordings.
        unused = replaced | {"expected"} if has_referee and case.reference is None else replaced
        tests = [
            _bound(found, case, stand_ins) for found in own[case.id] if found.name not in unused
        ]
        tests += [(found, found.bind(case)) for found in shared if not found.judge]
        judges = [(found, found.judge.item_for(case)) for found in shared if found.judge]
        judges += [(found, found.judge.item_for(case)) for found, _ in tests if found.judge]
        tests = [pair for pair in tests if not pair[0].judge] if judges else tests
        suites[case.id] = Suite(tuple(found.name for found, _ in tests), tests, judges)
        plain = plain if own[case.id] or depends_on_case else suites[case.id]
    _require_all_or_none_checked(suites)
    if mixed := {c.name for c in every if c.apart} & {c.name for c in every if not c.apart}:
        raise InputError(
            f"{listed(sorted(mixed))} is `apart` in only some cases. Give those another `name`."
        )
    return given, suites


def _written_name(found: Check) -> str:
    """An unsupported assertion's name, before a second one in the same case was numbered."""
    return str((found.spec or {})["name"])


def _bound(found: Check, case: Case, stand_ins: Mapping[str, Check]) -> tuple[Check, Bound]:
    if stand_ins and not is_graded(found) and (stand_in := stand_ins.get(_written_name(found))):
        with_value = replace(case, key={**case.key, "value": (found.spec or {}).get("value")})
        bound = stand_in.test if stand_in.judge else stand_in.bind(with_value)
        return replace(stand_in, name=found.name), bound
    return found, found.bind(case)


def _require_all_or_none_checked(suites: Mapping[str, Suite]) -> None:
    unchecked = [
        case_id
        for case_id, suite in suites.items()
        if not suite.judges and not any(is_graded(found) for found, _ in suite.tests)
    ]
    if unchecked and len(unchecked) < len(suites):
        wanting = dict.fromkeys(name for case_id in unchecked for name in suites[case_id].names)
        cause = f" (nbeval cannot make {listed(wanting)})" if wanting else ""
        raise InputError(
            f"{count(len(unchecked), 'case')} would go unchecked{cause} "
            "while the others are scored: "
            f"{listed(unchecked)}. Give each an `expected`, a `fact` or `checks`, or pass checks=."
        )


def _numbered(checks: list[Check], others: Iterable[str] = ()) -> list[Check]:
    """A name that is taken, by another check or by a column of trials, gets a number."""
    taken, made = {*TRIAL_SCHEMA, *others}, []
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
