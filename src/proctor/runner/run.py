"""`run`: lint, make whole rounds, and score them with nothing to compare with."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from proctor.baselines.acceptances import fitting, in_force, is_clearly_under, read_acceptances, rises_accepted
from proctor.baselines.history import history_of
from proctor.baselines.pooling import find_baselines
from proctor.cases.selection import SuitePlan
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import CaseResult, Command, Run
from proctor.runner.record import run_record, save
from proctor.runner.request import RunRequest
from proctor.runner.resume import as_resumed
from proctor.runner.session import Measurement, Session, begin, load_project, open_session, trial_workers
from proctor.verdict.cases import tally
from proctor.verdict.decide import assess
from proctor.verdict.evidence import Evidence, Rules, Ruling
from proctor.verdict.prices import Prices

USUAL_ROUNDS = 2


async def conclude(
    measurement: Measurement,
    rounds: dict[str, int],
    answers_from: Run | None = None,
    errors_weighed: Collection[str] = (),
    as_made: Mapping[str, CaseResult] = {},
) -> Run:
    """Decide on the trials made, and return the run for `save`. `answers_from` is the run that was rescored."""
    project, request = measurement.session.project, measurement.session.request
    selections, outcomes = measurement.trials.selections, measurement.trials.by_case()
    acceptances, now = read_acceptances(project.root), datetime.now(UTC)
    fitted = fitting(acceptances, project.selections, now)
    wanted = {key: selections[key].hash for key in fitted if key in selections}
    accepted = in_force(fitted, selections, find_baselines(history_of(project), wanted, None)) if wanted else set()
    rulings: dict[str, Ruling] = {
        key: "worse-than-accepted"
        for key in accepted
        if is_clearly_under(tally(outcomes[key]), fitted[key].rates.get(selections[key].name))
    }
    if answers_from:  # answers from before an acceptance cannot take it in, however late they are scored
        earlier = answers_from.cases
        fitted = {
            key: acceptance
            for key, acceptance in fitted.items()
            if acceptance.made <= answers_from.started and key in earlier and earlier[key].acceptance
        }
    evidence = Evidence(
        outcomes,
        rounds,
        accepted,
        fitted=fitted,
        rulings=rulings,
        errors_weighed=set(errors_weighed),
        rises_accepted=rises_accepted(acceptances, selections, now),
        as_made=as_made,
    )
    rules = Rules(
        floor=project.config.gate.floor,
        strict=request.strict,
        is_shard=request.shard is not None,
        prices=Prices(project.config.table),
    )
    run = await run_record(measurement, *assess(measurement.suites, evidence, rules))
    if answers_from:  # the scores are of the agent as it was then
        run.commit, run.dirty, run.prompts = answers_from.commit, answers_from.dirty, answers_from.prompts
        run.route, run.rescored = answers_from.route, answers_from.rescored or answers_from.id
        run.narrowed_by, run.watched, run.sweep = answers_from.narrowed_by, answers_from.watched, answers_from.sweep
        if answers_from.replayed:
            run.mark_replayed()
        run.command = "sweep" if answers_from.command == "sweep" else run.command
    return run


async def on_requested_route(project: Project, route: str | None) -> Project:
    """The project with its agents on the route that was asked for, if one was."""
    if not route:
        return project
    async with load_project(project) as loaded:
        return project.on_route(route, list(loaded.project.suites.values()))


async def run_suites(
    project: Project, request: RunRequest, on_progress: OnProgress | None = None, command: Command = "run"
) -> Run:
    project = await on_requested_route(project, as_resumed(project.store, command, request).route)
    async with open_session(project, command, request) as session:
        request = session.request
        suites = session.project.select(
            request.suites, smoke=request.smoke, narrowing=request.narrowing, shard=request.shard
        )
        if request.top_up:
            return await _top_up(session, suites, on_progress)
        measurement = await begin(session, suites, on_progress, trial_workers(session))
        rounds = measurement.rounds(USUAL_ROUNDS)
        await measurement.trials.make_rounds(rounds)
        run = await conclude(measurement, rounds)
        save(measurement, run)
        return run


async def _top_up(session: Session, suites: list[SuitePlan], on_progress: OnProgress | None) -> Run:
    from proctor.runner.top_up import TopUp

    top_up = TopUp(session, suites, trial_workers(session))
    measurement = await begin(session, top_up.suites, on_progress, top_up)
    rounds = await top_up.make_trials(measurement)
    return top_up.record(measurement, await conclude(measurement, rounds), rounds)
