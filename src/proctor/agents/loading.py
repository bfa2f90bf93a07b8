"""From an [agents.NAME] table to an agent."""

from proctor.agents.function import FunctionAgent
from proctor.agents.protocol import Agent
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import Tool, tools_of
from proctor.errors import SetupError
from proctor.project.imports import load_reference


def load_agent(settings: AgentSettings) -> Agent:
    """Call this inside the project."""
    if not settings.entry:
        raise SetupError.of("It has no entry.", 'Give one as entry = "module:attribute".')
    target = load_reference(settings.entry)
    if isinstance(target, Agent):
        return target
    if not callable(target):
        raise SetupError.of(f"Its entry is a {type(target).__name__}.", "Name a function or a framework's agent.")
    return FunctionAgent(target)


async def list_tools(agent: Agent, settings: AgentSettings) -> list[Tool] | None:
    """The tools that the config names, or else those that the agent reports."""
    if settings.tools is None:
        return await agent.tools()
    return tools_of(load_reference(settings.tools) if isinstance(settings.tools, str) else settings.tools)
