"""Makes single attempts on a route that is a user's function."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from typing import Any

import msgspec

from proctor.errors import RunStopped, describe
from proctor.models.chat import Reply, Request
from proctor.models.exchange import Answer, Failure, ProviderCall
from proctor.models.faults import RequestRejected, provider_fault
from proctor.models.own_requests import as_proctors_own


def _outside_the_trial() -> Context:
    """Where a provider's own use of an SDK or a framework is not taken for the agent's."""

    def marked() -> Context:
        with as_proctors_own():
            return copy_context()

    return Context().run(marked)


class FunctionEndpoint:
    def __init__(self, name: str, function: Callable[[Request], Any], timeout: float) -> None:
        self._name = name
        self._function = function
        self._timeout = timeout
        # The loop's default executor has only a few threads, which would cap the run's concurrency.
        self._threads = ThreadPoolExecutor(max_workers=1024)

    async def send(self, call: ProviderCall) -> Answer:
        async with asyncio.timeout(self._timeout):
            return await self._call(call)

    async def _call(self, call: ProviderCall) -> Answer:
        request = msgspec.json.decode(call.body, type=Request)
        try:
            if inspect.iscoroutinefunction(self._function):
                reply = self._function(request)
            else:
                reply = await asyncio.wrap_future(
                    self._threads.submit(_outside_the_trial().run, self._function, request)
                )
            if inspect.isawaitable(reply):
                reply = await _outside_the_trial().run(asyncio.ensure_future, reply)
        except RequestRejected as error:
            return Answer(str(error), 400)
        except Exception as error:
            if isinstance(fault := provider_fault(error), RunStopped):
                raise fault from None
            raise Failure("outage", describe(error)) from None
        if isinstance(reply, str):
            reply = Reply(reply)
        if not isinstance(reply, Reply):
            raise RunStopped(f"{self._name} returned {type(reply).__name__}. A provider returns a string or a Reply.")
        return Answer("", model=reply.model, usage=reply.usage, reply=reply)

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False)
