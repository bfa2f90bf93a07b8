"""Scoring a trial that was made elsewhere with this worker's version of its case."""

from typing import Any

from msgspec import structs

from proctor.cases import JudgeQuestion, Selection
from proctor.cases.content import asked_digest
from proctor.cases.scoring import outcome_of
from proctor.cases.stored_scoring import filled_from, score_stored
from proctor.checks import Score
from proctor.errors import TrialError
from proctor.models.pool import Meter
from proctor.results.trial import Outcome, Trial
from proctor.transcripts.answers import plain
from proctor.transcripts.transcript import Transcript
from proctor.worker.protocol import Rescore
from proctor.worker.resources import TrialResources


async def rescored(
    resources: TrialResources, selection: Selection, job: Rescore, meter: Meter, seconds: float
) -> Trial:
    """The trial with new scores. Its `uses` are what scoring spent, and a check function has `seconds` to return."""
    trial = job.trial
    verdicts = [result for result in trial.checks if job.same_judge and result.check == "judge"]

    async def judge(question: JudgeQuestion, input: Any, transcript: Transcript) -> Score:
        verdict = verdicts.pop(0) if verdicts else None
        if verdict and verdict.score is not None:
            return Score(verdict.score, verdict.reason)
        return await resources.judge.score(meter, question, plain(input), transcript)

    try:
        case = filled_from(selection.case, trial) if selection.has_placeholders else selection.case
        if trial.asked and trial.asked != asked_digest(case):
            raise TrialError("the stored answer was to another input than the case has now; run it again")
    except TrialError as error:
        return structs.replace(trial, checks=[], outcome=Outcome("errored", None, reason=str(error)))
    checks = await score_stored(case, trial, safety=selection.safety, judge=judge, seconds=seconds)
    outcome = outcome_of(case, trial.turns, checks, safety=selection.safety)
    outcome.seconds, outcome.model, outcome.uses = trial.outcome.seconds, trial.outcome.model, tuple(meter.uses)
    return structs.replace(trial, checks=checks, outcome=outcome)
