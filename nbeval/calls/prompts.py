"""A prompt template and a model, as a task."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

from nbeval.calls import loop
from nbeval.calls.templates import filled, slots_in
from nbeval.records.case import Case
from nbeval.records.errors import InputError, clip
from nbeval.records.output import Output, to_output


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prompt:
    """A task that fills a template from its input and asks a model. Await it to try one input."""

    template: str
    system: str | None
    values: Mapping[str, Any]
    model: str | Callable[..., Any]
    base_url: str | None
    api_key: str | None
    price: tuple[float, float] | None
    settings: Mapping[str, Any]
    _client: Any = field(default=None)

    @property
    def params(self) -> dict[str, Any]:
        """What a run records of it."""
        model = self.model
        name = model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)
        given = {
            "system_prompt": self.system,
            "values": dict(self.values) or None,
            "base_url": self.base_url,
            "price": self.price,
        }
        optional = {key: value for key, value in given.items() if value is not None}
        return {"model": name, "prompt": self.template, **optional, **self.settings}

    def __repr__(self) -> str:
        return f"Prompt({clip(self.template, 60)!r}, model={self.params['model']!r})"

    async def __call__(self, given: Any) -> Output:
        text, system = self._texts(given)
        if callable(self.model):
            options = {**self.settings} | ({} if system is None else {"system": system})
            reply = await loop.off_loop(partial(self.model, text, **options))
            output = to_output(await reply if inspect.isawaitable(reply) else reply)
        else:
            # Always on one loop, which the client's connections belong to.
            output = await asyncio.wrap_future(loop.submit(self._client.ask(text, system)))
        if self.price and output.input_tokens is not None and output.output_tokens is not None:
            read, written = self.price
            output.cost = (output.input_tokens * read + output.output_tokens * written) / 1e6
        return output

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
    model: str | Callable[..., Any],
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
    if not (isinstance(model, str) or callable(model)):
        raise InputError(f"model= takes a name or a function, not a {type(model).__name__}.")
    if price is not None and not _is_price(price):
        raise InputError(f"price={price!r} must be dollars a million tokens: (input, output).")
    if base_url is not None and not str(base_url).startswith(("http://", "https://")):
        raise InputError("base_url= must start with http:// or https://.")
    return Prompt(
        template=template,
        system=system,
        values=dict(values or {}),
        model=model,
        base_url=base_url,
        api_key=api_key,
        price=price,
        settings=settings,
        _client=_client(model, base_url, api_key, settings) if isinstance(model, str) else None,
    )


def _is_price(price: Any) -> bool:
    is_pair = isinstance(price, tuple | list) and len(price) == 2
    return is_pair and all(isinstance(part, Real) and float(part) >= 0 for part in price)


def _client(
    model: str, base_url: str | None, api_key: str | None, settings: Mapping[str, Any]
) -> Any:
    try:
        from nbeval.calls.models import Client
    except ImportError as error:
        raise ImportError('Calling a model by name needs: pip install "nbeval[llm]"') from error
    return Client(model, base_url, api_key, settings)
