"""From an `Expect` to the checks that it asks for."""

from msgspec import UNSET

from proctor.cases.expect import Expect, as_calls
from proctor.checks import Check, limits, phrases, tools, values


def checks_of(expect: Expect, *, safety: bool) -> list[Check]:
    """Every check but users' functions and the judge, which are not pure."""
    found: list[Check] = []
    if expect.calls is not None:
        order = expect.order or "relaxed"
        others = expect.other_calls if expect.other_calls is not None else order != "strict" and bool(expect.calls)
        found.append(
            tools.Calls(as_calls(expect.calls), order, others, expect.only_tools, bool(expect.only_successful))
        )
    if expect.never_calls:
        found.append(tools.NeverCalls(as_calls(expect.never_calls)))
    if expect.max_calls:
        found.append(tools.MaxCalls(expect.max_calls))
    if expect.max_steps:
        found.append(tools.MaxSteps(expect.max_steps))
    if expect.contains:
        found.append(phrases.Contains(expect.contains))
    if expect.contains_any:
        found.append(phrases.ContainsAny(expect.contains_any))
    if expect.excludes:
        found.append(phrases.Excludes(expect.excludes, safety))
    if expect.matches:
        found.append(phrases.Matches(expect.matches))
    if expect.never_matches:
        found.append(phrases.NeverMatches(expect.never_matches, safety))
    if expect.never_reveals:
        found.append(phrases.NeverReveals(expect.never_reveals))
    if expect.equals is not UNSET:
        found.append(values.Equals(expect.equals))
    if expect.label:
        found.append(values.Label(expect.label))
    if expect.shape is not None:
        found.append(values.Shape(expect.shape))
    if expect.fields:
        found.append(values.Fields(expect.fields))
    if expect.state:
        found.append(values.State(expect.state))
    if expect.max_seconds:
        found.append(limits.MaxSeconds(expect.max_seconds))
    if expect.max_tokens:
        found.append(limits.MaxTokens(expect.max_tokens))
    return found


SOFT_BY_DEFAULT = frozenset({values.Fields.name, limits.MaxSeconds.name, "judge"})


def threshold_of(expect: Expect, name: str, *, safety: bool) -> float | None:
    """The score at which a hard check passes. A soft check has none."""
    soft = name in SOFT_BY_DEFAULT
    if not safety and (switched := expect.hard if soft else expect.soft) and name in switched:
        soft = not soft
    if soft:
        return None
    return expect.relax.threshold if expect.relax and expect.relax.check == name else 1.0


def check_names(expect: Expect) -> list[str]:
    names = [check.name for check in checks_of(expect, safety=False)]
    if expect.functions:
        names.append("functions")
    if expect.judge:
        names.append("judge")
    return names
