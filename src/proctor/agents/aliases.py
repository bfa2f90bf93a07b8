"""An agent whose tools have other names in its transcripts than in its cases."""

from pathlib import Path
from typing import Any

from proctor.agents.context import Context
from proctor.agents.mcp import McpServers
from proctor.agents.protocol import Agent
from proctor.agents.tools import AgentTool
from proctor.errors import TrialError
from proctor.transcripts.transcript import Transcript


def _is_prefixed(called: str, name: str) -> bool:
    return any(called.endswith(separator + name) for separator in "_.-/:")


class AliasedAgent(Agent):
    """Wraps an agent, to rename its calls by its aliases and to keep its MCP servers."""

    def __init__(self, agent: Agent, aliases: dict[str, str], servers: McpServers) -> None:
        self.agent = agent
        self.aliases = aliases
        self.servers = servers
        self.blocking, self.supports = agent.blocking, agent.supports
        self.asks_for_its_role, self.attaches_files = agent.asks_for_its_role, agent.attaches_files
        self.known: set[str] = set()
        """Every tool's name, once they have been listed."""

    async def tools(self) -> list[AgentTool] | None:
        return await self.agent.tools()

    def can_stub(self, tool: AgentTool) -> bool:
        return self.agent.can_stub(tool)

    def can_read(self, file: Path) -> bool:
        return self.agent.can_read(file)

    async def answer(self, input: Any, context: Context) -> Transcript:
        try:
            transcript = context.partial = await self.agent.answer(input, context)
        finally:
            for call in context.partial.calls if context.partial else ():
                call.tool = self.aliases.get(call.tool, call.tool)
        in_traffic = {self.aliases.get(call.tool, call.tool) for call in context.traffic.calls_of_the_turn()}
        for called in in_traffic.union(call.tool for call in transcript.calls) - self.known:
            # It may be a known tool behind a client's prefix, and then `never_calls` would pass unseen.
            like = [name for name in self.known if _is_prefixed(called, name)]
            if like:
                fix = f'If it is "{max(like, key=len)}", say so under the agent\'s aliases, or give its server a prefix'
                raise TrialError(f'the agent called "{called}", which is not one of its tools. {fix}')
        return transcript

    def check_trial(self, context: Context) -> None:
        self.agent.check_trial(context)

    async def end_trial(self, context: Context) -> None:
        await self.agent.end_trial(context)

    async def aclose(self) -> None:
        await self.agent.aclose()
        await self.servers.aclose()
