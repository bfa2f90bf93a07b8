"""Looking at stored runs: `show`, `compare`, `plan`, `audit` and `board`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.api.projects import ProjectOrFolder, open_project
from proctor.results.contrast import SideBySide
from proctor.results.progress import OnProgress
from proctor.results.run import Run
from proctor.results.trial import Trial
from proctor.worker.loop import run_sync

if TYPE_CHECKING:
    import proctor.analysis.compare
    import proctor.analysis.pairwise
    import proctor.analysis.plan
    import proctor.audit.record
    import proctor.board.export
else:
    from proctor.api.deferred import proctor


def show(project: ProjectOrFolder, case: str, run: str | None = None, *, held_out: bool = False) -> list[Trial]:
    """Return a case's trials in `run` (an id, or the path of a .db file), or in the newest run that has any.

    A held-out case is refused unless `held_out` is set.
    """
    from proctor.analysis.show import find_trials

    return find_trials(open_project(project), case, run, held_out=held_out)


def show_beside_base(
    project: ProjectOrFolder, case: str, run: str | None = None, *, trial: int | None = None, held_out: bool = False
) -> SideBySide:
    """Return a trial of a case beside one of the base's, from a gate. By default it is a typical failure."""
    from proctor.analysis.show import find_pair

    return find_pair(open_project(project), case, run, trial, held_out=held_out)


def worst_trial(trials: Sequence[Trial]) -> Trial:
    """Pick the trial to read first: a failure, or else an error, or else the pass with the lowest score."""
    from proctor.analysis.show import most_telling

    return most_telling(list(trials))


def find_run(project: ProjectOrFolder, reference: str = "last") -> Run:
    """Return a stored run, without the details of held-out cases. `reference` is an id, a part of one, or a file."""
    from proctor.analysis.show import find_run

    return find_run(open_project(project), reference)


def compare(
    project: ProjectOrFolder, first: Run | Path | str, second: Run | Path | str
) -> "proctor.analysis.compare.Compared":
    """Compare two runs case by case.

    Each side is a run, its id, its JSON file, or a table with the columns case, trial and score. The project is
    needed only to find a run by its id, and for the replies of the cases that moved most.
    """
    from proctor.analysis.compare import compare

    return compare(first, second, project, replies=True)


def judge_pairwise(
    project: ProjectOrFolder, first: Run | str, second: Run | str, on_progress: OnProgress | None = None
) -> "proctor.analysis.pairwise.Pairwise":
    """Ask the judge which of two runs gave the better replies.

    Each is a run or its id. The trials of both must be in this project's store.
    """
    from proctor.analysis.pairwise import judge_pairwise

    project = open_project(project)
    first_run = first if isinstance(first, Run) else project.store.find(first)
    second_run = second if isinstance(second, Run) else project.store.find(second)
    return run_sync(judge_pairwise(project, first_run, second_run, on_progress))


def plan(
    project: ProjectOrFolder, suites: Sequence[str] = (), *, change: float = 0.03, pull_requests: int = 100
) -> "proctor.analysis.plan.Plan":
    """Say what the suites can detect and what the gate will cost, from the runs so far. Calls no model.

    `change` is the change in the mean score to plan for, and `pull_requests` the number that are gated in a month.
    """
    from proctor.analysis.plan import plan

    return plan(open_project(project), suites, change=change, pull_requests=pull_requests)


def plan_for_size(
    cases: int, spread: float = 0.24, *, change: float = 0.03, pull_requests: int = 100
) -> "proctor.analysis.plan.Plan":
    """Plan for a suite that is not written yet, from its size and the standard deviation of its cases' scores."""
    from proctor.analysis.plan import plan_for_size

    return plan_for_size(cases, spread, change=change, pull_requests=pull_requests)


def audit(
    project: ProjectOrFolder = ".", suites: Sequence[str] = (), *, held_out: bool = False
) -> "proctor.audit.record.Audit":
    """Say what the suites would not notice, and keep that for the scoreboard. Calls no model and runs no tool.

    Held-out cases are only counted, unless `held_out` is set.
    """
    from proctor.runner.auditing import audit

    return run_sync(audit(open_project(project), suites, held_out=held_out))


def serve_board(
    project: ProjectOrFolder, *, port: int | None = None, on_ready: Callable[[str], None] | None = None
) -> None:
    """Serve the scoreboard on this machine until interrupted.

    `on_ready` is called with the address. With no port, the first free one from 8321 is taken.
    """
    from proctor.board.server import serve

    serve(open_project(project), port=port, on_ready=on_ready)


def export_board(
    project: ProjectOrFolder, folder: Path | str, *, transcripts: bool = False
) -> "proctor.board.export.Exported":
    """Write the scoreboard to `folder` as static files.

    Transcripts, and the reasons that quote them, are left out unless `transcripts` is set.
    """
    from proctor.board.export import export

    return export(open_project(project), folder, transcripts=transcripts)
