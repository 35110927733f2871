"""What several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from nbeval.records.errors import InputError

Stored = Annotated[Path, typer.Option(help="Where stored runs are.")]
Mapped = Annotated[list[str] | None, typer.Option(help="OURS=THEIRS, as in score=grade.")]

WORKSPACE = Path("evals.duckdb")


def columns_of(mapped: list[str]) -> dict[str, str]:
    if wrong := [pair for pair in mapped if "=" not in pair]:
        raise InputError(f"--column {wrong[0]} must be OURS=THEIRS, as in --column score=grade.")
    return dict(pair.split("=", 1) for pair in mapped)
