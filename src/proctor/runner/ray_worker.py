"""A Ray worker, which makes trials as this process would, and the messages between it and the run."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from proctor.errors import RunStopped, describe
from proctor.models.exchange import Answer, Call
from proctor.models.pool import Meter, ModelPool
from proctor.models.route import Clock, Route
from proctor.models.settings import Budget, RoleTable
from proctor.models.spending import Ledger
from proctor.project.config import Config
from proctor.project.imports import load_reference
from proctor.project.project import Project
from proctor.runner.local import RECORDINGS, LocalExecutor, local_executor
from proctor.runner.loop import run_sync
from proctor.transcript import ModelUse

RUN = 0
"""The run's own mailbox. Workers are numbered from 1."""


class Setup(Struct):
    """What a worker takes from the run and not from its copy of the project."""

    folder: Path
    config: Config
    table: RoleTable
    prompts: dict[str, str]


class Order(Struct):
    id: int
    key: str
    hash: str
    number: int


class Permit(Struct):
    id: int
    refusal: str = ""


class Leave(Struct):
    pass


class Ready(Struct):
    pass


class Done(Struct):
    id: int
    trial: bytes = b""
    stop: str = ""


class CallWanted(Struct):
    id: int


class CallEnded(Struct):
    pass


Report = Ready | Done | CallWanted | CallEnded | ModelUse


class Mailboxes:
    """An actor that carries the messages.

    A worker cannot be an actor that is called for each trial: Ray would run it off the main thread, where no deadline
    can interrupt an agent that blocks the event loop.
    """

    def __init__(self) -> None:
        self._boxes: defaultdict[int, asyncio.Queue[list[Any]]] = defaultdict(asyncio.Queue)

    async def put(self, box: int, messages: list[Any]) -> None:
        self._boxes[box].put_nowait(messages)

    async def take(self, box: int) -> list[Any]:
        messages = await self._boxes[box].get()
        while not self._boxes[box].empty():
            messages += self._boxes[box].get_nowait()
        return messages


class _Worker:
    def __init__(self, number: int, mailboxes: Any) -> None:
        self.number = number
        self.mailboxes = mailboxes
        self.loop = asyncio.get_running_loop()
        self._outbox: list[tuple[int, Report]] = []
        self._ids = count()
        self._permits: dict[int, asyncio.Future[str]] = {}

    def tell(self, report: Report) -> None:
        """What is told in one step arrives together, so the run never sees a call as ended but not yet charged."""
        if not self._outbox:
            self.loop.call_soon(self._flush)
        self._outbox.append((self.number, report))

    def _flush(self) -> None:
        reports, self._outbox = self._outbox, []
        self.mailboxes.put.remote(RUN, reports)

    async def wait_for_permit(self) -> None:
        wanted = CallWanted(next(self._ids))
        self._permits[wanted.id] = self.loop.create_future()
        self.tell(wanted)
        if refusal := await self._permits[wanted.id]:
            raise RunStopped(refusal)

    async def serve(self, setup: Setup) -> None:
        project = Project(setup.folder)
        project.config = setup.config
        project.prompt_texts.update(setup.prompts)
        async with local_executor(project) as local:
            local.pool = _Pool(setup.table, project.root / RECORDINGS, self)
            for agent in {item.agent for item in project.selections.values()}:
                local.agent(agent)
            self.tell(Ready())
            tasks = set()
            while True:
                for message in await self.mailboxes.take.remote(self.number):
                    if isinstance(message, Leave):
                        return
                    if isinstance(message, Order):
                        tasks.add(task := asyncio.create_task(self._make(local, message)))
                        task.add_done_callback(tasks.discard)
                    elif not (permit := self._permits.pop(message.id)).cancelled():
                        permit.set_result(message.refusal)
                    elif not message.refusal:
                        self.tell(CallEnded())

    async def _make(self, local: LocalExecutor, order: Order) -> None:
        try:
            selection = local.project.selections.get(order.key)
            if selection is None or selection.hash != order.hash:
                why = "".join(f" {problem}" for problem in local.project.loader.problems[:1])
                raise RunStopped(f"A Ray worker's copy of the project lacks {order.key} as it is here.{why}")
            trial = await local.trial(selection, order.number)
            # The keys are those of the worker's machine, which the run may not know.
            self.tell(Done(order.id, local.pool.redact(msgspec.json.encode(trial))))
        except Exception as error:
            self.tell(Done(order.id, stop=describe(error)))


class _ForwardingLedger(Ledger):
    def __init__(self, worker: _Worker) -> None:
        super().__init__(Budget())
        self._worker = worker

    def charge(self, use: ModelUse) -> None:
        self._worker.tell(use)


class _Pool(ModelPool):
    """Leaves the budget to the run's own ledger, so that all workers share one cap."""

    def __init__(self, table: RoleTable, recordings_dir: Path, worker: _Worker) -> None:
        super().__init__(table, recordings_dir=recordings_dir, load=load_reference)
        self.worker = worker
        self.is_capped = table.budget != Budget()
        self.ledger = _ForwardingLedger(worker)

    def meter(self, case: str, trial: int) -> Meter:
        meter = super().meter(case, trial)
        return _PermittedMeter(self, meter.loop, case, trial) if self.is_capped else meter


class _PermittedMeter(Meter):
    pool: _Pool

    async def _send(self, routes: Sequence[Route], write: Callable[[Route], Call], clock: Clock) -> Answer:
        await self.pool.worker.wait_for_permit()
        try:
            return await super()._send(routes, write, clock)
        finally:
            self.pool.worker.tell(CallEnded())


def serve(number: int, mailboxes: Any, setup: Setup) -> str:
    """Make trials until told to leave. Returns what kept the worker from doing so, if anything."""

    async def work() -> None:
        await _Worker(number, mailboxes).serve(setup)

    try:
        run_sync(work())
    except Exception as error:
        return describe(error)
    return ""
