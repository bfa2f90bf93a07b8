"""Doing the jobs that a run sends. It is the same code in a process of its own, on Ray and with --in-process."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from time import monotonic, process_time
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw, structs

from proctor.agents import ownership
from proctor.agents.loading import list_tools
from proctor.agents.tools import AgentTool
from proctor.cases import Selection
from proctor.cases.catalog import encoded_catalog
from proctor.errors import ProctorError, RunStopped, SetupError, describe
from proctor.lint import find_problems
from proctor.models.placeholder_keys import placeholders_set
from proctor.models.pool import Meter
from proctor.models.shared_budget import Permits, PlaceGiven, RemoteLedger, RemotePlaces
from proctor.project.project import Project
from proctor.redaction import known_secrets, redact, redacted, redacted_json
from proctor.results.trial import Trial
from proctor.user_code import working_prompts
from proctor.user_code.imports import loaded_sources
from proctor.worker import protocol
from proctor.worker.attempt import LEAST_SETUP_SECONDS, Attempt
from proctor.worker.protocol import (
    Interference,
    Job,
    JobDone,
    JobFailed,
    MakeTrial,
    Setup,
    Stage,
    ToRun,
    ToWorker,
    TrialResult,
)
from proctor.worker.rescoring import rescored
from proctor.worker.resources import TrialResources, trial_resources
from proctor.worker.workload import Workload

if TYPE_CHECKING:
    from proctor.worker.isolation import Isolation

_decode: Callable[[bytes], ToWorker] = msgspec.json.Decoder(ToWorker).decode
_PULSE_SECONDS_AFTER_LOADING = 0.04
"""A pulse says nothing of the trials if anything was loaded meanwhile, so the next one comes soon."""
_ON_ONE_CASE = (MakeTrial, protocol.Rescore, protocol.AuditCase)
"""The jobs that several workers can share. The others read the project, which each worker must do for itself."""


class Outbox:
    """Sends messages to the run, each after the secrets that the run must know of by then."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._sender = protocol.Sender(write)
        self._secrets_sent = 0
        self.loop = self._sender.loop

    def send(self, message: ToRun) -> None:
        if secrets := known_secrets.after(self._secrets_sent):
            self._secrets_sent += len(secrets)
            self._sender.send(protocol.Secrets(secrets))
        self._sender.send(message)

    def flush(self) -> None:
        self._sender.flush()


class _LogSender(logging.Handler):
    def __init__(self, outbox: Outbox) -> None:
        super().__init__()
        self._outbox = outbox

    def emit(self, record: logging.LogRecord) -> None:
        message = protocol.Logged(record.name, record.levelno, redact(record.getMessage()))
        self._outbox.loop.call_soon_threadsafe(self._outbox.send, message)


class _Server:
    def __init__(self, resources: TrialResources, setup: Setup, outbox: Outbox, isolation: "Isolation | None") -> None:
        self.resources = resources
        self.project = resources.project
        self.outbox = outbox
        self.is_base = setup.is_base
        self.isolation = isolation if setup.is_base else None
        self.ledger = resources.pool.ledger = RemoteLedger(outbox.send, setup.budget)
        self.places = resources.pool.places = RemotePlaces(outbox.send)
        self.jobs: dict[int, asyncio.Task[None]] = {}
        self.jobs_begun = 0
        self.load_ended = asyncio.Event()
        self.placeholder_keys = setup.placeholder_keys

    def receive(self, message: ToWorker) -> None:
        if isinstance(message, Job):
            self.jobs_begun += 1
            self.jobs[message.id] = self.outbox.loop.create_task(self._do(message))
        elif isinstance(message, Permits):
            self.ledger.receive(message)
        elif isinstance(message, PlaceGiven):
            self.places.receive(message)
        elif isinstance(message, protocol.Secrets):
            known_secrets.add(message.found)

    async def send_pulses(self) -> None:
        """Tell the run that the loop is alive, and whether another worker would make trials go faster."""
        workload, has_loaded = Workload(), True
        while True:
            began, computed, jobs = monotonic(), process_time(), self.jobs_begun
            modules = len(sys.modules)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PULSE_SECONDS_AFTER_LOADING if has_loaded else protocol.PULSE_SECONDS):
                    await self.load_ended.wait()
            since = monotonic() - began, process_time() - computed, self.jobs_begun - jobs
            has_loaded = self.load_ended.is_set() or len(sys.modules) != modules
            self.load_ended.clear()
            self.outbox.send(workload.pulse_after(*since, loaded=has_loaded))

    async def _do(self, job: Job) -> None:
        try:
            self.outbox.send(JobDone(job.id, Raw(protocol.encode(await self._result_of(job)))))
        except Exception as error:
            self.outbox.send(_failure(job.id, error))
        finally:
            del self.jobs[job.id]
            if not isinstance(job, _ON_ONE_CASE):
                self.load_ended.set()

    async def _result_of(self, job: Job) -> Any:
        project = self.project
        match job:
            case MakeTrial():
                return await self._make_trial(job)
            case protocol.Rescore():
                return await self._rescore(job)
            case protocol.AuditCase():
                from proctor.worker.auditing import audited

                selection = self._selection(job.key)
                seconds = max(project.config.deadline_of(selection), LEAST_SETUP_SECONDS)
                on_stage = partial(self._begin_stage, job.id)
                return redacted(await audited(self.resources, selection, job, on_stage, seconds))
            case protocol.Describe():
                return encoded_catalog(project.loader)
            case protocol.ReadSuites():
                _ = project.selections
            case protocol.Lint():
                problems = await find_problems(project, self.resources.agent, advice=job.advice)
                return protocol.Linted(problems, list(map(str, loaded_sources())))
            case protocol.CheckContract():
                from proctor.ci.contract import binding_problems, contract_note

                return protocol.Contract(binding_problems(project), list(contract_note(project)))
            case protocol.Locate():
                origins = {
                    key: project.origin(project.selections[key]) for key in job.keys if key in project.selections
                }
                return {key: (one.document.file, one.document.line(one.path)) for key, one in origins.items()}
            case protocol.LoadAgent():
                _ = project.selections  # read now, so that no trial's deadline pays for it
                self._require_own_code(job.agent)
                self.resources.agent(job.agent)
                self._require_own_code(job.agent)
            case protocol.ListTools():
                tools = await list_tools(self.resources.agent(job.agent), project.config.agents[job.agent])
                return _names_of(tools)
        return None

    def _selection(self, key: str, hash: str = "") -> Selection:
        selection = self.project.selections.get(key)
        if selection is None or hash not in ("", selection.hash):
            why = "".join(f" {problem}" for problem in self.project.loader.problems[:1])
            raise RunStopped(f"A worker's copy of the project lacks {key} as it was when the run began.{why}")
        return selection

    def _require_own_code(self, agent: str) -> None:
        if self.isolation and (refusal := self.isolation.refusal(self.project.config.agents[agent])):
            raise RunStopped(refusal)

    def _begin_stage(self, job: int, stage: Stage, seconds: float) -> None:
        if len(self.jobs) == 1:
            self.outbox.send(protocol.StageBegun(job, stage, seconds))
            self.outbox.flush()  # the code that comes next may never let the loop run again

    async def _make_trial(self, job: MakeTrial) -> TrialResult:
        selection = self._selection(job.key, job.hash)
        if job.agent != selection.agent or job.stubs:  # the base's version of a case, for the change's agent
            own = selection.case.stubs or {}
            stubs = {tool: own.get(tool, result) for tool, result in (job.stubs or own).items()}
            case = structs.replace(selection.case, stubs=stubs or None)
            selection = structs.replace(selection, agent=job.agent, case=case)
        attempt = Attempt(self.resources, selection, job.number, partial(self._begin_stage, job.id))
        attempt.meter.fresh = job.fresh
        self.resources.put_tape(attempt.meter, job.playback, job.agent)
        if job.notes_requests:
            attempt.traffic.notes = self.resources.request_notes(job.agent)
        attempt.context.runs_alone = job.alone
        attempt.traffic.placeholder_keys = self.placeholder_keys.get(job.agent, ())
        try:
            trial = await attempt.make()
        except RunStopped as stop:
            raise protocol.TrialCutShort(str(stop), attempt.meter.uses) from stop
        self._require_own_code(job.agent)
        if self.isolation and trial.outcome.score != 1:
            trial.outcome.doubt = self.isolation.doubt() or ""
        if attempt.traffic.notes and (self.is_base or _may_be_of_a_suspect(trial)):
            trial.requests = attempt.traffic.notes.requests()
        made = _made(trial, attempt.meter)
        made.unredacted = trial if job.unredacted else None
        if made.account and made.account.kept and made.account.live:
            made.account.key_names = self.resources.key_names(job.agent, attempt.traffic.credentials)
        made.left_running = attempt.was_overdue
        if attempt.context.met_unknown_thread:
            made.interference = Interference.UNKNOWN_THREAD
        elif attempt.was_slowed:
            made.interference = Interference.SLOWED
        return made

    async def _rescore(self, job: protocol.Rescore) -> TrialResult:
        selection = self._selection(job.key)
        seconds = max(self.project.config.deadline_of(selection), LEAST_SETUP_SECONDS)
        self._begin_stage(job.id, Stage.CHECK, seconds)
        meter = self.resources.pool.meter(selection.key, job.trial.number)
        meter.fresh = job.fresh
        self.resources.put_tape(meter, job.playback, selection.agent)
        return _made(await rescored(self.resources, selection, job, meter, seconds), meter)


def _names_of(tools: list[AgentTool] | None) -> protocol.ToolNames:
    if tools is None:
        return protocol.ToolNames(None)
    parameters = {tool.name: sorted(tool.parameters) for tool in tools if tool.parameters is not None}
    elsewhere = [tool.name for tool in tools if tool.runs == "elsewhere"]
    answers: dict[str, str] = {tool.name: tool.answers for tool in tools if tool.answers}
    return protocol.ToolNames([tool.name for tool in tools], parameters, elsewhere, answers)


def _may_be_of_a_suspect(trial: Trial) -> bool:
    """Most of a gate's trials are first ones or replays that do perfectly, and no report compares those."""
    is_a_rerun = trial.number > 1 and any(use.live_calls for use in trial.outcome.uses)
    return is_a_rerun or trial.outcome.score != 1 or bool(trial.outcome.failed_tools)


def _made(trial: Trial, meter: Meter) -> TrialResult:
    return TrialResult(Raw(redacted_json(trial)), account=meter.tape.account() if meter.tape else None)


def _failure(job: int, error: Exception) -> JobFailed:
    if isinstance(error, SetupError):
        return JobFailed(job, problems=list(error.problems))
    if not isinstance(error, ProctorError):
        sys.excepthook(type(error), error, error.__traceback__)
    uses = error.uses if isinstance(error, protocol.TrialCutShort) else []
    return JobFailed(job, describe(error), uses=uses)


@contextmanager
def _project_of(setup: Setup, *, in_process: bool) -> Iterator[Project]:
    project = Project(setup.folder)
    project.in_process = in_process
    project.config = setup.config or project.config
    project.prompt_texts = setup.prompts
    files = {agent: project.config.agents[agent].prompt or "" for agent in setup.prompts}
    working_prompts.swapped.update({(project.root / files[agent]).resolve(): setup.prompts[agent] for agent in files})
    try:
        yield project
    finally:
        working_prompts.swapped.clear()


def _take_over_process(setup: Setup, outbox: Outbox) -> "Isolation | None":
    """Prepare a process that is ours alone. A checkout's also gets its imports kept from the working tree."""
    sys.path.extend(folder for folder in setup.python_path if folder not in sys.path)
    ownership.keep_stubs_for_good()
    logger = logging.getLogger("proctor")
    logger.addHandler(_LogSender(outbox))
    logger.setLevel(setup.log_level)
    logger.propagate = False  # the project's own logging is for its own records
    if not setup.copy_of:
        return None
    from proctor.worker.isolation import Isolation

    return Isolation(*map(Path, setup.copy_of))


async def serve(receive: Callable[[], Awaitable[bytes]], write: Callable[[bytes], None], *, in_process: bool) -> None:
    """Do jobs until the run says to leave."""
    outbox, lines, waiting = Outbox(write), protocol.Lines(), list[bytes]()
    while not waiting:
        waiting = lines.feed(await receive())
    setup = msgspec.json.decode(waiting.pop(0), type=Setup)
    isolation = None if in_process else _take_over_process(setup, outbox)
    placeholders = placeholders_set(name for names in setup.placeholder_keys.values() for name in names)
    with placeholders, _project_of(setup, in_process=in_process) as project:
        async with trial_resources(project) as resources:
            ownership.leave_agent()  # a job is no agent's until its trial says so
            server = _Server(resources, setup, outbox, isolation)
            pulses = asyncio.create_task(server.send_pulses())
            try:
                while True:
                    for message in map(_decode, waiting):
                        if isinstance(message, protocol.Leave):
                            return
                        server.receive(message)
                        if resources.pool.has_calls_in_flight:
                            # Trials that begin together go in step, and each waits at every stage for all the others.
                            await asyncio.sleep(0)
                    waiting = lines.feed(await receive())
            finally:
                for task in (pulses, *server.jobs.values()):
                    task.cancel()
                await asyncio.sleep(0)  # lets each job pass the cancellation on to its trial
