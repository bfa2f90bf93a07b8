"""A connection that many trials share."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import Context
from typing import Any

from proctor.errors import ProctorError, RunStopped, describe

_CONNECT_SECONDS = 60


class Held:
    """Opened on first use, on a task of its own: MCP clients must be closed by the task that opened them."""

    def __init__(self, name: str, connect: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        self.name = name
        self._connect = connect
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._closing = asyncio.Event()
        self._value: Any = None
        self._fault: Exception | None = None

    async def get(self) -> Any:
        self._task = self._task or asyncio.create_task(self._hold(), context=Context())
        await self._settled.wait()
        if isinstance(self._fault, ProctorError):
            raise self._fault
        if self._fault:
            raise RunStopped(f"{self.name} does not answer: {describe(self._fault)}")
        return self._value

    async def _hold(self) -> None:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as limit, self._connect() as self._value:
                limit.reschedule(None)
                self._settled.set()
                await self._closing.wait()
        except Exception as error:
            self._fault = error
        finally:
            self._settled.set()

    async def aclose(self) -> None:
        self._closing.set()
        if self._task:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._task, 5 if self._settled.is_set() else 0)
