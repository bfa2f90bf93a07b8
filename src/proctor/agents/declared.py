"""The tools that an agent's table names."""

from collections.abc import Mapping
from typing import Any

from proctor.agents import frameworks
from proctor.agents.mcp import list_server
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import AgentTool, tools_of
from proctor.models.chat import McpTool
from proctor.user_code.imports import load_reference


async def _expand(value: Any) -> list[AgentTool] | None:
    """The tools that a framework's agent or tool, or an MCP server, stands for."""
    if "mcp" in frameworks.packages_of(value) and not isinstance(value, McpTool):
        return await list_server(value)
    framework = frameworks.framework_of(value)
    return await framework.list_tools(value) if framework else None


async def _read(value: Any) -> list[AgentTool]:
    if (tools := await _expand(value)) is not None:
        return tools
    is_schema = isinstance(value, Mapping) and (isinstance(value.get("name"), str) or value.get("type") == "function")
    if callable(value) or is_schema:
        return tools_of([value])
    found: list[AgentTool] = []
    if isinstance(value, Mapping):
        for name, item in value.items():
            found += await _expand(item) or tools_of({name: item})
    elif isinstance(value, list | tuple):
        for item in value:
            found += await _expand(item) or tools_of([item])
    else:
        found = tools_of(value)
    return found


class DeclaredTools:
    """Loads the tools that `tools` names in an agent's table, on first use."""

    def __init__(self, settings: AgentSettings) -> None:
        self._named = settings.tools
        self._tools: list[AgentTool] | None = None

    async def get(self) -> list[AgentTool] | None:
        if self._tools is None and self._named is not None:
            self._tools = await _read(load_reference(self._named) if isinstance(self._named, str) else self._named)
        return self._tools
