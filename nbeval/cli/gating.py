"""The commands that keep a golden set at work in CI. Each takes defaults from [tool.nbeval]."""

import json
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nbeval.cli.options import Stored, existing
from nbeval.configured import RUN_OPTIONS, open_cases, run_gate
from nbeval.formats.writing import write_whole
from nbeval.gate.settings import Settings, settings_for
from nbeval.records.errors import InputError
from nbeval.runner.exports import require_free

Cases = Annotated[Path | None, typer.Argument(help="The golden set's file.")]
Task = Annotated[str | None, typer.Argument(help="The task, as module:function.")]
Name = Annotated[str, typer.Argument(help="The name of a stored run.")]
Checks = Annotated[str | None, typer.Option(help="A check or a list of them, as module:name.")]
Trials = Annotated[int | None, typer.Option(help="How many times each case is run.")]
Baseline = Annotated[Path | None, typer.Option(help="Its file, if not beside the cases.")]
Surface = Annotated[str | None, typer.Option(help="A table under [tool.nbeval.surfaces].")]
Limit = Annotated[list[str] | None, typer.Option(help="cost=DOLLARS, calls=N or seconds=N.")]
Export = Annotated[str | None, typer.Option(help="A path or URL to write the whole run to.")]
Report = Annotated[Path | None, typer.Option(help="A file to write this report to.")]


def run(
    cases: Cases = None,
    task: Task = None,
    *,
    name: Annotated[str, typer.Option(help="What to call the run.")],
    trials: Trials = None,
    checks: Checks = None,
    budget: Limit = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the last such run.")] = False,
    shard: Annotated[str | None, typer.Option(help="Run one part of the cases, as in 1/4.")] = None,
    export: Export = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the forecast.")] = False,
    workspace: Stored = None,
    surface: Surface = None,
) -> None:
    """Run TASK on CASES and store it. Exits with 1 if it is left unfinished."""
    settings = _settings(
        surface, budget, cases=cases, task=task, trials=trials, checks=checks, workspace=workspace
    )
    function = settings.imported("task")
    require_free(export)
    ws, golden = open_cases(settings)
    if shard:
        part = re.fullmatch(r"(\d+)/(\d+)", shard)
        if not part or not 1 <= int(part[1]) <= int(part[2]):
            raise InputError(f"--shard {shard} must be a part and a whole, as in 1/4.")
        golden = golden._with(golden.working()._items[int(part[1]) - 1 :: int(part[2])])
        if not len(golden):
            raise InputError(f"--shard {shard} has no cases. Use fewer shards.")
    print(ws.forecast(golden, **settings.some("trials", "checks", "concurrency")), flush=True)
    if dry_run:
        return
    made = ws.run(
        golden, function, name=name, resume=resume, **settings.some("trials", *RUN_OPTIONS)
    )
    print(made)
    if export:
        ws.export(made, export)
    trials_made = made._source.lean().trials["pending"].null_count()
    raise typer.Exit(trials_made < len(golden.working()) * (made._record.trials_per_case or 0))


def promote(
    name: Name, baseline: Baseline = None, workspace: Stored = None, surface: Surface = None
) -> None:
    """Make the newest run of that NAME the baseline, as files to commit."""
    settings = _settings(surface, None, baseline=baseline, workspace=workspace)
    existing(settings.workspace).promote(name, **settings.some("baseline"))


def sign_off(
    name: Name,
    by: Annotated[str, typer.Option(help="Who reviewed it.")],
    baseline: Baseline = None,
    workspace: Stored = None,
    surface: Surface = None,
) -> None:
    """Record that a person has reviewed ten cases of that run, as a file to commit."""
    settings = _settings(surface, None, baseline=baseline, workspace=workspace)
    existing(settings.workspace).sign_off(name, by=by, **settings.some("baseline"))


def gate(
    cases: Cases = None,
    task: Task = None,
    tier: Annotated[
        Literal["smoke", "full"] | None, typer.Option(help="Which cases and checks.")
    ] = None,
    trials: Trials = None,
    retests: Annotated[int | None, typer.Option(help="The most for a case that dropped.")] = None,
    checks: Checks = None,
    review: Annotated[bool | None, typer.Option(help="Require a person's sign-off.")] = None,
    budget: Limit = None,
    shards: Annotated[
        list[str] | None, typer.Option(help="Exports that hold the first trials.")
    ] = None,
    junit: Report = None,
    markdown: Report = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    export: Export = None,
    baseline: Baseline = None,
    workspace: Stored = None,
    surface: Surface = None,
) -> None:
    """Hold TASK to the baseline. Exits with 0 if it passes, 1 if it fails, 2 on bad input."""
    given = {"cases": cases, "task": task, "tier": tier, "gate_trials": trials, "retests": retests}
    given |= {"checks": checks, "review": review, "shards": shards}  # type: ignore[dict-item]
    settings = _settings(surface, budget, baseline=baseline, workspace=workspace, **given)
    require_free(export)
    for path in (junit, markdown):
        if path and path.resolve() == Path(settings.need("cases")).resolve():
            raise InputError(f"{path} is the golden set. Write the report to another file.")
    with redirect_stdout(sys.stderr):  # What the task prints must not spoil --json.
        ws, result = run_gate(settings)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
    for path, report in ((junit, result.to_junit), (markdown, result.to_markdown)):
        if path:
            write_whole(path, report())
    if export:
        ws.export(result.run, export)
    raise typer.Exit(not result.passed)


def lint(
    cases: Cases = None,
    checks: Checks = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on advice too.")] = False,
    workspace: Stored = None,
    surface: Surface = None,
) -> None:
    """Report a set's health. Exits with 1 if a case cannot fail, or was edited after failing."""
    settings = _settings(surface, None, cases=cases, checks=checks, workspace=workspace)
    ws, golden = open_cases(settings, create=False)
    print(health := ws.lint(golden, **settings.some("checks")))
    raise typer.Exit(not health.passed or (strict and len(health.findings) > 0))


def spend(
    bill: Annotated[float | None, typer.Option(help="Production's dollars a month.")] = None,
    share: Annotated[float | None, typer.Option(help="What evals may take of it.")] = None,
    workspace: Stored = None,
) -> None:
    """Print what evals cost each month. Exits with 1 if this month is past its share."""
    settings = _settings(None, None, bill=bill, share=share, workspace=workspace)
    print(spent := existing(settings.workspace).spend(**settings.some("bill", "share")))
    raise typer.Exit(spent.alarm)


def _settings(surface: str | None, limits: list[str] | None, **given: Any) -> Settings:
    try:
        budget = {name: float(value) for name, value in (own.split("=") for own in limits or ())}
    except ValueError:
        raise InputError("--budget takes cost=DOLLARS, calls=N or seconds=N.") from None
    return settings_for(Path.cwd(), surface, budget=budget or None, **given)
