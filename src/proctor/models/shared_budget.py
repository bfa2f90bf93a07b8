"""One budget, and one cap on each route's calls in flight, for all of a run's workers.

A worker asks the run before a call, and tells it what was spent.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import count

from msgspec import Struct

from proctor.errors import RunStopped
from proctor.models.settings import Budget
from proctor.models.spending import SpendingLedger
from proctor.transcripts.transcript import ModelUse


class Spending(Struct, tag=True):
    """All that happened in one step, so that the run never sees a call as ended but not yet charged."""

    uses: list[ModelUse] = []
    ended: int = 0
    wanted: list[int] = []
    unasked: int = 0
    """Calls that were begun with no permit, since they could not wait for one."""


class Permits(Struct, tag=True):
    refusals: dict[int, str]
    """For each call that was wanted, why it may not be made, or "" if it may."""


class PlaceWanted(Struct, tag=True):
    """A call waits to be among the `most` that a route may have in flight."""

    route: str
    most: int


class PlaceGiven(Struct, tag=True):
    route: str


class PlaceReturned(Struct, tag=True):
    route: str


def settle(ledger: SpendingLedger, spending: Spending) -> Permits:
    """The run's side. The calls of a process that dies never end here: they may well have been billed."""
    for use in spending.uses:
        ledger.charge(use)
    ledger.calls_in_flight += spending.unasked - spending.ended
    refusals = dict.fromkeys(spending.wanted, "")
    for call in refusals:
        try:
            ledger.reserve()
        except RunStopped as stop:
            refusals[call] = str(stop)
    return Permits(refusals)


class RemoteLedger(SpendingLedger):
    """The other process's side. With no cap there is nothing to ask or tell."""

    def __init__(self, send: Callable[[Spending], None], budget: Budget) -> None:
        super().__init__(budget)
        self._send = send
        self._unsent: Spending | None = None
        self._ids = count()
        self._waiting: dict[int, asyncio.Future[str]] = {}

    def _next(self) -> Spending:
        if self._unsent is None:
            self._unsent = Spending()
            asyncio.get_running_loop().call_soon(self._flush)
        return self._unsent

    def _flush(self) -> None:
        spending, self._unsent = self._unsent, None
        if spending and self.is_capped:
            self._send(spending)

    def charge(self, use: ModelUse) -> None:
        super().charge(use)
        self._next().uses.append(use)

    async def begin_call(self) -> None:
        if self.is_capped:
            self._next().wanted.append(call := next(self._ids))
            self._waiting[call] = asyncio.get_running_loop().create_future()
            if refusal := await self._waiting[call]:
                raise RunStopped(refusal)

    def begin_call_at_once(self) -> None:
        """Go by this worker's own spending. The run checks the whole before each trial of such an agent."""
        self.check()
        self._next().unasked += 1

    def end_call(self) -> None:
        self._next().ended += 1

    def receive(self, permits: Permits) -> None:
        for call, refusal in permits.refusals.items():
            if not (waiting := self._waiting.pop(call)).cancelled():
                waiting.set_result(refusal)
            elif not refusal:
                self.end_call()


class RemotePlaces:
    """A worker's side of the providers' `concurrency`. The run gives places in the order in which they were wanted."""

    def __init__(self, send: Callable[[PlaceWanted | PlaceReturned], None]) -> None:
        self._send = send
        self._waiting: defaultdict[str, deque[asyncio.Future[None]]] = defaultdict(deque)

    async def take(self, route: str, most: int) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting[route].append(turn)
        self._send(PlaceWanted(route, most))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back(route)
            raise

    def give_back(self, route: str) -> None:
        self._send(PlaceReturned(route))

    def receive(self, given: PlaceGiven) -> None:
        turn = self._waiting[given.route].popleft()
        if turn.cancelled():
            self.give_back(given.route)
        else:
            turn.set_result(None)
