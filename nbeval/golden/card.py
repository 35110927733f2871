"""The card of a golden set."""

from collections import Counter

from nbeval.checks.specs import UNSUPPORTED
from nbeval.checks.suite import case_checks, is_graded
from nbeval.records.case import GoldenSet
from nbeval.records.errors import clip, count, listed
from nbeval.records.values import to_text
from nbeval.views.card import Card, Row, Section, first_rows


def golden_card(golden: GoldenSet) -> Card:
    names = [[check.name for check in case_checks(case) if is_graded(check)] for case in golden]
    checks = Counter(name for own in names for name in own)
    unchecked = sum(not own for own in names)
    step = "Run a function on it: ws.run(golden, task, name='v1')."
    if unchecked:
        step = (
            f"{count(unchecked, 'case')} with no answer key: pass checks= to ws.run, "
            "or add `expected` or `fact`."
        )
    note = unsupported_note(golden)
    aside = Counter("archived" if c.is_archived else "held out" * c.is_held_out for c in golden)
    examples = [Row((clip(case.id, 40), clip(case.input_text()))) for case in golden._items[:3]]
    return Card(
        title=f"Golden set {golden.name}",
        figure=count(len(golden), "case")
        + "".join(f", {n:,} {why}" for why, n in aside.items() if why),
        sections=[
            first_rows(
                "Checks", [Row((name, count(n, "case"))) for name, n in checks.most_common()]
            ),
            first_rows("Tags", _tag_rows(golden)),
            Section("Cases", examples, len(golden) - len(examples)),
        ],
        tone="warn" if note else "plain",
        notes=[*filter(None, [note]), f"Version {golden.version}."],
        next_steps=[step],
    )


def unsupported_note(golden: GoldenSet) -> str | None:
    specs = (spec for case in golden for spec in case.key.get("checks", ()))
    if not (names := Counter(spec["name"] for spec in specs if spec["type"] == UNSUPPORTED)):
        return None
    counted = listed((f"{name} ({number:,})" for name, number in names.items()), 20)
    return (
        f"These assertions cannot be made, so runs skip them: {counted}. "
        f"To make one, pass checks={{{next(iter(names))!r}: your_function}}."
    )


def _tag_rows(golden: GoldenSet) -> list[Row]:
    tags: dict[str, Counter[str]] = {}
    for case in golden:
        for name, value in case.tags.items():
            values = value if isinstance(value, list) else [value]
            tags.setdefault(name, Counter()).update(map(to_text, values))
    return [
        Row((clip(name, 40), listed([f"{clip(v, 30)} ({n})" for v, n in values.most_common()], 4)))
        for name, values in tags.items()
        if values and max(values.values()) > 1
    ]
