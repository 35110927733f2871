"""What a function was when it ran: a hash for its code and for each value that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from nbeval.records.values import digest, to_json

# In `drift`, marks a counter, log or cache that the function fills in as it runs.
ANY_VALUE = "*"


@dataclass(frozen=True)
class Fingerprint:
    parts: Mapping[str, str] = field(default_factory=dict)
    # Values that are safe to show, such as a temperature or a model's name.
    shown: Mapping[str, str] = field(default_factory=dict)
    # The parts that the run itself changed, as they stood when it ended.
    drift: Mapping[str, str] = field(default_factory=dict)
    # For each part that is code, a hash of its text. Unlike bytecode, any Python gives the same.
    sources: Mapping[str, str] = field(default_factory=dict)

    def portable(self) -> "Fingerprint":
        """As another process or Python version can match it, for a file or an export."""
        state = {label: end for label, end in self.drift.items() if end == ANY_VALUE}
        return Fingerprint({**self.parts, **self.sources}, drift=state)

    @property
    def digest(self) -> str:
        return digest(to_json(self.parts, sort=True))

    def with_drift(self, other: "Fingerprint | None") -> "Fingerprint":
        """This fingerprint, also knowing what a further stretch of the run changed."""
        state = {label: end for label, end in self.drift.items() if end == ANY_VALUE}
        return replace(self, drift={**self.drift, **(other.drift if other else {}), **state})

    def changed(self, later: "Fingerprint") -> list[str]:
        """The labels of the parts that someone edited between this and `later`."""
        state = {
            label for side in (self, later) for label, end in side.drift.items() if end == ANY_VALUE
        }
        inside_state = tuple(label + opener for label in state for opener in "[.")
        return [
            label
            for label in {**self.parts, **later.parts}
            if label not in state
            and not label.startswith(inside_state)
            and later.parts.get(label, "") not in (self.parts.get(label), self.drift.get(label))
        ]

    def differences(self, later: "Fingerprint") -> list[str]:
        """The edits in words. What only one side reads follows from a change of code."""
        changed = self.changed(later)
        shared = [label for label in changed if label in self.parts and label in later.parts]
        # `config['model']` says more than `config`.
        wholes = {label.rpartition(opener)[0] for label in shared for opener in "[."}
        return [
            f"{label} ({self.shown[label]} -> {later.shown[label]})"
            if label in self.shown and label in later.shown
            else label
            for label in shared or changed
            if label not in wholes
        ]
