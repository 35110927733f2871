"""Defaults from `[tool.nbeval]` in the nearest pyproject.toml, for the command line and pytest."""

import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from nbeval.calls.secrets import Secrets
from nbeval.formats.files import read_text
from nbeval.records.errors import InputError, suggest

_PATHS = ("cases", "workspace", "baseline")
_TYPES: dict[str, Any] = {
    **dict.fromkeys((*_PATHS, "task", "checks", "tier"), str),
    **dict.fromkeys(("trials", "retests", "concurrency"), int),
    **dict.fromkeys(("timeout", "bill", "share"), int | float),
    **dict.fromkeys(("columns", "params"), dict),
    "budget": int | float | dict,
    "review": bool,
}


@dataclass(frozen=True)
class Settings:
    root: Path
    values: Mapping[str, Any]

    def need(self, name: str) -> Any:
        if name not in self.values:
            raise InputError(f"No {name} is given. Pass it, or set `{name}` under [tool.nbeval].")
        return self.values[name]

    def some(self, *names: str) -> dict[str, Any]:
        """Those that are set, with `checks` imported."""
        found = {name: self.values[name] for name in names if name in self.values}
        return found | ({"checks": self.imported("checks")} if "checks" in found else {})

    @property
    def workspace(self) -> Path:
        return Path(self.values.get("workspace", self.root / "evals.duckdb"))

    def imported(self, name: str) -> Any:
        """What a setting such as "app.answers:answer" names."""
        if not isinstance(target := self.need(name), str):
            return target
        module, _, attribute = target.partition(":")
        if not module or not attribute:
            raise InputError(f"The {name} {target!r} must be written as module:name.")
        sys.path[:0] = [own for own in map(str, {Path.cwd(), self.root}) if own not in sys.path]
        try:
            return reduce(
                getattr,
                attribute.split("."),
                import_module(module.removesuffix(".py").replace("/", ".")),
            )
        except (Exception, SystemExit) as error:
            cause = Secrets().without_any(f"{type(error).__name__}: {error}")
            raise InputError(f"The {name} {target!r} cannot be imported: {cause}") from None


def settings_for(start: Path, surface: str | None = None, **given: Any) -> Settings:
    """What is `given` comes first, then the table of the `surface`, then the file's own values."""
    files = (folder / "pyproject.toml" for folder in (start, *start.resolve().parents))
    path = next((own for own in files if own.is_file()), None)
    try:
        table = tomllib.loads(read_text(path)).get("tool", {}).get("nbeval", {}) if path else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct it.") from None
    surfaces = table.pop("surfaces", {})
    if not isinstance(surfaces, dict) or not all(
        isinstance(own, dict) for own in surfaces.values()
    ):
        raise InputError(
            f"{path}: each surface must be a table, as [tool.nbeval.surfaces.billing]."
        )
    for name in given.keys() - {*_TYPES, "gate_trials", "shards"}:
        raise InputError(f"There is no setting {name!r}. {suggest(name, _TYPES)}")
    if surface is not None and surface not in surfaces:
        raise InputError(
            f"There is no [tool.nbeval.surfaces.{surface}]. {suggest(surface, surfaces)}"
        )
    root = path.parent if path and (table or surfaces) else start
    values = table | surfaces.get(surface, {})
    for name, value in values.items():
        if name not in _TYPES:
            raise InputError(
                f"{path}: [tool.nbeval] has no setting {name!r}. {suggest(name, _TYPES)}"
            )
        if not isinstance(value, _TYPES[name]):
            raise InputError(
                f"{path}: {name} = {value!r} under [tool.nbeval] is of the wrong kind."
            )
    values |= {name: root / values[name] for name in _PATHS if name in values}
    if (
        given.get("cases")
        and "cases" in values
        and Path(given["cases"]).resolve() != values["cases"].resolve()
    ):
        values.pop("baseline", None)  # It is the other set's.
    if isinstance(given.get("budget"), dict) and (own := values.get("budget")):
        given["budget"] = (own if isinstance(own, dict) else {"cost": own}) | given["budget"]
    return Settings(
        root, values | {name: value for name, value in given.items() if value is not None}
    )
