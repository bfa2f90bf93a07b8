"""Whether a value has the shape of a JSON Schema or of a Python type."""

from functools import lru_cache
from typing import Any

import msgspec

from proctor.errors import suggest

_ANNOTATIONS = {
    *("$schema", "$id", "$anchor", "$defs", "$comment", "definitions", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "then", "else", "minContains", "maxContains", "discriminator"),
    *("contentMediaType", "contentEncoding"),
}
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMA_HOLDERS = ("items", "prefixItems", "additionalProperties", "contains", "allOf", "anyOf", "oneOf", "not")


@lru_cache(maxsize=1024)
def _validator(schema_json: bytes) -> Any:
    import jsonschema
    import referencing

    schema = msgspec.json.decode(schema_json)
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    kind.check_schema(schema)
    # An empty registry, so that a `$ref` never fetches anything.
    return kind(schema, format_checker=kind.FORMAT_CHECKER, registry=referencing.Registry())


def _unknown_keyword(schema: Any, known: set[str]) -> str | None:
    """JSON Schema ignores a misspelt keyword, which would leave a check that cannot fail."""
    if isinstance(schema, list):
        return next(filter(None, (_unknown_keyword(item, known) for item in schema)), None)
    if not isinstance(schema, dict):
        return None
    for key in schema:
        if key not in known and not key.startswith("x-"):
            return f'"{key}" is not a JSON Schema keyword. {suggest(key, known, "keywords")}'
    inner = [schema.get(key) for key in _SCHEMA_HOLDERS] + [list(schema.get(key, {}).values()) for key in _SCHEMA_MAPS]
    return _unknown_keyword(inner, known)


def schema_fault(schema: dict[str, Any]) -> str | None:
    if not schema:
        return "an empty schema allows everything"
    try:
        validator = _validator(msgspec.json.encode(schema))
    except Exception as error:
        return f"not a valid JSON Schema: {getattr(error, 'message', error)}"
    return _unknown_keyword(schema, {*validator.VALIDATORS, *_ANNOTATIONS})


def shape_difference(shape: Any, value: Any) -> str | None:
    if isinstance(shape, dict):
        from jsonschema.exceptions import best_match

        error = best_match(_validator(msgspec.json.encode(shape)).iter_errors(value))
        return None if error is None else f"{error.message[:200]} - at `{error.json_path}`"
    encoded = msgspec.json.encode(value)
    try:
        if hasattr(shape, "model_validate_json"):
            shape.model_validate_json(encoded, strict=True)
        else:
            msgspec.json.decode(encoded, type=shape)
    except ValueError as error:
        return " ".join(line.strip() for line in str(error).splitlines()[:3])
    return None
