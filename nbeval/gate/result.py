"""The gate's decision, as a card and as reports for CI."""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree import ElementTree

from nbeval.records.errors import clip, count
from nbeval.records.run import Run
from nbeval.records.shown import Shown
from nbeval.views.card import Card, Row, first_rows

_MAX_LISTED = 50  # A comment on a pull request has a limit to its length.
_STEPS = {
    "regressed case": "Read those cases' outputs. If the change is meant, promote a new run.",
    "failing new case": "Fix it, or mark the case `known_failure: true`.",
    "removed case": "Put the case back with an `archived` field that says why.",
    "changed check": "Run the set with the checks as they are now, and promote that run.",
    "incomplete": "Fix the errors, or run it again if they have passed.",
    "budget": "Raise the budget, or find out why this run needs more.",
    "review": "Review a run of this task with ws.review(run), then ws.sign_off(run, by=...).",
}


class Failure(NamedTuple):
    kind: str
    subject: str  # A case, a check or a slice.
    detail: str


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GateResult(Shown):
    failures: Sequence[Failure]
    run: Run  # Its first trials. Retests are stored apart.
    tier: str
    retests: int
    _name: str
    _figure: str
    _cases: Mapping[str, str]  # What became of each case that was run.
    _cleared: Sequence[str]
    _notes: Sequence[str]

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "set": self._name,
            "tier": self.tier,
            "summary": self._figure,
            "failures": [failure._asdict() for failure in self.failures],
            "cleared": list(self._cleared),
            "retests": self.retests,
            "cases": dict(self._cases),
            "notes": list(self._notes),
        }

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        card = self._card()
        lines = [
            f"### {'✅' if self.passed else '❌'} {_inert(card.title)}",
            "",
            _inert(card.figure),
            "",
        ]
        if self.failures:
            lines += ["| Failure | What | Detail |", "|---|---|---|"]
            lines += [f"| {' | '.join(map(_inert, own))} |" for own in self.failures[:_MAX_LISTED]]
            rest = len(self.failures) - _MAX_LISTED
            lines += ["", *[f"And {rest:,} more.", ""] * (rest > 0)]
        lines += [
            f"- {_inert(note)}" for note in (card.summary, *card.notes, *card.next_steps) if note
        ]
        return "\n".join(lines).rstrip() + "\n"

    def to_junit(self) -> str:
        """A test for each case, and one for each other failure."""
        tests: dict[str, list[Failure]] = {name: [] for name in self._cases}
        for failure in self.failures:
            is_case = failure.kind.endswith("case") or (
                failure.kind == "incomplete" and failure.subject in self._cases
            )
            tests.setdefault(
                failure.subject if is_case else f"{failure.kind}: {failure.subject}", []
            ).append(failure)
        totals = {
            "tests": str(len(tests)),
            "failures": str(sum(map(bool, tests.values()))),
            "errors": "0",
        }
        root = ElementTree.Element("testsuites", totals)
        suite = ElementTree.SubElement(
            root, "testsuite", totals, name=_legal(f"nbeval {self._name}")
        )
        for name, failures in tests.items():
            test = ElementTree.SubElement(
                suite, "testcase", classname=_legal(self._name), name=_legal(name)
            )
            for own in failures[:1]:
                ElementTree.SubElement(
                    test, "failure", type=own.kind, message=_legal(f"{own.kind}: {own.detail}")
                )
        ElementTree.indent(root)
        return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]

    def _card(self) -> Card:
        rows = [
            Row((own.kind, clip(own.subject, 60), clip(own.detail, 200)), "bad")
            for own in self.failures
        ]
        steps = dict.fromkeys(
            _STEPS.get(own.kind, _STEPS["regressed case"]) for own in self.failures
        )
        cleared = (
            f"{count(len(self._cleared), 'dropped case')} cleared, "
            f"in {count(self.retests, 'retest')}"
        )
        name = "The golden set" if self._name == "cases" else self._name
        return Card(
            title=f"{name} {'passed' if self.passed else 'failed'} the {self.tier} gate",
            figure=self._figure,
            tone="good" if self.passed else "bad",
            summary=cleared * bool(self._cleared),
            sections=[first_rows("Failures", rows, _MAX_LISTED)],
            notes=self._notes,
            next_steps=list(steps)[:3],
        )


def _inert(text: str) -> str:
    """Text that Markdown shows letter for letter, and that mentions nobody."""
    escaped = re.sub(r"[\\`*_\[\]|~$#!]", r"\\\g<0>", html.escape(clip(text, 400), quote=False))
    return re.sub(r"@|(?<=:)(?=//)|(?<=www)(?=\.)", "\\g<0>&#8203;", escaped)


def _legal(text: str) -> str:
    """XML cannot hold most control characters, even escaped."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", text)
