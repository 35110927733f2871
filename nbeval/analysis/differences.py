"""What differed between two runs: model, settings, prompt, code."""

from nbeval.analysis.trials import Trials
from nbeval.records.errors import clip
from nbeval.records.values import to_text


def differences(baseline: Trials, candidate: Trials) -> list[str] | None:
    """None where the runs do not say how they were made."""
    old, new = baseline.record, candidate.record
    if old is None or new is None or not all(r.task or r.params for r in (old, new)):
        return None
    found: list[str] = []
    for name in {**old.params, **new.params}:
        before, after = (
            to_text(r.params[name]) if name in r.params else "not set" for r in (old, new)
        )
        stem, _, ending = name.rpartition("_")
        if (
            before != after
            and ending in ("hash", "text")
            and (stem in old.params or stem in new.params)
        ):
            found.append(stem)
        elif before != after:
            is_short = max(len(before), len(after)) <= 40
            found.append(f"{name} ({clip(before)} -> {clip(after)})" if is_short else name)
    if old.task and new.task:
        found += [
            label for label in old.task.differences(new.task) if not label.startswith("params[")
        ]
    found += [f"check {name}" for name in sorted(old.checks.keys() ^ new.checks.keys())]
    if old.commit and new.commit and old.commit != new.commit:
        found.append(f"commit ({old.commit[:7]} -> {new.commit[:7]})")
    named: dict[str, str] = {}
    for difference in found:  # A prompt may be both a param and a value that the task reads.
        named.setdefault(difference.partition(" (")[0].removeprefix("task."), difference)
    return list(named.values())
