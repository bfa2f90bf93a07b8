"""Reads a config's prompts, to learn which of a test's variables the model was given."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from proctor.checks.text import leaves
from proctor.curate.promptfoo.references import FILE, References, Unconvertible, is_reference, reason_of
from proctor.curate.promptfoo.templates import Use, uses_in
from proctor.errors import SetupError
from proctor.files.io import read_text
from proctor.text.wording import quote

# promptfoo takes a prompt for a path by its look, with or without file://.
_PATH = re.compile(r"[a-z]+://\S+|exec:.+|[^\s{}]+\.[a-z][a-z0-9]{1,4}(?::[\w.]+)?|[^\s{}]*/[^\s{}]*\*")
_PARTING_LINE = re.compile(r"^\s*---\s*$", re.MULTILINE)


class Prompt(Struct, frozen=True):
    """One prompt, or the reason why it cannot be read."""

    names: tuple[str, ...]
    """Its label and id, by which a test may pick it."""
    uses: list[Use] = []
    text: str | None = None
    """None for a prompt in JSON or YAML, such as a list of messages."""
    fault: str = ""

    def is_among(self, wanted: list[str]) -> bool:
        return any(fnmatchcase(name, one) or name.startswith(f"{one}:") for name in self.names for one in wanted)


def _of_data(data: Any, names: tuple[str, ...], references: References) -> Prompt:
    texts = leaves([references.loaded(text) for text in leaves(data)])
    return Prompt(names, [use for text in texts for use in uses_in(text)])


def _of_text(text: str, names: tuple[str, ...], references: References) -> Prompt:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict | list):
            return _of_data(data, names, references)
    return Prompt(names, uses_in(text), text)


def _read(written: Any, names: tuple[str, ...], references: References) -> Iterator[Prompt]:
    if not isinstance(written, str):
        yield _of_data(written, names, references)
    elif not is_reference(written) and not _PATH.fullmatch(written):
        yield _of_text(written, names or (written,), references)
    else:
        for found in references.paths(written):
            path = references.path(f"{FILE}{found.absolute()}")
            if path.suffix.lower() in (".yaml", ".yml", ".jsonl"):
                with suppress(SetupError):  # Tags between its items make it a template of text.
                    yield _of_data(references.document(path).data, names, references)
                    continue
            texts = _PARTING_LINE.split(read_text(path)) if path.suffix.lower() == ".txt" else [read_text(path)]
            yield from (_of_text(text.strip(), names, references) for text in texts if text.strip())


def read_prompts(written: Any, references: References) -> list[Prompt]:
    """Read a config's `prompts`: one, a list of them, or a mapping from each to its label."""
    if isinstance(written, dict):
        written = [{"raw": raw, "label": label} for raw, label in written.items()]
    prompts: list[Prompt] = []
    for entry in written if isinstance(written, list) else filter(None, [written]):
        names: tuple[str, ...] = ()
        if isinstance(entry, dict) and ("raw" in entry or "id" in entry):
            names = tuple(str(entry[key]) for key in ("label", "id") if key in entry)
            entry = entry.get("raw") or entry.get("id")
        try:
            prompts += _read(entry, names, references)
        except (Unconvertible, SetupError) as why:
            prompts.append(Prompt(names, fault=f"the prompt {quote(entry)} cannot be read: {reason_of(why)}"))
    return prompts


def used_part(value: Any, uses: list[Use]) -> Any:
    """Keep of a mapping only the keys that `uses` go into, since another may hold the right answer."""
    if not isinstance(value, dict) or not all(uses):
        return value
    inner = {key: [use[1:] for use in uses if use[0] == key] for key in value}
    return {key: used_part(value[key], its_uses) for key, its_uses in inner.items() if its_uses}
