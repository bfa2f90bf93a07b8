"""Placeholders for missing keys, so that an agent whose client demands one can start, and run on stored answers.

A placeholder is known by its text. A request that has one is answered from the store or by a role, or else refused.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from proctor.errors import RunStopped

VENDORS_KEYS = {
    "OPENAI_API_KEY": "OPENAI_BASE_URL",
    "AZURE_OPENAI_API_KEY": "AZURE_OPENAI_ENDPOINT",
    "ANTHROPIC_API_KEY": "ANTHROPIC_BASE_URL",
    "ANTHROPIC_AUTH_TOKEN": "ANTHROPIC_BASE_URL",
    "GEMINI_API_KEY": "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_API_KEY": "GOOGLE_GEMINI_BASE_URL",
}
"""The variables that the vendors' SDKs read a key from, each with the one that gives its address."""

KEY_NAME = re.compile(r"\w*(KEY|TOKEN|SECRET)\w*", re.ASCII | re.IGNORECASE)

_PREFIX = "proctor-placeholder-for-"
_PLACEHOLDER = re.compile(_PREFIX + r"(\w+)")
_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")

in_this_process: set[str] = set()
"""The variables that hold a placeholder here."""


def placeholders_for(names: Iterable[str]) -> dict[str, str]:
    return {name: _PREFIX + name for name in names}


def is_placeholder(value: str) -> bool:
    return value.startswith(_PREFIX)


def without_placeholders(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not is_placeholder(value)}


@contextmanager
def placeholders_set(names: Iterable[str]) -> Iterator[None]:
    """Fill those of the variables that are missing or empty. An empty one is what a fork's job gets for a secret."""
    before = {name: os.environ.get(name) for name in names if not os.environ.get(name, "").strip()}
    os.environ.update(placeholders_for(before))
    in_this_process.update(before)
    try:
        yield
    finally:
        in_this_process.difference_update(before)
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def placeholder_in(url: str, headers: Mapping[str, str | bytes]) -> str:
    """The variable whose placeholder a request holds, or ""."""
    found = _PLACEHOLDER.search(" ".join([url, *map(str, headers.values())]))
    return found[1] if found else ""


def missing_key(variable: str) -> RunStopped:
    return RunStopped(
        f"The agent has no key for a request that has no stored answer. Set the environment variable {variable}."
    )


def credentials_in(headers: Mapping[str, str]) -> set[str]:
    """The words of a request's headers that may be a key. The headers' names must be in lower case."""
    values = [headers[name] for name in _CREDENTIAL_HEADERS if name in headers]
    return {word for value in values for word in (*value.split(), *re.split(r"[\s=/,]", value))}


def model_keys_among(variables: Iterable[tuple[str, str]], named: Collection[str], sent: Collection[str]) -> list[str]:
    """The variables that hold a model's key: a vendor's, one that is `named`, or one whose value was `sent`."""
    names = {
        name
        for name, value in variables
        if value.strip() and (name in VENDORS_KEYS or name in named or (value in sent and KEY_NAME.fullmatch(name)))
    }
    if "AWS_ACCESS_KEY_ID" in names:  # a request is only signed with its secret
        names.add("AWS_SECRET_ACCESS_KEY")
    return sorted(names)
