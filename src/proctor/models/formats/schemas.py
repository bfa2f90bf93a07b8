"""Fits a JSON Schema for an answer to the part of JSON Schema that each provider can enforce."""

import re
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

import msgspec

from proctor.models.formats.format import Json

_WRAPPER_KEY = "value"
_CODE_FENCE = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)

_KEYS_THAT_GIVE_A_TYPE = {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}
_STRING_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_STRICT_KEYS = {
    *("type", "$ref", "$defs", "$schema", "definitions", "anyOf", "enum", "const", "title", "description"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems", "pattern", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_LOOKAROUND = re.compile(r"\(\?<?[=!]")


def openai_schema(schema: Json) -> Json:
    """Name a schema as both of OpenAI's APIs want it. They take only an object, so any other value is put in one."""
    if _needs_wrapper(schema):
        inner = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
        definitions = {key: value for key, value in schema.items() if key not in inner}
        closed = {"required": [_WRAPPER_KEY], "additionalProperties": False}
        schema = {"type": "object", "properties": {_WRAPPER_KEY: inner}, **closed, **definitions}
    return {"name": "answer", "schema": schema, "strict": all(map(_fits_strict_mode, _subschemas(schema)))}


def json_in_reply(text: str, schema: Json) -> str:
    """The JSON that a reply gives for a schema, without the object that `openai_schema` may have put around it.

    A server that does not enforce a schema often fences the JSON. Only a fence around the whole reply is taken off.
    """
    if fenced := _CODE_FENCE.fullmatch(text.strip()):
        text = fenced[1]
    if _needs_wrapper(schema):
        with suppress(ValueError, RecursionError):
            wrapper = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            if list(wrapper) == [_WRAPPER_KEY]:
                return bytes(wrapper[_WRAPPER_KEY]).decode()
    return text


def anthropic_can_enforce(schema: Json) -> bool:
    """Anthropic has no way to say "any value" or "any keys", and takes neither tuples nor recursion."""
    return all(map(_can_be_closed, _subschemas(schema))) and not _is_recursive(schema)


def anthropic_schema(schema: Json) -> Json:
    """Close every object, and move each keyword that Anthropic rejects into a description, for the model to read.

    The result is the same as that of Anthropic's SDK, down to the order of the keys.
    """
    kept: Json = {"$defs": _each_for_anthropic(schema["$defs"])} if "$defs" in schema else {}
    if "$ref" in schema:
        return kept | _only(schema, "$ref", "description")
    if schema.get("enum") and all(map(_is_scalar, schema["enum"])):
        kept["enum"] = schema["enum"]
    if "const" in schema and _is_scalar(schema["const"]):
        kept["const"] = schema["const"]
    types = [] if "enum" in kept or "const" in kept else _types(schema)
    if union := next((key for key in ("anyOf", "oneOf", "allOf") if key in schema), None):
        kept["allOf" if union == "allOf" else "anyOf"] = list(map(anthropic_schema, schema[union]))
    elif types:
        kept["type"] = schema["type"]
    kept |= _only(schema, "description", "title")
    if "object" in types:
        kept |= {"properties": _each_for_anthropic(schema.get("properties", {})), "additionalProperties": False}
        kept |= _only(schema, "required")
    if "string" in types and schema.get("format") in (*_STRING_FORMATS, "uri"):
        kept["format"] = schema["format"]
    if "array" in types and isinstance(schema.get("items"), dict):
        kept["items"] = anthropic_schema(schema["items"])
    if "array" in types and schema.get("minItems") in (0, 1):
        kept["minItems"] = schema["minItems"]
    rest = [key for key in schema if key not in (*kept, "type", "anyOf", "oneOf", "allOf")]
    rest.sort(key=lambda key: (key == "format" and "string" in types) or (key == "minItems" and "array" in types))
    if rest:
        note = "{" + ", ".join(f"{key}: {schema[key]}" for key in rest) + "}"
        kept["description"] = f"{kept['description']}\n\n{note}" if "description" in kept else note
    return kept


def _each_for_anthropic(schemas: Json) -> Json:
    return {name: anthropic_schema(schema) for name, schema in schemas.items() if isinstance(schema, dict)}


def _only(schema: Json, *keys: str) -> Json:
    return {key: schema[key] for key in keys if schema.get(key) is not None}


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | dict)


def _types(schema: Json) -> list[str]:
    given = schema.get("type", [])
    return given if isinstance(given, list) else [given]


def _needs_wrapper(schema: Json) -> bool:
    return schema.get("type") != "object"


def _subschemas(schema: Any) -> Iterator[Any]:
    """Yield a schema and all the schemas in it. A property that is named like a keyword is not taken for one."""
    yield schema
    if not isinstance(schema, dict):
        return
    named = [inner for key in ("properties", "$defs", "definitions") for inner in schema.get(key, {}).values()]
    listed = [inner for key in ("anyOf", "oneOf", "allOf") for inner in schema.get(key, ())]
    items = [schema.get("items")] if "array" in _types(schema) else []
    for inner in (*named, *listed, *items):
        yield from _subschemas(inner)


def _has_type(schema: Any) -> bool:
    return isinstance(schema, dict) and not _KEYS_THAT_GIVE_A_TYPE.isdisjoint(schema)


def _fits_strict_mode(schema: Any) -> bool:
    """OpenAI rejects a request that asks for strict mode with any other schema."""
    if not _has_type(schema) or not schema.keys() <= _STRICT_KEYS or ("$ref" in schema and len(schema) > 1):
        return False
    if schema.get("format", "date") not in _STRING_FORMATS or _LOOKAROUND.search(schema.get("pattern", "")):
        return False
    return "object" not in _types(schema) or (
        schema.get("additionalProperties") is False
        and set(schema.get("required", ())) == set(schema.get("properties", ()))
    )


def _can_be_closed(schema: Any) -> bool:
    if not _has_type(schema) or "prefixItems" in schema or "definitions" in schema:
        return False
    is_a_map = "object" in _types(schema) and not schema.get("properties")
    return not is_a_map or (schema.get("additionalProperties") is False and "patternProperties" not in schema)


def _is_recursive(schema: Json) -> bool:
    parts: Json = {f"#/$defs/{name}": part for name, part in schema.get("$defs", {}).items()}
    parts["#"] = schema | {"$defs": {}}
    uses = {name: [each["$ref"] for each in _subschemas(part) if "$ref" in each] for name, part in parts.items()}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return True
    return False
