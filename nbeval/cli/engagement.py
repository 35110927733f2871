"""The command for a scheduled write-back."""

from pathlib import Path
from typing import Annotated

import typer

from nbeval.cli.options import Mapped, Stored, columns_of, existing, workspace_path


def engagement(
    file: Annotated[Path, typer.Argument(help="An analytics export.")],
    workspace: Stored = None,
    run: Annotated[str | None, typer.Option(help="Look for the posts in this run only.")] = None,
    observed_at: Annotated[
        str | None, typer.Option(help="When it was exported, if no column says: a date, or today.")
    ] = None,
    column: Mapped = None,
    dayfirst: Annotated[
        bool | None, typer.Option("--dayfirst/--monthfirst", help="How to read 01/02/2026.")
    ] = None,
    at_days: Annotated[float, typer.Option(help="The age at which posts are compared.")] = 7,
) -> None:
    """Write an export's numbers back to the published outputs, and list the posts still due."""
    ws, columns = existing(workspace_path(workspace)), columns_of(column or [])
    recorded = ws.record_engagement(
        file, run=run, observed_at=observed_at, columns=columns, dayfirst=dayfirst
    )
    print(recorded)
    print(ws.engagement(run, at_days=at_days))
