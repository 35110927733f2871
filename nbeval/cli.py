"""The command line."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import nbeval as nb
from nbeval.records.errors import InputError

app = typer.Typer(
    help="Is the change really better, and what did it break?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, keys among them.
    rich_markup_mode=None,
)

RunName = Annotated[
    str, typer.Argument(help="A stored run (v1, or v1@-2 for the one before) or a file.")
]


@app.command()
def demo(
    workspace: Annotated[str, typer.Option(help="A file to keep the runs in.")] = ":memory:",
) -> None:
    """Run two versions of a small built-in assistant and compare them. Needs no key or network."""
    from nbeval.demo import run_demo

    run_demo(nb.Workspace(workspace))


@app.command()
def compare(
    baseline: RunName,
    candidate: RunName,
    workspace: Annotated[Path, typer.Option(help="Where stored runs are.")] = Path("evals.duckdb"),
    cases: Annotated[Path | None, typer.Option(help="A golden set to grade files by.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(help="OURS=THEIRS, as in score=grade.")
    ] = None,
    score: Annotated[str, typer.Option(help="A check or a column, such as seconds.")] = "score",
    by: Annotated[list[str] | None, typer.Option(help="A tag to slice by.")] = None,
    better: Annotated[
        Literal["higher", "lower"] | None, typer.Option(help="Which way is up.")
    ] = None,
    errors: Annotated[
        Literal["missing", "fail"], typer.Option(help="What an error counts as.")
    ] = "missing",
    level: Annotated[float, typer.Option(help="How often the intervals hold the truth.")] = 0.95,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Say whether CANDIDATE is better than BASELINE beyond noise, and what it broke."""
    runs = _find_runs([baseline, candidate], workspace, cases, column or [])
    change = nb.compare(
        *runs, score=score, by=by or None, better=better, errors=errors, level=level
    )
    print(json.dumps(change.to_dict(), indent=2) if as_json else change)


def _find_runs(
    names: list[str], workspace: Path, cases: Path | None, mapped: list[str]
) -> list[nb.Run]:
    """Files are loaded in memory, so that comparing them leaves nothing behind."""
    if wrong := [pair for pair in mapped if "=" not in pair]:
        raise InputError(f"--column {wrong[0]} must be OURS=THEIRS, as in --column score=grade.")
    columns = dict(pair.split("=", 1) for pair in mapped)
    scratch = nb.Workspace(":memory:")
    golden = scratch.load_cases(cases) if cases else None
    stored = (
        nb.Workspace(workspace) if workspace.exists() and not all(map(_is_file, names)) else None
    )
    found = []
    for text in names:
        name, _, which = text.rpartition("@") if "@" in text else (text, "", "")
        if Path(text).is_file():
            name, which = text, ""
        if _is_file(text):
            found.append(
                scratch.load_run(
                    name, name=text, golden=golden, columns=columns, variant=which or None
                )
            )
        elif stored is None:
            raise InputError(
                f"{text!r} is not a file, and there is no {workspace} to hold a run of that name. "
                "Give a file's path, or the workspace with --workspace."
            )
        else:
            is_numbered = text not in stored and which.removeprefix("-").isdecimal()
            found.append(stored[name, int(which)] if is_numbered else stored[text])
    return found


def _is_file(text: str) -> bool:
    return Path(text).is_file() or Path(text.rpartition("@")[0]).is_file()


def main() -> None:
    # A terminal that cannot show a character of an id must not cost the user the verdict.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except InputError as error:
        print(f"nbeval: {error}", file=sys.stderr)
        sys.exit(2)
