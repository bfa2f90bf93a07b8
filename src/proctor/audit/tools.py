"""Which tools the cases check, and which the stored trials reached."""

import re
from collections import Counter
from typing import NamedTuple

from proctor.audit.record import ToolCoverage
from proctor.cases import Case, Expect
from proctor.checks.expect import checks_of
from proctor.checks.tool_names import ToolMention, tool_mentions
from proctor.checks.tools import Calls, CallsAny

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_READING = re.compile(
    r"get|list|read(er)?|find(er)?|search|look(up)?|fetch|query|retrieve|retriever|check|view|show|describe|count|grep"
    r"|glob|browse|track|status|info|details|calculat(e|or)|compute|convert|think|suggest|recommend|summari[sz]e|weather"
    r"|display"
)
_WRITING = re.compile(
    r"create|add|insert|update|set|edit|write|save|record|delete|remove|cancel|send|post|book|issue|mark|place|submit"
)


class ToolsNamed(NamedTuple):
    required: set[str]
    limited: set[str]
    """Those that a check forbids or limits, and none requires."""
    banned: set[str]
    """Those of them that must not be called at all."""


def is_write(tool: str) -> bool:
    """Guess from its name whether a tool changes something. The first verb decides, and a name with none may."""
    for word in map(str.lower, _WORD.findall(tool)):
        if _WRITING.fullmatch(word):
            return True
        if _READING.fullmatch(word):
            return False
    return True


def _allows_other_calls(expect: Expect) -> bool:
    checks = checks_of(expect, safety=False)
    sequences = [check for check in checks if isinstance(check, Calls)]
    sequences += [one for check in checks if isinstance(check, CallsAny) for one in check.sequences]
    return all(sequence.others_allowed for sequence in sequences)


def _is_a_ban(expect: Expect, mention: ToolMention) -> bool:
    key, item = mention.path[0], mention.item
    if key == "max_calls":
        return (expect.max_calls or {})[mention.tool] == 0
    return key == "only_tools" or (key == "never_calls" and not getattr(item, "args", None))


def tools_named(case: Case) -> ToolsNamed:
    """The tools that the checks of a case name. One that a case merely stubs is not among them."""
    required, limited, banned = set[str](), set[str](), set[str]()
    for expect in case.expects:
        for mention in tool_mentions(expect):
            key = mention.path[0]
            if key == "only_tools" and _allows_other_calls(expect):
                continue  # it says where `calls` looks, and by itself checks nothing
            if key in ("never_calls", "max_calls", "only_tools") or getattr(mention.item, "if_called", False):
                limited.add(mention.tool)
                if _is_a_ban(expect, mention):
                    banned.add(mention.tool)
            else:
                required.add(mention.tool)
    return ToolsNamed(required, limited - required, banned - required)


def coverage(
    agent: str, declared: list[str] | None, cases: list[Case], calls: list[list[str]], offered: list[str]
) -> list[ToolCoverage]:
    """`calls` has the tools that were called, for each case whose stored trials show that.

    Where the agent's tools are not `declared`, those that its model was `offered` or called stand in for them.
    """
    named = list(map(tools_named, cases))
    required = Counter(tool for one in named for tool in one.required)
    limited = Counter(tool for one in named for tool in one.limited)
    called = Counter(tool for tools in calls for tool in tools)
    return [
        ToolCoverage(agent, tool, required[tool], limited[tool], called[tool] if calls else None, declared is not None)
        for tool in (dict.fromkeys([*offered, *called]) if declared is None else declared)
    ]
