"""The built-in checks. Each call gives a check, to pass in `checks=` or to try on any text."""

from nbeval.checks.agents import file_exists, no_loops, no_wasted_calls, tool_called, trajectory
from nbeval.checks.answers import equals, number
from nbeval.checks.bounds import length, max_cost, max_seconds, max_tokens
from nbeval.checks.code import (
    descriptive_names,
    function_length,
    is_python,
    nesting,
    no_needless_abstraction,
    no_nested_conditionals,
)
from nbeval.checks.refusals import does_not_refuse, no_leak, refuses
from nbeval.checks.retrieval import cites, cites_only_retrieved, reciprocal_rank, retrieved
from nbeval.checks.structure import is_json
from nbeval.checks.text import contains, contains_any, forbids, matches
from nbeval.checks.writing import no_stock_phrases, varied_sentences

__all__ = [
    "cites",
    "cites_only_retrieved",
    "contains",
    "contains_any",
    "descriptive_names",
    "does_not_refuse",
    "equals",
    "file_exists",
    "forbids",
    "function_length",
    "is_json",
    "is_python",
    "length",
    "matches",
    "max_cost",
    "max_seconds",
    "max_tokens",
    "nesting",
    "no_leak",
    "no_loops",
    "no_needless_abstraction",
    "no_nested_conditionals",
    "no_stock_phrases",
    "no_wasted_calls",
    "number",
    "reciprocal_rank",
    "refuses",
    "retrieved",
    "tool_called",
    "trajectory",
    "varied_sentences",
]
