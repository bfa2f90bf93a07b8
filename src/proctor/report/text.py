"""Keeping users' and models' text from acting on a terminal or a CI runner."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub reads "::name::" at the start of a line and "##[name]" anywhere; Azure Pipelines reads "##vso[".
_RUNNER_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(#)(?=#(?:vso)?\[)", re.MULTILINE)


def inert(text: str) -> str:
    """`text` with its control characters spelt out and CI commands broken up."""
    text = _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return _RUNNER_COMMAND.sub(lambda found: f"{found[0]} ", text)


def one_line(text: str, width: int = 300) -> str:
    text = " ".join(text.split())
    return inert(text if len(text) <= width else text[: width - 3] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(cost: float) -> str:
    if cost >= 0.1 or cost == 0:
        return f"${cost:.2f}"
    return f"${cost:.2g}" if cost >= 0.0001 else "under $0.0001"
