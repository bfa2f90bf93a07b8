"""`run --top-up`: main's kept trials are made again on this commit, live only from their first different request."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from msgspec import structs

from proctor.baselines.history import history_of
from proctor.baselines.renames import newest_results
from proctor.baselines.top_ups import hold_top_up
from proctor.cases import Selection
from proctor.cases.selection import SuitePlan, selections_of
from proctor.ci.answers import refusal_to_keep_answers
from proctor.errors import SetupError
from proctor.models.answers.playback import Playback
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, Run
from proctor.results.trial import Outcome, Trial
from proctor.runner.kept_answers import kept_answers, kept_outcome
from proctor.runner.record import save
from proctor.runner.session import RECORDED_ROUNDS, Measurement, Session
from proctor.runner.workers import Workers
from proctor.store.trial_log import TrialLog
from proctor.text.wording import counted
from proctor.verdict.decide import with_findings

_SAME, _WORSE, _OTHER = b"same", b"worse", b"other"
"""How a trial ended beside the kept one. Only one that made the very same requests is the same or worse."""


class TopUp:
    """Chooses the cases, makes their trials as the scheduler's executor, and records those that have changed."""

    _log: TrialLog
    """It has a note on each trial, so that a resumed top-up also knows of those that it made before."""

    def __init__(self, session: Session, suites: list[SuitePlan], workers: Workers) -> None:
        project, now = session.project, datetime.now(UTC)
        if refusal := refusal_to_keep_answers(project):
            raise SetupError.of("There is nothing to top up here.", refusal)
        if session.loaded.recordings != "off":
            raise SetupError.of("A top-up cannot be made with recordings on.", "Give --recordings off.")
        oldest = now - timedelta(project.config.gate.stale_days)
        # A top-up that was stopped has recorded the cases that it finished, and must not build on itself.
        earlier = (run for run in history_of(project) if not (session.resumed and run.id == session.resumed.id))
        recent = list(takewhile(lambda run: run.started >= oldest, earlier))
        recorded = (run for run in recent if run.command in ("run", "gate") and not run.route)
        newest = newest_results(recorded, selections_of(suites), project.selections)
        self._workers = workers
        self._always_live = {key for key, case in newest.items() if case.always_live}
        self.suites = list(_without(suites, self._always_live))
        mains = kept_answers(project, recent, selections_of(self.suites), now)
        self._kept, self._held = mains.cases, mains.held
        results = {run.id: run.cases for run in recent}
        self._kept_results = {key: results[case.vouched_by][case.key] for key, case in self._kept.items()}
        self._trials = {
            key: [trial for trial in case.trials if kept_outcome(trial).status != "errored"]
            for key, case in self._kept.items()
        }

    async def make_trials(self, measurement: Measurement) -> dict[str, int]:
        """Return how many of each case's trials are whole rounds. Any others were reruns, and stay out of its score."""
        self._log, rounds = measurement.log, measurement.rounds(RECORDED_ROUNDS)
        if not measurement.session.request.runs:
            for key, result in self._kept_results.items():
                rounds[key] = len(result.rounds) or rounds[key]
        await measurement.trials.make_rounds({key: self._wanted(key, count) for key, count in rounds.items()})
        return rounds

    def _wanted(self, key: str, rounds: int) -> int:
        return max(rounds, len(self._trials.get(key, ())))

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        kept = next(iter(self._trials.get(selection.key, [])[number - 1 :]), None)
        made = await self._workers.trial_on(selection, number, Playback(kept), fresh=fresh)
        is_exact = made.account.is_exact and not made.account.has_unseen_calls
        ending = self._compare(selection, made.trial.outcome, kept_outcome(kept)) if kept and is_exact else _OTHER
        self._log.set_note(_note_name(selection.key, number), ending)
        return made.trial

    def _compare(self, selection: Selection, now: Outcome, before: Outcome) -> bytes:
        if self._kept[selection.key].hash != selection.hash:
            return _OTHER
        if _ending(now) == _ending(before):
            return _SAME
        return _WORSE if now.score is not None and before.score is not None and now.score < before.score else _OTHER

    def record(self, measurement: Measurement, run: Run, rounds: dict[str, int]) -> Run:
        """Save the run. An unfinished case keeps its file and its history entry.

        So does an untouched one, unless it was renamed: a later edit would lose it under its old key.
        """
        trials, keeper = measurement.trials, measurement.session.loaded.share.keeper
        assert keeper
        endings = {
            key: {self._log.note(_note_name(key, number)) for number in range(1, case.runs + 1)}
            for key, case in run.cases.items()
        }
        finished = {key for key in run.cases if len(trials.scored(key)) >= self._wanted(key, rounds[key])}
        untouched = {key for key in finished if endings[key] == {_SAME}}
        renamed = {key for key in untouched if self._kept[key].key != key}
        for case in (case for suite in run.suites for case in suite.cases):
            self._note_reuse(case, trials.outcomes(case.key))
            case.held = _WORSE in endings[case.key] and case.status != "accepted"
            if case.key in renamed:
                before = self._kept_results[case.key]
                case.held, case.used, case.rise_accepted = case.key in self._held, before.used, before.rise_accepted
        # What an unfinished case has got so far stays for --resume. No entry vouches for it.
        keeper.discard(untouched - renamed)

        renewed = _part(run, finished - untouched)
        hold_top_up(measurement.session.project, renewed)
        run.verdict = run.verdict if run.suites else "not-needed"
        run = with_findings(run, [*run.findings, *self._findings(renewed, len(untouched), len(run.cases))])
        save(measurement, run, _part(run, (finished - untouched) | renamed))
        return run

    def _note_reuse(self, case: CaseResult, outcomes: list[Outcome]) -> None:
        pairs = zip(self._trials.get(case.key, ()), outcomes, strict=False)
        if reused := [kept.made for kept, outcome in pairs if any(use.reused for use in outcome.uses)]:
            case.builds_on, case.answered = self._kept[case.key].vouched_by, min(reused)

    def _findings(self, entry: Run, untouched: int, total: int) -> Iterator[Finding]:
        renewed = counted(len(entry.cases), "case") if entry.cases else "none"
        yield Finding("note", "info", f"Untouched: {untouched} of {counted(total, 'case')}. Topped up: {renewed}.")
        if held := [key for key, case in entry.cases.items() if case.held]:
            yield Finding("note", "warn", "did worse than before, so the baseline stays as it was", held)
        if self._always_live:
            left_out = counted(len(self._always_live), "case")
            yield Finding("note", "info", f"Left out: {left_out} with no model answers that could be reused.")


def _note_name(key: str, number: int) -> str:
    return f"top-up:{number}:{key}"


def _part(run: Run, keys: Collection[str]) -> Run:
    parts = [structs.replace(suite, cases=[case for case in suite.cases if case.key in keys]) for suite in run.suites]
    return structs.replace(run, suites=[suite for suite in parts if suite.cases])


def _without(suites: list[SuitePlan], keys: Collection[str]) -> Iterator[SuitePlan]:
    for suite in suites:
        left = [item for item in suite.selections if item.key not in keys]
        if left:
            yield (
                suite if len(left) == len(suite.selections) else structs.replace(suite, selections=left, subset="only")
            )


def _ending(outcome: Outcome) -> tuple[object, ...]:
    """What a gate compares of an outcome. The time that it took and the words of its reason differ harmlessly."""
    tools = set(outcome.tools), set(outcome.failed_tools)
    return outcome.status, outcome.score, outcome.soft, outcome.crashed, outcome.failed_checks, tools
