"""`gate`, from top to bottom: run the change, rerun what looks worse, try that on the base commit, and decide."""

import logging
from collections.abc import Sequence
from time import monotonic

from msgspec import structs

from proctor.ci.lanes import lane as lanes
from proctor.errors import RunStopped, SetupError, TrialError
from proctor.gate.base_commit import Base, find_base
from proctor.gate.base_versions import TrialsOfTheBase, TrialsOfTheChange, base_version_findings
from proctor.gate.contrasts import find_contrasts
from proctor.gate.hidden_tools import hidden_tool_findings
from proctor.gate.notes import comparison_of, measurement_notes
from proctor.gate.plan import allowed_recordings, plan_gate
from proctor.gate.reuse.replays import Replayer
from proctor.gate.reuse.screening import reuse_notes, screen, with_kept_trials
from proctor.gate.reuse.starts import Starts
from proctor.gate.trials import (
    accepted_cases,
    confirm_floors,
    confirm_other_suspicions,
    find_regressions,
    find_sides,
    make_first_rounds,
    without_a_broken_base,
)
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import Run
from proctor.runner.record import run_record, save
from proctor.runner.request import RunRequest
from proctor.runner.resume import as_resumed
from proctor.runner.session import (
    LoadedProject,
    Measurement,
    Session,
    begin,
    load_project,
    start_session,
    trial_workers,
)
from proctor.verdict.cases import case_result
from proctor.verdict.decide import assess
from proctor.verdict.spending import spending_findings
from proctor.worker.protocol import CheckContract, Contract

_log = logging.getLogger(__name__)


async def gate_suites(project: Project, request: RunRequest, on_progress: OnProgress | None = None) -> Run:
    """Gate the requested suites, or a lane."""
    resumed = as_resumed(project.store, "gate", request) if request.lane is None else request
    base = find_base(project.repository, resumed.base, project.config.ci.main_branch)
    _log.info("The base commit is %s.", base.commit if base else "unknown")
    if resumed.lane is not None:
        request = resumed if request.lane is not None else structs.replace(resumed, suites=())
        if request.suites or request.narrowing or request.smoke:
            raise SetupError.of(
                f'The lane "{resumed.lane}" decides which cases run.', "Give either --lane or a selection."
            )
    recordings = allowed_recordings(project, base, resumed.recordings)
    async with load_project(
        project, recordings, request.concurrency, may_reuse=not (resumed.record or resumed.fresh)
    ) as loaded:
        if resumed.lane is not None:
            return await _gate_lane(loaded, request, resumed.lane, base, on_progress)
        session = await start_session(loaded, "gate", request)
        measurement, run = await _compare_with_base(session, base, session.request.suites, on_progress)
        save(measurement, run)
        return run


async def _compare_with_base(
    session: Session, base: Base | None, names: Sequence[str], on_progress: OnProgress | None
) -> tuple[Measurement, Run]:
    """The steps of a gate. `names` are the suites that were asked for, of which some may be on the base alone."""
    plan = await plan_gate(session, base, names)
    session.loaded.share.notes_requests = True
    starts = Starts(lambda: bool(sides.base and not sides.base.broken and not sides.doubt()))
    # A change could otherwise bring verdicts of its own in the judge's cache.
    trusts_cache = not (base and session.project.repository and session.project.repository.is_tracked(".proctor"))
    of_the_change = TrialsOfTheChange(
        trial_workers(session), plan.base_runner, plan.edits, plan.versions, starts, trusts_cache=trusts_cache
    )
    of_the_base = TrialsOfTheBase(plan.base_runner, plan.versions, starts) if plan.base_runner else None
    measurement = await begin(
        session,
        plan.suites,
        on_progress,
        of_the_change,
        extra_cases=plan.versions.extra_cases,
        base_commit=base.commit if base else None,
        base_executor=of_the_base,
    )
    sides = find_sides(measurement, plan)
    replayer = Replayer(sides, of_the_change, of_the_base, {new: old for old, new in plan.edits.renamed_tools.items()})
    screening = await screen(measurement, plan, replayer, starts, accepted_cases(measurement, plan, sides))
    sides = with_kept_trials(sides, screening, replayer)
    evidence = await make_first_rounds(measurement, plan, sides, screening)
    decision = await find_regressions(plan, sides, evidence)
    sides = without_a_broken_base(sides, decision)
    evidence = await confirm_other_suspicions(plan, sides, structs.replace(evidence, decision=decision))
    evidence = await confirm_floors(plan, sides, evidence)
    on_hidden_tools = await hidden_tool_findings(plan, sides, session.project.prefix)

    suites, on_cases = assess(plan.suites, evidence, plan.rules)
    extra_results = [case_result(item, 1, evidence, plan.rules) for item in plan.versions.extra_cases.values()]
    findings = [
        *base_version_findings(plan.edits, plan.versions, extra_results, evidence, plan.rules.undecided),
        *on_hidden_tools,
        *plan.findings,
        *on_cases,
        *(() if plan.rules.is_shard else spending_findings(suites, blocks=plan.rules.cost_blocks)),
    ]
    cases = {case.key: case for suite in suites for case in suite.cases}
    contrasts = find_contrasts(measurement, plan, screening, cases, findings)
    findings += reuse_notes(screening, sides.trials.selections, {diff.place for one in contrasts for diff in one.diffs})
    findings += measurement_notes(session.project.config, plan, sides, evidence)
    run = await run_record(measurement, suites, findings, comparison_of(plan, evidence))
    return measurement, structs.replace(run, contrasts=contrasts)


async def _gate_lane(
    loaded: LoadedProject, request: RunRequest, name: str, base: Base | None, on_progress: OnProgress | None
) -> Run:
    """The steps around a gate that make it a lane's."""
    project, began = loaded.project, monotonic()
    lane = lanes.open_lane(project, name, base.commit if base else None, base.config if base else None, request.shard)
    contract = await loaded.workers.ask(CheckContract(), Contract)
    if contract.breaches:
        raise SetupError(*contract.breaches)
    may_reuse = not (request.shard or request.resume or request.record or request.fresh)
    options = (request.strict, request.runs, request.recordings) if may_reuse else None
    need = lanes.find_need(lane, base_is_named=bool(request.base), reuse_options=options)
    _log.info('The lane "%s" watches %d of the changed paths.', name, len(need.changed))
    run = need.answer or await _measure_lane(loaded, lane, need, request, base, on_progress)
    if need.kept:
        need.kept.write(run)
    run = structs.replace(lanes.with_lane_findings(lane, run, contract.notes), seconds=round(monotonic() - began, 3))
    project.store.save(run)  # for `ci comment`
    return run


async def _measure_lane(
    loaded: LoadedProject,
    lane: lanes.LaneRun,
    need: lanes.Need,
    request: RunRequest,
    base: Base | None,
    on_progress: OnProgress | None,
) -> Run:
    try:
        request = structs.replace(
            request,
            strict=request.strict or lane.settings.strict,
            record=request.record or lane.records,
            suites=lanes.suites_to_run(lane),
        )
        session = await start_session(loaded, "gate", request)
        if refusal := lanes.refusal_without_label(lane, need.changed):
            return refusal
        measurement, run = await _compare_with_base(session, base, lane.settings.suites, on_progress)
        run = lanes.as_measured_by(lane, run)
        save(measurement, run)
        return run
    except (RunStopped, TrialError) as error:  # such as an agent that needs its key to be imported
        return lanes.stopped(lane, str(error))
