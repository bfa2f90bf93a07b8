"""The places where an `expect` names a tool."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, structs

from proctor.checks.arguments import ToolArgument
from proctor.checks.expect import Expect
from proctor.checks.judged import JudgeQuestion
from proctor.checks.retrieval import Retrieval
from proctor.checks.tools import Call

_LISTS = ("calls", "never_calls", "only_tools", "arguments")


class ToolMention(Struct, frozen=True):
    path: tuple[str | int, ...]
    """The keys that lead to it from the `expect`, of which the first names the check."""
    item: str | Call | ToolArgument | Retrieval

    @property
    def tool(self) -> str:
        return self.item if isinstance(self.item, str) else self.item.tool


def tool_mentions(expect: Expect) -> Iterator[ToolMention]:
    """Each place where a check names a tool, in order."""
    for key in _LISTS:
        for index, item in enumerate(getattr(expect, key) or ()):
            yield ToolMention((key, index), item)
    for number, sequence in enumerate(expect.calls_any or ()):
        for index, call in enumerate(sequence):
            yield ToolMention(("calls_any", number, index), call)
    for tool in expect.max_calls or ():
        yield ToolMention(("max_calls", tool), tool)
    if expect.retrieves:
        yield ToolMention(("retrieves", "tool"), expect.retrieves)
    if isinstance(expect.judge, JudgeQuestion):
        for index, argument in enumerate(expect.judge.arguments):
            yield ToolMention(("judge", "arguments", index), argument)


def _with_argument_names(item: Any, names: Mapping[str, str]) -> Any:
    if isinstance(item, ToolArgument) and item.name:
        first, dot, rest = item.name.partition(".")
        item = structs.replace(item, name=names.get(first, first) + dot + rest)
    if isinstance(item, Call | ToolArgument):
        return structs.replace(item, args={names.get(name, name): value for name, value in item.args.items()})
    return item


def with_tool_names(
    expect: Expect, names: Mapping[str, str], arguments: Mapping[str, Mapping[str, str]] = {}
) -> Expect:
    """The same checks, with the new name of each tool that `names` has, and of the `arguments` of each new name."""

    def renamed(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(renamed, item))
        if isinstance(item, dict):
            return {renamed(tool): limit for tool, limit in item.items()}
        if isinstance(item, str):
            return names.get(item, item)
        item = structs.replace(item, tool=renamed(item.tool))
        return _with_argument_names(item, arguments[item.tool]) if item.tool in arguments else item

    keys = (*_LISTS, "calls_any", "max_calls", "retrieves")
    changes = {key: renamed(value) for key in keys if (value := getattr(expect, key))}
    if isinstance(expect.judge, JudgeQuestion):
        changes["judge"] = structs.replace(expect.judge, arguments=renamed(expect.judge.arguments))
    return structs.replace(expect, **changes)
