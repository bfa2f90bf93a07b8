"""Checks on an answer as a value, and on what the agent left behind."""

import re
from typing import Any

from proctor.checks.base import Check, Score
from proctor.checks.matchers import as_matcher, difference, is_number, may_be_absent, shape_difference
from proctor.checks.text import leaves, readings, structured
from proctor.errors import TrialError
from proctor.text.folding import fold
from proctor.text.wording import quote
from proctor.transcripts.transcript import Transcript

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")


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
    return fold(value if isinstance(value, str) else quote(value)).strip(" .\"'`*")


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
        found = (
            difference(fold_label(label), fold_label(record.get(key)), key) for key, label in self.expected.items()
        )
        return Score.share(list(filter(None, found)), len(self.expected))


class Shape(Check, frozen=True):
    """The answer fits a JSON Schema or a Python type."""

    name = "shape"
    applies_when_empty = True
    shape: Any

    def score(self, transcript: Transcript) -> Score:
        # A program that parses the answer would choke on a code fence, so it stays.
        return _outcome(shape_difference(self.shape, structured(transcript, unfence=False)))


def _holds(expected: Any, value: Any) -> bool:
    """Say whether a field's value contains what is expected of it."""
    if as_matcher(expected) or isinstance(expected, bool):
        return (value is None and may_be_absent(expected)) or difference(expected, value) is None
    if expected is None or expected in ("", []):
        return value in (None, "", [])
    if isinstance(expected, dict):
        return isinstance(value, dict) and all(_holds(part, value.get(key)) for key, part in expected.items())
    if isinstance(expected, list):
        items = value if isinstance(value, list) else [value]
        return all(any(_holds(part, item) for item in items) for part in expected)
    text = "\n".join(leaves(value))
    if is_number(expected):
        return any(float(number.replace(",", "")) == expected for number in _NUMBER.findall(text))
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
        wrong = [key for key, value in self.expected.items() if not _holds(value, record.get(key))]
        faults = [f"{key} was {quote(record.get(key))}, expected {quote(self.expected[key])}" for key in wrong]
        return Score.share(faults, len(self.expected))


class State(Check, frozen=True):
    """The fixture holds the expected state once the agent has answered."""

    name = "state"
    expected: dict[str, Any]

    def score(self, transcript: Transcript) -> Score:
        if transcript.state is None:
            raise TrialError("the fixture has no state() method, or it returned None")
        return _outcome(difference(self.expected, transcript.state, "state"))
