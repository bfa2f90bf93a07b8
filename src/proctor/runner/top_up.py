"""`run --top-up`: main's kept trials are made again on this commit, live only from their first different request."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from msgspec import structs

from proctor.baselines.history import history_of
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
from proctor.text.wording import counted
from proctor.verdict.decide import with_findings


class TopUp:
    """Chooses the cases, makes their trials as the scheduler's executor, and records those that have changed."""

    def __init__(self, session: Session, suites: list[SuitePlan], workers: Workers) -> None:
        project, now = session.project, datetime.now(UTC)
        if refusal := refusal_to_keep_answers(project):
            raise SetupError.of("There is nothing to top up here.", refusal)
        if session.loaded.recordings != "off":
            raise SetupError.of("A top-up cannot be made with recordings on.", "Give --recordings off.")
        oldest = now - timedelta(project.config.gate.stale_days)
        recent = list(takewhile(lambda run: run.started >= oldest, history_of(project)))
        self._recorded = {run.id: run.cases for run in recent if run.command in ("run", "gate") and not run.route}
        self._workers = workers
        self._always_live = set(filter(self._is_always_live, selections_of(suites)))
        self.suites = list(_without(suites, self._always_live))
        self._kept = kept_answers(project, recent, selections_of(self.suites), now).cases
        self._trials = {
            key: [trial for trial in case.trials if kept_outcome(trial).status != "errored"]
            for key, case in self._kept.items()
        }
        self._reproduced: set[tuple[str, int]] = set()
        self._worse_on_same_answers: set[str] = set()

    def _is_always_live(self, key: str) -> bool:
        return next((cases[key].always_live for cases in self._recorded.values() if key in cases), False)

    async def make_trials(self, measurement: Measurement) -> dict[str, int]:
        """Return how many of each case's trials are whole rounds. Any others were reruns, and stay out of its score."""
        rounds = measurement.rounds(RECORDED_ROUNDS)
        if not measurement.session.request.runs:
            for key, case in self._kept.items():
                rounds[key] = len(self._recorded[case.vouched_by][key].rounds) or rounds[key]
        await measurement.trials.make_rounds({key: self._wanted(key, count) for key, count in rounds.items()})
        return rounds

    def _wanted(self, key: str, rounds: int) -> int:
        return max(rounds, len(self._trials.get(key, ())))

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        kept = next(iter(self._trials.get(selection.key, [])[number - 1 :]), None)
        made = await self._workers.trial_on(selection, number, Playback(kept), fresh=fresh)
        is_exact = made.account.is_exact and not made.account.has_unseen_calls
        if kept and is_exact and _ending(made.trial.outcome) == _ending(kept_outcome(kept)):
            self._reproduced.add((selection.key, number))
        elif kept and is_exact and self._kept[selection.key].hash == selection.hash:
            now, before = made.trial.outcome.score, kept_outcome(kept).score
            if now is not None and before is not None and now < before:
                self._worse_on_same_answers.add(selection.key)
        return made.trial

    def record(self, measurement: Measurement, run: Run, rounds: dict[str, int]) -> Run:
        """Save the run. An untouched case keeps its file and its history entry, and so does an unfinished one."""
        trials, keeper = measurement.trials, measurement.session.loaded.share.keeper
        assert keeper
        untouched = {key for key, case in run.cases.items() if self._is_untouched(case)}
        finished = {key for key in run.cases if len(trials.scored(key)) >= self._wanted(key, rounds[key])}
        renewed = finished - untouched
        for case in (case for suite in run.suites for case in suite.cases):
            self._note_reuse(case, trials.outcomes(case.key))
            case.held = case.key in self._worse_on_same_answers and case.status != "accepted"
        keeper.discard(run.cases.keys() - renewed)

        parts = [
            structs.replace(suite, cases=[case for case in suite.cases if case.key in renewed]) for suite in run.suites
        ]
        entry = structs.replace(run, suites=[suite for suite in parts if suite.cases])
        hold_top_up(measurement.session.project, entry)
        run.verdict = run.verdict if run.suites else "not-needed"
        run = with_findings(run, [*run.findings, *self._findings(entry, len(untouched), len(run.cases))])
        save(measurement, run, structs.replace(run, suites=entry.suites))
        return run

    def _is_untouched(self, case: CaseResult) -> bool:
        if case.key not in self._kept or self._kept[case.key].hash != case.hash:
            return False
        return all((case.key, number) in self._reproduced for number in range(1, case.runs + 1))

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
