"""The commands that compare two runs."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import typer

import nbeval as nb
from nbeval.cli.options import Mapped, Stored, columns_of, workspace_path
from nbeval.formats.trials import variants_in
from nbeval.records.errors import InputError, listed
from nbeval.runner.exports import is_export, is_pattern

RunName = Annotated[
    str,
    typer.Argument(
        help="A stored run (v1, or v1@-2 for the one before), a file, or an export's URL."
    ),
]


Candidate = Annotated[
    str | None, typer.Argument(help="The same; not needed if BASELINE is a file with two variants.")
]
Cases = Annotated[Path | None, typer.Option(help="A golden set to grade files by.")]
Score = Annotated[str, typer.Option(help="A check or a column, such as seconds.")]
By = Annotated[list[str] | None, typer.Option(help="A tag to slice by.")]
Better = Annotated[Literal["higher", "lower"] | None, typer.Option(help="Which way is up.")]
Errors = Annotated[Literal["missing", "fail"], typer.Option(help="What an error counts as.")]
Level = Annotated[float, typer.Option(help="How often the intervals hold the truth.")]
Report = Annotated[Path, typer.Option("--output", "-o", help="Where to write the report.")]

_REPORT = Path("nbeval-report.html")


def demo(
    workspace: Annotated[str, typer.Option(help="A file to keep the runs in.")] = ":memory:",
    output: Report = Path("nbeval-demo.html"),
) -> None:
    """Run two versions of a small built-in assistant and compare them. Needs no key or network."""
    from nbeval.demo import run_demo

    change = run_demo(nb.Workspace(workspace))
    print(f"\nOpen {change.to_html(output)} to see what changed, case by case.")


def compare(
    baseline: RunName,
    candidate: Candidate = None,
    workspace: Stored = None,
    cases: Cases = None,
    column: Mapped = None,
    score: Score = "score",
    by: By = None,
    better: Better = None,
    errors: Errors = "missing",
    level: Level = 0.95,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Say whether CANDIDATE is better than BASELINE beyond noise, and what it broke."""
    runs = _find_runs(baseline, candidate, workspace, cases, column)
    change = nb.compare(
        *runs, score=score, by=by or None, better=better, errors=errors, level=level
    )
    print(json.dumps(change.to_dict(), indent=2) if as_json else change)


def report(
    baseline: RunName,
    candidate: Candidate = None,
    output: Report = _REPORT,
    workspace: Stored = None,
    cases: Cases = None,
    column: Mapped = None,
    score: Score = "score",
    by: By = None,
    better: Better = None,
    errors: Errors = "missing",
    level: Level = 0.95,
) -> None:
    """Write the comparison as one HTML file, with charts and diffs, that works offline."""
    runs = _find_runs(baseline, candidate, workspace, cases, column)
    change = nb.compare(
        *runs, score=score, by=by or None, better=better, errors=errors, level=level
    )
    print(f"Wrote {change.to_html(output)}.")


def _both_variants(file: str, columns: dict[str, str]) -> list[str]:
    variants = variants_in(file, columns) if Path(file).is_file() else []
    if len(variants) != 2:
        held = (
            f" It holds {listed(variants, 12)}: name two, as in {file}@{variants[0]}."
            if len(variants) > 2
            else ""
        )
        raise InputError(f"Give a second run to compare {file} with.{held}")
    return [f"{file}@{variant}" for variant in variants]


def _find_runs(
    baseline: str,
    candidate: str | None,
    given: Path | None,
    cases: Path | None,
    mapped: list[str] | None,
) -> list[nb.Run]:
    """Files are loaded in memory, so that comparing them leaves nothing behind."""
    columns, workspace = columns_of(mapped or []), workspace_path(given)
    names = _both_variants(baseline, columns) if candidate is None else [baseline, candidate]
    scratch = nb.Workspace(":memory:")
    with redirect_stdout(sys.stderr):  # Its notices must not spoil --json.
        golden = scratch.load_cases(cases) if cases else None
    stored = (
        nb.Workspace(workspace) if workspace.exists() and not all(map(_is_file, names)) else None
    )
    found = []
    for text in names:
        name, _, which = text.rpartition("@") if "@" in text else (text, "", "")
        if Path(text).is_file():
            name, which = text, ""
        if is_export(text):
            found.append(scratch.load_run(text, name=_short_name(text, names)))
        elif _is_file(text):
            short, variant = which or _short_name(text, names), which or None
            found.append(
                scratch.load_run(name, name=short, golden=golden, columns=columns, variant=variant)
            )
        elif stored is None:
            raise InputError(
                f"{text!r} is not a file, and there is no {workspace} to hold a run of that name. "
                "Give a file's path, or the workspace with --workspace."
            )
        else:
            is_numbered = text not in stored and which.removeprefix("-").isdecimal()
            found.append(stored[name, int(which)] if is_numbered else stored[text])
    if is_pattern(names[1]) and is_export(names[1]):
        old, new = ({case.id for case in run._source.cases()} for run in found)
        if lacking := listed(sorted(old - new)):
            print(f"nbeval: is a shard missing? {names[1]} lacks {lacking}.", file=sys.stderr)
    return found


def _short_name(file: str, names: list[str]) -> str:
    return Path(file).name if len({Path(name).name for name in names}) > 1 else file


def _is_file(text: str) -> bool:
    return Path(text).is_file() or Path(text.rpartition("@")[0]).is_file()
