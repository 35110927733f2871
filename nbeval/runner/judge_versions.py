"""Which version of a judge this is, and whether it may grade."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import orjson

from nbeval.calls.secrets import Secrets
from nbeval.judges.families import require_stranger
from nbeval.judges.judge import Judge
from nbeval.records.errors import InputError, listed
from nbeval.records.fingerprint import Fingerprint
from nbeval.records.run import Trust
from nbeval.records.values import to_json, to_plain
from nbeval.runner.provenance import drift
from nbeval.runner.reads import Reads
from nbeval.store.store import Store


class TrackedJudge:
    """A judge as one workspace knows it."""

    def __init__(self, store: Store, judge: object) -> None:
        if not isinstance(judge, Judge):
            raise InputError(f"That is a {type(judge).__name__}. Make a judge with nb.judges.")
        self.judge, self._judges, self._reads = judge, store.judges, Reads(judge)
        self.secrets = Secrets(self._reads.secrets)
        shown = {label: self.secrets.without_any(text) for label, text in self._reads.shown.items()}
        now = Fingerprint(self._reads.parts, shown)
        self._known = {
            row["version"]: Fingerprint(**orjson.loads(row["fingerprint"]))
            for row in store.judges.versions(judge=judge.name)
        }
        # A function that counts its calls is still the same judge afterwards.
        same = (version for version, known in self._known.items() if not known.changed(now))
        self.version = next(same, now.digest)
        self.fingerprint = self._known.get(self.version, now)

    @property
    def model_version(self) -> str:
        """A hash of its model and settings alone. An answer rests on that and the question."""
        asking = ("prompt", "source", "anchors", "pass_at", "show_checks")
        own = tuple(f"judge.{name}" for name in asking)
        parts = {
            label: p for label, p in self.fingerprint.parts.items() if not label.startswith(own)
        }
        return Fingerprint(parts).digest

    @property
    def trust(self) -> Trust:
        return self._judges.trust(self.judge.name, self.version)

    def admit(self, authors: Iterable[Any]) -> "TrackedJudge":
        """Refuse a judge that may not grade these authors' outputs."""
        require_stranger(self.judge, authors)
        name = self.judge.name
        frozen = [row for row in self._judges.calibrations(judge=name) if row["frozen_at"]]
        if frozen and self.trust.standing in ("uncalibrated", "failed"):
            changes = self._known[frozen[-1]["version"]].differences(self.fingerprint)
            changed = listed(change.removeprefix("judge.") for change in changes)
            cause = f"its {changed} changed" if changes else "it failed a recheck"
            raise InputError(
                f"Judge {name!r} was frozen, but {cause}, so it grades nothing until it passes "
                "ws.calibrate(judge, labels). To explore meanwhile, give it another name."
            )
        return self

    def enrol(self) -> None:
        judge = self.judge
        if self.version not in self._known:
            definition = to_plain(judge.identity() | {"model": judge.model.name})
            self._judges.add_version(
                {"judge": judge.name, "version": self.version, "kind": judge.kind}
                | {"model": judge.model.name, "fingerprint": to_json(asdict(self.fingerprint))}
                | {"definition": to_json(self.secrets.cleaned(definition))}
            )

    def note_drift(self) -> None:
        """Call this after using it."""
        moved = replace(self.fingerprint, drift=drift(self._reads, Reads(self.judge)))
        if (settled := self.fingerprint.with_drift(moved)) != self.fingerprint:
            self._judges.update_fingerprint(self.judge.name, self.version, to_json(asdict(settled)))

    def summary(self) -> dict[str, Any]:
        """What a run records of it."""
        judge = self.judge
        own = {"judge": judge.name, "version": self.version, "model": judge.model.name}
        return own | {"decides": judge.decides, "same_family": judge.same_family}
