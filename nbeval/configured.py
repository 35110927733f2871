"""The workspace and the calls that settings describe, for the command line and pytest alike."""

from nbeval.gate.result import GateResult
from nbeval.gate.settings import Settings
from nbeval.records.case import GoldenSet
from nbeval.workspace import Workspace

RUN_OPTIONS = ("checks", "params", "concurrency", "timeout", "budget")


def open_cases(settings: Settings, *, create: bool = True) -> tuple[Workspace, GoldenSet]:
    cases = settings.need("cases")
    ws = Workspace(settings.workspace if create or settings.workspace.exists() else ":memory:")
    return ws, ws.load_cases(cases, **settings.some("columns"))


def run_gate(settings: Settings) -> tuple[Workspace, GateResult]:
    task = settings.imported("task")
    ws, golden = open_cases(settings)
    options = settings.some(*RUN_OPTIONS, "tier", "retests", "baseline", "review")
    # The configured trials are for the full tier; a smoke run makes one unless told otherwise.
    usual = None if options.get("tier") == "smoke" else settings.values.get("trials")
    options["trials"] = settings.values.get("gate_trials", usual)
    if shards := settings.values.get("shards"):
        options["run"] = ws.load_run(shards, name="shards")
    return ws, ws.gate(golden, task, **options)
