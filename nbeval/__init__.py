"""Is the change really better, and what did it break? Evals from a notebook."""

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
