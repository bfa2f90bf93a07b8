"""Compares a value with what is expected: plain data, matchers such as {"$range": [1, 5]}, a schema or a type."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeGuard

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from proctor.checks.schema_patterns import timed_patterns
from proctor.checks.text import leaves, pattern_fault, readings, search
from proctor.errors import suggest
from proctor.redaction import redacted_start
from proctor.text.folding import fold
from proctor.text.wording import quote, to_json

_ANNOTATIONS = {
    *("$schema", "$id", "$anchor", "$defs", "$comment", "definitions", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "then", "else", "minContains", "maxContains", "discriminator"),
    *("contentMediaType", "contentEncoding"),
}


def is_number(value: Any) -> TypeGuard[float]:
    """Say whether a value is an int or a float, and not a boolean."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def _in_range(bounds: list[float | None], value: Any) -> bool:
    low, high = bounds
    return is_number(value) and (low is None or value >= low) and (high is None or value <= high)


def _contains(part: Any, value: Any, rules: "_Rules") -> bool:
    if isinstance(value, list):
        return any(_fits(part, item, rules) for item in value)
    return isinstance(part, str) and fold(part) in readings("\n".join(leaves(value)))


def _matches_pattern(pattern: str, value: Any) -> bool:
    text = str(value) if is_number(value) else value
    return isinstance(text, str) and search(pattern, text, whole=True) is not None


def _is_same(expected: Any, value: Any, as_phrases: bool) -> bool:
    if as_phrases and isinstance(expected, str) and isinstance(value, str):
        return fold(expected) in readings(value).split("\n")
    return bool(expected == value) and isinstance(expected, bool) == isinstance(value, bool)


class _Rules(Struct, frozen=True):
    """How values are compared. `exact`, `$equals` and `$phrase` each set one, which then holds at every depth."""

    exact: bool = False
    """A mapping may have no further keys."""
    as_phrases: bool = False

    @property
    def loose(self) -> "_Rules":
        return replace(self, exact=False)


def _fits(expected: Any, value: Any, rules: _Rules) -> bool:
    return _difference(expected, value, "", rules) is None


MATCHERS: dict[str, Callable[[Any, Any, _Rules], bool]] = {
    "$any": lambda _, value, rules: True,
    "$one_of": lambda options, value, rules: any(_fits(option, value, rules) for option in options),
    "$optional": _fits,
    "$absent": lambda _, value, rules: False,
    "$phrase": lambda expected, value, rules: _fits(expected, value, replace(rules, as_phrases=True)),
    "$pattern": lambda pattern, value, rules: _matches_pattern(pattern, value),
    "$range": lambda bounds, value, rules: _in_range(bounds, value),
    "$contains": lambda part, value, rules: _contains(part, value, rules.loose),
    "$equals": lambda expected, value, rules: _fits(expected, value, replace(rules, exact=True)),
    "$not": lambda expected, value, rules: not _fits(expected, value, rules.loose),
    "$shape": lambda schema, value, rules: shape_difference(schema, value) is None,
}
"""Each says whether a value that is there matches. `may_be_absent` answers for a key that is not."""


def as_matcher(expected: Any) -> tuple[str, Any] | None:
    """Return a matcher's name and operand, or None if `expected` is plain data."""
    if isinstance(expected, dict) and len(expected) == 1:
        [(name, operand)] = expected.items()
        if name in MATCHERS:
            return name, operand
    return None


def _alternatives(expected: Any) -> Iterator[Any]:
    """What a value is held against, once the matchers that only choose or set a rule are taken away."""
    match as_matcher(expected):
        case "$one_of", list() | tuple() as options:
            for option in options:
                yield from _alternatives(option)
        case "$phrase" | "$equals", inner:
            yield from _alternatives(inner)
        case _:
            yield expected


def may_be_absent(expected: Any) -> bool:
    """Say whether a key may be left out when this is expected of its value."""
    matchers = filter(None, map(as_matcher, _alternatives(expected)))
    return any(name in ("$optional", "$absent") for name, _ in matchers)


def keys_named(expected: Any) -> Iterator[str]:
    """The keys that are expected of a mapping, or ruled out, also where a matcher stands for the whole of it."""
    for option in _alternatives(expected):
        matcher = as_matcher(option)
        if matcher and matcher[0] == "$not":
            yield from keys_named(matcher[1])
        elif isinstance(option, dict) and not matcher:
            yield from option


def allows_everything(expected: Any) -> bool:
    """Say whether all that is expected of a mapping is that its keys may have any value or none."""
    anything = {"$optional": {"$any": True}}
    return isinstance(expected, dict) and bool(expected) and all(value == anything for value in expected.values())


def difference(expected: Any, value: Any, path: str = "", *, exact: bool = False) -> str | None:
    """Describe the first way in which `value` is not as expected. Unless `exact`, a mapping may have further keys."""
    return _difference(expected, value, path, _Rules(exact))


def _difference(expected: Any, value: Any, path: str, rules: _Rules) -> str | None:
    if matcher := as_matcher(expected):
        name, operand = matcher
        if MATCHERS[name](operand, value, rules):
            return None
        if name == "$shape":
            return f"{path or 'it'}: {shape_difference(operand, value)}"
        if name == "$phrase" and isinstance(operand, dict | list) and not as_matcher(operand):
            return _difference(operand, value, path, replace(rules, as_phrases=True))
        if name == "$absent":
            return _unexpected(path or "it", value)
    elif isinstance(expected, dict) and isinstance(value, dict):
        return _mapping_difference(expected, value, f"{path}." if path else "", rules)
    elif isinstance(expected, list | tuple) and isinstance(value, list | tuple) and len(expected) == len(value):
        for index, item in enumerate(value):
            if found := _difference(expected[index], item, f"{path}[{index}]", rules):
                return found
        return None
    elif _is_same(expected, value, rules.as_phrases):
        return None
    return f"{path or 'it'} was {quote(value)}, expected {quote(expected)}"


def _unexpected(path: str, value: Any) -> str:
    return f"{path} was {quote(value)}, and was not expected at all"


def _mapping_difference(expected: dict[str, Any], value: dict[str, Any], prefix: str, rules: _Rules) -> str | None:
    for key, wanted in expected.items():
        if key not in value:
            if not may_be_absent(wanted):
                return f"{prefix}{key} was missing, expected {quote(wanted)}"
        elif found := _difference(wanted, value[key], f"{prefix}{key}", rules):
            return found
    if rules.exact and (extra := [key for key in value if key not in expected]):
        return _unexpected(f"{prefix}{extra[0]}", value[extra[0]])
    return None


def matcher_faults(expected: Any, *, of_a_key: bool = False) -> Iterator[str]:
    """Describe each matcher that is misspelt or malformed, and so would never match."""
    if isinstance(expected, list | tuple):
        for item in expected:
            yield from matcher_faults(item)
    elif matcher := as_matcher(expected):
        name, operand = matcher
        if fault := _operand_fault(name, operand):
            yield f"{name}: {fault}"
        elif name in ("$optional", "$absent") and not of_a_key:
            yield f"{name} is for the value of a key in a mapping, since only a key can be left out"
        elif name == "$one_of":
            for option in operand:
                yield from matcher_faults(option, of_a_key=of_a_key)
        elif name not in ("$shape", "$equals"):
            yield from matcher_faults(operand, of_a_key=of_a_key and name == "$phrase")
    elif isinstance(expected, dict):
        for key, item in expected.items():
            if key in MATCHERS:
                yield f"{key} must be the only key of its mapping"
            elif str(key).startswith("$"):
                yield f'"{key}" is not a matcher. {suggest(key, MATCHERS, "matchers")} Put plain data inside $equals'
            yield from matcher_faults(item, of_a_key=True)


def _operand_fault(name: str, operand: Any) -> str | None:
    match name, operand:
        case "$any" | "$absent", _:
            return None if operand is True else "takes only true"
        case "$one_of", _:
            return None if isinstance(operand, list | tuple) and operand else "needs a list of values"
        case "$phrase", _:
            return None if isinstance(operand, str | dict | list | tuple) else "needs text, or a value with text in it"
        case "$pattern", _:
            return pattern_fault(operand) if isinstance(operand, str) else "needs text"
        case "$shape", _:
            return schema_fault(operand) if isinstance(operand, dict) else "needs a JSON Schema"
        case "$range", [low, high] if is_number(low) and is_number(high):
            return None if low <= high else f"no number is from {low} to {high}"
        case "$range", [bound, None] | [None, bound] if is_number(bound):
            return None
        case "$range", _:
            return "needs [lowest, highest], where one may be null"
    return None


@lru_cache(maxsize=1024)
def _validator(schema_json: bytes) -> Any:
    import jsonschema
    import referencing

    schema = msgspec.json.decode(schema_json)
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    kind.check_schema(schema)
    # An empty registry, so that a `$ref` never fetches anything.
    return kind(schema, format_checker=kind.FORMAT_CHECKER, registry=referencing.Registry())


def _subschemas(resource: Any, resolver: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield a schema and each one inside it, with what resolves its references."""
    if isinstance(resource.contents, dict):
        resolver = resolver.in_subresource(resource)
        yield resource.contents, resolver
        for inner in resource.subresources():
            yield from _subschemas(inner, resolver)


def _reference_fault(schema: Any, resolver: Any) -> str | None:
    """Describe a `$ref` that leads to no schema. Left alone, it would break only the trials whose answer reaches it."""
    from referencing.exceptions import Unresolvable

    followed = []
    while isinstance(schema, dict) and (reference := schema.get("$ref", schema.get("$dynamicRef"))) is not None:
        followed.append(id(schema))
        try:
            found = resolver.lookup(reference)
        except (Unresolvable, TypeError, ValueError):
            return f'the $ref {quote(reference)} names nothing. No file is fetched: put its schema under "$defs".'
        schema, resolver = found.contents, found.resolver
        if id(schema) in followed or not isinstance(schema, dict | bool):
            return f"the $ref {quote(reference)} leads to no schema."
    return None


@lru_cache(maxsize=1024)
def _schema_fault(schema_json: bytes) -> str | None:
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
    from referencing.jsonschema import specification_with

    try:
        validator = _validator(schema_json)
    except Exception as error:
        return f"not a valid JSON Schema: {getattr(error, 'message', error)}"
    known = {*validator.VALIDATORS, *_ANNOTATIONS}
    root = specification_with(validator.ID_OF(validator.META_SCHEMA)).create_resource(validator.schema)
    for schema, resolver in _subschemas(root, REGISTRY.resolver_with_root(root)):
        # JSON Schema ignores a misspelt keyword, which would leave a check that cannot fail.
        for key in schema:
            if key not in known and not key.startswith("x-"):
                return f'"{key}" is not a JSON Schema keyword. {suggest(key, known, "keywords")}'
        if fault := _reference_fault(schema, resolver):
            return fault
    asks_something = any(key in validator.VALIDATORS for key in validator.schema)
    return None if asks_something else "a schema with no rule allows everything"


def schema_fault(schema: dict[str, Any]) -> str | None:
    """Describe what is wrong with a JSON Schema, if anything is."""
    return _schema_fault(to_json(schema))


def shape_difference(shape: Any, value: Any) -> str | None:
    """Describe how `value` fails to fit a JSON Schema or a Python type, if it does."""
    if isinstance(shape, dict):
        from jsonschema.exceptions import best_match

        validator = _validator(msgspec.json.encode(shape))
        with timed_patterns():
            error = best_match(validator.iter_errors(value))
        return None if error is None else f"{redacted_start(error.message, 200)} - at `{error.json_path}`"
    encoded = msgspec.json.encode(value)
    try:
        if hasattr(shape, "model_validate_json"):
            shape.model_validate_json(encoded, strict=True)
        else:
            msgspec.json.decode(encoded, type=shape)
    except ValueError as error:
        return " ".join(line.strip() for line in str(error).splitlines()[:3])
    return None
