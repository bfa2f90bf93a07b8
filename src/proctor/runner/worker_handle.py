"""One worker as the run sees it: the jobs that it was sent, and noticing that it has died or hangs."""

import asyncio
import logging
import signal
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING

import msgspec

from proctor.errors import ProctorError, RunStopped, SetupError
from proctor.models.shared_budget import PlaceGiven, PlaceReturned, PlaceWanted, Spending, settle
from proctor.models.spending import SpendingLedger
from proctor.redaction import known_secrets, redact
from proctor.runner.links import Link, OnOutput, WorkerUnreachable
from proctor.transcripts.transcript import ModelUse
from proctor.worker import protocol
from proctor.worker.protocol import Job, JobDone, JobFailed, Setup, Stage, ToRun

if TYPE_CHECKING:
    from proctor.models.answers.recordings import Recordings
    from proctor.runner.kept_answers import AnswerKeeper

_HANG_GRACE_SECONDS = 1.5
"""How far past a deadline a worker's event loop may stay blocked."""
_LEAVING_SECONDS = 3
_KEPT_OUTPUT_CHARACTERS = 4000
_MAX_LINE_BYTES = 2**20

Launch = Callable[[OnOutput], Awaitable[Link]]

_decode: Callable[[bytes], ToRun] = msgspec.json.Decoder(ToRun).decode
_log = logging.getLogger(__name__)


@dataclass
class RunShare:
    """What all the workers of a run have in common, whichever version of the agent they run."""

    ledger: SpendingLedger
    places: dict[str, asyncio.Semaphore] = field(default_factory=dict)
    """By route, for providers that have a `concurrency`."""
    recordings: "Recordings | None" = None
    """The working tree's, unless they are off."""
    keeper: "AnswerKeeper | None" = None
    """Set while a run that is to be a baseline keeps its answers."""
    placeholder_keys: dict[str, list[str]] = field(default_factory=dict)
    """By agent, the keys that its stored answers were made with, and that are missing here."""
    notes_requests: bool = False
    """Trials say what their model was told, as a gate needs them to."""
    has_replayed: bool = False
    """Some answer came from a recording."""
    has_own_clients: bool = False
    """An agent makes model calls without asking first: unseen ones, or ones that block its worker."""
    varying_agents: set[str] = field(default_factory=set)
    """Those that have been seen to have no cache of their answers."""
    repeating_cases: set[str] = field(default_factory=set)
    """Those that one worker has failed twice in the very same words, as it would with such a cache."""
    extra_trials: int = 0
    """Those that were made and not used, since they may have been cached or disturbed."""
    extra_control_trials: int = 0
    """Those of them that the base commit made."""
    extra_uses: list[ModelUse] = field(default_factory=list)
    """What those trials spent."""


@dataclass
class _Pending:
    result: "asyncio.Future[msgspec.Raw]"
    seconds: float | None
    """For how long it may block the worker. None for a job that loads suites or an agent."""
    had_neighbours: bool = False
    stage: Stage | None = None


class WorkerLost(ProctorError):
    """The worker died or hung before it had done a job."""

    def __init__(self, how: str, output: str, pending: _Pending) -> None:
        super().__init__(how)
        self.output = output
        self.had_neighbours = pending.had_neighbours
        self.stage = pending.stage


def _ending(code: int | None) -> str:
    """How a process ended, from an exit code as a shell gives it."""
    if code is not None and code - 128 in signal.valid_signals():
        return f"was killed by a signal ({signal.strsignal(code - 128)})"
    return "ended its process" if code is None else f"ended its process with exit code {code}"


class WorkerHandle:
    """Starts a worker at once. Jobs can be sent before it is up."""

    def __init__(
        self, launch: Launch, setup: Setup, share: RunShare, *, loading_seconds: float | None, shows_output: bool
    ) -> None:
        """Without `loading_seconds` the worker is never taken to hang."""
        self.is_alive = True
        self.pulse = protocol.Pulse()
        """Its latest."""
        self._share = share
        self._shows_output = shows_output
        self._link: Link | None = None
        self._before_launch: list[bytes] = []
        self._sender = protocol.Sender(self._write)
        self._sender.send(setup)
        self._pending: dict[int, _Pending] = {}
        self._ids = count(1)
        self._silent_seconds = 0.0
        self._hang = ""
        self._output = ""
        self._secrets_sent = 0
        self._unfinished_line = b""
        self._places: Counter[str] = Counter()
        self._loop = asyncio.get_running_loop()
        self._tasks = {asyncio.create_task(self._watch(loading_seconds))} if loading_seconds else set()
        self._must_end = asyncio.Event()
        self._life = asyncio.create_task(self._live(launch))

    def do(self, job: Job, seconds: float | None = None) -> "asyncio.Future[msgspec.Raw]":
        """Send a job, which may block the worker for `seconds`, or else while it loads. It may raise `WorkerLost`."""
        pending = _Pending(self._loop.create_future(), seconds, had_neighbours=bool(self._pending))
        if not self.is_alive:
            pending.result.set_exception(WorkerLost("was not running", self.output, pending))
            return pending.result
        if len(self._pending) == 1:
            next(iter(self._pending.values())).had_neighbours = True
        elif not self._pending:
            self._silent_seconds = 0.0
        if isinstance(job, protocol.Rescore) and (secrets := known_secrets.after(self._secrets_sent)):
            self._secrets_sent += len(secrets)  # the trial may hold those that another worker loaded
            self._sender.send(protocol.Secrets(secrets))
        job.id = next(self._ids)
        self._pending[job.id] = pending
        self._sender.send(job)
        return pending.result

    async def leave(self, *, in_order: bool = True) -> None:
        """End the worker. In order, it first gets a moment to close its agents and to run their exit hooks."""
        if in_order and self.is_alive:
            self._sender.send(protocol.Leave())
            await asyncio.wait([self._life], timeout=_LEAVING_SECONDS)
        self._must_end.set()
        await self._life

    def _write(self, data: bytes) -> None:
        if self._link:
            self._link.send(data)
        else:
            self._before_launch.append(data)

    async def _live(self, launch: Launch) -> None:
        code = None
        try:
            self._link = link = await launch(self._take_output)
            for data in self._before_launch:
                link.send(data)
            waits = [asyncio.create_task(self._read(link)), asyncio.create_task(self._must_end.wait())]
            try:
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in waits:
                    task.cancel()
                code = await link.end()
        except (RunStopped, WorkerUnreachable) as error:
            for pending in self._take_pending():
                pending.result.set_exception(error)
        finally:
            self._after_end(code)

    def _after_end(self, code: int | None) -> None:
        self.is_alive = False
        self._show(self._unfinished_line)
        for task in self._tasks:
            task.cancel()
        for route in self._places.elements():
            self._share.places[route].release()
        how = self._hang or _ending(code)
        _log.debug("A worker %s, with %d jobs left.", how, len(self._pending))
        for pending in self._take_pending():
            pending.result.set_exception(WorkerLost(how, self.output, pending))

    def _take_pending(self) -> list[_Pending]:
        """Forget the jobs that are not done, and return those that someone still waits for."""
        jobs, self._pending = self._pending, {}
        return [pending for pending in jobs.values() if not pending.result.done()]

    async def _watch(self, loading_seconds: float) -> None:
        """Kill a worker whose loop stays blocked. Time is counted in our own ticks, so a pause of ours adds none."""
        while not self._must_end.is_set():
            await asyncio.sleep(protocol.PULSE_SECONDS)
            self._silent_seconds += protocol.PULSE_SECONDS
            jobs = list(self._pending.values())
            if not jobs:
                continue
            # Loading blocks the loop by right. A lone trial has its deadline only once it says that it has begun.
            limits = [job.seconds for job in jobs if job.seconds and (job.had_neighbours or job.stage)]
            limit = min(limits) if len(limits) == len(jobs) else loading_seconds
            if self._silent_seconds > limit + _HANG_GRACE_SECONDS:
                self._hang = f"missed its deadline of {limit:g} s"
                self._must_end.set()

    async def _read(self, link: Link) -> None:
        lines = protocol.Lines()
        while chunk := await link.receive():
            self._silent_seconds = 0.0
            for line in lines.feed(chunk):
                try:
                    message = _decode(line)
                except msgspec.DecodeError:  # the project's code wrote to a file descriptor that is not its own
                    return
                self._handle(message)

    def _handle(self, message: ToRun) -> None:
        match message:
            case JobDone() | JobFailed():
                pending = self._pending.pop(message.id, None)
                if pending is None or pending.result.done():
                    return
                if isinstance(message, JobDone):
                    pending.result.set_result(message.result)
                elif message.problems:
                    pending.result.set_exception(SetupError(*message.problems))
                else:
                    pending.result.set_exception(protocol.TrialCutShort(message.stop, message.uses))
            case protocol.StageBegun() if message.id in self._pending:
                self._pending[message.id].stage = message.stage
                self._pending[message.id].seconds = message.seconds
            case protocol.Pulse():
                self.pulse = message
            case Spending():
                self._share.has_own_clients |= bool(message.unasked)
                self._sender.send(settle(self._share.ledger, message))
            case PlaceWanted():
                task = asyncio.create_task(self._give_place(message))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            case PlaceReturned():
                self._places[message.route] -= 1
                self._share.places[message.route].release()
            case protocol.Secrets():
                known_secrets.add(message.found)
            case protocol.Logged():
                logging.getLogger(message.logger).log(message.level, "%s", message.text)

    async def _give_place(self, wanted: PlaceWanted) -> None:
        await self._share.places.setdefault(wanted.route, asyncio.Semaphore(wanted.most)).acquire()
        self._places[wanted.route] += 1
        self._sender.send(PlaceGiven(wanted.route))

    def _take_output(self, chunk: bytes) -> None:
        """Pass on what the worker prints in whole lines, so that no secret is cut in two before it is blanked."""
        text = self._unfinished_line + chunk
        end = len(text) if len(text) > _MAX_LINE_BYTES else text.rfind(b"\n") + 1
        self._unfinished_line = text[end:]
        self._show(text[:end])

    def _show(self, lines: bytes) -> None:
        text = redact(lines.decode(errors="replace"))
        self._output = (self._output + text)[-_KEPT_OUTPUT_CHARACTERS:]
        if lines and self._shows_output:
            sys.stderr.write(text)

    @property
    def output(self) -> str:
        """The end of what it has printed."""
        return redact(self._output).strip()
