"""Is the change really better, and what did it break? Evals from a notebook."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbeval import checks, judges
    from nbeval.analysis.agreement import Agreement, agreement
    from nbeval.analysis.compare import Comparison, compare
    from nbeval.analysis.corrected import corrected
    from nbeval.analysis.correlate import correlate
    from nbeval.analysis.noise import Noise, noise
    from nbeval.analysis.rank import Ranking, rank
    from nbeval.calls.prompts import prompt
    from nbeval.checks.check import check
    from nbeval.records.case import Case, GoldenSet
    from nbeval.records.errors import InputError
    from nbeval.records.interval import Interval
    from nbeval.records.output import Output, Trial
    from nbeval.records.run import Run
    from nbeval.workspace import Workspace

__all__ = [
    "Agreement",
    "Case",
    "Comparison",
    "GoldenSet",
    "InputError",
    "Interval",
    "Noise",
    "Output",
    "Ranking",
    "Run",
    "Trial",
    "Workspace",
    "agreement",
    "check",
    "checks",
    "compare",
    "corrected",
    "correlate",
    "judges",
    "noise",
    "prompt",
    "rank",
]

# Each is imported on first use, since pytest loads this package for every suite that has it.
_HOMES = {
    "analysis.agreement": ("Agreement", "agreement"),
    "analysis.compare": ("Comparison", "compare"),
    "analysis.corrected": ("corrected",),
    "analysis.correlate": ("correlate",),
    "analysis.noise": ("Noise", "noise"),
    "analysis.rank": ("Ranking", "rank"),
    "calls.prompts": ("prompt",),
    "checks.check": ("check",),
    "records.case": ("Case", "GoldenSet"),
    "records.errors": ("InputError",),
    "records.interval": ("Interval",),
    "records.output": ("Output", "Trial"),
    "records.run": ("Run",),
    "workspace": ("Workspace",),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'nbeval' has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names), None)
        module = import_module(f"nbeval.{home or name}")
        globals()[name] = found = getattr(module, name) if home else module
        return found
