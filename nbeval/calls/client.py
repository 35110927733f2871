"""One request to a hosted model or a model server. Needs the extra `llm`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

from pydantic_ai import direct
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import BinaryContent, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from nbeval.records.errors import InputError, listed, suggest
from nbeval.records.output import Output

_SAMPLING = {"temperature", "top_p", "top_k"}


class Client:
    def __init__(
        self, name: str, base_url: str | None, api_key: str | None, settings: Mapping[str, Any]
    ) -> None:
        self._model = _connected(name, base_url, api_key)
        self._has_list_price = base_url is None
        for setting in settings:
            # The library ignores a setting that it does not know.
            known = ModelSettings.__annotations__
            if setting not in known and not setting.startswith(f"{self._model.system}_"):
                raise InputError(f"{setting}= is not a model setting. {suggest(setting, known)}")
        if self._model.system == "anthropic" and not _SAMPLING.isdisjoint(settings):
            # Later versions of the API take no sampling settings.
            headers = {"anthropic-version": "2023-06-01", **settings.get("extra_headers", {})}
            settings = {**settings, "extra_headers": headers}
        # The runner retries. A client that did too would also repeat slow answers.
        self._settings = cast(ModelSettings, {"max_retries": 0, **settings})
        _require_honoured(self._model, self._settings)

    async def ask(
        self, text: str, system: str | None, images: Sequence[str], schema: Mapping[str, Any] | None
    ) -> Output:
        content: Any = [*map(BinaryContent.from_data_uri, images), text] if images else text
        reply = await direct.model_request(
            self._model,
            [ModelRequest([UserPromptPart(content)], instructions=system)],
            model_settings=self._settings,
            model_request_parameters=(schema and _structured(self._model, dict(schema))) or None,
            instrument=False,
        )
        is_counted = bool(reply.usage.input_tokens or reply.usage.output_tokens)
        return Output(
            reply.tool_calls[0].args_as_json_str() if reply.tool_calls else reply.text,
            model=reply.model_name,
            finish_reason=reply.finish_reason,
            input_tokens=reply.usage.input_tokens if is_counted else None,
            output_tokens=reply.usage.output_tokens if is_counted else None,
            cost=_list_price(reply) if is_counted and self._has_list_price else None,
        )


def _structured(model: Model, schema: dict[str, Any]) -> ModelRequestParameters:
    """Hold the reply to `schema`: directly where the model can, or else as a tool's arguments."""
    if model.profile.get("supports_json_schema_output"):
        shape = OutputObjectDefinition(schema, name="verdict", strict=True)
        return ModelRequestParameters(output_mode="native", output_object=shape)
    tool = ToolDefinition(
        name="verdict",
        description="Give your verdict.",
        parameters_json_schema=schema,
        kind="output",
    )
    return ModelRequestParameters(output_mode="tool", output_tools=[tool], allow_text_output=False)


def _connected(name: str, base_url: str | None, api_key: str | None) -> Model:
    options: dict[str, str] = {} if api_key is None else {"api_key": api_key}
    if base_url is not None:
        # Left without a key, a client would send the provider's own to this other server.
        options = {"base_url": base_url, "api_key": api_key or "none"}
        if not name.startswith("anthropic:"):
            name = "openai-chat:" + name.removeprefix("openai:").removeprefix("openai-chat:")
    elif ":" not in name:
        raise InputError(
            f"model={name!r} names no provider. Write it as 'openai:{name}', or give base_url=."
        )
    try:
        return infer_model(name, lambda provider: infer_provider_class(provider)(**options))
    except (UserError, ValueError, TypeError) as error:
        raise InputError(f"model={name!r} cannot be used: {error}") from None


def _require_honoured(model: Model, settings: ModelSettings) -> None:
    """Refuse a setting that would be dropped, or two runs could differ in name alone."""
    with warnings.catch_warnings(action="ignore"):
        sent, _ = model.prepare_request(settings.copy(), ModelRequestParameters())
    kept = set() if _reasons_in_place_of_sampling(model, settings) else set(sent or ())
    if dropped := sorted(_SAMPLING.intersection(settings) - kept):
        raise InputError(f"{model.model_name} does not take {listed(dropped)}. Leave it out.")


def _reasons_in_place_of_sampling(model: Model, settings: Mapping[str, Any]) -> bool:
    """OpenAI's reasoning models take sampling settings only with reasoning off."""
    profile: Mapping[str, Any] = model.profile
    thinking = settings.get("thinking", profile.get("thinking_enabled_by_default"))
    is_on = settings.get("openai_reasoning_effort", thinking) not in (None, False, "none")
    is_on |= bool(profile.get("thinking_always_enabled"))
    return is_on and bool(profile.get("openai_supports_reasoning"))


def _list_price(reply: ModelResponse) -> float | None:
    try:
        return float(reply.cost().total_price)
    except (LookupError, ValueError):  # An unknown price is not zero.
        return None
