"""The one retry layer: attempts on a route, until one works or the retries or the deadline run out."""

import asyncio
import logging
import math
import random
from collections import deque
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from time import monotonic
from typing import Protocol

from proctor.errors import RunStopped, TrialError
from proctor.models.exchange import Answer, Failure, ProviderCall
from proctor.models.lost_attempts import Unfinished, WrongApi
from proctor.models.settings import ModelSettings, Provider, split_route
from proctor.models.shared_budget import RemotePlaces

log = logging.getLogger(__name__)

_DOWN_SECONDS = 30.0
"""Seconds for which a route that is down is passed over, where there is a later one."""
_CALLS_TO_GIVE_UP = 10
_PATIENCE = 300.0
"""The most seconds to wait for a provider that turns calls away. The deadline is longer, for a model at work."""
_LONGEST_BACKOFF = 30.0
_RETRIES_IN_A_QUEUE = 20
"""Rate limits that one call may meet beyond its retries, as long as other calls get through."""


class Endpoint(Protocol):
    """Makes single attempts, on a server or a user's function. One that is silent too long raises `TimeoutError`."""

    async def send(self, call: ProviderCall) -> Answer: ...
    async def aclose(self) -> None: ...


class Clock:
    """When one call began, and when its current or successful attempt did. The time between is waiting."""

    __slots__ = ("attempt_began", "began")

    def __init__(self) -> None:
        self.began = monotonic()
        self.attempt_began: float | None = None


class Route:
    """One model at one provider, with the state that all calls to it share: its rate limit and whether it is down."""

    def __init__(
        self,
        name: str,
        provider: Provider,
        settings: ModelSettings,
        connect: Callable[[], Endpoint],
        places: RemotePlaces | None = None,
    ) -> None:
        """`places` holds the provider's `concurrency` across processes."""
        self._places = places if provider.concurrency else None
        self.name = name
        self.model = split_route(name)[1]
        self.answered_as = ""
        """The model that last answered."""
        self.provider = provider
        self._settings = settings
        self._patience = min(settings.deadline, _PATIENCE)
        self._connect = connect
        self._endpoint: Endpoint | None = None
        self._limiter = Limiter(provider.concurrency or math.inf)
        self._answered_at = self._paused_until = self._down_until = -math.inf
        self._failed_calls: list[float] = []
        """When each call began that has failed since the last answer."""

    @property
    def is_down(self) -> bool:
        return monotonic() < self._down_until

    @property
    def has_calls_in_flight(self) -> bool:
        return self._limiter.in_flight > 0

    @property
    def is_lost(self) -> bool:
        """It has failed many calls, and answered none, for as long as a call would wait."""
        failed = self._failed_calls
        return len(failed) >= _CALLS_TO_GIVE_UP and monotonic() - failed[0] >= self._patience

    async def send(
        self, call: ProviderCall, clock: Clock, budgeted: Callable[[], AbstractAsyncContextManager[None]]
    ) -> Answer:
        """Send a call, with retries, and make each attempt within a `budgeted` block.

        Raise `TrialError` if it fails, and `RunStopped` if no call could work.
        """
        self._endpoint = self._endpoint or self._connect()
        began = last_failed = monotonic()
        deadline = began + self._settings.deadline
        wait = self._paused_until - began
        said = "it is rate-limited"
        attempts = retries_used = 0
        while retries_used <= self._settings.retries and attempts <= self._settings.retries + _RETRIES_IN_A_QUEUE:
            if monotonic() + wait >= deadline:
                said += f", and waiting {wait:.0f} s more would pass the deadline"
                break
            if wait > self._patience:
                said += f", and {wait:.0f} s is too long to wait"
                break
            if wait > 0:
                log.debug("Waiting %.1f s before attempt %d on %s", wait, attempts + 1, self.name)
                await asyncio.sleep(wait)
            attempts += 1
            # A place in Proctor's own queue says nothing about the provider, so it does not use up the deadline.
            queued = monotonic()
            await self._take_place()
            deadline += monotonic() - queued
            try:
                async with budgeted():
                    return await self._attempt(self._endpoint, call, clock, deadline)
            except WrongApi as wrong:
                clock.attempt_began, call, wait = None, wrong.call, 0
            except Failure as failure:
                clock.attempt_began = None
                # Only the cause is logged, since a provider's own words may quote the request.
                log.info("Attempt %d on %s failed: %s", attempts, self.name, failure.cause)
                self._stop_if_permanent(failure, call)
                said, now = str(failure), monotonic()
                # While other calls get through, a rate limit is a queue and not an outage.
                is_queueing = failure.cause == "rate limit" and self._answered_at > last_failed
                if not is_queueing:
                    retries_used += 1
                last_failed = now
                backoff = min(self._settings.backoff * 2 ** max(retries_used - 1, 0), _LONGEST_BACKOFF)
                wait = backoff * random.uniform(0.7, 1)
                if failure.retry_after:
                    wait = failure.retry_after
                    self._paused_until = max(self._paused_until, now + wait)
            finally:
                self._give_back_place()
        if self._answered_at < began:
            self._down_until = monotonic() + _DOWN_SECONDS
            self._failed_calls.append(began)
        raise TrialError(f"{self.name} failed after {attempts} {'attempt' if attempts == 1 else 'attempts'}: {said}.")

    async def aclose(self) -> None:
        if self._endpoint:
            await self._endpoint.aclose()

    async def _take_place(self) -> None:
        await self._limiter.acquire()
        if self._places:
            try:
                await self._places.take(self.name, self.provider.concurrency or 1)
            except asyncio.CancelledError:
                self._limiter.release()
                raise

    def _give_back_place(self) -> None:
        self._limiter.release()
        if self._places:
            self._places.give_back(self.name)

    async def _attempt(self, endpoint: Endpoint, call: ProviderCall, clock: Clock, deadline: float) -> Answer:
        clock.attempt_began = began = monotonic()
        try:
            async with asyncio.timeout(deadline - began):
                answer = await endpoint.send(call)
        except TimeoutError:
            settings = self._settings
            limit = (
                f"deadline of {settings.deadline:g}" if monotonic() >= deadline else f"timeout of {settings.timeout:g}"
            )
            raise Unfinished("outage", f"no answer within the {limit} s") from None
        except Failure as failure:
            if failure.cause == "rate limit":
                self._limiter.lower(began)
            raise
        log.debug("%s answered with status %d in %.2f s", self.name, answer.status, monotonic() - began)
        self._answered_at, self._down_until = monotonic(), -math.inf
        self.answered_as = answer.model or self.answered_as
        self._failed_calls.clear()
        self._limiter.grow()
        return answer

    def _stop_if_permanent(self, failure: Failure, call: ProviderCall) -> None:
        if failure.cause == "quota":
            raise RunStopped(f"The quota for {self.name} is spent: {failure}. Add credit, then use --resume.") from None
        if failure.cause == "setup":
            fix = "Check the model's name under [roles], and the provider's base_url."
            if call.path.startswith("/responses") and not self.provider.api:
                fix += ' If it has no Responses API, set api = "chat" in its table.'
            raise RunStopped(f"{self.name} was not found, or cannot be used this way: {failure}. {fix}") from None
        if failure.cause == "key":
            key_env = self.provider.key_env
            refused = f"refused the key in {key_env}" if key_env else "wants a key, and its provider has no key_env"
            raise RunStopped(f"{self.name} {refused}: {failure}.") from None


class Limiter:
    """Caps the calls in flight. The cap halves under a rate limit, and grows by one with each round of successes."""

    def __init__(self, most: float) -> None:
        self._most = self._limit = most
        self.in_flight = 0
        self._lowered_at = -math.inf
        self._queue: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> None:
        if self.in_flight + 1 <= self._limit and not self._queue:
            self.in_flight += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self.in_flight -= 1
        self._admit()

    def lower(self, attempt_began: float) -> None:
        """Halve the cap, after an attempt met a rate limit."""
        # One burst draws many refusals, and all but the first are old news.
        if attempt_began > self._lowered_at:
            self._limit = max(1.0, min(self._limit, self.in_flight) / 2)
            self._lowered_at = monotonic()

    def grow(self) -> None:
        self._limit = min(self._most, self._limit + 1 / self._limit)
        self._admit()

    def _admit(self) -> None:
        while self._queue and self.in_flight + 1 <= self._limit:
            turn = self._queue.popleft()
            if not turn.cancelled():
                self.in_flight += 1
                turn.set_result(None)
