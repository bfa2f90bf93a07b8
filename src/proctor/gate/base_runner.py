"""Running other versions than the working tree: the base commit, and the change with the base's cases."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from types import NoneType
from typing import TypeVar

from proctor.cases import Selection
from proctor.cases.catalog import Catalog
from proctor.checkouts.checkout import Checkout, CheckoutFailed, check_out, check_out_change_with
from proctor.checkouts.dependencies import dependency_files
from proctor.errors import RunStopped, SetupError
from proctor.gate.base_commit import Base
from proctor.models.answers.playback import Playback, TapeAccount
from proctor.project.config import Config
from proctor.results.trial import Outcome, Trial
from proctor.runner.checkout_workers import check_out_in_background, host_and_setup
from proctor.runner.gateways import Gateways, models_in_uses
from proctor.runner.session import LoadedProject
from proctor.runner.stored_answers import Made
from proctor.runner.workers import Workers
from proctor.text.wording import join
from proctor.worker.protocol import Describe, ListTools, LoadAgent, Rescore, ToolNames

T = TypeVar("T")

_log = logging.getLogger(__name__)


async def _workers_in(
    loaded: LoadedProject, make: Callable[[], Checkout], prefix: str, config: Config, concurrency: int, *, is_base: bool
) -> tuple[Checkout, Workers]:
    checkout = await check_out_in_background(make)
    loaded.stack.callback(checkout.close)
    _log.info("Checked out %s in %s.", "the base" if is_base else "the change with the base's cases", checkout.root)
    host, setup = host_and_setup(loaded.project, checkout, prefix, config, concurrency, is_base=is_base)
    return checkout, loaded.start_workers(host, setup, config, is_base=is_base)


def _doubt_from_the_change(base: Base, ours: Config) -> str | None:
    if files := dependency_files(base.changed):
        return f"runs on the packages that are installed now, and this change edits {join(files)}"
    theirs = (base.config or ours).gate
    if theirs.control != ours.gate.control:
        return "and this change differ in `control` under [gate]"
    return "was set up by a command that this change brings" if ours.gate.setup and not theirs.setup else None


class BaseRunner:
    """The base commit's workers. Its checkout is made when it is first needed."""

    def __init__(self, loaded: LoadedProject, base: Base, concurrency: int) -> None:
        self.base = base
        self.broken: str | None = None
        """Why it cannot make trials."""
        self.doubt = _doubt_from_the_change(base, loaded.project.config)
        """Why its failures excuse nothing, whatever its trials show. It reads on from "the base commit"."""
        self.is_proven: bool | None = None
        """Whether it reproduces main's kept trials, which ends every doubt. None until that has been tried."""
        self._loaded = loaded
        self._concurrency = concurrency
        self._gateways = Gateways(loaded.project)
        self._starting: asyncio.Task[tuple[Checkout, Workers] | None] | None = None
        self._starting_variant: asyncio.Task[tuple[Checkout, Workers]] | None = None
        self._variant_catalog: asyncio.Task[Catalog] | None = None
        self._loaded_agents: set[str] = set()

    def _check_out(self) -> Checkout:
        """With the base's own `setup`. If only the change has one, that is tried, though it may not work there."""
        base, environment = self.base, self._loaded.environment
        make = partial(check_out, base.repository, base.commit, changed=base.changed, environment=environment)
        own, brought = base.config and base.config.gate.setup, self._loaded.project.config.gate.setup
        if brought and not own:
            with suppress(CheckoutFailed):
                return make(setup=brought)
        return make(setup=own or None)

    async def _start(self) -> tuple[Checkout, Workers] | None:
        base, loaded = self.base, self._loaded
        if base.config is None:
            self.broken = "its proctor.toml cannot be read"
            return None
        try:
            return await _workers_in(
                loaded, self._check_out, base.repository.prefix, base.config, self._concurrency, is_base=True
            )
        except (CheckoutFailed, SetupError, OSError) as error:
            self.broken = f"it could not be checked out: {error}"
            return None

    async def _started(self) -> tuple[Checkout, Workers] | None:
        self._starting = self._starting or asyncio.create_task(self._start())
        return await asyncio.shield(self._starting)

    async def _ask(self, job: Describe | ListTools | LoadAgent, kind: type[T]) -> T | None:
        """The result of a job, or None if the base turns out to be broken."""
        started = await self._started()
        try:
            return await started[1].ask(job, kind) if started else None
        except (RunStopped, SetupError) as error:
            self.broken = self.broken or f"{error} {started[1].output if started else ''}".strip()
            return None

    async def catalog(self) -> Catalog | None:
        return await self._ask(Describe(), Catalog)

    async def tools(self, agent: str) -> ToolNames | None:
        return await self._ask(ListTools(agent=agent), ToolNames)

    async def can_run(self, agents: Collection[str]) -> bool:
        """Load these agents of the base, and say whether it can still make trials."""
        for agent in sorted(set(agents) - self._loaded_agents):
            self._loaded_agents.add(agent)
            if not self.broken:
                await self._ask(LoadAgent(agent=agent), NoneType)
        return not self.broken

    async def trial_on(self, selection: Selection, number: int, playback: Playback | None, *, fresh: bool) -> Made:
        """`selection` is the base's own. A failure says whether the checkout may be to blame for it."""
        started = await self._started()
        if started and not self.broken:
            checkout, workers = started
            try:
                made = await workers.trial_on(selection, number, playback, fresh=fresh)
            except RunStopped as stop:
                self._loaded.share.ledger.check(new_call=True)  # a spent budget is no fault of the base
                self.broken = self.broken or str(stop)
            else:
                if (outcome := made.trial.outcome).score != 1:
                    outcome.doubt = outcome.doubt or checkout.doubt() or ""
                if not self.doubt and (files := self._gateway_files_behind(outcome)):
                    self.doubt = f"asks the same model gateway as the change, which edits {join(files)}"
                return made
        return Made(Trial(selection.key, number, Outcome("errored", None, reason=self.broken or "")), TapeAccount())

    def _gateway_files_behind(self, outcome: Outcome) -> list[str]:
        return self._gateways.edited_since(self.base.commit, models_in_uses(outcome.uses))

    async def rescore(self, job: Rescore) -> Trial:
        """Score a trial with the base's checks. Its cases must have been read."""
        started = await self._started()
        assert started
        return await started[1].rescore(job)

    async def change_with_its_files(self, paths: Collection[str], rewritten: Mapping[str, bytes]) -> Workers:
        """Workers of the change as it is, but for `paths`, which are the base's, and the files that are `rewritten`."""
        if self._starting_variant is None:
            loaded, project = self._loaded, self._loaded.project
            make = partial(check_out_change_with, self.base.repository, self.base.commit, from_commit=paths)
            make = partial(make, setup=project.config.gate.setup, environment=loaded.environment, rewritten=rewritten)
            starting = _workers_in(loaded, make, project.prefix, project.config, self._concurrency, is_base=False)
            self._starting_variant = asyncio.create_task(starting)
        try:
            return (await asyncio.shield(self._starting_variant))[1]
        except (CheckoutFailed, SetupError, OSError) as error:
            raise RunStopped(f"The base's version of the edited cases could not be run: {error}") from None

    async def why_not_with_its_files(self, selection: Selection) -> str | None:
        """Why those workers lack a case of the base, as when its fixture imports what the change has taken away."""
        assert self._starting_variant
        workers = (await self._starting_variant)[1]
        self._variant_catalog = self._variant_catalog or asyncio.create_task(workers.ask(Describe(), Catalog))
        catalog = await asyncio.shield(self._variant_catalog)
        suite = catalog.suites.get(selection.home)
        if selection.home not in catalog.incomplete or (
            suite and any(o.key == selection.key for o in suite.selections)
        ):
            return None
        return next((problem.message for problem in catalog.problems if not problem.warning), "It cannot be loaded.")
