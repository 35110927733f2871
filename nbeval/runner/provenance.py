"""What a run records of where it came from: fingerprints, params and the commit."""

import inspect
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from nbeval.calls.secrets import Secrets, secrets_in
from nbeval.checks.check import Check
from nbeval.records.case import GoldenSet
from nbeval.records.errors import InputError
from nbeval.records.fingerprint import ANY_VALUE, Fingerprint
from nbeval.records.values import digest, to_json, to_plain, to_text
from nbeval.runner.contents import path_digest
from nbeval.runner.reads import Reads

_MAX_PROMPT_BYTES = 200_000


@dataclass(frozen=True)
class Recipe:
    """What a run is made with. It is remembered for a regrade or retest in the same process."""

    task: Callable[..., Any] | None
    params: Mapping[str, Any]
    checks: Sequence[Check]


class Provenance:
    """A recipe as it stands now."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._task = None if recipe.task is None else Reads(recipe.task)
        self._checks = {c.name: Reads(c.test) for c in recipe.checks if c.spec is None}
        found: list[str] = []
        self._params = _recorded(recipe.params, found)
        found += [s for walk in (self._task, *self._checks.values()) if walk for s in walk.secrets]
        self.secrets = Secrets([*secrets_in(self._params), *found])
        self.params: dict[str, Any] = self.secrets.cleaned(self._params)

    def tags_read(self, golden: GoldenSet, checks: Iterable[Check]) -> list[str]:
        """The tags that a check asks for, which makes them part of the answer key."""
        asked = {name for check in checks for name in check.asks_for}
        if not asked.isdisjoint(("case", "c")):
            asked |= {text for walk in self._checks.values() for text in walk.texts}
        return sorted(
            {name for case in golden for name in case.tags if name in asked} if asked else ()
        )

    def task(self) -> Fingerprint | None:
        if self._task is None:
            return None
        parts, shown = dict(self._task.parts), dict(self._task.shown)
        for name in map(str, self._recipe.params):
            # A prompt or a file counts by its content, wherever it is kept.
            value, hashed = self.params[name], self.params.get(f"{name}_hash")
            label = f"params[{name!r}]"
            parts[label] = str(hashed) if hashed else digest(to_json(value, sort=True))
            if len(text := to_text(value)) <= 60 and not hashed:
                shown[label] = text
        return Fingerprint(
            parts,
            {label: self.secrets.without_any(t) for label, t in shown.items()},
            sources=self._task.sources,
        )

    def checks(self) -> dict[str, Fingerprint | None]:
        found = ((check, self._check(check)) for check in self._recipe.checks)
        return {name: own for check, own in found for name in _grade_names(check)}

    def settled(self) -> tuple[Fingerprint | None, dict[str, Fingerprint | None]]:
        """The same fingerprints, noting what running has changed since they were taken."""
        task = self.task()
        if task and self._task:
            task = replace(task, drift=drift(self._task, Reads(self._recipe.task)))
        checks = self.checks()
        for check in self._recipe.checks:
            if before := self._checks.get(check.name):
                moved = replace(self._check(check), drift=drift(before, Reads(check.test)))
                checks |= dict.fromkeys(_grade_names(check), moved)
        return task, checks

    def _check(self, check: Check) -> Fingerprint:
        options = {
            "options": digest(
                to_json(
                    [check.spec, check.pass_at, check.negate, check.component, check.apart],
                    sort=True,
                )
            )
        }
        reads = self._checks.get(check.name)
        return (
            Fingerprint(options | reads.parts, sources=reads.sources)
            if reads
            else Fingerprint(options)
        )


def _grade_names(check: Check) -> list[str]:
    return [check.name, *(check.judge.parts(check.name).values() if check.judge else ())]


def drift(before: Reads, after: Reads) -> dict[str, str]:
    """What the run itself changed. Counters, logs and caches may hold anything from then on."""
    return {
        label: ANY_VALUE
        if label in before.counters or (label not in before.parts and label.endswith("]"))
        else after.parts.get(label, "")
        for label in before.parts | after.parts
        if before.parts.get(label) != after.parts.get(label)
    }


def _recorded(params: Mapping[str, Any], secrets: list[str]) -> dict[str, Any]:
    """Params as JSON values, with a hash beside each prompt and file."""
    recorded: dict[str, Any] = {}
    for key, value in params.items():
        name = str(key)
        if isinstance(value, PurePath):
            path = Path(value)
            recorded |= {name: path.as_posix(), f"{name}_hash": _file_digest(path)}
            if (
                "prompt" in name.lower()
                and path.is_file()
                and path.stat().st_size < _MAX_PROMPT_BYTES
            ):
                recorded[f"{name}_text"] = path.read_text(encoding="utf-8", errors="replace")
        else:
            recorded[name] = to_plain(_by_content(value, secrets))
            if "prompt" in name.lower() and isinstance(value, str | list):
                recorded[f"{name}_hash"] = digest(to_text(recorded[name]))
    return recorded


def _by_content(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, PurePath):
        return {"file": value.name, "hash": _file_digest(Path(value))}
    if isinstance(value, Mapping):
        return {key: _by_content(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_by_content(item, secrets) for item in value]
    if (
        isinstance(value, str | int | float | None)
        or is_dataclass(value)
        or hasattr(value, "model_dump")
    ):
        return value
    if hasattr(value, "tolist") or isinstance(value, set | frozenset):
        return value
    reads = Reads(value)
    secrets += reads.secrets
    text = str(value)
    # An object's address differs in every process; what it holds does not.
    return (
        f"{text.partition(' at 0x')[0]} {Fingerprint(reads.parts).digest}>"
        if " at 0x" in text
        else text
    )


def _file_digest(path: Path) -> str:
    if (found := path_digest(path)) is None:
        raise InputError(f"params names {path}, which cannot be read. Correct the path.")
    return found


def git_state(task: object) -> tuple[str | None, bool | None]:
    """The commit of the repository that holds `task`, and whether a tracked file is edited."""
    code = getattr(inspect.unwrap(task), "__code__", None) if callable(task) else None
    file = Path(code.co_filename) if code and "-packages" not in code.co_filename else None
    for folder in dict.fromkeys(
        [file.parent if file and file.is_file() else Path.cwd(), Path.cwd()]
    ):
        if any((above / ".git").exists() for above in (folder, *folder.resolve().parents)):
            return _git_status(folder)
    return None, None


def _git_status(folder: Path) -> tuple[str | None, bool | None]:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        report = subprocess.run(command, cwd=folder, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None, None
    lines = report.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ")
    return None if commit == "(initial)" else commit, any(line[0] != "#" for line in lines)
