"""The part of an audit that runs the project's code: a case's fixture, and its check functions."""

from functools import partial

import msgspec

from proctor.agents.capture import refusing_model_requests
from proctor.audit.exchange import CaseFindings, Material
from proctor.audit.no_work import NoWorkResult, replies_that_may_pass, try_no_work
from proctor.audit.one_case import audit_case
from proctor.audit.scoring import Scorer
from proctor.cases import Selection
from proctor.cases.stored_scoring import call_check
from proctor.errors import RunStopped
from proctor.models.answers.playback import Playback
from proctor.results.trial import Outcome
from proctor.worker.attempt import Attempt, OnStage
from proctor.worker.fixtures import Fixture
from proctor.worker.protocol import AuditCase, Stage
from proctor.worker.resources import TrialResources


class _IdleAttempt(Attempt):
    """A trial whose fixture is set up and cleaned up as usual, and whose agent is never asked."""

    replies: list[str]
    found: NoWorkResult | None = None
    fixture_asks_a_model = False

    async def perform(self, fixture: Fixture | None) -> None:
        with refusing_model_requests() as refused:
            try:
                await self.prepare(fixture)
                with self.deadline():
                    state = await fixture.snapshot(self.context.fixture) if fixture else None
            finally:
                self.fixture_asks_a_model = bool(refused or self.meter.fault)
        self.begin(Stage.CHECK)
        scorer = Scorer(self.call_check, has_fixture=True)
        self.found = await try_no_work(self.selection, self.case, self.replies, state, scorer)
        self.outcome = Outcome("passed", 1.0)

    async def clean_up(self, fixture: Fixture | None) -> None:
        with refusing_model_requests():
            await super().clean_up(fixture)


async def _no_work(resources: TrialResources, selection: Selection, job: AuditCase, on_stage: OnStage) -> NoWorkResult:
    if not (replies := replies_that_may_pass(selection)):
        return NoWorkResult("caught")
    if job.without_code:
        return NoWorkResult("not-tried", "the case's own code ended or hung its worker")
    attempt = _IdleAttempt(resources, selection, 1, on_stage)
    attempt.replies = replies
    resources.put_tape(attempt.meter, Playback(on_miss="stop"), selection.agent)  # for a fixture that uses a role
    try:
        fault = (await attempt.make()).outcome.reason
    except RunStopped as stop:  # such as a missing key, which ends a run and need not end an audit
        fault = str(stop)
    if attempt.fixture_asks_a_model:
        return NoWorkResult("not-tried", "its fixture asks a model")
    return attempt.found._replace(values=attempt.values) if attempt.found else NoWorkResult("not-tried", fault)


async def audited(
    resources: TrialResources, selection: Selection, job: AuditCase, on_stage: OnStage, seconds: float
) -> CaseFindings:
    """A check function has `seconds` to return."""
    no_work = await _no_work(resources, selection, job, on_stage)
    on_stage(Stage.CHECK, seconds)
    scorer = Scorer(None if job.without_code else partial(call_check, seconds=seconds))
    material = msgspec.json.decode(job.material, type=Material)
    return await audit_case(resources.project, selection, material, no_work, scorer, resources.agent(selection.agent))
