"""A run's access to models: one pool for the run, and one meter for each trial."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from threading import Lock, get_ident
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec import structs

from proctor.errors import RunStopped, SetupError, TrialError
from proctor.models.answers.requests import destination_of
from proctor.models.chat_calls import EitherApi
from proctor.models.exchange import Answer, Failure, ProviderCall
from proctor.models.function_endpoint import FunctionEndpoint
from proctor.models.intervals import covered_seconds
from proctor.models.lost_attempts import Unfinished, Unreachable, assumed_usage
from proctor.models.model import Model
from proctor.models.own_requests import as_proctors_own
from proctor.models.route import Clock, Endpoint, Route
from proctor.models.settings import RoleTable, cost_of, split_route
from proctor.models.shared_budget import RemotePlaces
from proctor.models.spending import SpendingLedger, total_uses
from proctor.redaction import known_secrets
from proctor.transcripts.transcript import ModelUse, Usage

if TYPE_CHECKING:
    from proctor.models.answers.tape import Tape

log = logging.getLogger(__name__)
_counting = Lock()


class ModelPool:
    """Connections, rate limits and the budget, which all trials share. It belongs to one event loop."""

    def __init__(self, table: RoleTable, *, load: Callable[[str], Any]) -> None:
        self.table = table
        known_secrets.add_key_variables(table.key_variables)
        self.ledger = SpendingLedger(table.budget)
        self.loop: asyncio.AbstractEventLoop | None = None
        self.places: RemotePlaces | None = None
        self._load = load
        self._routes: dict[str, Route] = {}

    def meter(self, case: str, trial: int) -> "Meter":
        """Call this in the run's event loop, to which the calls of agents in other threads are then sent."""
        self.loop = self.loop or asyncio.get_running_loop()
        return Meter(self, self.loop, case, trial)

    @property
    def has_calls_in_flight(self) -> bool:
        return any(route.has_calls_in_flight for route in list(self._routes.values()))

    def charge(self, uses: Iterable[ModelUse]) -> None:
        """Count spending that did not pass through this pool."""
        for use in uses:
            self.ledger.charge(use)

    def route(self, name: str) -> Route:
        if name not in self._routes:
            provider = self.table.provider(split_route(name)[0])
            route = Route(name, provider, self.table.settings, lambda: self._connect(name), self.places)
            self._routes.setdefault(name, route)
        return self._routes[name]

    async def aclose(self) -> None:
        for route in list(self._routes.values()):
            await route.aclose()

    def _connect(self, route: str) -> Endpoint:
        provider, timeout = self._routes[route].provider, self.table.settings.timeout
        if provider.function:
            try:
                return FunctionEndpoint(provider.function, self._load(provider.function), timeout)
            except SetupError as error:
                raise RunStopped(str(error)) from None
        from proctor.models.http_endpoint import HttpEndpoint  # aiohttp is slow to import

        return EitherApi(HttpEndpoint(route, provider, timeout))


class Meter:
    """What one trial asked of models, and what went wrong."""

    def __init__(self, pool: ModelPool, loop: asyncio.AbstractEventLoop, case: str, trial: int) -> None:
        self.pool = pool
        self.loop = loop
        self.case = case
        self.trial = trial
        self.fresh = False
        """The trial is to confirm a suspicion, so it may use no cached verdict."""
        self.tape: Tape | None = None
        """None if the trial neither replays answers nor keeps them."""
        self.uses: list[ModelUse] = []
        """Summed by role and route."""
        self.fault: TrialError | RunStopped | None = None
        """The last fault that outlasted its retries. It errors the trial, even if the agent swallowed it."""
        self.on_answer: Callable[[ProviderCall, Answer | None], None] | None = None
        """Told of each call to a role, with its answer if it got one."""
        self._models: dict[str, Model] = {}
        self._waits: list[tuple[float, float]] = []
        self._open: list[Clock] = []
        self._closed = False
        self._thread = get_ident()

    @property
    def waited(self) -> float:
        """Seconds lost to queues, backoff and failed attempts, which are not the agent's doing.

        An attempt in flight counts until it is answered, so that a provider that hangs gives an error and is not
        taken for an agent that missed its deadline. Waits that overlap count once.
        """
        if not (self._waits or self._open):
            return 0.0
        now = monotonic()
        ongoing = [(clock.began, now) for clock in list(self._open)]
        return covered_seconds((began, min(ended, now)) for began, ended in self._waits + ongoing)

    def note_wait(self, began: float, ended: float) -> None:
        self._waits.append((began, ended))

    def model(self, role: str) -> Model:
        """Return this trial's model for a role."""
        if role not in self._models:
            try:
                self._models[role] = Model(self, role, [self.pool.route(name) for name in self.pool.table.routes(role)])
            except SetupError as error:
                raise self.note(RunStopped(str(error))) from None
        return self._models[role]

    def close(self) -> None:
        """Refuse further calls. An agent's thread cannot be killed at its deadline, and would go on spending."""
        self._closed = True
        # Both refer back to this meter, and cycles would leave each trial to the garbage collector.
        self._models, self.on_answer = {}, None

    def note(self, fault: TrialError | RunStopped) -> TrialError | RunStopped:
        """Keep the first fault, since later ones may only follow from it, or else one that stops the run."""
        if self.fault is None or (isinstance(fault, RunStopped) and not isinstance(self.fault, RunStopped)):
            self.fault = fault
        return fault

    async def call(self, role: str, routes: Sequence[Route], write: Callable[[Route], ProviderCall]) -> Answer:
        """Make one model call. Every call comes this way, for replay or budget, retries, failover, metering and
        recording.
        """
        if self._closed:
            raise TrialError("The trial that this model belongs to is over. Ask the context for it in each trial.")
        first, answer = write(routes[0]), None
        try:
            with self.waiting() as clock, as_proctors_own():
                answer = await self._answer(role, routes, lambda to: first if to is routes[0] else write(to), clock)
        except (TrialError, RunStopped) as fault:
            raise self.note(fault) from None
        finally:
            if self.on_answer:
                self.on_answer(first, answer)
        return answer

    @contextmanager
    def waiting(self) -> Iterator[Clock]:
        """Count a block as waiting, up to the start of its last attempt if that did not fail."""
        clock = Clock()
        self._open.append(clock)
        try:
            yield clock
        finally:
            self._waits.append((clock.began, clock.attempt_began or monotonic()))
            self._open.remove(clock)

    async def _answer(
        self, role: str, routes: Sequence[Route], write: Callable[[Route], ProviderCall], clock: Clock
    ) -> Answer:
        first, tape = write(routes[0]), self.tape
        destination = destination_of(routes[0].name, routes[0].provider) if tape else None
        if tape and destination and (found := tape.find(role, destination, first)):
            answer, clock.attempt_began = found.answer, monotonic()
            if found.delay:
                await asyncio.sleep(found.delay)
            if answer.status < 400:
                self.count(self._use_of(role, routes, answer, clock).as_reused())
            return answer
        answer = await self._send(role, routes, write, clock)
        if answer.status < 400:
            self.count(self._use_of(role, routes, answer, clock))
        if tape and destination:
            tape.add(role, destination, first, answer)
        return answer

    async def _send(
        self, role: str, routes: Sequence[Route], write: Callable[[Route], ProviderCall], clock: Clock
    ) -> Answer:
        """Try each route in turn, with those that are down last."""
        faults = []
        for route in sorted(routes, key=lambda route: route.is_down):
            call = write(route)
            try:
                answer = await route.send(call, clock, partial(self._budgeted_attempt, role, route.name, call))
            except TrialError as fault:
                faults.append(str(fault))
            else:
                if route is not routes[0]:
                    log.info("Failed over from %s to %s", routes[0].name, route.name)
                if answer.status >= 400:
                    self.count_failed(role, route.name, Usage())
                return structs.replace(answer, route=route.name, model=answer.model or route.model)
        # Otherwise a large suite would wait out every call's retries, for hours, to reach the same verdict.
        if all(route.is_lost for route in routes):
            raise RunStopped(f"The provider stays down; use --resume once it is back. {' '.join(faults)}")
        raise TrialError(" ".join(faults))

    @asynccontextmanager
    async def _budgeted_attempt(self, role: str, route: str, call: ProviderCall) -> AsyncIterator[None]:
        """Hold a place in the budget for one request, and count the request if it fails."""
        await self.pool.ledger.begin_call()
        began = monotonic()
        try:
            yield
        except Unreachable:
            raise
        except (Unfinished, asyncio.CancelledError):
            self.count_failed(role, route, assumed_usage(call, monotonic() - began), self.pool.route(route).answered_as)
            raise
        except (Failure, RunStopped):
            self.count_failed(role, route, Usage())
            raise
        finally:
            self.pool.ledger.end_call()

    def count_failed(self, role: str, route: str, assumed: Usage, answered_as: str = "") -> None:
        cost = cost_of(self.pool.table, route, assumed, model=answered_as) if assumed.total else 0
        self.count(
            ModelUse(role, route, "", 1, Usage(), 0.0, failed=1, assumed_tokens=assumed.total, assumed_cost=cost or 0.0)
        )

    def _use_of(self, role: str, routes: Sequence[Route], answer: Answer, clock: Clock) -> ModelUse:
        seconds = monotonic() - (clock.attempt_began or clock.began)
        cost = cost_of(self.pool.table, answer.route, answer.usage, model=answer.model)
        failed_over = answer.route != routes[0].name
        return ModelUse(role, answer.route, answer.model, 1, answer.usage, cost, seconds, int(failed_over))

    def count(self, use: ModelUse) -> None:
        """Add to what the trial and the run have spent. It may be called from any thread."""
        with _counting:
            self.uses = total_uses([*self.uses, use])
        self.tell_ledger(partial(self.pool.ledger.charge, use))

    def tell_ledger(self, news: Callable[[], None]) -> None:
        """The ledger belongs to the event loop, which is woken from another thread only if there is a cap to keep."""
        if self.is_on_its_loop:
            news()
        elif self.pool.ledger.is_capped:
            with suppress(RuntimeError):  # the run has ended
                self.loop.call_soon_threadsafe(news)

    @property
    def is_on_its_loop(self) -> bool:
        return get_ident() == self._thread
