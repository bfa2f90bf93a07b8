"""An agent that is a program in any language, which speaks JSON lines."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import msgspec

from proctor.agents import wire
from proctor.agents.command_line import check_command, filled, variables_in
from proctor.agents.context import Context
from proctor.agents.processes import LEAVING_SECONDS, Launcher, Process, find_program
from proctor.agents.protocol import Agent
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import AgentTool
from proctor.errors import SetupError
from proctor.transcripts.answers import UnusableAnswer
from proctor.transcripts.transcript import Transcript

T = TypeVar("T")

_LISTING_SECONDS = 30


class _Program:
    """A process that answers one request at a time."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.is_busy = False

    async def ask(self, request: dict[str, Any], take: Callable[[Any], T | None]) -> T:
        """Send a request, and give each line of output to `take` until that returns the reply."""
        process, self.is_busy = self.process, True
        process.stdin.write(msgspec.json.encode(request) + b"\n")
        while line := await process.stdout.readline():
            if (reply := take(wire.decode(line))) is not None:
                self.is_busy = False
                return reply
            process.log(line)
        said = await process.last_words()
        raise UnusableAnswer(f"ended with code {process.code} and no reply{said}")

    async def stop(self) -> None:
        await self.process.stop(0 if self.is_busy else LEAVING_SECONDS)


class CommandAgent(Agent):
    """Runs a command as the agent.

    Each conversation has a process of its own, so a crash or a hang costs one trial and no state is shared. With
    `keeps_running`, a process that has answered goes on to another conversation, and still has one at a time.
    """

    def __init__(self, settings: AgentSettings) -> None:
        self.settings = settings
        self.supports = frozenset(settings.supports)
        program, *arguments = settings.command or [""]
        self.command = [find_program(program), *arguments]
        check_command(self.command, settings.folder)
        self._launcher = Launcher(settings.folder)

    async def tools(self) -> list[AgentTool] | None:
        def take(line: Any) -> Any:
            is_reply = isinstance(line, dict) and not {"tools", *wire.REPLY_KEYS}.isdisjoint(line)
            return line if is_reply else None

        if variables_in(self.command):  # they have values only in a trial
            return None
        program = _Program(await Process.start(self.command))
        try:
            asking = program.ask({"protocol": wire.PROTOCOL, "type": "tools"}, take)
            return wire.read_tools(await asyncio.wait_for(asking, _LISTING_SECONDS))
        except (UnusableAnswer, TimeoutError) as error:
            fix = 'Have it answer {"type": "tools"}, or name them under `tools`.'
            raise SetupError.of(f"Asked for its tools, its command {str(error) or 'did not reply'}.", fix) from None
        finally:
            await program.stop()

    async def answer(self, input: Any, context: Context) -> Transcript:
        return await self._launcher.with_a_key_if_demanded(partial(self._answer, input, context), context)

    async def _answer(self, input: Any, context: Context) -> Transcript:
        request = wire.write_request(input, context, self.settings)
        if "program" not in context.memory:
            command = [filled(word, context) for word in self.command]
            context.memory["program"] = _Program(await self._launcher.start(command, context))
        program: _Program = context.memory["program"]
        try:
            return await program.ask(request, wire.Exchange(input, context).take)
        except UnusableAnswer:
            await context.memory.pop("program").stop()
            raise

    async def end_trial(self, context: Context) -> None:
        program: _Program | None = context.memory.pop("program", None)
        if program and self.settings.keeps_running and not program.is_busy:
            self._launcher.keep(program.process, context)
        elif program:
            await program.stop()
        self._launcher.end_trial(context)

    async def aclose(self) -> None:
        await self._launcher.aclose()
