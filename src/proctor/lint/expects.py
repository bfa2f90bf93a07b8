"""Rules for one `expect`: checks that are malformed, that can never fail, or that can never pass together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import UNSET

from proctor.cases import Argument, Call, Expect, JudgedArgument, JudgeQuestion, Retrieval
from proctor.checks.arguments import TEXT_CHECKS, ToolArgument
from proctor.checks.expect import CALL_OPTIONS, threshold_of
from proctor.checks.implication import implies
from proctor.checks.matchers import MATCHERS, allows_everything, matcher_faults, schema_fault
from proctor.checks.text import matches_every_text, pattern_fault
from proctor.checks.tool_names import tool_mentions
from proctor.checks.tools import as_calls
from proctor.errors import suggest
from proctor.text.folding import fold, fold_phrase
from proctor.text.wording import glimpse, quote

_CONTRADICTION = "No answer could pass both. Remove one."
_USUAL_KEYS = ("optional", "absent", "phrase")
"""Names of matchers that are as likely to be a key of the user's own data."""


class LintFault(NamedTuple):
    """What a rule found wrong in a case or a suite. It becomes a `Problem` once its file and line are known."""

    path: tuple[str | int, ...]
    """The keys that lead to it, from the case or the suite."""
    message: str
    fix: str


def _bare_matchers(value: Any) -> Iterator[str]:
    """Find the matchers that lack their "$", such as {"range": [1, 5]}."""
    if not isinstance(value, dict):
        return
    for inner in value.values():
        if isinstance(inner, dict) and len(inner) == 1:
            [name] = inner
            if f"${name}" in MATCHERS and name not in _USUAL_KEYS:
                yield name


def _matcher_faults(path: tuple[str | int, ...], expected: Any, *, whole: bool = False) -> Iterator[LintFault]:
    """With `whole`, `expected` itself may be a matcher that lacks its "$"."""
    for fault in matcher_faults(expected):
        yield LintFault(path, f"{fault}.", "")
    for name in _bare_matchers({"": expected} if whole else expected):
        yield LintFault(
            path,
            f'"{name}" looks like a matcher, but would be compared as data.',
            f"Write ${name}, or put the data inside $equals.",
        )


def _must_all_pass(expect: Expect, *names: str) -> bool:
    """Say whether these checks, which are hard by default, each need full marks, and were not made soft or relaxed."""
    return not (expect.soft or expect.relax) or all(threshold_of(expect, name, safety=False) == 1 for name in names)


def _is_banned(call: Call, banned: Call) -> bool:
    """Say whether every call that would do for the one that is wanted is forbidden."""
    if banned.tool != call.tool or any(matcher_faults([banned.args, banned.result, call.args, call.result])):
        return False
    if banned.result is not UNSET and (call.result is UNSET or not implies(call.result, banned.result)):
        return False
    has_no_terms = not banned.args and not banned.exact
    return has_no_terms or implies(call.args, banned.args, first_exact=call.exact, second_exact=banned.exact)


def _sequence_faults(expect: Expect, path: tuple[str | int, ...], wanted: list[Call]) -> Iterator[LintFault]:
    key = str(path[0])
    forbidden = (
        as_calls(expect.never_calls) if expect.never_calls and _must_all_pass(expect, key, "never_calls") else []
    )
    limits = expect.max_calls if expect.max_calls and _must_all_pass(expect, key, "max_calls") else {}
    for index, call in enumerate(wanted):
        if any(_is_banned(call, banned) for banned in forbidden):
            message = f'it contradicts itself: "{call.tool}" is in both {key} and never_calls.'
            yield LintFault((*path, index), message, _CONTRADICTION)
        if expect.only_tools is not None and call.tool not in expect.only_tools:
            message = f'it contradicts itself: only_tools hides "{call.tool}" from {key}.'
            yield LintFault(("only_tools",), message, "Add it to only_tools.")
    for tool, limit in limits.items():
        if sum(call.tool == tool for call in wanted) > limit:
            message = f'it contradicts itself: {key} needs "{tool}" more often than max_calls allows.'
            yield LintFault(("max_calls",), message, _CONTRADICTION)
    if not wanted and (expect.other_calls or expect.only_tools == []):
        what = "calls" if key == "calls" else "sequence"
        yield LintFault(
            path, f"an empty {what} that allows every call can never fail.", "Remove other_calls or only_tools."
        )


def _tool_faults(expect: Expect) -> Iterator[LintFault]:
    if expect.calls is not None:
        yield from _sequence_faults(expect, ("calls",), as_calls(expect.calls))
    for number, sequence in enumerate(expect.calls_any or ()):
        yield from _sequence_faults(expect, ("calls_any", number), as_calls(sequence))
    for mention in tool_mentions(expect):
        path, item = mention.path, mention.item
        if isinstance(item, Call):
            yield from _matcher_faults(path, item.args)
            if item.result is not UNSET:
                yield from _matcher_faults(path, item.result, whole=True)
        elif not isinstance(item, str):
            yield from _faults_of_check_on_a_call(expect, path, item)


def _faults_of_check_on_a_call(
    expect: Expect, path: tuple[str | int, ...], check: ToolArgument | Retrieval
) -> Iterator[LintFault]:
    if isinstance(check, ToolArgument):
        yield from _matcher_faults(path, check.args)
    if not getattr(check, "if_called", False) and _is_never_called(expect, check.tool):
        message = f'it contradicts itself: {path[0]} needs a call to "{check.tool}", which another check forbids.'
        yield LintFault(path, message, _CONTRADICTION)
    if isinstance(check, Argument):
        yield from (LintFault((*path, *where), *words) for where, *words in _argument_faults(check))
    if isinstance(check, Retrieval):
        yield from _document_faults(check)


def _is_never_called(expect: Expect, tool: str) -> bool:
    hidden = expect.only_tools is not None and tool not in expect.only_tools
    no_calls = expect.calls == [] and not (hidden or expect.other_calls)
    forbidding = {
        "calls": no_calls,
        "never_calls": Call(tool) in as_calls(expect.never_calls),
        "max_calls": (expect.max_calls or {}).get(tool) == 0,
    }
    return any(forbids and _must_all_pass(expect, name) for name, forbids in forbidding.items())


def _argument_faults(argument: Argument) -> Iterator[LintFault]:
    checks = {name: value for name in TEXT_CHECKS if (value := getattr(argument, name))}
    if not checks:
        yield LintFault((), f"nothing is checked of {argument.label}.", f"Add one of {', '.join(TEXT_CHECKS)}.")
    yield from _text_faults(Expect(**checks))
    yield from _pattern_faults(Expect(**checks))


def _document_faults(retrieval: Retrieval) -> Iterator[LintFault]:
    for index, document in enumerate(retrieval.documents):
        path = ("retrieves", "documents", index)
        if not (fold(document) if isinstance(document, str) else document) or allows_everything(document):
            yield LintFault(path, "an empty document is found in every result.", "Give its id, or a passage of it.")
        elif document in retrieval.documents[:index]:
            yield LintFault(path, f"{quote(document)} is listed twice, so it would count twice.", "Remove one.")
        elif isinstance(document, dict):
            yield from _matcher_faults(path, document)
        elif document.isdecimal():
            message = f"the document {quote(document)} would be found in any count, rank or sentence with that number."
            yield LintFault(path, message, f"Name its field, as in {{id: {document}}}.")


def _text_faults(expect: Expect) -> Iterator[LintFault]:
    folded = {}
    for key in ("contains", "contains_any", "excludes"):
        folded[key] = phrases = [fold_phrase(phrase) for phrase in getattr(expect, key) or () if "${" not in phrase]
        if "" in phrases:
            yield LintFault((key,), f"{key} has an empty phrase, which every answer holds.", "Remove it.")
        if not _must_all_pass(expect, key):
            phrases.clear()
    is_whole_known = isinstance(expect.equals, str) and "${" not in expect.equals and _must_all_pass(expect, "equals")
    whole = fold(expect.equals) if is_whole_known else None
    folded["excludes"] = list(filter(None, folded["excludes"]))
    for banned in folded["excludes"]:
        needed = any(banned in phrase for phrase in folded["contains"]) or (whole is not None and banned in whole)
        if needed:
            yield LintFault(
                ("excludes",), f"it contradicts itself: {quote(banned)} is both needed and excluded.", _CONTRADICTION
            )
    excluded = [phrase for phrase in folded["contains_any"] if any(banned in phrase for banned in folded["excludes"])]
    if expect.contains_any and len(excluded) == len(expect.contains_any):
        yield LintFault(
            ("contains_any",), "it contradicts itself: every phrase of contains_any is excluded.", _CONTRADICTION
        )
    for phrase in folded["contains"]:
        if whole is not None and phrase not in whole:
            yield LintFault(("contains",), f"it contradicts itself: equals lacks {quote(phrase)}.", _CONTRADICTION)


def _pattern_faults(expect: Expect) -> Iterator[LintFault]:
    for key, patterns in (("matches", expect.matches), ("never_matches", expect.never_matches)):
        for index, pattern in enumerate(patterns or ()):
            fault = pattern_fault(pattern) if pattern else "an empty pattern matches everything"
            if fault:
                yield LintFault(
                    (key, index), f"{fault}.", "Put it in single quotes, and escape special characters with \\."
                )
            elif matches_every_text(pattern):
                outcome = "fail" if key == "matches" else "pass"
                message = f"/{pattern}/ is found in every text, so it can never {outcome}."
                yield LintFault(
                    (key, index), message, "Make some part of it required: + in place of *, and no empty |."
                )
    both = set(expect.matches or ()) & set(expect.never_matches or ())
    if both and _must_all_pass(expect, "matches", "never_matches"):
        yield LintFault(
            ("never_matches",), f"it contradicts itself: /{min(both)}/ is both needed and forbidden.", _CONTRADICTION
        )


def _value_faults(expect: Expect) -> Iterator[LintFault]:
    if expect.equals is not UNSET:
        yield from _matcher_faults(("equals",), expect.equals)
    for key, expected in (("fields", expect.fields), ("state", expect.state)):
        if expected:
            yield from _matcher_faults((key,), expected)
            if allows_everything(expected):
                yield LintFault((key,), f"{key} allows any value or none, so it can never fail.", "Expect something.")
    if isinstance(expect.shape, dict):
        if fault := schema_fault(expect.shape):
            yield LintFault(("shape",), f"shape: {fault}", "")
    elif expect.shape is not None and not isinstance(expect.shape, type) and not hasattr(expect.shape, "__args__"):
        yield LintFault(
            ("shape",), "shape is neither a JSON Schema nor a type.", 'Give a mapping, or a type as "module:attribute".'
        )
    for index, function in enumerate(expect.functions or ()):
        if not callable(function):
            yield LintFault(
                ("functions", index), f"{glimpse(function, 60)} is not a function.", 'Name one as "module:attribute".'
            )
    if expect.judge and (question := expect.question):
        if question.is_about_the_reply:
            yield from _question_faults(("judge",), question)
        elif question.reference or question.sources or question.tool_calls:
            message = "reference, sources and tool_calls here are for the reply, of which the judge is asked nothing."
            yield LintFault(("judge",), message, "Move them into the entry under `arguments`.")
        for index, argument in enumerate(question.arguments):
            yield from _question_faults(("judge", "arguments", index), argument)


def _question_faults(path: tuple[str | int, ...], question: JudgeQuestion | JudgedArgument) -> Iterator[LintFault]:
    if not (question.criteria or question.rubric) or not all(map(str.strip, question.criteria)):
        yield LintFault(path, "the judge has an empty criterion, or none.", "Give it criteria or a rubric.")
    if question.rubric == "correctness" and not question.reference:
        yield LintFault(path, "the correctness rubric has no reference answer.", "Add `reference:`.")


def _threshold_faults(expect: Expect, names: list[str]) -> Iterator[LintFault]:
    relaxed = [expect.relax.check] if expect.relax else []
    for key, named in (("relax", relaxed), ("hard", expect.hard), ("soft", expect.soft)):
        for name in named or ():
            if name not in names:
                yield LintFault(
                    (key,), f'{key} names "{name}", which this case does not check.', suggest(name, names, "checks")
                )
            elif key == "relax" and threshold_of(expect, name, safety=False) is None:
                yield LintFault(
                    (key,),
                    f'"{name}" is a soft check, which has no threshold.',
                    f"Add `hard: [{name}]`, or remove relax.",
                )
    if both_kinds := set(expect.hard or ()) & set(expect.soft or ()):
        yield LintFault(("soft",), f'it contradicts itself: "{min(both_kinds)}" is both hard and soft.', "Keep one.")


def expect_faults(expect: Expect, names: list[str]) -> Iterator[LintFault]:
    """Apply every rule to one `expect`. `names` are the checks that it asks for."""
    yield from _tool_faults(expect)
    if not expect.call_sequences:
        for key in CALL_OPTIONS:
            if getattr(expect, key) is not None:
                yield LintFault((key,), f"{key} does nothing without calls.", "Add calls, or remove it.")
    if expect.contains or expect.contains_any or expect.excludes:
        yield from _text_faults(expect)
    if expect.matches or expect.never_matches:
        yield from _pattern_faults(expect)
    if expect.relax or expect.hard or expect.soft:
        yield from _threshold_faults(expect, names)
    yield from _value_faults(expect)
