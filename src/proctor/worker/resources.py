"""What the trials of one worker share: the loaded agents, the models, the threads and the clock."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from proctor.agents.declared import DeclaredTools
from proctor.agents.loading import load_agent
from proctor.agents.protocol import Agent
from proctor.garbage import rare_collections
from proctor.models.answers.playback import Playback
from proctor.models.placeholder_keys import model_keys_among
from proctor.models.pool import Meter
from proctor.project.project import Project
from proctor.redaction.dotenv import dotenv_entries
from proctor.worker.deadlines import Watchdog
from proctor.worker.threads import Threads

if TYPE_CHECKING:
    from proctor.judge.judge import Judge
    from proctor.traffic.notes import RequestNotes

_CLEAN_UP_SECONDS = 2
_SDKS = ("openai", "anthropic", "google.genai")


class TrialResources:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.pool = project.model_pool()
        self.threads = Threads()
        self.watchdog = Watchdog()
        self.tasks: set[asyncio.Task[None]] = set()
        """Those of trials that have not returned."""
        self._agents: dict[str, Agent] = {}
        self._declared_tools: dict[str, DeclaredTools] = {}
        self._loaded_at: dict[str, float] = {}

    def agent(self, name: str) -> Agent:
        if name not in self._agents:
            self._agents[name] = load_agent(self.project.config.agents[name])
            self._loaded_at[name] = time.time()
        return self._agents[name]

    def declared_tools(self, agent: str) -> DeclaredTools:
        if agent not in self._declared_tools:
            self._declared_tools[agent] = DeclaredTools(self.project.config.agents[agent])
        return self._declared_tools[agent]

    def put_tape(self, meter: Meter, playback: Playback | None, agent: str) -> None:
        """Have a trial's model calls replayed or kept, if it has a playback."""
        if playback:
            from proctor.models.answers.tape import Tape  # Most runs have no use for it.

            meter.tape = Tape(playback, meter.case, meter.trial, meter.note, self._loaded_at.get(agent, time.time()))

    def request_notes(self, agent: str) -> "RequestNotes":
        from proctor.traffic.notes import RequestNotes  # Only a gate has a use for it.

        return RequestNotes(self._loaded_at.get(agent, time.time()))

    def key_names(self, agent: str, credentials: set[str] | None) -> list[str]:
        """The variables of the keys that an agent's own clients may need, given what those sent in a trial."""
        # A client that a role stands in for sends nothing, and may have demanded its key all the same.
        has_an_sdk = self.project.config.agents[agent].entry and not sys.modules.keys().isdisjoint(_SDKS)
        if credentials is None and not has_an_sdk:
            return []
        variables = [*os.environ.items(), *self._dotenv_entries]
        return model_keys_among(variables, self.project.config.table.key_variables, credentials or ())

    @cached_property
    def _dotenv_entries(self) -> list[tuple[str, str]]:
        return list(dotenv_entries(self.project.root))

    @cached_property
    def judge(self) -> "Judge":
        return self.project.judge()

    async def aclose(self) -> None:
        try:
            if unfinished := [task for task in self.tasks if not task.done()]:
                await asyncio.wait(unfinished, timeout=_CLEAN_UP_SECONDS)  # time for fixtures to clean up
            for agent in self._agents.values():
                await agent.aclose()
            await self.pool.aclose()
        finally:
            self.watchdog.close()
            self.threads.close()


@asynccontextmanager
async def trial_resources(project: Project) -> AsyncIterator[TrialResources]:
    """Work in the project's root, with its code importable."""
    with project.inside(), rare_collections():
        resources = TrialResources(project)
        try:
            yield resources
        finally:
            await resources.aclose()
