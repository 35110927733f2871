"""Does a gain on the working cases carry over to the held-out ones?"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from nbeval.analysis.compare import Comparison
from nbeval.records.errors import count
from nbeval.records.shown import Shown
from nbeval.views.card import Bar, Card, Tone

Carried: TypeAlias = Literal["carries over", "overfitting", "cannot tell"]

WORN_OUT = 10  # Runs, after which held-out cases have shaped the choices like any others.


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CarryOver(Shown):
    verdict: Carried
    working: Comparison
    held_out: Comparison
    looks: int  # Runs that the held-out cases have been in.

    def _card(self) -> Card:
        findings: dict[Carried, tuple[str, Tone, str]] = {
            "carries over": (
                "The gain carries over to the held-out cases",
                "good",
                "Keep the change.",
            ),
            "overfitting": (
                "Overfitting: the gain does not carry over to the held-out cases",
                "bad",
                "Look for a fix that does not name or mirror the working cases.",
            ),
            "cannot tell": (
                "The held-out cases cannot tell whether the gain carries over",
                "warn",
                "Hold out more cases, and harder ones, or raise trials=.",
            ),
        }
        title, tone, step = findings[self.verdict]
        unit = self.working._findings.cases.measure.unit
        bars = [
            Bar(
                name,
                own.rerun,
                unit.change_with_range(own.rerun),
                f"{unit.value(own.baseline_mean)} to {unit.value(own.candidate_mean)} "
                f"on {count(len(own._findings.cases.pairing.ids), 'case')}",
                tone if own is self.held_out else "plain",
            )
            for name, own in (("working", self.working), ("held out", self.held_out))
        ]
        few = (
            "A few held-out cases can also miss a real gain, if none is of the kind that it helps."
        )
        rotate = "Rotate fresh cases in: golden.hold_out(rotate=True)."
        return Card(
            title=title,
            tone=tone,
            bars=bars,
            bars_show_change=True,
            notes=[
                *[few] * (self.verdict == "overfitting"),
                f"These cases have been seen in {count(self.looks, 'run')}; "
                "each look wears them down.",
                *(note for own in self.held_out._findings.health for note in own.notes()),
            ],
            next_steps=[step, *[rotate] * (self.looks >= WORN_OUT)],
        )


def carry_over(working: Comparison, held_out: Comparison, looks: int) -> CarryOver:
    """It is overfitting if the held-out cases rule out even half the gain that was due to them."""
    measure = held_out._findings.cases.measure
    room, had = (abs(measure.worst_and_best[1] - own.baseline_mean) for own in (held_out, working))
    # Cases with less left to fix are due less.
    half = abs(working.delta) * min(room / max(had, 1e-12), 1) / 2
    at_best = max(own * measure.sign for own in (held_out.rerun.low, held_out.rerun.high))
    verdict: Carried = "carries over" if held_out.verdict == "better" else "cannot tell"
    if held_out.verdict == "worse" or (held_out.verdict != "incomplete" and at_best < half):
        verdict = "overfitting"
    return CarryOver(verdict=verdict, working=working, held_out=held_out, looks=looks)
