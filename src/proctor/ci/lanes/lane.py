"""What a lane adds to a gate: whether the change needs evaluating, whether it can be, and what to say if not."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import structs

from proctor.cases.selecting import SMOKE
from proctor.ci.event import Event, current_event
from proctor.ci.lanes.reuse import KeptVerdict
from proctor.ci.lanes.rules import AppliedLane, apply_lane
from proctor.ci.lanes.watch import Watch
from proctor.errors import SetupError
from proctor.files.layout import CONFIG
from proctor.models.placeholder_keys import model_keys_among, without_placeholders
from proctor.project.ci_settings import BEFORE_MERGE, ON_A_CHANGE, Lane, Trigger
from proctor.project.config import Config
from proctor.project.project import Project
from proctor.results.findings import Finding
from proctor.results.run import Comparison, Run
from proctor.store.runs import new_run_id
from proctor.verdict.decide import decide, with_findings

_NAMED_PATHS = 3
_OF_A_FORK = "A fork's pull request gets no keys."


@dataclass(frozen=True)
class LaneRun:
    """A lane as it applies to this change, on this event."""

    project: Project
    applied: AppliedLane
    event: Event | None
    head: str | None
    base: str | None
    shard: tuple[int, int] | None

    @property
    def settings(self) -> Lane:
        return self.applied.lane

    @property
    def triggers(self) -> set[Trigger]:
        """The event's trigger if the lane runs on it, and otherwise any of the lane's, as in a terminal."""
        if self.event and self.event.trigger in self.settings.on:
            return {self.event.trigger}
        return set(self.settings.on)

    @property
    def pull_request(self) -> Event | None:
        return self.event if self.event and self.event.trigger == "pull_request" else None

    @property
    def records(self) -> bool:
        """Only a commit of the main branch may become a baseline."""
        return self.settings.record and not (self.event and self.event.off_main)


@dataclass(frozen=True)
class Need:
    """Whether a lane has to be measured."""

    changed: set[str]
    """The watched paths that differ from the base."""
    kept: KeptVerdict | None = None
    """Where the verdict on this content is kept, if it may be reused."""
    answer: Run | None = None
    """The lane's run, if that is known without measuring."""


def open_lane(
    project: Project, name: str, base: str | None, base_config: Config | None, shard: tuple[int, int] | None
) -> LaneRun:
    """Raise `SetupError` if the lane cannot run."""
    applied = apply_lane(name, project.config, base_config)
    if not applied.lane.suites:
        raise SetupError(project.document.problem(("lanes", name), f'The lane "{name}" has no suites.', "Add one."))
    head = project.repository.resolve("HEAD") if project.repository and base else None
    return LaneRun(project, applied, current_event(project.config.ci.main_branch), head, base, shard)


def find_need(lane: LaneRun, *, base_is_named: bool, reuse_options: object | None) -> Need:
    """Look at what the change touches. A verdict is reused only under the same `reuse_options`, and never with None."""
    repository = lane.project.repository
    # With no base named, HEAD itself says nothing of what changed. In CI, naming HEAD would pass everything.
    has_a_change = lane.base != lane.head or (base_is_named and not lane.event)
    if not (repository and lane.base and has_a_change and lane.triggers & ON_A_CHANGE):
        return Need(set())
    paths = repository.changed_since(lane.base)
    if lane.event:  # in CI an untracked file is the set-up's doing, and no part of the change
        paths.difference_update(repository.state().untracked)
    watch = Watch(lane.project, paths)
    changed = watch.watched(lane.applied.versions, paths)
    pushed = not lane.triggers & BEFORE_MERGE
    kept = None
    if (changed or pushed) and reuse_options is not None:
        kept = KeptVerdict(watch, lane.applied, reuse_options, lane.base, changed, pushed=pushed)
        earlier = kept.read()
        # Asking again in a terminal, with no new commit, is asking for a new measurement.
        if earlier and (lane.event or earlier.commit != lane.head):
            return Need(changed, answer=_reused(lane, earlier))
    return Need(changed, kept) if changed else Need(changed, answer=unmeasured(lane, [], needed=False))


def suites_to_run(lane: LaneRun) -> tuple[str, ...]:
    """The lane's suites, without those that only the base has. The gate reports their cases as removed."""
    own = lane.project.config.lanes.get(lane.applied.name)
    known = {*lane.project.suites, SMOKE, *(own.suites if own else ())}
    names = tuple(name for name in lane.settings.suites if name in known)
    if not names:
        raise SetupError.of(f'No suite of the lane "{lane.applied.name}" is left.', "Restore one.", CONFIG)
    return names


def _lacks_label(lane: LaneRun) -> bool:
    label = lane.settings.label
    return bool(lane.pull_request and label and label.casefold() not in lane.pull_request.labels)


def refusal_without_label(lane: LaneRun, changed: set[str]) -> Run | None:
    """The lane's run, if it waits for a label that the pull request does not have."""
    if not _lacks_label(lane):
        return None
    named = ", ".join(sorted(changed)[:_NAMED_PATHS]) or "the agent"
    if len(changed) > _NAMED_PATHS:
        named += " and more"
    return stopped(lane, f'Not evaluated: this change touches {named}, and lacks the label "{lane.settings.label}".')


def stopped(lane: LaneRun, message: str) -> Run:
    """The run of a lane that could not be measured."""
    return unmeasured(lane, [Finding("stopped", "error", message)])


def unmeasured(lane: LaneRun, findings: list[Finding], *, needed: bool = True) -> Run:
    now = datetime.now(UTC)
    return Run(
        id=new_run_id(now),
        command="gate",
        verdict=decide(findings, needed=needed),
        started=now,
        commit=lane.head,
        lane=lane.applied.name,
        advisory=lane.settings.advisory,
        shard=lane.shard,
        comparison=Comparison(base=lane.base),
        findings=findings,
    )


def _reused(lane: LaneRun, earlier: Run) -> Run:
    message = (
        f"Nothing that this lane watches has changed since {(earlier.commit or '')[:10]}, "
        f"so the verdict of run {earlier.id} is reused. That run has the trials."
    )
    return structs.replace(
        unmeasured(lane, [*earlier.findings, Finding("reused", "info", message)]),
        suites=earlier.suites,
        comparison=earlier.comparison,
        judge=earlier.judge,
        prompts=earlier.prompts,
        replayed=earlier.replayed,
        causes=earlier.causes,
    )


def as_measured_by(lane: LaneRun, run: Run) -> Run:
    """A gate's run as this lane's.

    A job without secrets cannot call a model. An agent that hides that does as badly on the base, so there the
    base's failures are an error and not an excuse. An untouched case has run on main's answers, and needs no key.
    """
    run = structs.replace(run, advisory=lane.settings.advisory)
    excuses = ("base-moved", "fails-on-main", "floor", "slip")
    excused = (finding for finding in run.findings if finding.kind in excuses and finding.level == "warn")
    base_moved = not all(_is_about_untouched_cases(finding, run) for finding in excused)
    if _gets_no_keys(lane) and base_moved and run.verdict == "warn":
        finding = Finding("stopped", "error", "Not evaluated: the base commit fails here as well.")
        return with_findings(run, [*run.findings, finding])
    return run


def _has_a_key(lane: LaneRun) -> bool:
    variables = without_placeholders(os.environ).items()
    return bool(model_keys_among(variables, lane.project.config.key_variables, sent=()))


def _gets_no_keys(lane: LaneRun) -> bool:
    event = lane.event
    return bool(event and event.without_secrets and not (event.is_dependabots and _has_a_key(lane)))


def _is_about_untouched_cases(finding: Finding, run: Run) -> bool:
    suites = [suite for suite in run.suites if suite.name in finding.suites or not finding.suites]
    cases = [case for suite in suites for case in suite.cases if case.key in finding.cases or not finding.cases]
    return all(case.untouched or case.status == "passed" for case in cases) and any(case.untouched for case in cases)


def with_lane_findings(lane: LaneRun, run: Run, on_contract: list[Finding]) -> Run:
    """Add what the lane has to say. On a pull request that was not evaluated, that is an override or the next steps."""
    run = with_findings(run, [*lane.applied.findings, *run.findings, *on_contract])
    event = lane.pull_request
    if run.verdict != "error" or not event:
        return run
    if event.head and override_label(event) in event.labels:
        message = (
            f"Not evaluated. A maintainer overrode the lane for this commit, with the label `{override_label(event)}`."
        )
        excused = [structs.replace(item, level="info") if item.level == "error" else item for item in run.findings]
        return with_findings(run, [Finding("override", "warn", message), *excused])
    return with_findings(run, [*run.findings, *(Finding("next", "info", step) for step in _next_steps(lane, event))])


def override_label(event: Event) -> str:
    """The label that lets a pull request through unevaluated. It names the commit, so it never covers a later push."""
    return f"proctor-override-{event.head[:12]}"


def _next_steps(lane: LaneRun, event: Event) -> list[str]:
    again = "" if event.label_starts_a_run else ", then run a new pipeline"
    if _gets_no_keys(lane):
        how = (
            f"{event.keys_advice if event.is_dependabots else _OF_A_FORK} To evaluate it, a maintainer reads the "
            "change and pushes it to a branch of this repository, or runs "
            f"`proctor gate --lane {lane.applied.name}` on it."
        )
    elif _lacks_label(lane):
        how = f'To evaluate it, a maintainer adds the label "{lane.settings.label}"{again}.'
    else:
        how = "To evaluate it, mend what stopped the run, and run this job again."
        if event.keys_advice and not _has_a_key(lane):
            how += f" {event.keys_advice}"
    override = (
        f"To override this on the record, a maintainer adds the label `{override_label(event)}`{again}. "
        "It covers this commit only, and never a failure."
    )
    return [how, override] if event.head else [how]
