"""Making trials of any version of the code: each in a checkout and workers of its own, and none made twice."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from types import NoneType
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from proctor.cases import Selection
from proctor.cases.catalog import Catalog
from proctor.cases.selection import selections_of
from proctor.checkouts.checkout import CheckoutFailed, check_out_change_with
from proctor.errors import RunStopped, SetupError
from proctor.files.io import digest
from proctor.gate.reuse.kept import Kept
from proctor.gate.reuse.replays import Replay
from proctor.git import Repository
from proctor.models.answers.kept import KeptTrial
from proctor.models.answers.playback import OnMiss, Playback, TapeAccount
from proctor.models.concurrency import for_each
from proctor.models.settings import Budget
from proctor.models.spending import SpendingLedger, total_uses
from proctor.project.project import Project
from proctor.results.trial import Outcome
from proctor.runner.checkout_workers import check_out_in_background, host_and_setup
from proctor.runner.key_names import missing_for_reuse
from proctor.runner.worker_handle import RunShare
from proctor.runner.workers import Workers
from proctor.store.trial_log import TrialLog
from proctor.transcripts.transcript import ModelUse
from proctor.why.change import Version
from proctor.worker.protocol import Describe, LoadAgent, TrialCutShort

_MOST_RUNNING = 4

_log = logging.getLogger(__name__)


class CannotRun(Exception):
    """A version cannot be checked out or loaded, or lacks a case."""


class OverBudget(RunStopped):
    pass


class Start(NamedTuple):
    """Where a trial begins: a case, and the answers that it gets for as long as its requests are theirs."""

    key: str
    answers: KeptTrial | None = None

    @property
    def name(self) -> str:
        return f"{self.key} {digest(msgspec.json.encode(self.answers.exchanges)) if self.answers else ''}"


class Draw(Struct, omit_defaults=True):
    """What is kept of one trial."""

    outcome: Outcome
    account: TapeAccount
    is_same: bool = False
    """It made the requests of its start, all of them and no other."""
    broken_tool: str | None = None
    """The tool whose failure was the first thing to differ from its start."""

    @property
    def was_free(self) -> bool:
        return bool(self.account.used) and not (self.account.live or self.account.has_unseen_calls)


@dataclass
class _Running:
    workers: Workers
    selections: dict[str, Selection]
    stack: AsyncExitStack


class Lab:
    """Every trial goes into a journal. A search that is made again asks for the same trials, and so resumes."""

    def __init__(self, project: Project, repository: Repository, journal: TrialLog, budget: Budget) -> None:
        self.trials_made = self.trials_resumed = 0
        self._project, self._repository, self._journal, self._budget = project, repository, journal, budget
        self._share = RunShare(SpendingLedger(budget), placeholder_keys=missing_for_reuse(project))
        self._environment = dict(os.environ)
        self._running: dict[Version, _Running] = {}
        self._broken: dict[Version, str] = {}
        self._asked = Counter[str]()
        self._uses: list[ModelUse] = []
        self._unmetered_trials = 0

    @property
    def uses(self) -> list[ModelUse]:
        """What the trials that were made this time have spent."""
        return total_uses([*self._uses, *self._share.extra_uses])

    async def selections(self, version: Version) -> dict[str, Selection]:
        return (await self._start(version)).selections

    async def draw(
        self, version: Version, starts: Sequence[Start], *, on_miss: OnMiss = "live", keeps: bool = False
    ) -> list[Draw]:
        """Make one new trial from each start, side by side. With `keeps`, each account has the trial's answers."""
        names = []
        for start in starts:
            series = f"{version.name} {start.name} {on_miss} {keeps}"
            self._asked[series] += 1
            names.append((f"{series} {self._asked[series]}", self._asked[series]))
        draws = {name: self._from_journal(name) for name, _ in names}
        missing = [(start, *name) for start, name in zip(starts, names, strict=True) if not draws[name[0]]]
        if missing:
            await self.ready(version, [start.key for start, _, _ in missing])
            running = self._running[version]

            async def make(wanted: tuple[Start, str, int]) -> None:
                start, name, number = wanted
                draw = draws[name] = await self._make(running, start, number, Playback(start.answers, on_miss, keeps))
                if draw.outcome.status != "errored" or draw.account.stopped:  # an outage is not to be replayed
                    self._journal.set_note(name, msgspec.json.encode(draw))

            if stop := await for_each(missing, make, self._project.config.run.concurrency):
                raise self._as_over_budget(stop)
        return [draw for draw in draws.values() if draw]

    def _from_journal(self, name: str) -> Draw | None:
        note = self._journal.note(name)
        self.trials_resumed += note is not None
        return msgspec.json.decode(note, type=Draw) if note else None

    async def _make(self, running: _Running, start: Start, number: int, playback: Playback) -> Draw:
        if self._budget.calls is not None and self._unmetered_trials >= max(self._budget.calls, 1):
            raise OverBudget(f"The budget of {self._budget.calls:,} trials is spent.")
        try:
            made = await running.workers.trial_on(running.selections[start.key], number, playback, fresh=True)
        except TrialCutShort as stop:
            self._uses += stop.uses
            raise
        self.trials_made += 1
        self._uses += made.trial.outcome.uses
        draw = Draw(made.trial.outcome, made.account)
        # An agent whose requests cannot be seen may still pay for them, so each of its trials counts as one.
        self._unmetered_trials += not (draw.outcome.uses or draw.account.stopped)
        if start.answers:
            replay = Replay(Kept(start.answers, draw.outcome), made)
            draw.is_same, draw.broken_tool = replay.is_same, replay.broken_tool
        return draw

    def _as_over_budget(self, stop: RunStopped) -> RunStopped:
        try:
            self._share.ledger.check(new_call=True)
        except RunStopped as spent:
            return OverBudget(str(spent).partition(" Raise it")[0])
        return stop

    async def ready(self, version: Version, keys: list[str]) -> None:
        """Load the agents of these cases, or raise `CannotRun`."""
        running = await self._start(version)
        if lacking := set(keys) - running.selections.keys():
            raise CannotRun(f"It has no case {min(lacking)}.")
        try:
            for agent in sorted({running.selections[key].agent for key in keys}):
                await running.workers.ask(LoadAgent(agent=agent), NoneType)
        except (RunStopped, SetupError) as error:
            await self._stop(version)
            raise self._cannot_run(version, error) from None

    async def _start(self, version: Version) -> _Running:
        if version in self._broken:
            raise CannotRun(self._broken[version])
        if version not in self._running:
            if len(self._running) >= _MOST_RUNNING:
                await self._stop(next(iter(self._running)))
            try:
                self._running[version] = await self._launch(version)
            except (CheckoutFailed, RunStopped, SetupError, OSError) as error:
                raise self._cannot_run(version, error) from None
        self._running[version] = self._running.pop(version)  # the one that was used longest ago stays first
        return self._running[version]

    async def _launch(self, version: Version) -> _Running:
        project, repository = self._project, self._repository
        make = partial(
            check_out_change_with,
            repository,
            version.before,
            from_commit=version.as_before,
            setup=project.config.gate.setup,
            environment=self._environment,
            change=version.commit,
            rewritten=version.rewritten,
        )
        async with AsyncExitStack() as stack:
            checkout = await check_out_in_background(make)
            stack.callback(checkout.close)
            _log.info("Checked out version %s in %s.", version.name[:8], checkout.root)
            config = Project(checkout.root / project.prefix).config
            concurrency = project.config.run.concurrency
            host, setup = host_and_setup(project, checkout, project.prefix, config, concurrency, is_base=True)
            workers = Workers(host, structs.replace(setup, budget=self._budget), self._share, config)
            stack.push_async_callback(workers.aclose)
            catalog = await workers.ask(Describe(), Catalog)
            return _Running(workers, selections_of(list(catalog.suites.values())), stack.pop_all())

    def _cannot_run(self, version: Version, error: Exception) -> CannotRun:
        _log.info("Version %s cannot be run: %s", version.name[:8], error)
        self._broken[version] = str(error)
        return CannotRun(str(error))

    async def _stop(self, version: Version) -> None:
        await self._running.pop(version).stack.aclose()

    async def aclose(self) -> None:
        for version in list(self._running):
            await self._stop(version)
