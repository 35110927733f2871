"""What the gate keeps beside the code: the baseline, judges' freezes and a review's sign-off.

Each is JSON with a line for each entry, in sorted order and with no dates of its own making, so
that a diff shows only what changed.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nbeval.formats.files import read_text, stem_of
from nbeval.formats.writing import write_whole
from nbeval.gate.case_results import CaseResult
from nbeval.records.case import Case
from nbeval.records.errors import InputError
from nbeval.records.fingerprint import ANY_VALUE, Fingerprint
from nbeval.records.values import digest, to_json, to_text

FORMAT = 1
_ENDING = ".baseline.json"


@dataclass(frozen=True)
class BaselineCase:
    """One case of a baseline."""

    content: str
    result: CaseResult
    is_smoke: bool


@dataclass(frozen=True)
class Baseline:
    run: str
    task: Fingerprint | None
    checks: Mapping[str, Fingerprint]
    judges: Mapping[str, bool]  # Whether each was frozen, and so gates.
    tags_read: Sequence[str]
    cases: Mapping[str, BaselineCase]


def baseline_path(cases: Path | None, given: str | Path | None) -> Path:
    """By default beside the cases, so that two sets can never share one."""
    if given is not None:
        if (path := Path(given).expanduser()).suffix != ".json" or path.resolve() == cases:
            raise InputError(f"{given} cannot be the baseline. Name a file that ends in {_ENDING}.")
        return path
    if cases is None:
        raise InputError(
            "These cases are not from a file, so there is no place for their baseline. "
            f"Give one, as in baseline='support{_ENDING}'."
        )
    return cases.with_name(stem_of(cases) + _ENDING)


def beside(baseline: Path, kind: Literal["judges", "review"]) -> Path:
    return baseline.with_name(
        f"{baseline.name.removesuffix(_ENDING).removesuffix('.json')}.{kind}.json"
    )


def content_of(case: Case, tags_read: Sequence[str]) -> str:
    read = [to_text(case.tags.get(name)) for name in tags_read]
    return digest(to_json([case.input_text(), case.key, read], sort=True))


def edits_since(
    baseline: Baseline, cases: Iterable[Case], failed: Collection[str]
) -> tuple[list[str], list[str]]:
    """The edited cases that had been failing, in the baseline or among `failed`, and the others."""
    edited = {
        case.id: known.result
        for case in cases
        if (known := baseline.cases.get(case.id))
        and not case.is_archived
        and known.content != content_of(case, baseline.tags_read)
    }
    failing = [
        name
        for name, old in edited.items()
        if name in failed or old.passes(old.checks) < old.trials
    ]
    return failing, [name for name in edited if name not in failing]


def read_freezes(baseline: Path) -> dict[str, dict[str, Any]]:
    if not (path := beside(baseline, "judges")).exists():
        return {}
    with reading(path) as held:
        return {
            name: own | {"made_of": dict(own["made_of"])} for name, own in held["frozen"].items()
        }


def write_baseline(path: Path, baseline: Baseline) -> None:
    if path.exists() and '"tags_read"' not in read_text(path):
        raise InputError(
            f"{path} exists and is no baseline, so it was left alone. Name another file."
        )
    write(
        path,
        {
            "run": baseline.run,
            "task": baseline.task and plain(baseline.task),
            "checks": {name: plain(own) for name, own in baseline.checks.items()},
            "judges": dict(baseline.judges),
            "tags_read": list(baseline.tags_read),
            "cases": {name: _written(own) for name, own in baseline.cases.items()},
        },
    )


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise InputError(
            f"There is no baseline at {path}. Make one, and commit it: "
            "nbeval run --name good --trials 10, then nbeval promote good."
        )
    with reading(path) as held:
        return Baseline(
            run=held["run"],
            task=held["task"] and fingerprint(held["task"]),
            checks={name: fingerprint(own) for name, own in held["checks"].items()},
            judges=dict(held["judges"]),
            tags_read=held["tags_read"],
            cases={name: _known(own) for name, own in held["cases"].items()},
        )


def plain(found: Fingerprint) -> dict[str, str]:
    portable = found.portable()
    return dict(sorted({**portable.parts, **portable.drift}.items()))


def fingerprint(parts: Mapping[str, str]) -> Fingerprint:
    return Fingerprint(parts, drift={name: own for name, own in parts.items() if own == ANY_VALUE})


def write(path: Path, content: Mapping[str, Any]) -> None:
    def dumped(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    def block(value: Any) -> str:
        if not isinstance(value, dict) or not value:
            return dumped(value)
        lines = (f"    {dumped(name)}: {dumped(value[name])}" for name in sorted(value))
        return "{\n" + ",\n".join(lines) + "\n  }"

    fields = (
        f"  {dumped(name)}: {block(value)}" for name, value in {"format": FORMAT, **content}.items()
    )
    write_whole(path, "{\n" + ",\n".join(fields) + "\n}\n")


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    """The file's content. Whatever turns out to be wrong with it while it is used is named."""
    text = read_text(path)
    try:
        held = json.loads(text)
        is_newer = held["format"] > FORMAT
        if not is_newer:
            yield held
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        where = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"{path}{where} is damaged, as by a merge conflict or an edit. "
            "Restore it from version control, or promote a run again."
        ) from None
    if is_newer:
        raise InputError(f"{path} was written by a newer nbeval. Upgrade to read it.")


def _written(known: BaselineCase) -> dict[str, Any]:
    result = known.result
    together = sorted(
        [*sorted(failed), n] for failed, n in result.outcomes.items() if len(failed) > 1
    )
    return (
        {
            "trials": result.trials,
            "passes": {name: result.passes([name]) for name in sorted(result.checks)},
        }
        | ({"failed_together": together} if together else {})
        | ({"smoke": True} if known.is_smoke else {})
        | {"content": known.content}
    )


def _known(written: Mapping[str, Any]) -> BaselineCase:
    trials, passes = written["trials"], written["passes"]
    outcomes = Counter({frozenset(names): n for *names, n in written.get("failed_together", ())})
    alone = {
        frozenset([name]): trials - passed - sum(n for own, n in outcomes.items() if name in own)
        for name, passed in passes.items()
    }
    outcomes.update(alone)
    outcomes[frozenset()] = trials - outcomes.total()
    if trials < 1 or not all(type(n) is int and n >= 0 for n in outcomes.values()):
        raise ValueError(written)
    return BaselineCase(
        written["content"], CaseResult(set(passes), +outcomes), bool(written.get("smoke"))
    )
