"""The end of every command that measures: the run's record, with what is known of how it was measured."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic

from proctor.baselines.by_check import keep_check_results
from proctor.baselines.recording import record_run
from proctor.errors import ProctorError
from proctor.files.io import digest
from proctor.models.settings import split_route
from proctor.models.spending import total_uses
from proctor.project.config import Config
from proctor.redaction import redact
from proctor.results.findings import Finding
from proctor.results.run import Comparison, JudgePolicy, PromptVersion, Run, ShardNotes, SuiteResult, SuiteShare
from proctor.results.trial import Outcome
from proctor.runner.fingerprint import is_dirty, shard_fingerprint
from proctor.runner.pruning import prune_runs
from proctor.runner.session import Measurement
from proctor.runner.workers import is_metered
from proctor.text.wording import join
from proctor.verdict.decide import decide
from proctor.worker.protocol import Locate

_HOW = (
    "Proctor sees the requests of Python's usual HTTP clients, and of a program that reads OPENAI_BASE_URL or its like."
)

_log = logging.getLogger(__name__)


async def run_record(
    measurement: Measurement, suites: list[SuiteResult], findings: list[Finding], comparison: Comparison | None = None
) -> Run:
    """The record of a run with these results. It adds the findings on a stop, the judge and the models."""
    session, trials = measurement.session, measurement.trials
    request, share, paid = session.request, session.loaded.share, trials.slots_paid_for
    uses, policy = total_uses([*trials.uses, *share.extra_uses]), measurement.judge_policy()
    findings = list(findings)
    if trials.stopped:
        findings.append(Finding("stopped", "error", trials.stopped))
    if lost := session.loaded.workers.unexplained_loss:
        message = f"A worker {lost} while it made several trials. They were made again, and none did so alone."
        findings.append(Finding("note", "warn", message))
    if policy:
        findings += _correct_for_the_judge(measurement, policy, suites)
    if session.command in ("run", "gate"):
        findings += _model_findings(measurement, policy)
    run = Run(
        id=measurement.start.id,
        command=session.command,
        verdict=decide(findings),
        started=measurement.start.started,
        seconds=round(monotonic() - session.began, 3),
        commit=session.tree.commit if session.tree else None,
        dirty=is_dirty(session.project, session.tree),
        lane=request.lane,
        route=request.route,
        narrowed_by=request.narrowing.arguments,
        top_up=request.top_up,
        shard=request.shard,
        shard_notes=_shard_notes(measurement) if request.shard else None,
        agent_calls=0 if session.command == "rescore" else len(paid) + share.extra_trials,
        control_calls=sum(slot.control for slot in paid) + share.extra_control_trials,
        judge_calls=sum(use.calls for use in uses if use.role == "judge"),
        uses=uses,
        judge=policy,
        prompts=_keep_prompts(measurement),
        comparison=comparison,
        findings=findings,
        suites=suites,
    )
    if share.has_replayed or (session.loaded.recordings == "replay" and any(map(is_metered, uses))):
        run.mark_replayed()
    await _annotate(measurement, run)
    return run


def save(measurement: Measurement, run: Run, entry: Run | None = None) -> None:
    """Keep the record in the local store, and in the history if the run is to be a baseline.

    `entry` is what the history gets, if that is only a part of the run.
    """
    project, request, entry = measurement.session.project, measurement.session.request, entry or run
    measurement.log.index()
    _finish_answers(measurement, entry)
    if request.record and not request.shard and entry.suites:
        record_run(project, entry)
    project.store.save(run)
    _log.info("Saved run %s, whose verdict is %s.", run.id, run.verdict)
    prune_runs(project)


def _finish_answers(measurement: Measurement, run: Run) -> None:
    """Complete the answers that the run has kept or recorded, and drop those that it has outdated."""
    session = measurement.session
    project, share = session.project, session.loaded.share
    if not (share.keeper or share.recordings):
        return
    outcomes: dict[str, dict[int, Outcome]] = {}
    for slot, outcome in measurement.trials.made.items():
        if not slot.control:
            outcomes.setdefault(slot.key, {})[slot.number] = outcome
    if share.keeper:
        share.keeper.finish(run, outcomes)
    # A run that only tries out another model or prompt leaves the project's own recordings in place.
    is_as_it_stands = session.command in ("run", "gate") and not (session.request.route or project.prompt_texts)
    if share.recordings and is_as_it_stands:
        last_trials = {} if run.is_cut_short else {key: max(made) for key, made in outcomes.items()}
        share.recordings.prune(project.selections, last_trials)


def _correct_for_the_judge(measurement: Measurement, policy: JudgePolicy, suites: list[SuiteResult]) -> list[Finding]:
    """Give each suite the score that people's labels make of the judge's, and warn if its calibration has lapsed."""
    from proctor.calibration.status import calibration_status, corrected_score

    project = measurement.session.project
    status = calibration_status(project.root, policy, project.config.calibration)
    for suite in suites:
        suite.corrected = corrected_score(status, suite, measurement.trials.selections)
    return [Finding("note", "warn", status.sentence)] if status.lapsed else []


def _routes_of(config: Config, role: str) -> list[str]:
    routes = config.roles.get(role, [])
    return [routes] if isinstance(routes, str) else routes


def _model_findings(measurement: Measurement, judge: JudgePolicy | None) -> Iterator[Finding]:
    """Say so when the models that answered were not those that the run was told to use."""
    route = measurement.session.request.route
    recordings = measurement.session.loaded.recordings
    selections = measurement.trials.selections
    config = measurement.session.project.config
    names_a_role = any(item.role or config.agents[item.agent].role for item in selections.values())
    if not (route or judge or recordings != "off" or names_a_role):
        return
    scored = [
        (selections[slot.key], outcome)
        for slot, outcome in measurement.trials.made.items()
        if not slot.control and outcome.status != "errored"
    ]
    seen: dict[str, set[str]] = {item.agent: set() for item, _ in scored}
    for item, outcome in scored:
        seen[item.agent].update(use.route for use in outcome.uses if use.route and use.role not in item.testing_roles)
    for agent, routes in sorted(seen.items()):
        settings = config.agents[agent]
        roles = sorted({item.role for item, _ in scored if item.agent == agent and item.role})
        served = {each for role in filter(None, [*roles, settings.role]) for each in _routes_of(config, role)}
        why = f"It called {join(sorted(routes))}. See `replaces` in its table." if routes else _HOW
        if route and route not in routes:
            message = f'The agent "{agent}" never called {route}, so these are not its scores.'
            yield Finding("stopped", "error", f"{message} {why}")
        elif settings.replaces and routes and served and served.isdisjoint(routes):
            yield Finding("stopped", "error", f'The role of the agent "{agent}" replaced none of its models. {why}')
        elif recordings != "off" and not routes:
            yield Finding("note", "warn", f'Any model calls of the agent "{agent}" were live, and not recorded. {why}')
        elif roles and not routes:
            yield Finding("note", "info", f'The agent "{agent}" made no call through its role, {join(roles)}. {why}')
    if judge and any(outcome.model == split_route(judge.route)[1] for _, outcome in scored):
        yield Finding("note", "warn", f"The judge, {judge.route}, graded its own model's answers. Give it another.")


def _keep_prompts(measurement: Measurement) -> dict[str, PromptVersion]:
    """Store the text of each agent's prompt with the trials, and return the versions."""
    project, versions = measurement.session.project, {}
    for agent in sorted({item.agent for item in measurement.trials.selections.values()}):
        text = project.prompt(agent)
        if text is not None:
            file = project.config.agents[agent].prompt or ""
            versions[agent] = PromptVersion(file, digest(text.encode()), agent in project.prompt_texts)
            measurement.log.set_note(f"prompt:{versions[agent].hash}", redact(text).encode())
    return versions


def _shard_notes(measurement: Measurement) -> ShardNotes:
    """What a shard adds to its record, so that `merge` needs nothing but the shards' files."""
    project, outcomes = measurement.session.project, measurement.trials.by_case()
    shares = {}
    for plan in measurement.suites:
        places = {item.key: place for place, item in enumerate(project.suites[plan.name].selections)}
        made = [outcome for item in plan.selections for outcome in outcomes[item.key]]
        shares[plan.name] = SuiteShare(
            place=list(project.suites).index(plan.name),
            case_places=[places[item.key] for item in plan.selections],
            seconds=[round(outcome.seconds, 4) for outcome in made if outcome.status != "errored"],
            min_precision=plan.settings.min_precision,
            min_recall=plan.settings.min_recall,
        )
    return ShardNotes(shard_fingerprint(project, measurement.session.request, measurement.session.sources), shares)


async def _annotate(measurement: Measurement, run: Run) -> None:
    """Add what only the project knows: suites' routes, where troubled cases are written, and a baseline's checks."""
    session = measurement.session
    config = session.project.config
    cases = [case for suite in run.suites for case in suite.cases]
    troubled = [case.key for case in cases if case.status != "passed"]
    places: dict[str, tuple[str, int | None]] = {}
    if troubled:
        with suppress(ProctorError):  # the verdict stands even if no worker can read the suites any more
            places = await session.loaded.workers.ask(Locate(keys=troubled), dict[str, tuple[str, int | None]])
    for suite in run.suites:
        if (suite.role or "agent") in config.roles:
            suite.route = config.table.routes(suite.role or "agent")[0]
    for case in cases:
        if case.reason or case.error:
            case.reason, case.error = redact(case.reason), redact(case.error)
        if case.key in places:
            case.file, case.line = places[case.key]
        if session.request.record:
            keep_check_results(case, measurement.trials.selections[case.key], measurement.trials.scored(case.key))
