"""What several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from nbeval.gate.settings import settings_for
from nbeval.records.errors import InputError
from nbeval.workspace import Workspace

Stored = Annotated[Path | None, typer.Option(help="Where runs are stored.")]
Mapped = Annotated[list[str] | None, typer.Option(help="OURS=THEIRS, as in score=grade.")]


def workspace_path(given: Path | None) -> Path:
    return given or settings_for(Path.cwd()).workspace


def existing(path: Path) -> Workspace:
    if not path.is_file():
        raise InputError(f"There is no {path}. Give the workspace with --workspace.")
    return Workspace(path)


def columns_of(mapped: list[str]) -> dict[str, str]:
    if wrong := [pair for pair in mapped if "=" not in pair]:
        raise InputError(f"--column {wrong[0]} must be OURS=THEIRS, as in --column score=grade.")
    return dict(pair.split("=", 1) for pair in mapped)
