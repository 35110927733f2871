"""What a person is shown in a review, and where each of their decisions goes."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import polars as pl

from nbeval.analysis.pairing import pair
from nbeval.analysis.trials import trials_of
from nbeval.judges.calibration import Calibration
from nbeval.judges.last_word import RESTRICTED, by_person
from nbeval.judges.settling import Settlement, labels_by_key, labels_in, other_values
from nbeval.labels.items import items_of, read_items
from nbeval.labels.sets import LabelSets
from nbeval.labels.vocabulary import choices_of
from nbeval.records.errors import InputError, count, require_choice, require_whole
from nbeval.records.grade import AWAITS_PERSON, BY_PERSON, scored
from nbeval.records.item import Item
from nbeval.records.labels import BUCKETS, PASS_FAIL, SIDES, Label, Labels
from nbeval.records.run import Run
from nbeval.records.values import digest, to_text
from nbeval.store.labels import LabelSet
from nbeval.store.store import Store
from nbeval.views.reviewable import Decision, ReviewQueue

_CHOICES = {"pass/fail": PASS_FAIL, "bucket": BUCKETS, "preference": SIDES, "category": None}
_SIDE_BUTTONS = ("A is better", "Tie", "B is better")
_SHOWN_FIELDS = ("context", "sources", "reference", "expected", "fact")


def queue_for(
    store: Store,
    label_sets: LabelSets,
    subject: Any,
    kind: str,
    size: int,
    seed: int,
    name: str | None,
    choices: Sequence[str] | None,
) -> ReviewQueue:
    require_whole("size", size, 1)
    require_whole("seed", seed, 0)
    require_choice("kind", kind, (*_CHOICES, "restricted"))
    if isinstance(subject, Calibration):
        return _disagreements(subject)
    runs = [subject] if isinstance(subject, Run) else subject
    are_runs = isinstance(runs, list | tuple) and runs and all(isinstance(r, Run) for r in runs)
    if are_runs and not all(store.holds(run._record) for run in runs):
        raise InputError("That is not a run of this workspace. Use ws[name].")
    if kind == "restricted":
        if not are_runs:
            raise InputError("kind='restricted' takes a run, or a list of runs.")
        return _restricted(store, label_sets, runs)
    if choices is not None and kind not in ("bucket", "category"):
        raise InputError("choices= goes with kind='bucket', best first, or kind='category'.")
    offered = choices_of(_CHOICES[kind] if choices is None else choices, "choices")
    rng = random.Random(seed)
    if kind == "preference":
        if not are_runs or len(runs) != 2:
            raise InputError("kind='preference' takes two runs: ws.review([v1, v2], kind=...).")
        shown = _pairs(runs, size, rng)
    else:
        items = _from_runs(runs, size, rng) if are_runs else _given(subject, size, rng)
        shown = [[item] for item in items]
    if not shown:
        raise InputError("There is nothing to review: no outputs, or none that differ.")
    about = (
        "+".join(run.name for run in runs)
        if are_runs
        else digest(str([i[0].key for i in shown]))[:6]
    )
    into = LabelSet(name or f"{about} {kind}", kind, offered)  # type: ignore[arg-type]
    return _labelling(
        store, label_sets, into, shown, f"{count(len(shown), 'item')}, drawn at random"
    )


def _labelling(
    store: Store,
    label_sets: LabelSets,
    into: LabelSet,
    shown: Sequence[Sequence[Item]],
    title: str,
    after: Callable[[Label], None] | None = None,
) -> ReviewQueue:
    known = store.labels.sets().get(into.name, into)
    if known.kind != into.kind or (into.kind != "category" and known.choices != into.choices):
        raise InputError(f"The labels {into.name!r} have other choices. Give these another name=.")
    blanks = [Label(items[0], "", other=items[1] if items[1:] else None) for items in shown]
    keys = {label.key for label in blanks}
    given = {label.key: label for label in store.labels.current(into.name, keys)}

    def save(blank: Label, choice: int, reason: str | None) -> None:
        label = replace(blank, value=into.choices[choice], reason=reason)
        store.labels.add(into, label, "review")
        if after:
            after(label)

    buttons = _SIDE_BUTTONS if into.kind == "preference" else into.choices
    entries = []
    for items, blank in zip(shown, blanks, strict=True):
        old = given.get(blank.key, blank)
        choice = into.choices.index(old.value) if old.value in into.choices else None
        entries.append(
            Decision(items, _context(items[0]), buttons, partial(save, blank), choice, old.reason)
        )
    return ReviewQueue(title, entries, label_sets.opened(into, keys))


def _from_runs(runs: Sequence[Run], size: int, rng: random.Random) -> list[Item]:
    """`size` outputs of each run, over as many cases as can be, and all shuffled together."""
    items, seed = [], rng.random()
    for run in runs:
        own = _spread(_sampled(run, _case_order(run, random.Random(seed)), size), seed)[:size]
        items += [replace(i, id=f"{run.name}:{i.id}") for i in own] if runs[1:] else own
    rng.shuffle(items)
    return items


def _case_order(run: Run, rng: random.Random) -> list[str]:
    ids = run._source.lean().trials["case_id"].unique().sort().to_list()
    rng.shuffle(ids)
    return ids


def _sampled(run: Run, ids: Sequence[str], size: int) -> list[list[Item]]:
    """The outputs of the first `size` of these cases that have any."""
    by_case: dict[str | None, list[Item]] = defaultdict(list)
    for start in range(0, len(ids), size):
        for item in items_of(run, ids[start : start + size]):
            by_case[item.case_id].append(item)
        if len(by_case) >= size:
            break
    return [sorted(by_case[own], key=lambda item: item.trial or 0) for own in ids if own in by_case]


def _spread(cases: list[list[Item]], seed: float) -> list[Item]:
    """A trial of each case, then a second of each. A larger sample takes in the smaller one."""
    for trials in cases:
        random.Random(f"{seed} {trials[0].case_id}").shuffle(trials)
    return [item for turn in zip_longest(*cases) for item in turn if item]


def _pairs(runs: Sequence[Run], size: int, rng: random.Random) -> list[list[Item]]:
    ids = pair([trials_of(run) for run in runs]).ids.to_list()
    rng.shuffle(ids)
    shown: list[list[Item]] = []
    for start in range(0, len(ids), 200):
        some = ids[start : start + 200]
        sides = [{own[0].case_id: own[0] for own in _sampled(run, some, 200)} for run in runs]
        for case_id in (own for own in some if all(own in side for side in sides)):
            both = [
                replace(s[case_id], id=f"{r.name}:{s[case_id].id}")
                for r, s in zip(runs, sides, strict=True)
            ]
            if both[0].content != both[1].content:
                shown.append(rng.sample(both, 2))
        if len(shown) >= size:
            break
    return shown[:size]


def _given(subject: Any, size: int, rng: random.Random) -> list[Item]:
    if isinstance(subject, Labels):
        items = list({own.item.key: own.item for own in subject._source.current()}.values())
    else:
        items = read_items(subject)
    items = sorted((item for item in items if not item.is_empty), key=lambda item: item.key)
    rng.shuffle(items)
    return items[:size]


def _context(item: Item) -> list[tuple[str, str]]:
    return [(name, to_text(item.fields[name])) for name in _SHOWN_FIELDS if item.fields.get(name)]


def _restricted(store: Store, label_sets: LabelSets, runs: Sequence[Run]) -> ReviewQueue:
    """Every output on which a judge was held back. Equal outputs are decided together."""
    reason = pl.col("reason").str
    places: dict[str, list[tuple[Run, Item]]] = defaultdict(list)
    is_held = reason.starts_with(AWAITS_PERSON) | reason.starts_with(BY_PERSON)
    for run in runs:
        held = run._source.whole().grades.filter(is_held)
        wanted = set(held["case_id", "trial"].rows())
        for item in items_of(run, held["case_id"].unique().to_list()) if wanted else ():
            if (item.case_id, item.trial) in wanted:
                places[item.content].append((run, item))
    if not places:
        raise InputError("No output of a restricted case is waiting for a person.")

    def decide(label: Label) -> None:
        decision = by_person(label.value, label.reason)._asdict()
        for run, item in places[label.item.content]:
            own = run._source.of_cases([item.case_id or ""])
            trials, grades = (t.filter(trial=item.trial) for t in (own.trials, own.grades))
            grades = grades.with_columns(
                pl.when(is_held).then(pl.lit(value)).otherwise(name).alias(name)
                for name, value in decision.items()
            )
            trials = scored(
                trials.with_columns(error=pl.lit(None, pl.String)), grades, run._record.apart
            )
            store.replace_grades(run._record, trials, grades)

    shown = [[replace(own[0][1], id=own[0][1].case_id or "")] for _, own in sorted(places.items())]
    title = f"{count(len(shown), 'output')} of restricted cases, which a judge may not decide"
    queue = _labelling(
        store, label_sets, LabelSet(RESTRICTED, "pass/fail", PASS_FAIL), shown, title, decide
    )
    for label in queue.labels._source.current():  # Decided while reviewing another run.
        decide(label)
    return queue


def _disagreements(calibration: Calibration) -> ReviewQueue:
    marked, stored, entries = calibration._marked, calibration._store, []
    by_key, rulings = labels_by_key(marked), stored.rulings()
    for row in calibration._wrong.to_dicts():
        places = marked.exam.rows.row(row["row"])[:2]
        items = [marked.exam.items[place] for place in places if place is not None]
        options = _corrections(calibration, labels_in(marked, row["row"], by_key), items)
        said = [
            (who, f"{row[own]}\n{row[f'{own}_reason'] or ''}".strip())
            for who, own in (("your label", "label"), ("the judge", "judge"))
        ]
        save = _Settler(stored.settle, row["id"], [own[1:] for own in options])
        choice = 0 if rulings.get(row["id"]) == "rubric wrong" else None
        if rulings.get(row["id"]) != "label wrong":
            buttons = ["rubric wrong", *(own[0] for own in options)]
            entries.append(Decision(items, _context(items[0]), buttons, save, choice, None, said))
    if not entries:
        raise InputError(f"No disagreement with {calibration.judge} is left to settle.")
    title = f"{count(len(entries), 'disagreement')} with {calibration.judge}"
    return ReviewQueue(title, entries, marked.exam.labels)


def _corrections(
    calibration: Calibration, labels: Sequence[Label], items: Sequence[Item]
) -> list[tuple[str, Label, str]]:
    """Each way in which a label could be wrong: its button, the label and its new value."""
    options = []
    for side, label in zip("AB", labels, strict=False):
        values = other_values(calibration._marked, label)
        for value in values or [own.value for own in labels if own is not label]:
            words = f"{side} is {value}" if labels[1:] else f"it is {value}"
            if label.other:
                is_a = (value == "first") == (label.item.key == items[0].key)
                words = "a tie" if value == "tie" else f"{'A' if is_a else 'B'} is better"
            options.append((f"label wrong: {words}", label, value))
    return options


class _Settler:
    """Stores the ruling on one disagreement. A change of mind puts the old label back."""

    def __init__(
        self, settle: Callable[[Settlement], None], name: str, options: list[tuple[Label, str]]
    ) -> None:
        self._settle, self._ids, self._options = settle, [name], options
        self._corrected: Label | None = None

    def __call__(self, choice: int, reason: str | None) -> None:
        label, value = self._options[choice - 1] if choice else (None, "")
        if self._corrected and self._corrected is not label:
            self._settle(Settlement([], "label wrong", None, self._corrected))
        self._corrected = label
        corrected = label and replace(label, value=value, reason=reason)
        self._settle(
            Settlement(self._ids, "label wrong" if label else "rubric wrong", reason, corrected)
        )
