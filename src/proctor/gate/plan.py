"""What a gate will run and what it holds the change to, worked out before any trial from both commits."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from proctor.baselines.acceptances import Acceptance, read_acceptances
from proctor.baselines.history import History, data_branch_tips
from proctor.cases.selection import SuitePlan, selections_of
from proctor.ci.event import Event, current_event, in_ci
from proctor.gate.accept import newly_accepted
from proctor.gate.base_cases import find_edits, unseen_edit_findings
from proctor.gate.base_commit import Base
from proctor.gate.base_runner import BaseRunner
from proctor.gate.base_versions import BaseVersions, plan_base_versions
from proctor.gate.edits import Edits
from proctor.gate.stricter import stricter_settings, with_stricter_floors
from proctor.models.settings import RecordingMode
from proctor.project.ci_settings import ON_A_CHANGE
from proctor.project.config import Config, GateSettings
from proctor.project.project import Project
from proctor.results.findings import Finding
from proctor.runner.session import Session
from proctor.verdict.evidence import Rules
from proctor.verdict.prices import Prices


@dataclass(frozen=True)
class GatePlan:
    now: datetime
    base: Base | None
    base_config: Config
    """The change's own, if the base has none that can be read."""
    base_runner: BaseRunner | None
    tries_base: bool
    """False where the settings turn trials of the base off, or where the base is the change itself."""
    reuses: bool
    """The change is first run on the answers that main has kept."""
    is_main: bool
    """The commit is the main branch's, or is to be a baseline, so nothing excuses a safety or pinned case."""
    settings: GateSettings
    rules: Rules
    edits: Edits
    versions: BaseVersions
    suites: list[SuitePlan]
    acceptances: dict[str, Acceptance]
    newly_accepted: set[str]
    """The names of the cases whose acceptance this change adds."""
    history: History
    findings: list[Finding]
    """What the change did to its cases, and what it accepts."""


async def plan_gate(session: Session, base: Base | None, names: Sequence[str]) -> GatePlan:
    project, request, now = session.project, session.request, datetime.now(UTC)
    base_config = (base.config if base else None) or project.config
    settings = stricter_settings(project.config.gate, base_config.gate)
    runner = BaseRunner(session.loaded, base, session.concurrency) if base and base.has_project else None
    edits, unread = await find_edits(session.loaded, base, runner)
    suites, only_on_base = _select(session, edits, names, base_config)
    acceptances = _reviewed_acceptances(session)
    changed = base.changed if base else ()
    added = {file: one for file, one in acceptances.items() if project.prefix + file in changed}
    covered, accepted = newly_accepted(added, project.selections, now)
    deleted = _deleted_cases(session, edits, names)
    history = _trusted_history(project, base, base_config)
    is_in_place = base is not None and base.repository.prefix == project.prefix
    event = current_event(project.config.ci.main_branch)
    # The base convicts as well as excuses, so no change may switch it off for its own gate.
    either_wants_base = project.config.gate.control or base_config.gate.control
    return GatePlan(
        now=now,
        base=base,
        base_config=base_config,
        base_runner=runner,
        tries_base=runner is not None and either_wants_base and not runner.base.is_the_change,
        reuses=settings.reuse and not _must_be_live(session, base, event),
        is_main=base is None or base.is_the_change or request.record or bool(event and not event.off_main),
        settings=settings,
        rules=Rules(
            floor=settings.floor,
            strict=request.strict,
            undecided="fail" if settings.undecided == "block" else settings.undecided,
            reruns=True,
            drift_blocks=settings.drift == "block" and _judge_may_block(session, base, suites),
            cost_blocks=settings.cost == "block",
            # The base's prices come first, or a change could hide a dearer model by writing it down as cheap.
            prices=Prices(base_config.table, project.config.table),
            is_shard=request.shard is not None,
        ),
        edits=edits,
        versions=plan_base_versions(edits, selections_of(suites), deleted, covered, can_copy=is_in_place),
        suites=suites,
        acceptances=acceptances,
        newly_accepted=covered,
        history=history,
        findings=[
            *edits.findings(covered, only_on_base),
            *accepted,
            *unread,
            *unseen_edit_findings(edits, history, covered),
        ],
    )


def _must_be_live(session: Session, base: Base | None, event: Event | None) -> bool:
    """A run that records, or that no change has started, is there to see how the provider does today."""
    request = session.request
    if event:
        is_for_a_change = event.trigger in ON_A_CHANGE or event.off_main
    else:  # nothing says what started it, so go by its lane, and in another CI by whether anything has changed
        lane = session.project.config.lanes.get(request.lane or "")
        has_no_change = in_ci() and (base is None or base.is_the_change)
        is_for_a_change = not has_no_change and not (lane and ON_A_CHANGE.isdisjoint(lane.on))
    return request.fresh or request.record or session.loaded.recordings != "off" or not is_for_a_change


def allowed_recordings(project: Project, base: Base | None, asked: RecordingMode | None) -> RecordingMode | None:
    """Only the base or the command line may turn replay on, or a change could bring its own answers."""
    base_config = (base.config if base else None) or project.config
    now, before = (config.models.recordings in ("replay", "fill") for config in (project.config, base_config))
    return asked or ("off" if now and not before else None)


def _deleted_cases(session: Session, edits: Edits, names: Sequence[str]) -> list[str]:
    """The base's keys of the cases that the request would have run, and that are gone. Shards deal them out."""
    request = session.request
    as_smoke, in_whole = edits.selected_on_base(names, request.smoke)
    gone = [] if request.narrowing else sorted((as_smoke | in_whole) - edits.ours.cases.keys())
    index, count = request.shard or (1, 1)
    return gone[index - 1 :: count]


def _select(
    session: Session, edits: Edits, names: Sequence[str], base_config: Config
) -> tuple[list[SuitePlan], set[str]]:
    """What was asked for, and what the same request gave on the base. The keys are those that only that added."""
    request, project = session.request, session.project
    as_smoke, in_whole = edits.selected_on_base(names, request.smoke)
    select = partial(
        project.select, request.suites, smoke=request.smoke, narrowing=request.narrowing, also_smoke=as_smoke
    )
    only_on_base: set[str] = set()
    if not request.narrowing:
        only_on_base = (as_smoke | in_whole) & (edits.ours.cases.keys() - selections_of(select()))
    floors = project.config.gate.floor, base_config.gate.floor
    suites = select(shard=request.shard, also=only_on_base)
    return [with_stricter_floors(suite, edits.bar_of(suite.name), *floors) for suite in suites], only_on_base


def _reviewed_acceptances(session: Session) -> dict[str, Acceptance]:
    """In CI, an acceptance that git does not track was seen by no reviewer, and counts for nothing."""
    project = session.project
    unseen = session.tree.untracked if session.tree and current_event() else []
    return {file: one for file, one in read_acceptances(project.root).items() if project.prefix + file not in unseen}


def _trusted_history(project: Project, base: Base | None, base_config: Config) -> History:
    """The base commit's history and the data branch's, so that a change cannot bring a baseline that suits it."""
    if base is None:
        return History(project.root)
    tips = data_branch_tips(project.repository, base_config.ci.data_branch)
    # A push is gated after it has landed, so main may have recorded or topped up the very change that is on trial.
    with_change = base.repository.main_commits_with_change(base.commit) if tips else ()
    return History(None, base.repository, [*tips, base.commit], with_change)


def _judge_may_block(session: Session, base: Base | None, suites: list[SuitePlan]) -> bool:
    """Whether drift in soft scores may fail the gate: the judge must be calibrated, if any case asks it."""
    if not any(item.case.is_judged for item in selections_of(suites).values()):
        return True
    project, policy = session.project, session.project.judge().policy
    # Lint held the base's judge to its labels, so a change cannot disarm it by deleting them.
    on_base = base.config if base else None
    if on_base and on_base.gate.drift == "block" and on_base.judge.version == policy.version:
        return True
    from proctor.calibration.status import calibration_status

    return calibration_status(project.root, policy, project.config.calibration).calibrated
