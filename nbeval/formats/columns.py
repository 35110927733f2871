"""Working out which of the user's columns is which of ours."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

from nbeval.records.errors import InputError, listed, suggest

# Ours to theirs. None says that no column plays that part, whatever it is called.
Columns: TypeAlias = Mapping[str, str | None]
Aliases: TypeAlias = Mapping[str, Sequence[str]]

ID_NAMES = ("id", "case", "test_id", "task_id", "question_id", "sample_id", "example_id", "item_id")
INPUT_NAMES = ("inputs", "question", "q", "query", "prompt", "user_input", "input_question")
CASE_COLUMNS: Aliases = {
    "case_id": ID_NAMES,
    "input": INPUT_NAMES,
    "expected": ("answer", "ideal", "expected_output", "expected_answer", "target", "gold"),
    "fact": ("facts",),
    "reference": ("reference_answer",),
}
# Names that count only where none of those above is there.
LESS_SURE: Aliases = {
    "input": (
        "text",
        "input_text",
        "message",
        "messages",
        "user_message",
        "instruction",
        "problem",
        "task",
    ),
    "expected": (
        "output_text",
        "ground_truth",
        "correct_answer",
        "best_answer",
        "gold_answer",
        "ideal_answer",
        "expected_response",
    ),
}


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without its letter case, spaces and punctuation.

    >>> plain_name(" Expected Output"), plain_name("expectedOutput")
    ('expectedoutput', 'expectedoutput')
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def known_names(aliases: Aliases, columns: Columns | None) -> set[str]:
    """The plain names by which a header row can be told from a title."""
    theirs = [name for name in (columns or {}).values() if name]
    return {plain_name(n) for ours, names in aliases.items() for n in (ours, *names, *theirs)}


def check_columns(
    columns: Columns | None, aliases: Aliases, names: Collection[str], label: str
) -> None:
    """Refuse a `columns=` that names a part we do not have, or a column that they do not."""
    present = {plain_name(name) for name in names}
    for ours, theirs in (columns or {}).items():
        if ours not in aliases:
            advice = suggest(ours, aliases)
            if theirs in aliases:
                advice = f"Ours comes first: columns={{{theirs!r}: {ours!r}}}."
            raise InputError(f"columns= has {ours!r}, which is not a name of ours. {advice}")
        if theirs is not None and plain_name(theirs) not in present:
            raise InputError(f"{label} has no column {theirs!r}. {suggest(theirs, names)}")


def match_columns(
    names: Iterable[str], aliases: Aliases, columns: Columns | None, place: str
) -> dict[str, str]:
    """Ours to theirs: as `columns` says, else by our own name, else by the one usual name."""
    free, matched, given = list(names), {}, columns or {}
    # Parts that were mapped by hand choose first, so that no usual name takes their column.
    for ours in sorted(aliases, key=lambda part: part not in given):
        if ours in given:
            tiers = [[theirs]] if (theirs := given[ours]) is not None else []
        else:
            tiers = [[ours], list(aliases[ours])]
        for tier in tiers:
            wanted = {plain_name(name) for name in tier}
            found = [name for name in free if plain_name(name) in wanted]
            if len(found) > 1 and len(tier) == 1 and tier[0] in found:
                found = [tier[0]]
            if len(found) > 1:
                raise InputError(
                    f"{place}: any of {listed(map(repr, found))} could be the {ours}. "
                    f"Say which, as in columns={{{ours!r}: {found[0]!r}}}."
                )
            if found:
                matched[ours] = found[0]
                free.remove(found[0])
                break
    return matched


CASE_NAMES = known_names(CASE_COLUMNS, None) | known_names(LESS_SURE, None)
