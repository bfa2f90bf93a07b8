"""An agent's tools, from its own functions, schemas or names."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from proctor.errors import SetupError
from proctor.text.wording import glimpse


class AgentTool(Struct, frozen=True):
    """A tool as lint and stubs need to know it."""

    name: str
    parameters: frozenset[str] | None = None
    """None when they are unknown, or any are allowed."""
    runs: Literal["in a framework", "elsewhere"] | None = None
    """Elsewhere is where no stub reaches: at the model's provider, or in a handoff."""
    function: Any = None
    answers: Literal["when chosen", "from the text"] | None = None
    """Set for an output function, whose result is the agent's answer. One that reads the text is never chosen."""


def tool_from_schema(name: str, schema: Any, runs: Any = None) -> AgentTool:
    if not isinstance(schema, Mapping) or "properties" not in schema or schema.get("additionalProperties"):
        return AgentTool(name, runs=runs)
    return AgentTool(name, frozenset(schema["properties"]), runs)


def _from_function(name: str, function: Any) -> AgentTool:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return AgentTool(name, function=function)
    return AgentTool(name, frozenset(parameter.name for parameter in parameters), function=function)


def _tool(value: Any, name: str | None = None) -> AgentTool:
    if isinstance(value, AgentTool):
        return value
    if isinstance(value, str):
        return AgentTool(name or value)
    if isinstance(value, Mapping):
        inner = value.get("function", value)
        schema = next((inner[key] for key in ("parameters", "input_schema", "inputSchema") if key in inner), inner)
        if name := name or inner.get("name"):
            return tool_from_schema(name, schema)
    elif callable(value) and (name := name or getattr(value, "__name__", None)):
        return _from_function(name, value)
    elif name := name or getattr(value, "name", None):
        return AgentTool(name)
    raise SetupError.of(f"{glimpse(value, 80)} is not a tool.", "Give a function, a schema with a name, or a name.")


def tools_of(value: Any) -> list[AgentTool]:
    """From a list of tools or a mapping of them by name."""
    if isinstance(value, Mapping):
        return [_tool(item, name) for name, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise SetupError.of(
            f"{glimpse(value, 80)} is not a list of tools.", "Name a list of functions, schemas or names."
        )
    return [_tool(item) for item in value]
