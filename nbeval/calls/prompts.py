"""A prompt template and a model, as a task."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nbeval.calls.models import Model, Named, model_of
from nbeval.calls.templates import filled, slots_in
from nbeval.records.case import Case
from nbeval.records.errors import InputError, clip
from nbeval.records.output import Output


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prompt:
    """A task that fills a template from its input and asks a model. Await it to try one input."""

    template: str
    system: str | None
    values: Mapping[str, Any]
    model: Model

    @property
    def params(self) -> dict[str, Any]:
        """What a run records of it."""
        return self.identity() | {"model": self.model.name}

    def identity(self) -> dict[str, Any]:
        given = {
            "system_prompt": self.system,
            "values": dict(self.values) or None,
            "price": self.model.price,
        }
        optional = {key: value for key, value in given.items() if value is not None}
        return {"model": None, "prompt": self.template, **optional, **self.model.identity()}

    def __repr__(self) -> str:
        return f"Prompt({clip(self.template, 60)!r}, model={self.model.name!r})"

    async def __call__(self, given: Any) -> Output:
        return await self.model.ask(*self._texts(given))

    def require_fit(self, cases: Iterable[Case]) -> None:
        """Refuse a case that cannot fill the template, before any call is paid for."""
        for case in cases:
            try:
                self._texts(case.input)
            except InputError as error:
                raise InputError(f"Case {case.id!r}: {error}") from None

    def _texts(self, given: Any) -> tuple[str, str | None]:
        values = {**self.values, "input": given, **(given if isinstance(given, Mapping) else {})}
        return filled(self.template, values), self.system and filled(self.system, values)


def prompt(
    template: str,
    *,
    model: Named,
    system: str | None = None,
    values: Mapping[str, Any] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    price: tuple[float, float] | None = None,
    **settings: Any,
) -> Prompt:
    """A task for `ws.run` that sends `template`, filled from each case's input, to `model`.

    Args:
        template: Text with {input}, or with the names of the input's fields in braces.
        model: "provider:name", a name on the server at `base_url`, or a function of the text.
        system: A system prompt, which is a template too.
        values: What to fill in that is the same for every case.
        price: Dollars for a million input tokens and for a million output tokens.
        settings: Such as `temperature` and `max_tokens`.
    """
    if not isinstance(template, str) or not isinstance(system, str | None):
        raise InputError("A prompt must be text. For a file, pass Path(...).read_text().")
    if not (slots_in(template) | slots_in(system or "")) - set(values or ()):
        raise InputError("The prompt has no {input} in it, so every case would get the same one.")
    asked = model_of(model, base_url, api_key, price, **settings)
    return Prompt(template=template, system=system, values=dict(values or {}), model=asked)
