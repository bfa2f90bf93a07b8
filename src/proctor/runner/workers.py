"""The workers of one version of the agent: which of them gets a trial, and what happens when one is lost."""

import asyncio
import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from proctor.cases import Selection
from proctor.errors import RunStopped, SetupError
from proctor.garbage import building_to_last
from proctor.models.answers.playback import Playback, TapeAccount
from proctor.project.config import Config
from proctor.project.project import Project
from proctor.results.trial import Outcome, Trial
from proctor.runner.links import InProcessLink, Link, OnOutput, ProcessLink, WorkerUnreachable
from proctor.runner.stored_answers import Made, StoredAnswers, errored_trial
from proctor.runner.worker_handle import Launch, RunShare, WorkerHandle, WorkerLost
from proctor.transcripts.transcript import ModelUse
from proctor.worker.protocol import (
    Interference,
    Job,
    LoadAgent,
    MakeTrial,
    ReadSuites,
    Rescore,
    Setup,
    Stage,
    TrialResult,
)

T = TypeVar("T")

LOADING_SECONDS = 180
"""For a worker to load the suites or an agent, unless a deadline in the config is longer."""
MAX_WORKERS = 16
"""Of one version on one machine, unless that has more cores."""

_decode_made = msgspec.json.Decoder(TrialResult).decode
_decode_trial = msgspec.json.Decoder(Trial).decode
_log = logging.getLogger(__name__)


def is_metered(use: ModelUse) -> bool:
    """Whether Proctor saw the calls. Those that an agent only reports have no route."""
    return bool(use.route)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Host:
    """Where workers run."""

    launch: Launch
    most: int
    """The most workers at once."""
    least: int = 1
    """How many to spread the trials over, even if they mostly wait."""
    isolates: bool = True
    """Each worker is a process, which can be killed and replaced."""
    shows_output: bool = True
    has_own_copy: bool = False
    """Its files are not those that the run read the cases from."""


def local_host(folder: Path, environment: Mapping[str, str], concurrency: int, *, shows_output: bool = True) -> Host:
    most = min(max(concurrency, 2), max(MAX_WORKERS, count_cores()))
    return Host(partial(ProcessLink.start, folder, dict(environment)), most, shows_output=shows_output)


def in_process_host() -> Host:
    async def launch(_: OnOutput) -> Link:
        return InProcessLink()

    return Host(launch, most=1, isolates=False)


def setup_for(project: Project) -> Setup:
    """What a worker needs to run the project as this process has it."""
    return Setup(
        folder=str(project.root),
        config=project.config,
        prompts=dict(project.prompt_texts),
        budget=project.config.budget,
        python_path=[os.fspath(folder) for folder in sys.path if folder],
        log_level=logging.getLogger("proctor").getEffectiveLevel(),
    )


class _CannotRunTwice(Exception):
    """An agent that has loaded in one worker fails to in another, as one does that holds a port or a file's lock."""


@dataclass(eq=False)
class _Worker:
    handle: WorkerHandle
    is_the_only_one: bool
    """It was started when no other may run beside it."""
    is_the_first: bool
    jobs: int = 0
    is_taken: bool = False
    """A trial has it to itself."""
    is_retiring: bool = False
    stubs: frozenset[str] | None = None
    """The tools that its trials stub. No other trial runs in it, so nothing in it ever needs the real ones."""
    agents: "dict[str, asyncio.Future[msgspec.Raw]]" = field(default_factory=dict)
    answers: dict[str, int | None] = field(default_factory=dict)
    """For each case that it was given, a hash of its last answer."""


@dataclass(frozen=True)
class _Needs:
    """What a job needs of its worker."""

    stubs: frozenset[str] | None = None
    alone: bool = False
    new_to: str | None = None
    """A case that the worker must not have run."""

    def are_met_by(self, worker: _Worker) -> bool:
        if worker.is_taken or worker.is_retiring or (self.alone and worker.jobs):
            return False
        return (self.stubs is None or worker.stubs in (None, self.stubs)) and self.new_to not in worker.answers


class Workers:
    """Starts one worker, and more as they are needed: for an agent that computes, or for trials to be kept apart."""

    def __init__(self, host: Host, setup: Setup, share: RunShare, config: Config, *, is_base: bool = False) -> None:
        """`config` is that of the version which they run."""
        self.unexplained_loss: str | None = None
        """How a worker was lost among several trials, if none of them has lost one since, when it ran alone."""
        self._host = host
        self._setup = structs.replace(setup, placeholder_keys=share.placeholder_keys)
        self._share = share
        self._config = config
        self._is_base = is_base
        self._stored = StoredAnswers(share, setup)
        self._most = host.most
        self._loaded_agents: set[str] = set()
        self._workers: list[_Worker] = []
        self._spare: WorkerHandle | None = None
        self._leaving: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._one_at_a_time = False
        self._computes = False

    @property
    def output(self) -> str:
        """The end of what the newest worker has printed."""
        return self._workers[-1].handle.output if self._workers else ""

    def prepare_a_spare(self) -> None:
        """Have one more worker read the suites meanwhile. It gets jobs only once another is busy, or must be added."""
        if self._host.isolates and count_cores() > 1 and not self._spare:
            self._spare = self._start()
            self._spare.do(ReadSuites()).cancel()  # nobody waits for the result

    async def ask(self, job: Job, kind: type[T]) -> T:
        """Do a job that is no trial. Code that ends or hangs its worker while it is imported is a `SetupError`."""
        worker = await self._claim(_Needs())
        try:
            result = await worker.handle.do(job)
        except WorkerLost as lost:
            raise SetupError.of(f"While it was being loaded, the project's code {lost}.", lost.output) from None
        finally:
            self._release(worker)
        with building_to_last():
            return msgspec.json.decode(result, type=kind)

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        return (await self.trial_on(selection, number, None, fresh=fresh)).trial

    async def trial_on(
        self, selection: Selection, number: int, playback: Playback | None, *, fresh: bool = False
    ) -> Made:
        """Make a trial on the kept answers of a playback, which takes the place of any committed recording."""
        job = MakeTrial(key=selection.key, number=number, agent=selection.agent, fresh=fresh, playback=playback)
        if self._is_base or self._host.has_own_copy:
            job.hash = selection.hash
        return await self.make(selection, job)

    async def make(self, selection: Selection, job: MakeTrial) -> Made:
        job.notes_requests = self._share.notes_requests
        return await self._stored.around_trial(job, partial(self._make, selection))

    async def _make(self, selection: Selection, job: MakeTrial) -> Made:
        """A `fresh` trial is one more draw, so it is never an answer that the agent may have cached in its worker."""
        share, stubs = self._share, frozenset(selection.case.stubs or ())
        if share.has_own_clients and (job.playback is None or job.playback.on_miss == "live"):
            share.ledger.check()
        interference = None
        while True:
            job.alone = self._one_at_a_time or interference is not None
            may_repeat = job.fresh and job.agent not in share.varying_agents and job.key in share.repeating_cases
            needs = _Needs(stubs, job.alone, job.key if may_repeat else None)
            try:
                made, trial, is_repeat = await self._try(selection, job, needs)
            except _CannotRunTwice:
                continue
            except WorkerUnreachable as error:
                return Made(errored_trial(job.key, job.number, error), _no_account(job))
            except WorkerLost as lost:
                self.unexplained_loss = str(lost) if lost.had_neighbours else None
                if lost.had_neighbours:
                    self._go_one_at_a_time(f"a worker {lost}")
                    continue
                return Made(_lost_trial(job.key, job.number, lost), _no_account(job))
            is_repeated_failure = is_repeat and not self._is_base and trial.outcome.score != 1
            if is_repeated_failure:
                share.repeating_cases.add(job.key)
            if made.interference and not job.alone:
                interference = made.interference
                if interference is Interference.UNKNOWN_THREAD:
                    self._go_one_at_a_time(interference.value)
            elif not (is_repeated_failure and job.fresh):
                if interference and trial.outcome.score == 1:
                    self._go_one_at_a_time(interference.value)
                return Made(trial, made.account or TapeAccount(), made.unredacted)
            share.extra_trials += 1
            share.extra_uses += trial.outcome.uses

    async def _try(self, selection: Selection, job: MakeTrial, needs: _Needs) -> tuple[TrialResult, Trial, bool]:
        """One attempt. The flag says that its answer may have come from a cache in the worker."""
        worker = await self._claim(needs)
        try:
            worker.answers.setdefault(job.key, None)
            await self._load_agent(worker, job.agent)
            made = _decode_made(await worker.handle.do(job, self._config.deadline_of(selection)))
            # A stray thread that was refused a tool may have left the agent in any state.
            is_spoilt = made.left_running or made.interference is Interference.UNKNOWN_THREAD
            worker.is_retiring |= is_spoilt and self._host.isolates
        finally:
            self._release(worker)
        trial = _decode_trial(made.trial)
        self._share.has_own_clients |= not all(map(is_metered, trial.outcome.uses))
        may_be_cached = self._host.isolates and self._may_be_cached(worker, selection, job, trial)
        # A replay repeats an answer since the model's answers are the same, which shows no cache.
        return made, trial, may_be_cached and not (made.account and made.account.used)

    def _may_be_cached(self, worker: _Worker, selection: Selection, job: MakeTrial, trial: Trial) -> bool:
        """Whether the worker gave this very answer before, and the agent has never been seen to give another."""
        if job.agent in self._share.varying_agents:
            return False
        earlier, answer = worker.answers[job.key], None
        if not trial.fault:
            answer = worker.answers[job.key] = hash(msgspec.json.encode([(t.messages, t.output) for t in trial.turns]))
        if earlier is None:
            return False
        asked_a_model = any(is_metered(use) and use.role not in selection.testing_roles for use in trial.outcome.uses)
        if answer != earlier or asked_a_model:
            self._share.varying_agents.add(job.agent)
        return job.agent not in self._share.varying_agents

    async def _load_agent(self, worker: _Worker, agent: str) -> None:
        if agent not in worker.agents:
            worker.agents[agent] = worker.handle.do(LoadAgent(agent=agent))
        try:
            await asyncio.shield(worker.agents[agent])  # several trials wait for it
        except (WorkerLost, SetupError) as error:
            if isinstance(error, WorkerLost) and error.had_neighbours and len(worker.agents) > 1:
                raise
            # Lint loads every agent in the first worker, so that one may hold it though it has made no trial of it.
            may_be_held = agent in self._loaded_agents or not worker.is_the_first
            if may_be_held and not worker.is_the_only_one:
                worker.is_retiring, self._most = True, 1
                raise _CannotRunTwice from None
            what = (
                f'While it was being loaded, the agent "{agent}" {error}.' if isinstance(error, WorkerLost) else error
            )
            raise RunStopped(f"{what} {worker.handle.output}".strip()) from None
        self._loaded_agents.add(agent)

    async def rescore(self, job: Rescore) -> Trial:
        """Score a trial with this version's checks."""
        return (await self._stored.on_recording(job, job.trial.number, self._rescore)).trial

    async def _rescore(self, job: Rescore) -> Made:
        try:
            made = _decode_made(await self.do_apart(job))
        except WorkerLost as lost:
            return Made(_lost_trial(job.key, job.trial.number, lost), _no_account(job))
        return Made(_decode_trial(made.trial), made.account or TapeAccount())

    async def do_apart(self, job: Job) -> msgspec.Raw:
        """Do a job that runs a case's checks. It raises `WorkerLost` only if it had that worker to itself."""
        while True:
            worker = await self._claim(_Needs(alone=self._one_at_a_time))
            try:
                return await worker.handle.do(job)
            except WorkerLost as lost:
                if not lost.had_neighbours:
                    raise
                self._go_one_at_a_time(f"a worker {lost}")
            finally:
                self._release(worker)

    def _go_one_at_a_time(self, why: str) -> None:
        if not self._one_at_a_time:
            _log.info("From now on each worker makes one trial at a time, since %s.", why)
        self._one_at_a_time = True

    async def _claim(self, needs: _Needs) -> _Worker:
        if not self._host.isolates:
            needs = _Needs(alone=needs.alone)
        while (worker := self._choose(needs)) is None:
            await self._changed.wait()
        worker.jobs += 1
        worker.is_taken = needs.alone
        worker.stubs = worker.stubs if needs.stubs is None else needs.stubs
        return worker

    def _choose(self, needs: _Needs) -> _Worker | None:
        """The least busy worker that fits, or a new one, or None if the job has to wait."""
        self._workers = [worker for worker in self._workers if worker.handle.is_alive]
        self._computes = self._computes or any(worker.handle.pulse.computes for worker in self._workers)
        if self._spare and len(self._workers) < self._most and any(one.handle.pulse.is_busy for one in self._workers):
            self._add_worker()
        fitting = [worker for worker in self._workers if needs.are_met_by(worker)]
        best = min(fitting, key=lambda worker: worker.jobs, default=None)
        cores = count_cores() if self._computes else 1
        if best and (not best.jobs or len(fitting) >= max(self._host.least, cores)):
            return best
        # Trials that compute would only slow each other down in more workers than there are cores.
        is_crowded = self._computes and sum(worker.is_taken for worker in self._workers) >= max(self._host.least, cores)
        if is_crowded:
            return best
        if len(self._workers) >= self._most:
            idle = next((worker for worker in self._workers if not worker.jobs), None)
            if best or idle is None:
                return best
            self._dismiss(idle)
            if len(self._workers) >= self._most:
                return self._choose(needs)
        return self._add_worker()

    def _add_worker(self) -> _Worker:
        spare, self._spare = self._spare, None
        handle = spare if spare and spare.is_alive else self._start()
        self._workers.append(_Worker(handle, is_the_only_one=self._most == 1, is_the_first=not self._workers))
        return self._workers[-1]

    def _start(self) -> WorkerHandle:
        _log.debug("Starting a worker in %s.", self._setup.folder)
        config = self._config
        loading = max(LOADING_SECONDS, config.run.timeout, *(agent.timeout or 0 for agent in config.agents.values()))
        return WorkerHandle(
            self._launch,
            self._setup,
            self._share,
            loading_seconds=loading if self._host.isolates else None,
            shows_output=self._host.shows_output,
        )

    async def _launch(self, on_output: OnOutput) -> Link:
        if self._most == 1 and self._leaving:  # the last one must first let go of whatever it holds
            await asyncio.wait(self._leaving)
        return await self._host.launch(on_output)

    def _release(self, worker: _Worker) -> None:
        worker.jobs -= 1
        worker.is_taken = False
        if worker.is_retiring and not worker.jobs and worker in self._workers:
            self._dismiss(worker)
        self._changed.set()
        self._changed.clear()

    def _dismiss(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        self._leaving.add(asyncio.create_task(worker.handle.leave(in_order=not worker.is_retiring)))

    async def aclose(self) -> None:
        if self._spare:
            self._leaving.add(asyncio.create_task(self._spare.leave(in_order=False)))
        for worker in list(self._workers):
            self._dismiss(worker)
        await asyncio.gather(*self._leaving)


def _no_account(job: MakeTrial | Rescore) -> TapeAccount:
    """For a job whose worker never reported back."""
    handed = job.playback.kept.exchanges if job.playback and job.playback.kept else []
    return TapeAccount(unused=list(range(len(handed))))


def _lost_trial(key: str, number: int, lost: WorkerLost) -> Trial:
    """The trial that had a worker to itself when that died or hung."""
    reason = f"{lost.stage.value if lost.stage else 'the worker'} {lost}"
    if lost.stage is Stage.AGENT:
        outcome = Outcome("failed", 0.0, reason=reason, crashed=True)
    else:
        outcome = Outcome("errored", None, reason=reason, check_broke=lost.stage is Stage.CHECK)
    return Trial(key, number, outcome, fault=f"{reason}\n{lost.output}".strip())
