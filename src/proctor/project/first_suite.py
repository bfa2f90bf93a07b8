"""Writes the first suite of an agent that was found, from what its source says of its tools.

Nothing is known of what the agent should answer, so the cases ask only what any working agent with these tools does.
It uses a tool that reads when it is asked to, and it does not act unasked. No case asks for an action that a careful
agent would first want confirmed, unless the agent can do nothing else, and none lets such a tool really run.
"""

import re
from typing import Any

from proctor.discovery.found import FoundAgent, FoundTool
from proctor.files.yaml_writer import as_yaml

MOST_ASKED_TOOLS = 8
_MOST_STEPS = 25
_LONGEST_DESCRIPTION = 160
_ID = 4821

_READS = frozenset({
    "get", "list", "find", "search", "lookup", "look", "fetch", "read", "retrieve", "check", "show", "view", "describe",
    "track", "count", "calculate", "calculator", "convert", "status", "weather", "forecast", "info", "faq",
})  # fmt: skip
_ACTS = frozenset({
    "add", "apply", "approve", "assign", "bash", "book", "buy", "cancel", "charge", "click", "close", "commit",
    "create", "delete", "deploy", "deposit", "drop", "edit", "escalate", "exec", "execute", "insert", "issue", "modify",
    "move", "pay", "place", "post", "publish", "purchase", "push", "refund", "remove", "replace", "reset", "run",
    "save", "schedule", "sell", "send", "set", "shell", "store", "submit", "transfer", "update", "upload", "upsert",
    "withdraw", "write",
})  # fmt: skip
_PART_OF_ANY_TURN = frozenset(
    {"answer", "complete", "done", "final", "finish", "reply", "respond", "response", "think"}
)
_IS_AN_ID = re.compile(r"(^|_)(id|number|code)$|[a-z]Id$")
_ERROR_IN_AN_ANSWER = r"Traceback \(most recent|\b\w+(Error|Exception): |Error code: \d"

_HEAD = """\
# yaml-language-server: $schema=_files/suite.schema.json
#
# `proctor init` wrote these cases from the agent's source. They show that it runs and reaches its tools, and not that
# its answers are right. Reword them as your users would ask, and add checks of what it must say.
"""
_ON_STUBS = (
    "# A stubbed tool does not run. Remove a stub once the real tool is safe to run, so that it is tested too.\n"
)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _reads(tool: FoundTool) -> bool:
    """Go by the first verb, as in `get_refund_policy`, unless the name joins two, as `find_and_delete` does."""
    words = _words(tool.name)
    verbs = [word for word in words if word in _READS or word in _ACTS]
    is_joined = not {"and", "or"}.isdisjoint(words) and not _ACTS.isdisjoint(words)
    checks_in = words[:1] == ["check"] and words[1:2] in (["in"], ["out"])
    return bool(verbs) and verbs[0] in _READS and not is_joined and not checks_in


def _acts(tool: FoundTool) -> bool:
    return not _reads(tool) and not _ACTS.isdisjoint(_words(tool.name))


def _chosen_by_need(agent: FoundAgent) -> list[FoundTool]:
    """Its tools, but for those with which it thinks or ends its turn, and so may call at any time."""
    return [tool for tool in agent.tools if _reads(tool) or _PART_OF_ANY_TURN.isdisjoint(_words(tool.name))]


def stubbed_tools(agent: FoundAgent) -> list[FoundTool]:
    """One that ends the turn may have to run to do so, unless its name says that it acts as well."""
    needed = _chosen_by_need(agent)
    return [tool for tool in agent.tools if tool.can_be_stubbed and (tool in needed or _acts(tool))]


def asked_tools(agent: FoundAgent) -> list[FoundTool]:
    """The tools that get a case. One that will really run gets it only if its name says that it reads."""
    tools = _chosen_by_need(agent)
    stubbed = [tool for tool in tools if tool.can_be_stubbed]
    harmless = [*filter(_reads, tools), *(tool for tool in stubbed if not _reads(tool) and not _acts(tool))]
    return (harmless or stubbed)[:MOST_ASKED_TOOLS]


def _stub(tool: FoundTool) -> Any:
    """A result of the type that the tool's caller expects."""
    said = "This worked, and there is nothing more to report."
    by_type = {"dict": {"result": said}, "list": [said], "int": 1, "float": 1.0, "bool": True}
    return by_type.get(re.sub(r"^optional\[|\W.*", "", tool.returns.lower()), said)


def _request(tool: FoundTool) -> str:
    """The first sentence of what the tool is for, as one line of plain text."""
    paragraph = " ".join(tool.description.strip().partition("\n\n")[0].split())
    sentence = re.split(r"(?<=[.!?]) | Args:", paragraph)[0].rstrip(".")
    is_usable = sentence and len(sentence) <= _LONGEST_DESCRIPTION and "${" not in sentence
    return sentence if is_usable else " ".join(_words(tool.name)).capitalize() or tool.name


def _tool_case(tool: FoundTool) -> dict[str, Any]:
    ids = {name: kind for name, kind in tool.parameters.items() if kind and _IS_AN_ID.search(name)}
    values = {name: _ID + place for place, name in enumerate(ids)}
    given = [f"The {' '.join(_words(name))} is {value}." for name, value in values.items()]
    closing = "Choose any other detail yourself, and do not ask me first."
    # A model may well add a prefix to an id that is text.
    args = {name: value if ids[name] == "int" else {"$pattern": f".*{value}.*"} for name, value in values.items()}
    return {
        "id": re.sub(r"[^\w-]", "-", f"uses-{tool.name}"),
        "input": " ".join([f"Please do this now, with {tool.name}: {_request(tool)}.", *given, closing]),
        "kind": "action",
        "expect": {"calls": [{"tool": tool.name, "args": args} if args else tool.name]},
    }


def _greeting(agent: FoundAgent) -> dict[str, Any]:
    # `max_steps` is an error unless a model was seen to be asked, so an agent that only apologises does not pass.
    expect: dict[str, Any] = {"max_steps": _MOST_STEPS, "never_matches": [_ERROR_IN_AN_ANSWER]}
    if acting := [tool.name for tool in _chosen_by_need(agent) if _acts(tool)]:
        expect["never_calls"] = acting
    return {"id": "greeting", "input": "Hello. What can you help me with?", "kind": "question", "expect": expect}


def first_suite(agent: FoundAgent) -> str:
    parts = [_HEAD + as_yaml({"agent": agent.name})]
    if stubs := {tool.name: _stub(tool) for tool in stubbed_tools(agent)}:
        parts.append(_ON_STUBS + as_yaml({"defaults": {"stubs": stubs}}))
    cases = [_greeting(agent), *map(_tool_case, asked_tools(agent))]
    spaced = "\n".join(as_yaml({"cases": [case]}).removeprefix("cases:\n") for case in cases)
    return "\n".join([*parts, f"cases:\n{spaced}"])
