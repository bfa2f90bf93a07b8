"""Finds checks that were indented too far, and so became part of what the agent is given."""

import re
from collections.abc import Iterator
from typing import Any

from proctor.checks.expect import CHECKS
from proctor.lint.expects import LintFault

_Path = tuple[str | int, ...]

_GIVEN_KEYS = ("input", "messages", "stubs", "approvals", "user")
"""The keys of a case that take any value or any text, so that nothing under them is an unknown key."""
# An agent's own data may well have a label, a state or max_tokens, but hardly a list under one of these.
_TELLING_CHECKS = {name for name in CHECKS if name.startswith(("contains", "never_"))} | {"excludes", "calls", "judge"}
_IN_TEXT = re.compile(rf"(?:^|\s)expect:\s+\{{?\s*(?:{'|'.join(CHECKS)}):\s")


def _expects_in(value: Any, path: _Path, *, in_text_too: bool) -> Iterator[_Path]:
    """The path to each `expect` with checks, at any depth of a value."""
    if isinstance(value, str):
        if in_text_too and "expect:" in value and _IN_TEXT.search(value):
            yield path
    elif isinstance(value, dict):
        for key, item in value.items():
            # An `expect` with no value has its checks beside it.
            beneath = value if item is None else item
            if key == "expect" and isinstance(beneath, dict) and not CHECKS.keys().isdisjoint(beneath):
                yield (*path, key)
            else:
                yield from _expects_in(item, (*path, key), in_text_too=in_text_too)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _expects_in(item, (*path, index), in_text_too=in_text_too)


def misplaced_checks(written: dict[str, Any], path: _Path = ()) -> Iterator[LintFault]:
    """Look in a case or a turn as its file has it, before the suite's defaults hide that it has no check of its own."""
    has_own = "expect" in written
    or_data = " If the agent is meant to get this, give the case an `expect` of its own, which may be {}."
    for key in _GIVEN_KEYS:
        if key not in written:
            continue
        for where in _expects_in(written[key], (*path, key), in_text_too=not has_own):
            yield LintFault(
                where,
                f"expect is indented under {key}, so its checks would never run.",
                f"Indent it as far as `{key}`.{'' if where[-1] == 'expect' else or_data}",
            )
    given = written.get("input")
    if not has_own and isinstance(given, dict) and "expect" not in given:
        for name in (name for name in given if name in _TELLING_CHECKS and isinstance(given[name], list | str)):
            yield LintFault(
                (*path, "input", name),
                f"{name} is indented under input, so it would never run.",
                f"Move it under `expect`.{or_data}",
            )
    turns = written.get("turns")
    for index, turn in enumerate(turns if isinstance(turns, list) else ()):
        yield from misplaced_checks(turn, ("turns", index))
