"""Checks the workflows against the lanes: each lane runs when it is due and only then, whole, and its result counts.

This is the half of the CI contract that reads workflow files. The other half is in ci/lanes/coverage.py.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from proctor.ci.forge import all_forges
from proctor.ci.workflows.simulation import (
    REWRITE_FIX,
    CallProblem,
    OpaqueStep,
    ProctorCall,
    SimulatedEvent,
    Simulation,
    cron_of,
    would_run,
)
from proctor.errors import Problem, suggest
from proctor.files.io import read_bytes
from proctor.project.ci_settings import ON_A_CHANGE, Lane, Trigger
from proctor.project.project import Project


def workflow_problems(project: Project) -> Iterator[Problem]:
    """Report all in which the workflows of any forge differ from what the lanes say."""
    root = _workflow_root(project)
    checker = _WorkflowChecker(project, root)
    unreadable = [problem for files in checker.forges for problem in files.unreadable]
    problems = unreadable + [problem for files in checker.forges for problem in files.side_effects()]
    if root != project.repository_root:
        message = "Nothing runs this workflow here, since a forge reads only those at the repository's root."
        fix = "It works once this folder is a repository of its own. To gate it here, run: proctor ci init"
        problems.append(Problem(message, fix, _files_in(root)[0], 1, warning=True))
    if not unreadable:
        for name, lane in project.config.lanes.items():
            for trigger in lane.on:
                problems += checker.check_runs_when_due(name, lane, trigger)
            problems += checker.check_runs_only_when_due(name, lane)
        problems += checker.check_lanes_exist()

    for problem in problems:
        if problem.file == project.document.file:
            yield problem
        else:  # like every other file in a problem, a workflow is named from the project's root
            file = Path(os.path.relpath(root / problem.file, project.root)).as_posix()
            yield structs.replace(problem, file=file)


def workflow_files(project: Project) -> list[str]:
    """List the workflow files that apply to the project, of every forge."""
    return _files_in(_workflow_root(project))


def _files_in(root: Path) -> list[str]:
    return [file for forge in all_forges() for file in forge.workflow_files(root)]


def _workflow_root(project: Project) -> Path:
    """Return the folder whose workflows apply to the project.

    That is the repository's root, unless the project is a template: one in a subfolder, with workflows of its own,
    that no workflow at the root mentions.
    """
    root = project.repository_root
    if root == project.root or not _files_in(project.root):
        return root
    folder = project.prefix.rstrip("/").encode()
    return root if any(folder in read_bytes(root / file) for file in _files_in(root)) else project.root


class _CheckedCall(NamedTuple):
    call: ProctorCall
    problems: list[CallProblem]
    """Those that matter to the lane."""

    @property
    def errors(self) -> int:
        return sum(not one.problem.warning for one in self.problems)


class _WorkflowChecker:
    def __init__(self, project: Project, root: Path) -> None:
        self.project = project
        self.forges = [forge.read_workflows(root, project) for forge in all_forges()]

    def check_runs_when_due(self, name: str, lane: Lane, trigger: Trigger) -> Iterator[Problem]:
        """Report what keeps the lane from running soundly on one of its triggers."""
        event = self._event(name, lane, trigger)
        simulation = self._simulate(event)
        written = [_CheckedCall(call, _problems_for(lane, call, simulation)) for call in _gates(simulation, name)]
        running = [one for one in written if would_run(one.problems)]
        if not written or (lane.external and not running):
            yield self._explain_missing_call(lane, event)
            return

        # One sound call is enough. Otherwise the one that is nearest to sound says what to mend.
        call, problems = min(running or written, key=lambda one: one.errors)
        for one in problems:
            if running or one.kind == "not-run":
                yield structs.replace(one.problem, message=f'The lane "{name}": {one.problem.message}.')
        if running and call.unseen_schedule:
            yield call.unseen_schedule

    def check_runs_only_when_due(self, name: str, lane: Lane) -> Iterator[Problem]:
        """Report a lane that also runs where it should not: a whole nightly run on every pull request, say."""
        other_crons = {other.cron for other in self.project.config.lanes.values() if other.cron} - {lane.cron}
        events = [self._event(name, structs.replace(lane, cron=cron), "schedule") for cron in sorted(other_crons)]
        if not ON_A_CHANGE.intersection(lane.on):
            events.append(self._event(name, lane, "pull_request"))
        for event in events:
            for call in _gates(self._simulate(event), name):
                if would_run(call.problems) and not call.unseen_schedule:
                    when = f'the schedule "{event.cron}"' if event.trigger == "schedule" else event.trigger
                    message = f'The lane "{name}" also runs on {when}, which is not its trigger.'
                    yield call.position.problem(message, REWRITE_FIX)

    def check_lanes_exist(self) -> Iterator[Problem]:
        """Report each call that names a lane which the project does not have."""
        lanes = self.project.config.lanes
        any_event = SimulatedEvent("manual", next(iter(lanes)))
        for call in self._simulate(any_event).calls:
            if call.command != "gate" or not call.project or not call.lane:
                continue
            if "$" not in call.lane and call.lane not in lanes:
                fix = f"{suggest(call.lane, lanes, 'lanes')} {REWRITE_FIX}"
                yield call.position.problem(f'There is no lane "{call.lane}".', fix)

    def _event(self, name: str, lane: Lane, trigger: Trigger) -> SimulatedEvent:
        tag = re.sub(r"[*?]+", "1", self.project.config.ci.release_tags)
        return SimulatedEvent(trigger, name, cron=cron_of(lane), needs_label=bool(lane.label), tag=tag)

    def _simulate(self, event: SimulatedEvent, *, every_file: bool = False) -> Simulation:
        """Simulate every forge's files, and keep the calls that may be about this project."""
        whole = Simulation()
        for files in self.forges:
            simulation = files.simulate(event, every_file=every_file)
            whole.opaque_steps += simulation.opaque_steps
            for call in simulation.calls:
                if call.project in (self.project.root, None) or call.command == "merge":  # which needs no project
                    whole.calls.append(call)
        return whole

    def _explain_missing_call(self, lane: Lane, event: SimulatedEvent) -> Problem:
        """Report that no step runs the lane, at the place where the step most likely belongs."""
        name, config = event.lane, self.project.document
        if lane.external:
            message = f'The lane "{name}" is external, so lint cannot check that it runs and that its result counts.'
            return config.problem(("lanes", name, "external"), message, warning=True)

        simulation = self._simulate(event, every_file=True)
        files_with_calls = {call.position.file for call in simulation.calls}
        for step in _possible_hiding_places(simulation):
            # Another file's `make test` is no likelier to hide the lane than our own workflow is to have lost it.
            if step.position.file in files_with_calls or not files_with_calls or _mentions_evals(step):
                message = f'No step runs the lane "{name}" in sight of lint, which cannot follow {step.description}.'
                fix = f"Give `proctor gate --lane {name}` a step, as `proctor ci init` does, or set external = true."
                return step.position.problem(message, fix)

        message = f'No workflow runs the lane "{name}": no step has `proctor gate --lane {name}` for this project.'
        for call in simulation.calls:
            if call.command in ("gate", "run") and would_run(call.problems):
                return call.position.problem(message, REWRITE_FIX)
        for files in self.forges:
            if position := files.job_position(name, files_with_calls):
                return position.problem(message, REWRITE_FIX)
        return config.problem(("lanes", name), message, "Write it with: proctor ci init")


def _gates(simulation: Simulation, lane: str) -> list[ProctorCall]:
    return [call for call in simulation.calls if call.command == "gate" and call.lane == lane]


def _mentions_evals(step: OpaqueStep) -> bool:
    """Guess from the names that the user gave to a step's file and script whether it runs evals."""
    return bool(re.search("proctor|eval|gate", step.position.file + step.description))


def _possible_hiding_places(simulation: Simulation) -> list[OpaqueStep]:
    """List what may be running a lane out of lint's sight, the likeliest first."""
    lanes_from_variables = [
        OpaqueStep(f"`--lane {call.lane}`", call.position)
        for call in simulation.calls
        if call.command == "gate" and "$" in (call.lane or "")
    ]
    return lanes_from_variables + sorted(simulation.opaque_steps, key=_mentions_evals, reverse=True)


def _problems_for(lane: Lane, call: ProctorCall, simulation: Simulation) -> list[CallProblem]:
    """List the problems of a call of `proctor gate` that matter to its lane."""
    problems = list(call.problems)
    if call.project is None:
        problem = call.position.problem("lint cannot follow which folder it runs in", "Write the folder out.")
        problems.append(CallProblem(problem))
    if call.is_shard:
        # The verdict is then that of `merge`, which also refuses a missing shard.
        problems = [one for one in problems if one.kind != "result-lost"] + _merge_problems(call, simulation)
    if lane.advisory:
        problems = [one for one in problems if one.kind != "result-lost"]
    return problems


def _merge_problems(shard: ProctorCall, simulation: Simulation) -> list[CallProblem]:
    """List the problems of the soundest `proctor merge` that follows a shard, or report that none does."""
    merges = [call for call in simulation.calls if call.command == "merge" and shard.job in (call.job, *call.needs)]
    if merges:
        return min((merge.problems for merge in merges), key=len)
    fix = "Add a job that needs this one, and runs `proctor merge` on every shard's JSON."
    return [CallProblem(shard.position.problem("its suites are narrowed by --shard", fix))]
