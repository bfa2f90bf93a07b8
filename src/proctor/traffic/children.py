"""The proxy for the programs that a Python agent starts.

It has a thread and a loop of its own, since the agent may block the worker's loop while it waits for its program.
"""

import asyncio
import contextvars
import selectors
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Event, Lock, Thread
from time import monotonic
from typing import TYPE_CHECKING, Any

from proctor.errors import TrialError
from proctor.models.exchange import Answer
from proctor.models.placeholder_keys import VENDORS_KEYS, is_placeholder
from proctor.models.settings import RoleTable
from proctor.traffic.admissions import Admission, Admissions, direct_to_loopback
from proctor.traffic.passage import Passage
from proctor.traffic.request import ModelRequest
from proctor.traffic.trial import TrialTraffic
from proctor.traffic.upstreams import upstreams_of

if TYPE_CHECKING:
    from proctor.models.model import Model

OwnerOf = Callable[[TrialTraffic | None, bytes], TrialTraffic | None]
"""Given the trial that started a program, and the body of its request."""

_PERMIT_SECONDS = 0.25
_BLOCKED_SECONDS = 5


class Children(Admissions):
    """A program keeps its address after its trial, since it may go on to serve others."""

    def __init__(self, owner_of: OwnerOf) -> None:
        super().__init__()
        self._owner_of = owner_of
        self._lock = Lock()
        self._addresses: dict[tuple[TrialTraffic | None, object], dict[str, str]] = {}
        self._of_trials: list[str] = []
        """The tokens that still keep a trial's traffic in memory."""
        Thread(target=contextvars.Context().run, args=[self._serve], name="proctor-proxy", daemon=True).start()

    def environment(
        self, given: Mapping[str, str], folder: Path, traffic: TrialTraffic | None, table: RoleTable
    ) -> dict[str, str]:
        """What a program gets in place of the environment that the agent gives it."""
        upstreams = upstreams_of(given, {Path.cwd(), folder}, table)
        with self._lock:
            if (key := (traffic, tuple(upstreams.items()))) not in self._addresses:
                self._forget_ended_trials()
                self._addresses[key] = self.admit(Admission(traffic, upstreams))
                self._of_trials.append(next(reversed(self.by_token)))
            addresses = self._addresses[key]
        unguarded = {name for name, address in VENDORS_KEYS.items() if address not in addresses}
        kept = {name: value for name, value in given.items() if not (name in unguarded and is_placeholder(value))}
        return kept | addresses | direct_to_loopback(given)

    def owner_of(self, admission: Admission, body: bytes) -> TrialTraffic | None:
        return self._owner_of(admission.traffic, body)

    def open_passage(self, traffic: TrialTraffic, request: ModelRequest | None) -> Passage | None:
        return _ChildsPassage(traffic, request) if request else super().open_passage(traffic, request)

    def _forget_ended_trials(self) -> None:
        for token in list(self._of_trials):
            traffic, upstreams = self.by_token[token]
            if traffic and traffic.is_over and not traffic.is_cut_off:
                self.by_token[token] = Admission(None, upstreams)
                self._of_trials.remove(token)
                del self._addresses[traffic, tuple(upstreams.items())]

    def _serve(self) -> None:
        with self.listener:
            # Most programs ask no model, and aiohttp is slow to import.
            with selectors.DefaultSelector() as selector:
                selector.register(self.listener, selectors.EVENT_READ)
                selector.select()
            asyncio.run(self._run_proxy())

    async def _run_proxy(self) -> None:
        began = monotonic()
        from proctor.traffic.proxy import Proxy

        proxy = Proxy(self)
        await proxy.start()
        for traffic, _ in list(self.by_token.values()):
            if traffic:
                traffic.meter.note_wait(began, monotonic())
        await asyncio.Event().wait()


class _ChildsPassage(Passage):
    """It never waits for good on the worker's loop, which may itself be waiting for this request."""

    def __init__(self, traffic: TrialTraffic, request: ModelRequest) -> None:
        super().__init__(traffic, request)
        self._ending = Lock()

    def end(self, *arguments: Any, **options: Any) -> None:
        """A program may exit, and so end its turn, while its last answer is being read. The turn waits for that."""
        still_open = self._turn.open_passages
        with self._ending:
            if self in still_open:
                still_open.append(self)
                try:
                    super().end(*arguments, **options)
                finally:
                    still_open.remove(self)

    async def _ask_role(self, model: "Model") -> Answer:
        asking = asyncio.ensure_future(super()._ask_role(model))
        try:
            if await self._ends_unless_blocked(asking, _BLOCKED_SECONDS):
                return asking.result()
        finally:
            asking.cancel()
        raise TrialError(
            "An async agent blocked the event loop while a program that it started asked the role's model. "
            "Await the program, or make the agent a plain def."
        )

    async def _wait_for_the_budget(self) -> None:
        ledger = self._meter.pool.ledger
        if not ledger.is_capped:
            return
        permit = asyncio.ensure_future(super()._wait_for_the_budget())
        if await self._ends_unless_blocked(permit, _PERMIT_SECONDS):
            permit.result()
            return
        # The ledger hears of the call once its loop runs again, which is too late for a refusal.
        permit.add_done_callback(lambda late: late.cancelled() or late.exception())
        try:
            ledger.check()
        except BaseException:
            permit.cancel()
            raise

    async def _ends_unless_blocked(self, work: asyncio.Future[Any], seconds: float) -> bool:
        """Wait for work on the worker's loop, unless that loop stands still for so many seconds."""
        while True:
            has_run = Event()
            self._meter.loop.call_soon_threadsafe(has_run.set)
            await asyncio.wait([work], timeout=seconds)
            if work.done() or not has_run.is_set():
                return work.done()
