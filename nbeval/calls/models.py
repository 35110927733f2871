"""A model with its settings: a hosted one, one on a server, or a function that stands in."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

from nbeval.calls import loop
from nbeval.records.errors import InputError
from nbeval.records.images import image_bytes
from nbeval.records.output import Output, to_output

Named: TypeAlias = str | Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    named: Named
    base_url: str | None
    api_key: str | None
    price: tuple[float, float] | None
    settings: Mapping[str, Any]
    _client: Any = field(default=None)

    @property
    def name(self) -> str:
        named = self.named
        return named if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process makes a client of its own."""
        return partial(model_of, **self.settings), (
            self.named,
            self.base_url,
            self.api_key,
            self.price,
        )

    def identity(self) -> dict[str, Any]:
        """What its answers depend on."""
        where = {} if self.base_url is None else {"base_url": self.base_url}
        return {"model": self.named, **where, **self.settings}

    def require_sight(self) -> None:
        if callable(self.named) and not self._takes("images"):
            raise InputError(
                f"There are images to show, and the model {self.name} takes none. "
                "Give it a parameter named `images`, which gets a list of bytes."
            )

    async def ask(
        self,
        text: str,
        system: str | None = None,
        images: Sequence[str] = (),
        schema: Mapping[str, Any] | None = None,
    ) -> Output:
        if callable(self.named):
            options = {**self.settings} | ({} if system is None else {"system": system})
            options |= {"images": [image_bytes(image) for image in images]} if images else {}
            options |= {"schema": schema} if schema and self._takes("schema", named=True) else {}
            reply = await loop.off_loop(partial(self.named, text, **options))
            output = to_output(await reply if inspect.isawaitable(reply) else reply)
        else:
            # Always on one loop, which the client's connections belong to.
            asked = self._client.ask(text, system, images, schema)
            output = await asyncio.wrap_future(loop.submit(asked))
        if self.price and output.input_tokens is not None and output.output_tokens is not None:
            read, written = self.price
            output.cost = (output.input_tokens * read + output.output_tokens * written) / 1e6
        return output

    def _takes(self, option: str, *, named: bool = False) -> bool:
        assert callable(self.named)
        try:
            parameters = inspect.signature(self.named).parameters
        except ValueError:  # Some built-in functions have no signature.
            return False
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        return option in parameters or (takes_any and not named)


def model_of(
    named: Named,
    base_url: str | None = None,
    api_key: str | None = None,
    price: tuple[float, float] | None = None,
    **settings: Any,
) -> Model:
    if not (isinstance(named, str) or callable(named)):
        raise InputError(f"model= takes a name or a function, not a {type(named).__name__}.")
    if price is not None and not _is_price(price):
        raise InputError(f"price={price!r} must be dollars a million tokens: (input, output).")
    if base_url is not None and not str(base_url).startswith(("http://", "https://")):
        raise InputError("base_url= must start with http:// or https://.")
    if callable(named):
        _require_settings(named, settings)
        return Model(named, base_url, api_key, price, settings)
    try:
        from nbeval.calls.client import Client
    except ImportError as error:
        raise ImportError('Calling a model by name needs: pip install "nbeval[llm]"') from error
    client = Client(named, base_url, api_key, settings)
    return Model(named, base_url, api_key, price, settings, client)


def _require_settings(function: Callable[..., Any], settings: Mapping[str, Any]) -> None:
    try:
        inspect.signature(function).bind_partial("text", **settings)
    except ValueError:  # Some built-in functions have no signature.
        return
    except TypeError as error:
        raise InputError(f"The model is called as model(text, **settings): {error}.") from None


def _is_price(price: Any) -> bool:
    is_pair = isinstance(price, tuple | list) and len(price) == 2
    return is_pair and all(isinstance(part, Real) and float(part) >= 0 for part in price)
