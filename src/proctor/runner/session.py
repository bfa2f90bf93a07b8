"""The start of every command that measures: its workers, lint, and a store and a scheduler for the trials."""

import logging
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import msgspec
from msgspec import structs

from proctor.baselines.recording import swapped_prompt
from proctor.cases import Selection
from proctor.cases.catalog import Catalog
from proctor.cases.selection import SuitePlan, selections_of
from proctor.ci.answers import drop_forbidden_answers, refusal_to_keep_answers
from proctor.errors import Problem, SetupError
from proctor.files.layout import RECORDINGS
from proctor.garbage import rare_collections
from proctor.git import TreeState
from proctor.models.settings import RecordingMode
from proctor.models.spending import SpendingLedger
from proctor.project.config import Config
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import Command, JudgePolicy
from proctor.runner.fingerprint import fingerprint, is_dirty
from proctor.runner.key_names import missing_for_replay, missing_for_reuse
from proctor.runner.progress_file import ProgressFile
from proctor.runner.request import RunRequest
from proctor.runner.resume import START, Start, as_resumed, new_start, refuse_changes, resumption
from proctor.runner.scheduler import Executor, Scheduler
from proctor.runner.surroundings import note_surroundings
from proctor.runner.worker_handle import RunShare
from proctor.runner.workers import Host, Workers, in_process_host, local_host, setup_for
from proctor.store.trial_log import TrialLog
from proctor.store.under_way import UnderWay
from proctor.worker.protocol import Describe, Lint, Linted, Setup

SAFETY_ROUNDS = 3
RECORDED_ROUNDS = 5
_CASES_FOR_A_SPARE_WORKER = 1500
"""With fewer, quick trials are over before a second worker could take any."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedProject:
    """A project whose suites a worker has read. This process has imported none of its code."""

    project: Project
    catalog: Catalog
    workers: Workers
    share: RunShare
    recordings: RecordingMode
    environment: dict[str, str]
    """This process's, from before any of the project's code ran."""
    stack: AsyncExitStack
    """Closes what is put on it when the command ends."""

    def start_workers(self, host: Host, setup: Setup, config: Config, *, is_base: bool = False) -> Workers:
        """More workers under the same budget, which end with the command."""
        workers = Workers(host, setup, self.share, config, is_base=is_base)
        self.stack.push_async_callback(workers.aclose)
        return workers


@dataclass(frozen=True)
class Session:
    """A command on a project that has passed lint."""

    loaded: LoadedProject
    command: Command
    request: RunRequest
    resumed: Start | None
    sources: list[Path]
    """The project's files that loading its suites and agents imported."""
    tree: TreeState | None
    began: float

    @property
    def project(self) -> Project:
        return self.loaded.project

    @property
    def concurrency(self) -> int:
        return self.request.concurrency or self.project.config.run.concurrency


@dataclass(frozen=True)
class Measurement:
    """A run under way: its suites, and the trials that have been made of them."""

    session: Session
    suites: list[SuitePlan]
    start: Start
    log: TrialLog
    trials: Scheduler

    def rounds(self, usual: int) -> dict[str, int]:
        """How many whole rounds each case gets before any rerun."""
        request = self.session.request
        rounds = request.runs or (RECORDED_ROUNDS if request.record else usual)
        may_go_lower = request.runs and self.session.command != "gate"  # --runs cannot weaken a gate's safety suites
        for_safety = rounds if may_go_lower else max(rounds, SAFETY_ROUNDS)
        return {key: for_safety if item.safety else rounds for key, item in self.trials.selections.items()}

    def judge_policy(self, others: Iterable[Selection] = ()) -> JudgePolicy | None:
        """None if no case asks the judge, of those that are run and of these `others`."""
        selections = (*self.trials.selections.values(), *others)
        judged = any(item.case.is_judged for item in selections)
        return self.session.project.judge().policy if judged else None


def own_host(project: Project, environment: Mapping[str, str], concurrency: int) -> Host:
    """Where the working tree's code runs on this machine."""
    return in_process_host() if project.in_process else local_host(project.root, environment, concurrency)


@asynccontextmanager
async def load_project(
    project: Project,
    recordings: RecordingMode | None = None,
    concurrency: int | None = None,
    *,
    may_reuse: bool = False,
) -> AsyncIterator[LoadedProject]:
    """Start a worker, and have it read the suites. `recordings` takes the place of the setting under [models].

    `may_reuse` says that main's kept answers may do in place of a missing key.
    """
    config, environment = project.config, dict(os.environ)
    share, mode = RunShare(SpendingLedger(config.budget)), recordings or config.models.recordings
    if mode != "off":
        from proctor.models.answers.recordings import Recordings

        share.recordings = Recordings(project.root / RECORDINGS, mode)
    if mode == "replay":
        share.placeholder_keys = missing_for_replay(project)
    elif mode == "off" and may_reuse:
        share.placeholder_keys = missing_for_reuse(project)
    host = own_host(project, environment, concurrency or config.run.concurrency)
    async with AsyncExitStack() as stack:
        stack.enter_context(rare_collections())
        workers = Workers(host, setup_for(project), share, config)
        stack.push_async_callback(workers.aclose)
        catalog = await workers.ask(Describe(), Catalog)
        yield LoadedProject(project.with_suites(catalog.suites), catalog, workers, share, mode, environment, stack)


async def lint_project(project: Project) -> list[Problem]:
    """Every error and warning, advice included."""
    async with load_project(project) as loaded:
        return (await loaded.workers.ask(Lint(advice=True), Linted)).problems


async def require_lint(loaded: LoadedProject) -> Linted:
    """Lint the project, and raise `SetupError` if that finds an error."""
    linted = await loaded.workers.ask(Lint(), Linted)
    if errors := [problem for problem in linted.problems if not problem.warning]:
        raise SetupError(*errors)
    return linted


def _may_use_a_spare_worker(catalog: Catalog, command: Command) -> bool:
    """Suites that are plain data can be read a second time with no effect, on the core that lint leaves idle.

    Rescoring gains nothing, since it gives this process as much to do as the worker.
    """
    cases = sum(len(suite.selections) for suite in catalog.suites.values())
    return cases >= _CASES_FOR_A_SPARE_WORKER and not catalog.depends_on_other_files and command != "rescore"


async def start_session(loaded: LoadedProject, command: Command, request: RunRequest) -> Session:
    """Lint the project, and raise `SetupError` if that finds an error."""
    if _may_use_a_spare_worker(loaded.catalog, command):
        loaded.workers.prepare_a_spare()
    project, linted = loaded.project, await require_lint(loaded)
    request, resumed = resumption(project.store, command, request)
    if project.prompt_texts and (request.record or command == "gate"):
        raise swapped_prompt()
    tree = project.repository.state() if project.repository else None
    return Session(loaded, command, request, resumed, list(map(Path, linted.sources)), tree, monotonic())


@asynccontextmanager
async def open_session(project: Project, command: Command, request: RunRequest) -> AsyncIterator[Session]:
    recordings = as_resumed(project.store, command, request).recordings
    async with load_project(project, recordings, request.concurrency) as loaded:
        yield await start_session(loaded, command, request)


def _under_way(session: Session, start: Start) -> UnderWay:
    commit, dirty = session.tree.commit if session.tree else None, is_dirty(session.project, session.tree)
    return UnderWay(id=start.id, started=start.started, command=session.command, commit=commit, dirty=dirty)


async def begin(
    session: Session,
    suites: list[SuitePlan],
    on_progress: OnProgress | None,
    executor: Executor,
    *,
    extra_cases: Mapping[str, Selection] = {},
    base_commit: str | None = None,
    base_executor: Executor | None = None,
) -> Measurement:
    """Open the run's store, or that of the run that is resumed. `extra_cases` are run too, and are in no suite."""
    project, loaded, selections = session.project, session.loaded, selections_of(suites)
    marks = fingerprint(project, selections, session.tree, session.sources) | {"the base commit": base_commit or ""}
    if session.resumed:
        refuse_changes(project, session.resumed, marks, session.sources)
    start = structs.replace(session.resumed or new_start(session.command, session.request, marks), fingerprint=marks)
    _log.info("%s run %s, of %d cases.", "Resuming" if session.resumed else "Starting", start.id, len(selections))
    log = loaded.stack.enter_context(project.store.writer(start.id))
    if session.resumed and (project.store.has_ended(start.id) or log.statuses() == {"errored"}):
        # A run that ended is resumed for its errors. One that was killed replays them, to decide as it would have.
        log.forget_errors()
    progress_file = ProgressFile(project.store, _under_way(session, start), on_progress)
    loaded.stack.callback(progress_file.close)
    on_progress = note_surroundings(project, log, loaded.stack, progress_file)
    log.set_note(START, msgspec.json.encode(start))
    # Answers that come from recordings are not the models' of today, and rescoring makes no trial.
    is_live_record = session.request.record and session.command != "rescore" and loaded.recordings in ("off", "record")
    if is_live_record:
        drop_forbidden_answers(project)
    if is_live_record and not refusal_to_keep_answers(project):
        from proctor.runner.kept_answers import AnswerKeeper

        loaded.share.keeper = AnswerKeeper(project, start.id)
    trials = Scheduler({**selections, **extra_cases}, log, executor, session.concurrency, on_progress, base_executor)
    for use in trials.uses:
        loaded.share.ledger.charge(use)
    return Measurement(session, suites, start, log, trials)


def trial_workers(session: Session) -> Workers:
    """The workers that make the change's trials: those that loaded it, or those of a Ray cluster."""
    loaded, project = session.loaded, session.project
    if session.request.executor == "local":
        return loaded.workers
    from proctor.runner.ray_host import ray_host

    host, folder = loaded.stack.enter_context(ray_host(project.root, session.concurrency))
    setup = structs.replace(setup_for(project), folder=str(folder))
    return loaded.start_workers(host, setup, project.config)
