"""Checking the judge against people: collecting replies, labelling them, and measuring agreement."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from proctor.api.projects import ProjectOrFolder, open_project
from proctor.api.running import run_async
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.worker.loop import run_sync

if TYPE_CHECKING:
    import proctor.calibration.calibrate
    import proctor.calibration.collect
    import proctor.calibration.label_sheet
else:
    from proctor.api.deferred import proctor


def calibrate(
    project: ProjectOrFolder, on_progress: OnProgress | None = None
) -> "proctor.calibration.calibrate.Calibrated":
    """Measure how far the judge agrees with the labels. It first scores each labelled reply that it has not yet."""
    from proctor.calibration.calibrate import calibrate

    return run_sync(calibrate(open_project(project), on_progress))


def calibrate_table(
    path: Path | str, human: str, judge: str, scale: tuple[float, float] = (0, 1)
) -> "proctor.calibration.calibrate.Calibrated":
    """Measure how far two columns of a CSV or xlsx file agree. `scale` is the lowest and the highest possible score."""
    from proctor.calibration.calibrate import calibrate_table

    return calibrate_table(path, human, judge, scale)


def collect_labels(
    project: ProjectOrFolder, count: int, run: str | None = None, on_progress: OnProgress | None = None
) -> "proctor.calibration.collect.Collected":
    """Write up to `count` replies to evals/_labels for people to score, from `run` or from the newest runs."""
    from proctor.calibration.collect import collect

    project = open_project(project)
    return run_sync(collect(project, count, run, _case_runner(project, on_progress)))


def weekly_queue(
    project: ProjectOrFolder, run: str | None = None, on_progress: OnProgress | None = None
) -> "proctor.calibration.collect.Collected":
    """Write the week's ten replies to score: disputed ones, the lowest, and three at random."""
    from proctor.calibration.collect import weekly_queue

    project = open_project(project)
    return run_sync(weekly_queue(project, run, _case_runner(project, on_progress)))


def unlabelled_replies(
    project: ProjectOrFolder,
    *,
    by: Literal["person", "model"] = "person",
    name: str = "",
    second_opinions: bool = False,
) -> "dict[str, proctor.calibration.label_sheet.JudgedReply]":
    """Return the collected replies that have no score yet, by the id that `save_label` takes.

    With `second_opinions`, also those that others have labelled, and `by` and `name` have not.
    """
    from proctor.calibration.label_sheet import Author
    from proctor.calibration.labels import Labels

    project = open_project(project)
    project.require_readable()  # The suites say which replies are held out.
    return Labels.to_show(project).open_to(Author(by, name), second_opinions=second_opinions)


def save_label(
    root: ProjectOrFolder,
    id: str,
    score: float,
    *,
    by: Literal["person", "model"],
    note: str | None = None,
    name: str = "",
    version: str | None = None,
) -> str:
    """Give a collected reply a score from 0 to 1. `by` and `name` say who gave it, and others' labels are kept.

    `root` is the project, or the folder that has its proctor.toml. Without a `note`, the one that is there stays.
    Give the reply's `label.version` to have the score refused if its label has changed since you read it.
    Returns the new label's version.
    """
    from proctor.calibration.label_sheet import Author
    from proctor.calibration.labelling import save_label

    folder = root.root if isinstance(root, Project) else Path(root)
    return save_label(folder, id, Author(by, name), score, note=note, version=version).new.version


def _case_runner(project: Project, on_progress: OnProgress | None) -> "proctor.calibration.collect.RunCases":
    """Make the function with which collecting runs cases when it needs new replies."""
    return lambda keys: run_async(project, only=keys, on_progress=on_progress)
