"""What the runner and lint need of any agent."""

from pathlib import Path
from typing import Any

from proctor.agents.context import Context
from proctor.agents.tools import AgentTool
from proctor.transcripts.transcript import Transcript


class Agent:
    """The base of every kind of agent. A run has one instance, which its trials use side by side."""

    blocking: bool = False
    """It runs on the trial's thread, and so must the trial's fixture."""
    asks_for_its_role: bool = False
    """It gets its role's model from the context, so the role does not replace any other model that it calls."""
    attaches_files: bool = False
    """A case's attachments go straight to its model, with the first input."""
    supports: frozenset[str] = frozenset()
    """Which of a case's `stubs` and `approvals` it honours. Lint refuses the others."""

    async def tools(self) -> list[AgentTool] | None:
        """Its tools, found with no model call and no tool run. None if they are unknown."""
        return None

    def can_stub(self, tool: AgentTool) -> bool:
        """Whether a stub is sure to keep this tool from running."""
        return "stubs" in self.supports and tool.runs != "elsewhere"

    def can_read(self, file: Path) -> bool:
        """Whether an attachment of this kind would reach it."""
        return True

    async def answer(self, input: Any, context: Context) -> Transcript:
        """One turn: what the agent did after `input`, without the earlier messages."""
        raise NotImplementedError

    def check_trial(self, context: Context) -> None:
        """After the last turn: raise `TrialError` if what ran is not what the agent's table says."""

    async def end_trial(self, context: Context) -> None:
        """Release what the trial's turns kept in `context.memory`."""

    async def aclose(self) -> None:
        """Release what the run's trials shared."""
