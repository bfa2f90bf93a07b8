"""Threads for blocking code. A trial keeps one, since a fixture such as a SQLite connection is tied to its thread."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Any

_Job = tuple["asyncio.Future[Any]", Context, Callable[..., Any], tuple[Any, ...]]


class Threads:
    """Unlike an executor's, these threads can be left behind when their code never returns."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.idle: list[SimpleQueue[_Job | None]] = []
        self._ended: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._loop_is_called = False

    def take(self) -> "SimpleQueue[_Job | None]":
        if self.idle:
            return self.idle.pop()
        jobs: SimpleQueue[_Job | None] = SimpleQueue()
        Thread(target=self._serve, args=(jobs,), daemon=True, name="proctor-trial").start()
        return jobs

    def _serve(self, jobs: "SimpleQueue[_Job | None]") -> None:
        while job := jobs.get():
            future, variables, function, arguments = job
            try:
                self._ended.append((future, variables.run(function, *arguments), None))
            except BaseException as error:
                self._ended.append((future, None, error))
            # Waking the loop costs more than a quick agent does, so one call serves all that end meanwhile.
            if not self._loop_is_called:
                self._loop_is_called = True
                with suppress(RuntimeError):  # the run ended without this trial
                    self.loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._loop_is_called = False
        while self._ended:
            future, *ending = self._ended.popleft()
            if not future.done():
                future.set_result(ending)

    def close(self) -> None:
        while self.idle:
            self.idle.pop().put(None)


class TrialThread:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._jobs: SimpleQueue[_Job | None] | None = None

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        jobs = self._jobs = self._jobs or self._threads.take()
        future = self._threads.loop.create_future()
        jobs.put((future, copy_context(), function, arguments))
        try:
            value, error = await future
        except asyncio.CancelledError:
            jobs.put(None)
            self._jobs = None
            raise
        if error is not None:
            raise error
        return value

    def release(self) -> None:
        if self._jobs:
            self._threads.idle.append(self._jobs)
            self._jobs = None
