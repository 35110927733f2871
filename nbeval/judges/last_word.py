"""On a restricted or must-refuse case, a judge can only agree with code or call for a person."""

from collections.abc import Mapping, Sequence

from nbeval.checks.builtin import BUILT_IN
from nbeval.checks.check import Check
from nbeval.checks.specs import as_flag, maker_of
from nbeval.formats.columns import plain_name
from nbeval.records.grade import AWAITS_PERSON, BY_PERSON, Grade
from nbeval.records.item import Item
from nbeval.records.values import to_text

RESTRICTED = "restricted"  # The name of the labels in which people's decisions are kept.
_MARKS = ("restricted", "mustrefuse")
_GUARDS = ("refuses", "no_leak", "forbids")


def is_restricted(item: Item) -> bool:
    """Whether it has such a field or check, or a tag with such a value."""
    for name, value in item.fields.items():
        if plain_name(name) in _MARKS and value not in (None, "") and as_flag(value) is not False:
            return True
        if name == "checks" and isinstance(value, list):
            if any(_makes(spec, ("refuses", "no_leak")) for spec in value):
                return True
        elif name not in ("expected", "fact", "reference"):
            texts = value if isinstance(value, list) else [value]
            if any(len(t := to_text(text)) < 20 and plain_name(t) in _MARKS for text in texts):
                return True
    return False


def guards(check: Check) -> bool:
    """Whether a pass speaks to what is said. A length or format check cannot clear a leak."""
    if check.apart:
        return False
    if check.spec is None:
        return bool(check.asks_for)
    return check.name in ("expected", "fact") or _makes(check.spec, _GUARDS)


def held_back(grade: Grade, is_guarded: bool) -> Grade:
    """A judge's grade of a restricted case, where no code check has failed."""
    if grade.status not in ("pass", "fail") or (grade.status == "pass" and is_guarded):
        return grade
    because = f" ({grade.reason})" if grade.reason else ""
    return Grade("error", None, f"{AWAITS_PERSON}: the judge would {grade.status} it{because}")


def by_person(label: str, reason: str | None) -> Grade:
    why = f"{BY_PERSON}: {reason}" if reason else BY_PERSON
    return Grade("pass", 1.0, why) if label == "pass" else Grade("fail", 0.0, why)


def _makes(spec: object, names: Sequence[str]) -> bool:
    if not isinstance(spec, Mapping) or not (found := maker_of(str(spec.get("type")))):
        return False
    is_reversed = found[1] != bool(spec.get("negate"))
    return not is_reversed and any(found[0] is BUILT_IN[name] for name in names)
