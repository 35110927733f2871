"""One thing to judge or label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from nbeval.records import images
from nbeval.records.case import Case
from nbeval.records.output import Output
from nbeval.records.values import digest, to_json


@dataclass(frozen=True)
class Item:
    """An output with what it answers. A judge is shown only the fields that it names."""

    id: str
    output: str | None = None
    input: Any = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    images: Sequence[str] = ()
    input_images: Sequence[str] = ()
    checks: Sequence[Sequence[Any]] = ()  # Each code check's name, status, score and reason.
    # Where a run made it.
    run_id: int | None = None
    case_id: str | None = None
    trial: int | None = None

    @cached_property
    def content(self) -> str:
        """The same for two items that a reader could not tell apart."""
        return digest(to_json([self.input, self.output, self.images, self.input_images], sort=True))

    @property
    def key(self) -> str:
        return f"{self.content} {self.id}"

    @property
    def is_empty(self) -> bool:
        return self.output is None and not self.images

    def answered(self, output: Output, checks: Sequence[Sequence[Any]] = ()) -> "Item":
        retrieved = {} if output.sources is None else {"sources": output.sources}
        fields = {**self.fields, **retrieved}
        return replace(self, output=output.text, images=output.images, checks=checks, fields=fields)


def item_for(case: Case) -> Item:
    """A case as an item that still lacks its output."""
    parts = dict(case.input) if isinstance(case.input, Mapping) else {}
    fields = {**parts, **case.tags, **case.key}
    said = {name: part for name, part in parts.items() if name not in images.FIELDS}
    return Item(
        case.id,
        input=(said or None) if parts else case.input,
        fields={name: value for name, value in fields.items() if name not in images.FIELDS},
        input_images=images.images_in(fields),
        case_id=case.id,
    )
