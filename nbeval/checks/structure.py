"""Checks that an output is JSON, and of the right shape."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from nbeval.checks import patterns
from nbeval.checks.builtin import builtin
from nbeval.checks.check import Test
from nbeval.records.errors import InputError, clip, suggest
from nbeval.records.grade import PASS, Grade, fail

_MAX_OPENINGS = 200
_NOTE = re.compile(
    r"[$].*|x-.*|title|description|default|examples?|definitions|deprecated|(read|write)Only"
    r"|content.*|then|else|(min|max)Contains|id|nullable|discriminator"
)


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
    wants_object = bool(schema and schema.keys() & {"required", "properties"})

    def test(output: str) -> Grade:
        try:
            values = list(_embedded(output)) if embedded else [_DECODER.decode(output)]
        except (ValueError, RecursionError) as error:
            advice = "; embedded=True accepts a fenced block" if "```" in output else ""
            return fail(f"not JSON: {clip(str(error))}{advice}")
        values = [v for v in values if isinstance(v, dict)] if embedded and wants_object else values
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
                if re.match(r'\{\s*"|\[\s*[{\[]', text[opening.start() :][:40]):
                    return  # It is cut off or broken; the values inside it are not the answer.
                continue
            yield value


def _validator(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
    from referencing import Registry

    def pattern(validator: Any, wanted: str, value: Any, _: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not patterns.search(patterns.compiled(wanted), value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def by_pattern(validator: Any, parts: Any, value: Any, _: Any) -> Iterator[Exception]:
        for key, part in _keys_by_pattern(parts, value):
            yield from validator.descend(value[key], part, path=key)

    def others(validator: Any, rule: Any, value: Any, holder: Any) -> Iterator[Exception]:
        taken = dict(_keys_by_pattern(holder.get("patternProperties", {}), value))
        named = {"properties": taken | holder.get("properties", {})}
        yield from kind.VALIDATORS["additionalProperties"](validator, rule, value, named)

    kind: Any = validators.validator_for(schema, default=Draft202012Validator)
    for word in (w for w in schema if w not in kind.VALIDATORS and not _NOTE.fullmatch(w)):
        raise InputError(
            f"{word!r} is not a JSON Schema keyword, so it would test nothing. "
            f"{suggest(word, kind.VALIDATORS)}"
        )
    if all(f'"{word}Properties"' in json.dumps(schema) for word in ("pattern", "unevaluated")):
        raise InputError(
            "patterns cannot be timed under unevaluatedProperties. Use additionalProperties."
        )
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
    timed = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": others}
    return extend(kind, timed)(own, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


def _keys_by_pattern(parts: dict[str, Any], value: Any) -> Iterator[tuple[str, Any]]:
    for wanted, part in parts.items():
        keys = value if isinstance(value, dict) else ()
        yield from ((key, part) for key in keys if patterns.search(patterns.compiled(wanted), key))
