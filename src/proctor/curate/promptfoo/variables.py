"""Gives a test's variables their values as promptfoo does: lists expanded, files read, and each other filled in."""

import re
from collections import UserDict
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any

from proctor.curate.promptfoo.references import FILE, References, Unconvertible, is_reference, reason_of
from proctor.curate.promptfoo.templates import MAX_FILLED, as_javascript_json, as_javascript_text, filled, is_template
from proctor.errors import SetupError
from proctor.files.io import read_text
from proctor.text.wording import quote

MAX_COMBINATIONS = 1000

_PASSES = 5
_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}", re.ASCII)
_UNCLOSED_TAG = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)


def _names_by_look(text: str) -> set[str]:
    """The names that promptfoo takes a value to need. It goes by their look, so one in a raw block counts too."""
    text = re.sub(r"(?s)\{#.*?#\}", "", text)
    named = re.findall(r"\{\{\s*([^{}\s|]+)\s*(?:\|[^}]+)?\}\}|\{%\s*(?:if|for)\s+([^{}\s]+).*?%\}", text)
    loops = dict(re.findall(r"\{%\s*for\s+(\w+)\s+in\s+(\w+)\s*%\}", text))
    expressions = {first or second for first, second in named} - loops.keys() | set(loops.values())
    return {found[0] for expression in expressions if (found := re.match(r"[A-Za-z_]\w*", expression))}


class Variables(UserDict[str, Any]):
    """The values of one test. One that cannot be known is an `Unconvertible`, which is raised only if it is used."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.used: set[str] = set()
        self._filled_from: dict[str, set[str]] = {}

    def __getitem__(self, name: str) -> Any:
        value = self.data[name]
        self.used |= {name, *self._filled_from.get(name, ())}
        if isinstance(value, Unconvertible):
            raise Unconvertible(f"the variable {quote(name)} is not known, since {value}")
        return value

    def fill_in_each_other(self) -> None:
        """Replace {{name}} inside the values. Like promptfoo, it takes a value's first one in each of five passes."""
        for _ in range(_PASSES):
            for name, value in self.data.items():
                found = _NAME.search(value) if isinstance(value, str) else None
                if not found or found[1] not in self.data:
                    continue
                other = self.data[found[1]]
                self._filled_from.setdefault(name, set()).update({found[1], *self._filled_from.get(found[1], ())})
                try:
                    text = other if isinstance(other, Unconvertible) else as_javascript_text(other)
                except Unconvertible as why:
                    text = why
                if isinstance(text, str) and len(value) + len(text) > MAX_FILLED:
                    text = Unconvertible(f"it grows to over {MAX_FILLED:,} characters")
                self.data[name] = value.replace(found[0], text, 1) if isinstance(text, str) else text

    def in_text_prompt(self, name: str) -> Any:
        """A value as a prompt that is not JSON gets it: filled once more, this time as a whole template."""
        value = self[name]
        if not isinstance(value, str) or not is_template(value):
            return value
        if _UNCLOSED_TAG.search(value) and "endraw" not in value:
            return value
        if not self.data.keys() | {"env"} >= _names_by_look(value):
            return value  # It is taken for a template that the model is asked about.
        try:
            return filled(value, self)
        except Unconvertible as why:
            raise Unconvertible(f"the variable {quote(name)} cannot be filled, since {why}") from None


def _choices(value: Any, references: References) -> list[Any]:
    """The values that a variable takes in turn: each text of a list, or each file of a glob."""
    if isinstance(value, list) and value and isinstance(value[0], str):
        return value
    if isinstance(value, str) and value.startswith(FILE):
        try:
            return [f"{FILE}{path.absolute()}" for path in references.paths(value)] if "*" in value else [value]
        except Unconvertible as why:
            return [why]
    return [value]


def _loaded(value: Any, references: References) -> Any:
    if is_reference(value):
        try:
            path = references.path(value)
            is_yaml = path.suffix in (".yaml", ".yml")
            return as_javascript_json(references.document(path).data) if is_yaml else read_text(path).strip()
        except (Unconvertible, SetupError) as why:
            return Unconvertible(reason_of(why))
    return value.removesuffix("\n") if isinstance(value, str) else value


def combinations(written: dict[str, Any], references: References, *, expand: bool) -> Iterator[Variables]:
    """Yield the variables of each test that promptfoo makes of one."""
    choices = [_choices(value, references) if expand else [value] for value in written.values()]
    if prod(map(len, choices)) > MAX_COMBINATIONS:
        raise Unconvertible(f"its variables make over {MAX_COMBINATIONS:,} combinations")
    for values in product(*([_loaded(value, references) for value in each] for each in choices)):
        variables = Variables(dict(zip(written, values, strict=True)))
        variables.fill_in_each_other()
        yield variables
