"""Handing a job the recording that it replays, and storing the answers that it brings back."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import structs

from proctor.errors import TrialError
from proctor.files.layout import RECORDINGS
from proctor.models.answers.playback import Playback, TapeAccount
from proctor.results.trial import Outcome, Trial
from proctor.runner.key_names import note_key_names
from proctor.runner.worker_handle import RunShare
from proctor.worker.protocol import MakeTrial, Rescore, Setup

J = TypeVar("J", MakeTrial, Rescore)


class Made(NamedTuple):
    trial: Trial
    account: TapeAccount
    """What it did with the answers that it was handed."""
    unredacted: Trial | None = None
    """Its copy with nothing blanked, if the job asked for that."""


def errored_trial(key: str, number: int, error: Exception) -> Trial:
    return Trial(key, number, Outcome("errored", None, reason=str(error)), fault=str(error))


class StoredAnswers:
    """For one version of the agent. A checkout replays its own recordings, and nothing that it gets is kept."""

    def __init__(self, share: RunShare, setup: Setup) -> None:
        self._share = share
        self._is_of_a_checkout = setup.copy_of is not None
        self._recordings = share.recordings
        if share.recordings and self._is_of_a_checkout:
            self._recordings = share.recordings.of_checkout(Path(setup.folder, RECORDINGS))

    async def around_trial(self, job: MakeTrial, make: Callable[[MakeTrial], Awaitable[Made]]) -> Made:
        """Make a trial, and store its answers if the run records or keeps them."""
        keeper = None if self._is_of_a_checkout else self._share.keeper
        if keeper and (job.playback or not self._recordings):
            job = structs.replace(job, playback=structs.replace(job.playback or Playback(), keeps=True))
        made = await self.on_recording(job, job.number, make)
        if (kept := made.account.kept) and not made.account.stopped:
            # The worker's clock may be one that a fixture has set.
            handed = job.playback.kept if job.playback and made.account.used else None
            kept.made = handed.made if handed else datetime.now(UTC)
            kept.outcome = msgspec.to_builtins(made.trial.outcome)
            if keeper:
                keeper.add(job.key, kept)
                keeper.note_keys(job.agent, made.account.key_names)
        return made

    async def on_recording(self, job: J, number: int, do: Callable[[J], Awaitable[Made]]) -> Made:
        """Do a job on the committed recording of its trial, if they are on and it has no playback of its own."""
        if job.playback or not self._recordings:
            return await do(job)
        try:
            playback = self._recordings.playback(job.key, number)
        except TrialError as error:
            return Made(errored_trial(job.key, number, error), TapeAccount())
        made = await do(structs.replace(job, playback=playback))
        self._share.has_replayed |= bool(made.account.used)
        is_whole = isinstance(job, MakeTrial) and made.trial.outcome.status != "errored"
        self._recordings.save(job.key, playback, made.account, is_whole=is_whole)
        if isinstance(job, MakeTrial):
            note_key_names(self._recordings.folder, job.agent, made.account.key_names)
        return made
