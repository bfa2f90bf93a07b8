"""The model answers of earlier rounds. They stay in memory, so nothing of a working tree can pass for main's."""

from collections.abc import Collection
from datetime import UTC, datetime

from msgspec import structs

from proctor.baselines.history import history_of
from proctor.cases import Selection
from proctor.models.answers.case_file import decode_case, encode_case
from proctor.models.answers.ids import mark_fresh_ids
from proctor.models.answers.kept import KeptCase, KeptTrial
from proctor.models.answers.playback import Playback
from proctor.project.project import Project
from proctor.results.trial import Trial
from proctor.runner.kept_answers import kept_answers
from proctor.runner.workers import Workers

_VERSIONS_KEPT = 4
"""A trial keeps about this many versions' answers, so that undoing an edit is free too."""


class EarlierAnswers:
    """A scheduler's executor. A trial gets the answers that its case and number had before, and asks for the rest."""

    _workers: Workers

    def __init__(self) -> None:
        self._trials: dict[str, dict[int, bytes]] = {}
        """By case and number, in the form of a file, which has a conversation's repeated start only once."""
        self._longest: dict[str, int] = {}
        self._renewed: set[str] = set()

    def begin_round(self, project: Project, keys: Collection[str], workers: Workers) -> None:
        """A case that has not run yet starts from main's kept answers, if there are any."""
        self._workers = workers
        for key in self._renewed:
            trials = [trial for number in self._trials[key] if (trial := self._get(key, number))]
            mark_fresh_ids(trials)
            for trial in trials:
                self._put(key, trial)
        self._renewed.clear()
        if new := [key for key in keys if key not in self._trials]:
            self._trials |= {key: {} for key in new}
            for key, case in kept_answers(project, history_of(project), new, datetime.now(UTC)).cases.items():
                for number, trial in enumerate((one for one in case.trials if not one.not_reusable), 1):
                    self._put(key, structs.replace(trial, number=number))

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        key = selection.key
        handed = self._get(key, number)
        made = await self._workers.trial_on(selection, number, Playback(handed, keeps=True), fresh=fresh)
        kept, has_errored = made.account.kept, made.trial.outcome.status == "errored"
        if kept and not kept.not_reusable and (made.account.live or has_errored):
            # A verdict that could not be read would make the same error in every round.
            own = [one for one in kept.exchanges if not (one.not_reusable or (has_errored and one.role == "judge"))]
            older = [handed.exchanges[position] for position in made.account.unused] if handed else []
            longest = max(len(own), self._longest.get(key, 0))
            self._longest[key] = longest or len(older)
            exchanges = [*own, *older][: _VERSIONS_KEPT * self._longest[key]]
            self._put(key, structs.replace(kept, number=number, exchanges=exchanges))
            self._renewed.add(key)
        return made.trial

    def _get(self, key: str, number: int) -> KeptTrial | None:
        content = self._trials[key].get(number)
        return decode_case(content, key).trials[0] if content else None

    def _put(self, key: str, trial: KeptTrial) -> None:
        self._trials[key][trial.number] = encode_case(KeptCase(key, trials=[trial]))
