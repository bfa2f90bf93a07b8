"""Turns promptfoo's assertions into checks."""

import re
from collections.abc import Iterator
from typing import Any

from proctor.checks.matchers import is_number, schema_fault
from proctor.checks.text import PLACEHOLDER, pattern_fault
from proctor.curate.promptfoo.references import References, Unconvertible, is_reference, reason_of
from proctor.curate.promptfoo.settings import Omissions
from proctor.curate.promptfoo.templates import as_javascript_text, filled
from proctor.curate.promptfoo.variables import Variables
from proctor.errors import SetupError, suggest
from proctor.files.yaml_reader import parse_yaml
from proctor.text.wording import quote

CODE = ("javascript", "python", "ruby", "webhook")
COMPARISONS = (
    "equals", "regex", "starts-with",
    "contains", "contains-all", "contains-any", "icontains", "icontains-all", "icontains-any",
)  # fmt: skip
_RUBRICS = ("llm-rubric", "g-eval", "model-graded-closedqa")
_FACTS = ("factuality", "model-graded-factuality")
_LIMITS = {"latency": ("max_seconds", 1000), "cost": ("max_cost", 1)}
_TOOLS = ("trajectory:tool-used", "trajectory:tool-sequence")
_CONVERTED = (*COMPARISONS, *_RUBRICS, *_FACTS, *_LIMITS, *_TOOLS, "is-json", "word-count")

_NOT_CONVERTED = {
    kind: reason
    for reason, kinds in {
        "it is code; write it as a function under `functions`": " ".join(CODE),
        "no check measures how alike two texts are; give the judge a `reference`": (
            "similar similar:cosine similar:dot similar:euclidean levenshtein bleu gleu meteor rouge-l rouge-n rouge-s"
        ),
        "it needs a grader of promptfoo's own; write a criterion under `judge`": (
            "agent-rubric answer-relevance classifier context-faithfulness context-recall context-relevance guardrails "
            "conversation-relevance is-refusal moderation pi search-rubric trajectory:goal-success"
        ),
        "no check looks for this format; write a function under `functions`": (
            "contains-html contains-json contains-sql contains-xml is-html is-sql is-xml"
        ),
        "no check asks quite this of the calls; see `calls` and `max_steps`": (
            "is-valid-function-call is-valid-openai-function-call is-valid-openai-tools-call tool-call-f1 skill-used "
            "trajectory:tool-args-match trajectory:step-count"
        ),
        "no check reads this part of a response or a trace": (
            "finish-reason perplexity perplexity-score trace-error-spans trace-span-count trace-span-duration"
        ),
        "it compares the answers of several prompts; see `proctor compare`": "select-best max-score",
    }.items()
    for kind in kinds.split()
}
TYPES = frozenset({*_CONVERTED, *_NOT_CONVERTED})

_FIELD = re.compile(r'\s*"((?:\\.|""|[^"\\])*)"\s*(?:,|\Z)|([^,]+)', re.DOTALL)
# An answer that is not JSON reaches a schema as a string, so a schema that allows strings would allow anything.
_NOT_TEXT = ["object", "array", "number", "boolean", "null"]
_DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def comma_separated(text: str) -> list[str]:
    """Split a list that is written as text. An item in double quotes may hold a comma."""
    items = [
        re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) if quoted else bare.strip() for quoted, bare in _FIELD.findall(text)
    ]
    return list(filter(None, items))


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, str | int | float) and item != "" for item in items):
        raise Unconvertible("its value is empty, or is not text")
    return list(map(as_javascript_text, items))


def _text(value: Any) -> str:
    if isinstance(value, list):
        raise Unconvertible("its value is a list, where promptfoo needs one text")
    return _texts(value)[0]


def _literal(value: Any) -> Any:
    """Escape whatever Proctor would take for a placeholder."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return PLACEHOLDER.sub(r"$\g<0>", value) if isinstance(value, str) else value


def _schema(value: Any) -> dict[str, Any]:
    schema = (parse_yaml(value, "") if isinstance(value, str) else value) or {}
    if not isinstance(schema, dict):
        raise Unconvertible("its value is not a JSON Schema")
    if "string" in str(schema.get("type")):
        raise Unconvertible("`shape` cannot tell a JSON string from plain text")
    schema = schema if "type" in schema else {"type": _NOT_TEXT} | schema
    # promptfoo reads a schema as draft 7, in which a few keywords have another form.
    if schema_fault(schema) and (fault := schema_fault(schema := _DRAFT_7 | schema)):
        raise Unconvertible(fault.rstrip("."))
    return schema


def _word_count_pattern(value: Any) -> str:
    bounds = [value.get("min", 0), value.get("max", "")] if isinstance(value, dict) else [value, value]
    if not re.fullmatch(r"\d+,\d*", span := ",".join(map(as_javascript_text, bounds))):
        raise Unconvertible("its value is not a count, nor a min and a max")
    return rf"\A\s*+(?:\S++\s*+){{{span}}}\Z"


def flattened(assertions: Any, references: References) -> Iterator[Any]:
    """Yield each assertion of a list, which may be in a file, or hold files and other lists."""
    assertions = references.loaded(assertions)
    if not isinstance(assertions, list):
        yield from filter(None, [assertions])
        return
    for item in assertions:
        item = references.loaded(item)
        yield from item if isinstance(item, list) else [item]


class Checks:
    """The `expect` of one case, as its assertions are added."""

    def __init__(self, variables: Variables, references: References, omissions: Omissions, transform: bool) -> None:
        self.expect: dict[str, Any] = {}
        self._variables = variables
        self._references = references
        self._omissions = omissions
        self._is_transformed = transform

    def add(self, assertion: Any) -> None:
        """Add an assertion, or a set of them. What cannot be added goes to the omissions, with the reason."""
        if not isinstance(assertion, dict):
            self._omissions.lost.append(f"the assertion {quote(assertion)}: it is not a mapping with a type")
            return
        kind = str(assertion.get("type"))
        try:
            self._add(kind, assertion)
        except (Unconvertible, SetupError) as why:
            what = assertion.get("value") or assertion.get("assert") or assertion.get("threshold")
            self._omissions.lost.append(f"the assertion {kind}{f' {quote(what)}' if what else ''}: {reason_of(why)}")
        else:
            read = ("threshold",) if kind in (*_LIMITS, "assert-set") else ()
            self._omissions.add_keys(assertion, "assertion", besides=read)

    def _add(self, kind: str, assertion: dict[str, Any]) -> None:
        base = kind.removeprefix("not-")
        if base in _NOT_CONVERTED:
            raise Unconvertible(_NOT_CONVERTED[base])
        if kind.startswith("promptfoo:"):
            raise Unconvertible(_NOT_CONVERTED["moderation"])
        if base not in TYPES and kind != "assert-set":
            raise Unconvertible(f"this is not a type that is known. {suggest(base, TYPES, 'types').rstrip('.')}")
        if assertion.get("transform") or self._is_transformed:
            raise Unconvertible("it checks the result of a transform, which is code")
        if assertion.get("weight") == 0:
            raise Unconvertible("with a weight of 0 it never fails")
        if kind == "assert-set":
            if assertion.get("threshold") not in (None, 1):
                raise Unconvertible("with its threshold only some of the set need pass")
            members = list(flattened(assertion.get("assert"), self._references))
            if not members:
                raise Unconvertible("it has no assertions under assert")
            if any(isinstance(member, dict) and member.get("type") == kind for member in members):
                raise Unconvertible("promptfoo allows no set inside another")
            for member in members:
                self.add(member)
        elif kind in _LIMITS:
            self._add_limit(*_LIMITS[kind], assertion.get("threshold"))
        else:
            self._add_check(base.replace("icontains", "contains"), self._value(assertion.get("value")), kind)

    def _value(self, written: Any) -> Any:
        """Read a value's file or fill its template. promptfoo does one or the other, and only to text."""

        def read(item: Any) -> Any:
            if is_reference(item):
                return self._references.loaded(item)
            return filled(item, self._variables) if isinstance(item, str) else item

        return list(map(read, written)) if isinstance(written, list) else read(written)

    def _extend(self, key: str, items: list[str]) -> None:
        self.expect[key] = list(dict.fromkeys([*self.expect.get(key, ()), *_literal(items)]))

    def _set_once(self, key: str, value: Any) -> None:
        if self.expect.setdefault(key, value) != value:
            raise Unconvertible(f"a case has only one `{key}`")

    def _add_pattern(self, pattern: str, negated: bool) -> None:
        if fault := pattern_fault(pattern):
            raise Unconvertible(fault)
        self._extend("never_matches" if negated else "matches", [pattern])

    def _add_limit(self, key: str, per_unit: int, threshold: Any) -> None:
        if not is_number(threshold) or threshold <= 0:
            raise Unconvertible("its threshold is not a number above 0")
        self.expect[key] = min(threshold / per_unit, self.expect.get(key, threshold))
        if key == "max_seconds":
            self.expect["hard"] = [key]

    def _add_check(self, base: str, value: Any, kind: str) -> None:
        negated = kind.startswith("not-")
        if base.startswith("contains"):
            is_list = base != "contains"
            phrases = _texts(comma_separated(value) if isinstance(value, str) else value) if is_list else [_text(value)]
            self._add_phrases(phrases, base == "contains-any", negated, "(?i)" if "icontains" in kind else "")
        elif base == "regex":
            self._add_pattern(re.sub(r"(?<!\\)\[\^\]", r"[\\s\\S]", _text(value)), negated)
        elif base == "starts-with":
            self._add_pattern(rf"\A{re.escape(_text(value))}", negated)
        elif kind == "not-equals":
            self._add_pattern(rf"\A{'' if value == '' else re.escape(_text(value))}\s*\Z", negated)
        elif base == "word-count":
            self._add_pattern(_word_count_pattern(value), negated)
        elif kind == "not-trajectory:tool-used":
            self._extend("never_calls", _tool_names(value))
        elif negated:
            raise Unconvertible("the check that it would become has no opposite")
        elif base == "equals":
            if value is None:
                raise Unconvertible("it has no value")
            self._set_once("equals", _literal(value))
        elif base == "is-json":
            self._set_once("shape", _literal(_schema(value)))
        elif base in _TOOLS:
            self._add_calls(value, in_order=base.endswith("sequence"))
        elif base in _FACTS:
            self._extend("judge", [f"Agrees with this statement: {_text(value)}"])
        else:
            self._extend("judge", _texts(value))

    def _add_phrases(self, phrases: list[str], any_of: bool, negated: bool, flags: str) -> None:
        # The checks on phrases overlook spacing, so a phrase such as " no " or "\n-" has to become a pattern.
        spaced = [phrase for phrase in phrases if phrase != " ".join(phrase.split())]
        if any_of != negated and len(phrases) > 1:  # one is enough, or one may be missing
            escaped = list(map(re.escape, phrases))
            if negated:
                self._add_pattern(rf"{flags}(?s)\A{''.join(f'(?=.*{one})' for one in escaped)}", negated)
            elif spaced or "contains_any" in self.expect:
                self._add_pattern(flags + "|".join(escaped), negated)
            else:
                self._extend("contains_any", phrases)
            return
        for phrase in phrases:
            if phrase in spaced:
                self._add_pattern(flags + re.escape(phrase), negated)
            else:
                self._extend("excludes" if negated else "contains", [phrase])

    def _add_calls(self, value: Any, *, in_order: bool) -> None:
        order = "relaxed" if in_order else "unordered"
        if in_order and isinstance(value, dict):
            order, value = "strict" if value.get("mode") == "exact" else order, value.get("steps")
        names = _tool_names(value)
        if order == "unordered" == self.expect.get("order", order):
            self._extend("calls", names)
        else:
            self._set_once("calls", names)
        self.expect["order"] = order


def _tool_names(value: Any) -> list[str]:
    names = value if isinstance(value, list) else [value]
    if not names or not all(isinstance(name, str) and name and "*" not in name for name in names):
        raise Unconvertible("it does more than name tools; write it under `calls` or `max_calls`")
    return names
