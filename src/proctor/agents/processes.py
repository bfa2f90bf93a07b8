"""Starting and ending the process of an agent that is a command, with its model traffic led through the proxy."""

import asyncio
import errno
import os
import re
import shutil
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from proctor.agents.command_line import filled
from proctor.agents.context import Context
from proctor.errors import RunStopped, SetupError, TrialError
from proctor.models.placeholder_keys import VENDORS_KEYS, placeholders_for, without_placeholders
from proctor.redaction import redacted_end
from proctor.traffic.admissions import Admission, Admissions, direct_to_loopback, new_token
from proctor.traffic.upstreams import Upstream, upstreams_of
from proctor.transcripts.answers import MAX_TRANSCRIPT_BYTES, UnusableAnswer

if TYPE_CHECKING:
    from proctor.traffic.proxy import Proxy

T = TypeVar("T")

LEAVING_SECONDS = 1
_START = "proctor.start"
_LOG_BYTES = 8000
_SHOWN_CHARACTERS = 1000


def find_program(name: str) -> str:
    if not (found := shutil.which(name)):
        raise SetupError.of(f'Its command "{name}" was not found.', 'Write it as a list: ["node", "agent.js"].')
    return str(Path(found).absolute())


class Process:
    """One running process of the agent's command. The end of its log is kept for error messages."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.stdin, self.stdout = process.stdin, process.stdout
        self._process = process
        self._log = b""
        self._logging = asyncio.create_task(self._keep_log())

    @classmethod
    async def start(
        cls, command: list[str], environment: dict[str, str] | None = None, folder: str | None = None
    ) -> "Process":
        try:
            # In a session of its own, so that what it starts, as npx does, can be ended along with it.
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=environment,
                cwd=folder,
                limit=MAX_TRANSCRIPT_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise TrialError("the input is too long for a command's argument; give it a file's name") from None
            raise RunStopped(
                f'The command "{command[0]}" does not start: {error.strerror}: {error.filename}.'
            ) from None
        return cls(process)

    @property
    def code(self) -> int | None:
        """Its exit code, once it has ended."""
        return self._process.returncode

    async def wait(self) -> None:
        await self._process.wait()

    def log(self, written: bytes) -> None:
        self._log = (self._log + written)[-_LOG_BYTES:]

    def forget_log(self) -> None:
        self._log = b""

    async def is_waiting(self) -> bool:
        """Whether it still runs, and has written nothing more that could pass for the start of its next answer."""
        try:
            async with asyncio.timeout(0):
                await self.stdout.read(1)
        except TimeoutError:
            return self.code is None
        return False

    async def last_words(self) -> str:
        """The end of its log after a colon, or "" if it wrote none. Call this when its output has ended."""
        await asyncio.wait([self._logging, asyncio.create_task(self._process.wait())], timeout=LEAVING_SECONDS)
        said = redacted_end(self._log.decode(errors="replace"), _SHOWN_CHARACTERS).strip()
        return f": {said}" if said else ""

    async def stop(self, patience: float = 0) -> None:
        """Close its input, give it `patience` seconds to leave, and kill it with all that it started."""
        self.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), patience)
        finally:
            self._kill()
            self._logging.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), LEAVING_SECONDS)

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()

    async def _keep_log(self) -> None:
        assert self._process.stderr
        while written := await self._process.stderr.read(65536):
            self.log(written)


class _Start(NamedTuple):
    """How a process was started."""

    command: list[str]
    environment: dict[str, str]
    folder: str | None
    token: str
    """Its way into the proxy."""

    def is_like(self, other: "_Start") -> bool:
        return self._replace(token=other.token) == other


class Launcher:
    """Starts each trial's processes, and keeps the proxy that they share."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._proxy: asyncio.Future[Proxy] | None = None
        self._upstreams: dict[str, Upstream] = {}
        self._keys_demanded: set[str] = set()
        self._idle: list[tuple[Process, _Start]] = []

    async def with_a_key_if_demanded(self, turn: Callable[[], Awaitable[T]], context: Context) -> T:
        """Take a turn. A program on a role that will not start without its vendor's key gets a placeholder.

        It must first have ended with that key's name in its last words, so none hides a key that it finds elsewhere.
        """
        given = set(self._keys_demanded)
        try:
            return await turn()
        except UnusableAnswer as ending:
            demanded = {
                key
                for key, address in VENDORS_KEYS.items()
                if address in self._upstreams and re.search(rf"\b{key}\b", str(ending)) and not os.environ.get(key)
            }
            if demanded <= given or context.messages or context.traffic.asked_a_model or not _is_all_on_a_role(context):
                raise
        self._keys_demanded |= demanded
        return await turn()

    async def start(self, command: list[str], context: Context) -> Process:
        """A process for this trial: one that was kept, if it was started in just the same way, or else a new one."""
        if self._proxy is None:
            self._upstreams = upstreams_of(os.environ, [Path.cwd()], context.meter.pool.table)
            self._proxy = asyncio.ensure_future(_start_proxy())
        with context.meter.waiting():
            proxy = await asyncio.shield(self._proxy)
        environment = without_placeholders(os.environ)
        lacking = {*context.traffic.placeholder_keys, *(self._keys_demanded if _is_all_on_a_role(context) else ())}
        environment |= placeholders_for(name for name in lacking if not environment.get(name, "").strip())
        environment |= direct_to_loopback(os.environ)
        token = context.memory[_START].token if _START in context.memory else new_token()
        wanted = _Start(command, environment, self._folder and filled(self._folder, context), token)
        kept, start = await self._take_idle(wanted) or (None, wanted)
        context.memory[_START] = start
        addresses = proxy.admissions.admit(Admission(context.traffic, self._upstreams), start.token)
        return kept or await Process.start(command, environment | addresses, start.folder)

    async def _take_idle(self, wanted: _Start) -> tuple[Process, _Start] | None:
        if not self._idle:
            return None
        process, start = self._idle.pop()
        is_fit = False
        try:
            is_fit = start.is_like(wanted) and await process.is_waiting()
        finally:
            if not is_fit:
                await process.stop()
        process.forget_log()  # one case's error must not quote another, which may be held out
        return (process, start) if is_fit else None

    def keep(self, process: Process, context: Context) -> None:
        """Have the process that this trial was last given serve a later one."""
        self._idle.append((process, context.memory.pop(_START)))

    def end_trial(self, context: Context) -> None:
        if proxy := self._started():
            proxy.admissions.dismiss(context.traffic)

    async def aclose(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(process.stop(LEAVING_SECONDS) for process, _ in idle))
        if proxy := self._started():
            await proxy.aclose()

    def _started(self) -> "Proxy | None":
        return self._proxy.result() if self._proxy and self._proxy.done() else None


def _is_all_on_a_role(context: Context) -> bool:
    return context.has_named_model and not context.traffic.replaced_models


async def _start_proxy() -> "Proxy":
    from proctor.traffic.proxy import Proxy  # aiohttp is slow to import

    proxy = Proxy(Admissions())
    await proxy.start()
    return proxy
