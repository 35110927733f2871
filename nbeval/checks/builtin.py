"""How a built-in check is declared, so that Python and golden-set files reach the same one."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, get_type_hints

from nbeval.checks.check import Check, FromCase, Test
from nbeval.records.errors import InputError, clip, suggest
from nbeval.records.values import to_plain

P = ParamSpec("P")

BUILT_IN: dict[str, Callable[..., Check]] = {}


def builtin(*, apart: bool = False) -> Callable[[Callable[P, Test | FromCase]], Callable[P, Check]]:
    """Turn a function that makes a test into one that makes a `Check`, its arguments validated."""

    def declare(make_test: Callable[P, Test | FromCase]) -> Callable[P, Check]:
        name = make_test.__name__

        @wraps(make_test)
        def make_check(*args: P.args, **kwargs: P.kwargs) -> Check:
            try:
                arguments = _validated(make_test, args, kwargs)
                test = make_test(**arguments)  # type: ignore[call-arg]
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            return Check(name, test, apart=apart, spec={"type": name, **arguments})

        make_check.makes_check = True  # type: ignore[attr-defined]
        BUILT_IN[name] = make_check
        return make_check

    return declare


@cache
def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _validated(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments that differ from their defaults, each as the type that it should have."""
    parameters = parameters_of(function)
    if len(args) > sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters.values()):
        raise InputError("give several values as one list, and options by name.")
    given = dict(zip(parameters, args, strict=False)) | kwargs
    for name in given.keys() - parameters.keys():
        raise InputError(f"it has no option {name!r}. {suggest(name, parameters)}")
    arguments = {}
    for name, parameter in parameters.items():
        if name not in given and parameter.default is parameter.empty:
            raise InputError(f"it needs `{name}`.")
        if (
            name in given
            and (value := _converted(function, name, given[name])) != parameter.default
        ):
            arguments[name] = value
    return arguments


def _converted(function: Callable[..., Any], name: str, value: Any) -> Any:
    if hasattr(value, "model_json_schema"):
        value = value.model_json_schema()
    from pydantic import ValidationError

    try:
        return _adapter(function, name).validate_python(to_plain(value))
    except ValidationError as error:
        wanted = (fault["msg"].removeprefix("Input should be ") for fault in error.errors())
        causes = " or ".join(dict.fromkeys(wanted))
        raise InputError(f"{name}={clip(repr(value), 40)} should be {causes}.") from None


@cache
def _adapter(function: Callable[..., Any], name: str) -> Any:
    from pydantic import TypeAdapter

    settings: Any = {"coerce_numbers_to_str": True, "allow_inf_nan": False}
    return TypeAdapter(get_type_hints(function)[name], config=settings)


def phrases_of(values: str | list[str]) -> list[str]:
    """One phrase or several. An empty one is in every output, so it would test nothing."""
    phrases = [values] if isinstance(values, str) else values
    if not phrases or not all(phrase.strip() for phrase in phrases):
        raise InputError("an empty phrase would test nothing. Fill it in, or remove it.")
    return phrases


def require_at_least(least: float, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and value < least:
            raise InputError(f"{name}={value!r} must be {least} or more.")
