"""The ways to reach a worker on this machine: in a process of its own, or in this one."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import Popen, TimeoutExpired
from typing import Protocol

from proctor.errors import ProctorError, RunStopped
from proctor.worker.launch import start_process

_CHUNK_BYTES = 2**16
_KILLING_SECONDS = 5


class WorkerUnreachable(ProctorError):
    """The way to a worker broke, which is no fault of the code that it ran."""


class Link(Protocol):
    """A stream of bytes to one worker and back."""

    def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Nothing, once the worker has ended."""

    async def end(self) -> int | None:
        """Kill the worker and all that it started, if it still runs. Returns its exit code."""


OnOutput = Callable[[bytes], None]
"""Takes what a worker prints."""


class ProcessLink:
    _jobs: asyncio.WriteTransport
    _relaying: "asyncio.Task[None]"

    def __init__(self, process: Popen[bytes]) -> None:
        self._process = process
        self._results = asyncio.StreamReader()
        self._read_pipes: list[asyncio.ReadTransport] = []

    @classmethod
    async def start(cls, folder: Path, environment: Mapping[str, str], on_output: OnOutput) -> "ProcessLink":
        try:
            link = cls(start_process(os.fspath(folder), environment))
        except OSError as error:
            raise RunStopped(f"A worker could not be started: {error.strerror}.") from None
        await link._connect(on_output)
        return link

    async def _connect(self, on_output: OnOutput) -> None:
        loop, process, printed = asyncio.get_running_loop(), self._process, asyncio.StreamReader()
        self._jobs, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        for reader, pipe in ((self._results, process.stdout), (printed, process.stderr)):
            transport, _ = await loop.connect_read_pipe(partial(asyncio.StreamReaderProtocol, reader), pipe)
            self._read_pipes.append(transport)
        self._relaying = asyncio.create_task(self._relay(printed, on_output))

    async def _relay(self, printed: asyncio.StreamReader, on_output: OnOutput) -> None:
        while chunk := await printed.read(_CHUNK_BYTES):
            on_output(chunk)

    def send(self, data: bytes) -> None:
        if not self._jobs.is_closing():
            self._jobs.write(data)

    async def receive(self) -> bytes:
        return await self._results.read(_CHUNK_BYTES)

    async def end(self) -> int | None:
        if not hasattr(os, "fork") and self._process.poll() is None:  # there the worker has no supervisor
            from proctor.worker.descendants import kill_descendants

            kill_descendants(self._process.pid)
            self._process.kill()
        if not self._jobs.is_closing():
            self._jobs.abort()  # its supervisor takes that as the order to kill it
        with suppress(TimeoutError, TimeoutExpired):
            async with asyncio.timeout(_KILLING_SECONDS):
                await self._relaying
                await asyncio.to_thread(self._process.wait, _KILLING_SECONDS)
        for pipe in self._read_pipes:
            pipe.close()
        return self._process.poll()


class InProcessLink:
    """A worker that is a task of the run's own event loop. Nothing that it does can be killed or kept apart."""

    def __init__(self) -> None:
        from proctor.worker.server import serve

        self._jobs: asyncio.Queue[bytes] = asyncio.Queue()
        self._results: asyncio.Queue[bytes] = asyncio.Queue()
        self._serving = asyncio.create_task(serve(self._jobs.get, self._results.put_nowait, in_process=True))
        self._serving.add_done_callback(lambda _: self._results.put_nowait(b""))

    def send(self, data: bytes) -> None:
        self._jobs.put_nowait(data)

    async def receive(self) -> bytes:
        return await self._results.get()

    async def end(self) -> int | None:
        self._serving.cancel()
        await asyncio.wait([self._serving])
        return None
