"""`proctor rescore --traces` scores logged conversations with a suite's default checks, and offers the failures."""

import asyncio
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from proctor.cases import Case, Expect, Selection
from proctor.cases.content import encode_stably, with_code
from proctor.cases.scoring import explain, offences
from proctor.checks.expect import check_names
from proctor.curate.destination import Destination
from proctor.curate.messages import Columns, Omissions, UserMessage, newest_first
from proctor.curate.sample import USUAL_COUNT, Offers, grouped_notes, history_of, logged_turn
from proctor.curate.sources import read_sources
from proctor.errors import Problem, SetupError, suggest
from proctor.project.project import Project
from proctor.results.trial import Outcome, Trial
from proctor.text.wording import join
from proctor.transcripts.transcript import Transcript
from proctor.worker.loop import run_sync
from proctor.worker.protocol import Rescore
from proctor.worker.rescoring import rescored
from proctor.worker.resources import trial_resources

_NOT_LOGGED = ("state", "max_tokens", "max_cost")
_NO_MESSAGE = "the log does not show what its user sent"
_NO_REPLY = "the log has no reply to it"


class LoggedResult(Struct):
    """A logged turn that failed, or could not be scored."""

    origin: str
    reason: str
    candidate: str | None = None
    """The name of the candidate that was made of it."""


class TracesScored(Struct, kw_only=True):
    """How logged turns fared under a suite's default checks."""

    format: int = 1
    suite: str
    passed: int = 0
    failed: list[LoggedResult] = []
    unscored: list[LoggedResult] = []
    masked: dict[str, int] = {}
    notes: list[str] = []

    @property
    def exit_code(self) -> int:
        return 1 if self.failed else 3 if self.unscored else 0


def logged_trial(turn: Transcript, expect: Expect | None, *, lacks_arguments: bool) -> Trial:
    """A logged turn as a trial to score. Arguments that were not logged must neither pass a check nor fail one."""
    calls = [*(expect.calls or ()), *(expect.never_calls or ()), *(expect.calls_any or ())] if expect else []
    if lacks_arguments and expect and (expect.arguments or b'"args"' in encode_stably(calls)):
        last = structs.replace(turn.messages[-1], unread="a call whose arguments were not logged")
        turn = structs.replace(turn, messages=[*turn.messages[:-1], last])
    return Trial("", 1, Outcome("passed", 1.0), turns=[turn])


def score_logged(destination: Destination, logged: list[tuple[Case, Trial]]) -> list[Trial]:
    """Score each trial with its case, whose code is loaded. The judge is asked within the project's budget."""
    project, safety = destination.project, bool(destination.settings.safety)

    async def score_all() -> list[Trial]:
        scored: dict[int, Trial] = {}
        waiting = iter(enumerate(logged))

        async def score_some() -> None:
            for at, (case, trial) in waiting:
                key, has_placeholders = f"{destination.suite}/{case.id}", b"${" in encode_stably(case.expect)
                chosen = Selection(key, destination.suite, case, destination.agent, None, safety, "")
                chosen = structs.replace(chosen, has_placeholders=has_placeholders)
                job, meter = Rescore(key=key, trial=trial), resources.pool.meter(key, 1)
                scored[at] = await rescored(resources, chosen, job, meter, project.config.deadline_of(chosen))

        async with trial_resources(project) as resources:
            await asyncio.gather(*(score_some() for _ in range(project.config.run.concurrency)))
        return [scored[at] for at in range(len(logged))]

    return run_sync(score_all())


def _suite_with_checks(project: Project, suite: str | None) -> str:
    project.require_readable()
    names = [name for name, plan in project.suites.items() if plan.settings.defaults and plan.settings.defaults.expect]
    if suite is None and len(names) == 1:
        return names[0]
    if suite is None and names:
        raise SetupError.of("Several suites have default checks.", f"Name one with --suite: {join(names)}.")
    if suite is not None and suite not in project.suites:
        raise SetupError.of(f'There is no suite "{suite}".', suggest(suite, project.suites, "suites"))
    if suite not in names:
        which = f'The suite "{suite}" has no' if suite else "No suite has"
        fix = "Put what must hold in every conversation under `defaults: {expect: ...}`, such as `never_calls`."
        raise SetupError.of(f"{which} default checks.", fix)
    return suite


def _default_case(destination: Destination, messages: list[UserMessage], notes: list[str]) -> Case:
    """The suite's default checks as a case, without those that a log cannot answer."""
    expect = (destination.defaults and destination.defaults.expect) or Expect()
    is_timed = all(message.logged and message.logged.seconds for message in messages)
    unknown = _NOT_LOGGED if is_timed else (*_NOT_LOGGED, "max_seconds")
    if left_out := [name for name in check_names(expect) if name in unknown]:
        notes.append(f"Not scored, since the logs do not say: {join(left_out)}.")
        expect = structs.replace(expect, **dict.fromkeys(left_out))
    if not check_names(expect):
        message = f'The suite "{destination.suite}" has no default check that a log can answer.'
        raise SetupError.of(message, "Add one on calls or on the answer.")
    # A check on a misspelt tool would pass every conversation.
    if problems := destination.problems([{"id": "logged", "input": "A logged message"}])[0]:
        raise SetupError(*(Problem(f"The default checks: {each.message}", each.fix) for each in problems))
    with destination.project.inside():
        return with_code(Case(id="logged", expect=expect))


def _outcomes(destination: Destination, messages: list[UserMessage], default: Case) -> list[Outcome | None]:
    """Score each turn. One that the log also has in full, as when each request is a record, gets None."""
    turns = [logged_turn(message, destination) for message in messages]
    cases = [structs.replace(default, input=message.input) for message in messages]
    trials = [
        logged_trial(turn, default.expect, lacks_arguments=message.lacks_arguments)
        for turn, message in zip(turns, messages, strict=True)
    ]
    answered = [at for at, turn in enumerate(turns) if turn.answer or turn.output is not None]
    scored = score_logged(destination, [(cases[at], trials[at]) for at in answered])
    outcomes: dict[int, Outcome | None] = {at: trial.outcome for at, trial in zip(answered, scored, strict=True)}

    def asked(at: int) -> Any:
        return encode_stably([turns[at].first_input, history_of(messages[at])])

    whole = set(map(asked, answered)) if len(answered) < len(turns) else set()
    for at in set(range(len(turns))) - set(answered):
        if failed := offences(cases[at], trials[at].turns, safety=bool(destination.settings.safety)):
            outcomes[at] = Outcome("failed", 0.0, reason=explain(failed))
        else:
            is_a_start = turns[at].calls and asked(at) in whole
            outcomes[at] = None if is_a_start else Outcome("errored", None, reason=_NO_REPLY)
    for trial in scored:
        if trial.outcome.check_broke and not trial.turns[0].reports_tools:
            broken = join(result.check for result in trial.checks if result.score is None)
            trial.outcome.reason = f"{broken} gave no score, and the log does not show whether tools were called"
    return [outcomes[at] for at in range(len(turns))]


def score_traces(project: Project, *sources: Path | str, suite: str | None = None, mask: bool = True) -> TracesScored:
    """Score every turn in files and folders of traces or logs, and write the most recent failures as candidates."""
    destination = Destination(project, _suite_with_checks(project, suite))
    result = TracesScored(suite=destination.suite)
    omissions = Omissions()
    messages = newest_first(read_sources(sources, None, Columns(), result.notes, omissions))
    # A forbidden call may be in a turn that could not be read, so the others cannot make the whole a pass.
    result.unscored = [LoggedResult(origin, _NO_MESSAGE) for origin in omissions.turns]
    outcomes = _outcomes(destination, messages, _default_case(destination, messages, result.notes))
    offers = Offers(destination, None, mask=mask, of_failures=True)
    for message, outcome in zip(messages, outcomes, strict=True):
        if outcome is None or outcome.status == "passed":
            result.passed += outcome is not None
        elif outcome.status == "errored":
            result.unscored.append(LoggedResult(message.origin, offers.cleaned(outcome.reason)))
        else:
            candidate = offers.add(message, "trace") if len(offers.candidates) < USUAL_COUNT else None
            name = candidate.name if candidate else None
            result.failed.append(LoggedResult(message.origin, offers.cleaned(outcome.reason), name))
    offers.save()
    result.masked = dict(offers.masker.counts)
    result.notes += grouped_notes(((doubt, each.origin) for each in messages for doubt in each.doubts), "turn")
    return result
