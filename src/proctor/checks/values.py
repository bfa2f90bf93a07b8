"""Checks on an answer as a value, and on what the agent left behind."""

import re
from typing import Any

from proctor.checks.amounts import amounts_in
from proctor.checks.base import Check, Score
from proctor.checks.matchers import as_matcher, difference, is_number, may_be_absent, shape_difference
from proctor.checks.text import leaves, readings, structured
from proctor.errors import TrialError
from proctor.text.folding import fold
from proctor.text.wording import quote
from proctor.transcripts.transcript import Transcript

_BEFORE_A_LABEL = re.compile(r"""\A(?:[ "'`*]|\.(?!\d))+""")  # The point of ".5" is part of it.
_TYPE_OF_KEYWORD = {
    **dict.fromkeys(("properties", "required", "additionalProperties", "patternProperties", "minProperties"), "object"),
    **dict.fromkeys(("items", "prefixItems", "contains", "minItems", "maxItems"), "array"),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), "number"),
    **dict.fromkeys(("pattern", "format", "minLength", "maxLength"), "string"),
}


def _outcome(found: str | None) -> Score:
    return Score.fail(found) if found else Score.ok()


class Equals(Check, frozen=True):
    """The whole answer is this text or this value."""

    name = "equals"
    applies_when_empty = True
    cell_format = "text or JSON"
    expected: Any

    def score(self, transcript: Transcript) -> Score:
        if isinstance(self.expected, str) and transcript.output is None:
            return _outcome(difference(self.expected.strip(), transcript.answer.strip(), "the answer"))
        return _outcome(difference(self.expected, structured(transcript), "the answer", exact=True))


def fold_label(value: Any) -> str:
    """Normalise a label for comparing, without the quotes, emphasis or full stop that a model puts around it."""
    folded = fold(value if isinstance(value, str) else quote(value)).rstrip(" .\"'`*")
    return _BEFORE_A_LABEL.sub("", folded)


def label_of(transcript: Transcript) -> str:
    """The "label" or "intent" of a structured answer, or else the whole answer."""
    value = structured(transcript)
    if isinstance(value, dict):
        value = value.get("label", value.get("intent", value))
    elif transcript.output is None and is_number(value):
        value = transcript.answer
    return fold_label(value)


class GivesLabel(Check, frozen=True):
    """A classifier gives this label, or for a mapping, these labels under these keys."""

    name = "label"
    cell_format = "text"
    placeholders_as = "text"
    expected: str | dict[str, str]

    def score(self, transcript: Transcript) -> Score:
        if isinstance(self.expected, str):
            return _outcome(difference(fold_label(self.expected), label_of(transcript), "the label"))
        record = structured(transcript)
        if not isinstance(record, dict):
            return Score.fail(f"the answer is not a record: {quote(record)}")
        given = {key: fold_label(record[key]) for key in self.expected if key in record}
        found = (difference({key: fold_label(label)}, given) for key, label in self.expected.items())
        return Score.share(list(filter(None, found)), len(self.expected))


class Shape(Check, frozen=True):
    """The answer fits a JSON Schema or a Python type."""

    name = "shape"
    applies_when_empty = True
    shape: Any

    def score(self, transcript: Transcript) -> Score:
        shape = self.shape
        if isinstance(shape, dict) and "type" not in shape:
            # JSON Schema applies `required` only to an object, so without a type any prose would fit it.
            types = sorted({_TYPE_OF_KEYWORD[key] for key in shape if key in _TYPE_OF_KEYWORD})
            shape = shape | {"type": types} if types else shape
        # A program that parses the answer would choke on a code fence, so it stays.
        return _outcome(shape_difference(shape, structured(transcript, unfence=False)))


def _field_holds(record: dict[str, Any], key: str, expected: Any) -> bool:
    # $not and $any would accept a key that the agent left out, or that the case misspelt.
    if key not in record and as_matcher(expected):
        return may_be_absent(expected)
    return _holds(expected, record.get(key))


def _holds(expected: Any, value: Any) -> bool:
    """Say whether a field's value contains what is expected of it."""
    if as_matcher(expected) or isinstance(expected, bool):
        return (value is None and may_be_absent(expected)) or difference(expected, value) is None
    if expected is None or expected == [] or (isinstance(expected, str) and not fold(expected)):
        return value in (None, "", [])
    if isinstance(expected, dict):
        return isinstance(value, dict) and all(_field_holds(value, key, part) for key, part in expected.items())
    if isinstance(expected, list):
        items = value if isinstance(value, list) else [value]
        return all(any(_holds(part, item) for item in items) for part in expected)
    if is_number(expected) and is_number(value):
        return value == expected
    amounts = [amount for leaf in leaves(value) for amount in amounts_in(leaf)]
    if is_number(expected):
        return expected in amounts
    # "$5.00" is not in "-$5.00".
    if any(-amount in amounts and amount not in amounts for amount in amounts_in(expected)):
        return False
    text = "\n".join(leaves(value))
    # "INV-10" is not in "INV-104".
    return re.search(rf"(?<!\d(?=\d)){re.escape(fold(expected))}(?!(?<=\d)\d)", readings(text)) is not None


class Fields(Check, frozen=True):
    """The share of a record's fields that contain their expected value."""

    name = "fields"
    soft_by_default = True
    expected: dict[str, Any]

    def score(self, transcript: Transcript) -> Score:
        record = structured(transcript)
        if not isinstance(record, dict):
            return Score.fail(f"the answer is not a record: {quote(record)}")
        wrong = [key for key, value in self.expected.items() if not _field_holds(record, key, value)]
        faults = [
            f"{key} was {quote(record[key]) if key in record else 'missing'}, expected {quote(self.expected[key])}"
            for key in wrong
        ]
        return Score.share(faults, len(self.expected))


class State(Check, frozen=True):
    """The fixture holds the expected state once the agent has answered."""

    name = "state"
    expected: dict[str, Any]

    def score(self, transcript: Transcript) -> Score:
        if transcript.state is None:
            raise TrialError("the fixture has no state() method, or it returned None")
        return _outcome(difference(self.expected, transcript.state, "state"))
