"""Checks that an output is JSON, and of the right shape."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from nbeval.checks import patterns
from nbeval.checks.builtin import builtin
from nbeval.checks.check import Test
from nbeval.records.errors import InputError, clip
from nbeval.records.grade import PASS, Grade, fail

_MAX_OPENINGS = 200


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


@builtin()
def is_json(schema: dict[str, Any] | None = None, *, embedded: bool = False) -> Test:
    """The output is JSON, valid under a JSON Schema (or pydantic model) if one is given.

    With `embedded`, an object or list anywhere in it will do, as in a fenced block.

    >>> is_json({"required": ["team"]})('{"id": 1}').reason
    "$: 'team' is a required property"
    """
    validator = None if schema is None else _validator(schema)

    def test(output: str) -> Grade:
        try:
            values = list(_embedded(output)) if embedded else [_DECODER.decode(output)]
        except (ValueError, RecursionError) as error:
            advice = "; embedded=True accepts a fenced block" if "```" in output else ""
            return fail(f"not JSON: {clip(str(error))}{advice}")
        faults = [
            next(validator.iter_errors(value), None) if validator else None for value in values
        ]
        if None in faults:
            return PASS
        return fail(
            f"{faults[0].json_path}: {clip(faults[0].message, 200)}"
            if faults and faults[0]
            else "holds no JSON"
        )

    return test


def _embedded(text: str) -> Iterator[Any]:
    end = 0
    for opening in islice(re.finditer(r"[{\[]", text), _MAX_OPENINGS):
        if opening.start() >= end and not re.match(r"\[\d{1,2}\]", text[opening.start() :][:4]):
            try:
                value, end = _DECODER.raw_decode(text, opening.start())
            except ValueError:
                continue
            yield value


def _validator(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
    from referencing import Registry

    def pattern(validator: Any, wanted: str, value: Any, _: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not patterns.search(patterns.compiled(wanted), value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise InputError(
            f"the schema is wrong at {error.json_path}: {clip(error.message)}."
        ) from None
    if outside := re.search(r'"\$ref": "([^#"][^"]*)"', json.dumps(schema)):
        raise InputError(
            f"the schema refers to {outside[1]}, which is never fetched. Put it under $defs."
        )
    # Without its `$schema`, which would make a reference switch back to the untimed patterns.
    own = {key: value for key, value in schema.items() if key != "$schema"}
    extend: Any = validators.extend
    return extend(kind, {"pattern": pattern})(own, registry=Registry())
