"""An agent that is a program with the input as an argument. What it prints is the answer."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import UNSET

from proctor.agents import wire
from proctor.agents.command_line import check_command, filled, variables_in
from proctor.agents.context import Context
from proctor.agents.processes import Launcher, Process, find_program
from proctor.agents.protocol import Agent
from proctor.agents.settings import AgentSettings
from proctor.errors import TrialError
from proctor.redaction import redacted_start
from proctor.transcripts.answers import MAX_TRANSCRIPT_BYTES, UnusableAnswer, answer_at, as_transcript
from proctor.transcripts.transcript import Transcript

_POLL_SECONDS = 0.2


class PlainProgram(Agent):
    """Starts the command for each turn. Its calls are known from its traffic."""

    def __init__(self, settings: AgentSettings) -> None:
        self.settings = settings
        program, *arguments = settings.command or [""]
        self.command = [find_program(program), *arguments]
        check_command(self.command, settings.folder)
        self._launcher = Launcher(settings.folder)

    def can_read(self, file: Path) -> bool:
        """An attachment reaches it only through a fixture, such as one that copies the files to a folder."""
        told = variables_in([*self.command, self.settings.folder or ""])
        return any(name.startswith("fixture.") for name in told)

    async def answer(self, input: Any, context: Context) -> Transcript:
        return await self._launcher.with_a_key_if_demanded(partial(self._answer, input, context), context)

    async def _answer(self, input: Any, context: Context) -> Transcript:
        self._require_the_conversation(context)
        process = await self._launcher.start([filled(word, context, input) for word in self.command], context)
        try:
            process.stdin.close()
            printed = await _output_of(process)
            if process.code:
                process.log(printed[-500:])
                raise UnusableAnswer(f"ended with code {process.code}{await process.last_words()}")
        finally:
            await process.stop()
        text = printed.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
        if not self.settings.reply:
            return as_transcript(text)
        if (reply := wire.decode(text.encode())) is UNSET:
            raise UnusableAnswer(f"did not print JSON, which `reply` needs: {redacted_start(text, 120)!r}")
        return as_transcript(answer_at(self.settings.reply, reply), input, context.messages)

    def _require_the_conversation(self, context: Context) -> None:
        """A new process knows nothing of earlier turns, unless it is told them or can look them up."""
        told = variables_in(self.command)
        keeps_its_own = ("thread_id" in told or self.settings.folder) and not context.case.messages
        if context.messages and "messages" not in told and not keeps_its_own:
            raise TrialError(
                "the case is a conversation, and the agent's command is not told what came before. "
                "Give it {{messages}}, or {{thread_id}} if it keeps its own history"
            )

    async def end_trial(self, context: Context) -> None:
        self._launcher.end_trial(context)

    async def aclose(self) -> None:
        await self._launcher.aclose()


async def _output_of(process: Process) -> bytes:
    """All that a program prints until it ends. What it leaves running may hold its output open for ever."""
    printed = bytearray()
    while True:
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                chunk = await process.stdout.read(2**20)
                if not chunk:
                    await process.wait()
                    return bytes(printed)
        except TimeoutError:
            if process.code is not None:
                return bytes(printed)
        else:
            printed += chunk
            if len(printed) > MAX_TRANSCRIPT_BYTES:
                raise UnusableAnswer(f"printed more than {MAX_TRANSCRIPT_BYTES >> 20} MiB")
