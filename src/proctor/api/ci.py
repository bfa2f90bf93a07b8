"""Writing the CI workflow, and reporting from inside it."""

from pathlib import Path
from typing import TYPE_CHECKING

from proctor.api.projects import ProjectOrFolder, open_project
from proctor.results.progress import OnProgress
from proctor.results.run import Run

if TYPE_CHECKING:
    import proctor.ci.comment
    import proctor.ci.setup
else:
    from proctor.api.deferred import proctor


def ci_init(
    project: ProjectOrFolder, forge: str | None = None, *, wheel: bool = False
) -> "proctor.ci.setup.WrittenWorkflow":
    """Write the workflow that runs the lanes, keeping the steps that were added to it by hand.

    `forge` is a name that `--forge` takes. By default it is the one that the repository uses. With `wheel`,
    CI installs Proctor from a wheel that is written beside the workflow, even if this copy has an address.
    """
    from proctor.ci.setup import write_workflow

    return write_workflow(open_project(project), forge, wheel=wheel)


def ci_comment(
    project: ProjectOrFolder, run: str | None = None, *, lane: str | None = None
) -> "proctor.ci.comment.Posted":
    """Post a run's report on the pull request, or for a scheduled run, in an issue.

    `run` is an id or a JSON file, by default the newest run at this commit. A failure to post is returned, not raised.
    """
    from proctor.ci.comment import post_report

    return post_report(open_project(project), run, lane=lane)


def ci_run(project: ProjectOrFolder, lane: str | None = None) -> Run | None:
    """Return the run that this job has made: the newest, of `lane` if one is named, unless it is of another commit."""
    from proctor.ci.artifacts import lane_run

    return lane_run(open_project(project), lane)


def ci_push(project: ProjectOrFolder, remote: str = "origin") -> list[str]:
    """Push the recorded runs that the data branch lacks, and return their files."""
    from proctor.ci.push import push_records

    return push_records(open_project(project), remote)


def ci_top_up(project: ProjectOrFolder, *, on_progress: OnProgress | None = None) -> Run:
    """Top up main's answers for the suites of the lanes that reuse them. Where CI keeps none, it is not needed."""
    from proctor.api.running import run
    from proctor.ci.answers import reusing_lanes, top_up_not_needed

    project = open_project(project)
    suites = dict.fromkeys(suite for lane in reusing_lanes(project.config).values() for suite in lane.suites)
    return top_up_not_needed(project) or run(project, suites=list(suites), top_up=True, on_progress=on_progress)


def ci_artifacts(project: ProjectOrFolder, lane: str | None = None) -> list[Path]:
    """Write this commit's run, its reports and its failing trials to .proctor/artifacts, and return the files.

    If no run was made at this commit, nothing is written.
    """
    from proctor.ci.artifacts import write_artifacts

    return write_artifacts(open_project(project), lane)
