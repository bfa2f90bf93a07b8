"""Checks the contract between the lanes and CI, and decides which commands a breach of it stops.

`lint` fails on any breach. `run` and `gate` stop only inside a forge's CI, where an edited workflow must not read as a
pass; in a terminal they have to work before the workflow is written.
"""

from collections.abc import Iterator

from proctor.ci.event import current_event
from proctor.errors import Problem
from proctor.files.layout import AWAITS_WORKFLOW
from proctor.project.project import Project
from proctor.results.findings import Finding

_NO_WORKFLOW = "No workflow runs the lanes yet. Write one with `proctor ci init`."


def contract_problems(project: Project) -> list[Problem]:
    """List every breach, for `lint`. A project with no lanes has no contract, and pays for none of these imports."""
    if not project.config.lanes:
        return []
    from proctor.ci.lanes.coverage import lane_problems
    from proctor.ci.workflows.check import workflow_problems

    if _awaits_workflow(project):
        return [*lane_problems(project), project.document.problem(("lanes",), _NO_WORKFLOW, warning=True)]
    return list(dict.fromkeys([*lane_problems(project), *workflow_problems(project)]))


def _awaits_workflow(project: Project) -> bool:
    """Whether `init` wrote the lanes here, and `ci init` has yet to be run."""
    return (project.root / AWAITS_WORKFLOW).exists() and not current_event()


def _has_workflows(project: Project) -> bool:
    from proctor.ci.workflows.check import workflow_files

    return bool(workflow_files(project))


def binding_problems(project: Project) -> list[Problem]:
    """List the breaches that stop `run` and `gate` here. Without any workflow file, no workflow started this job."""
    if not project.config.lanes or not current_event() or not _has_workflows(project):
        return []
    return [problem for problem in contract_problems(project) if not problem.warning]


def contract_note(project: Project) -> Iterator[Finding]:
    """In a terminal, warn of the breaches that would stop a lane in CI."""
    if all(lane.external for lane in project.config.lanes.values()):
        return
    if not _has_workflows(project) or _awaits_workflow(project):
        yield Finding("contract", "info", _NO_WORKFLOW)
    elif not current_event():
        errors = [problem for problem in contract_problems(project) if not problem.warning]
        if errors:
            first = f"{errors[0].file}:{errors[0].line}: {errors[0].message}"
            yield Finding("contract", "warn", f"In CI this would stop until `proctor lint` passes. {first}")
