"""Lints a project for settings that let a judge block a merge before it is calibrated."""

from collections.abc import Iterator

from proctor.errors import Problem, SetupError
from proctor.project.project import Project


def calibration_problems(project: Project) -> Iterator[Problem]:
    """Yield a problem for each setting that would let an uncalibrated judge block a merge."""
    config = project.config
    judged = [item for item in project.selections.values() if item.case.is_judged]
    if not judged or config.table.problems(["judge"]):  # Those have their own messages.
        return

    # Every run lints first, and one with no judge should not wait for the readers of YAML and spreadsheets to load.
    from proctor.calibration.status import calibration_status

    try:
        status = calibration_status(project.root, project.judge().policy, config.calibration)
    except SetupError as error:
        yield from error.problems
        return
    if status.calibrated:
        return
    how = "proctor calibrate" + ("" if status.unjudged or status.lapsed else " --collect 20")
    if config.gate.drift == "block":
        yield project.document.problem(
            ("gate", "drift"),
            f'drift = "block" needs a calibrated judge. {status.sentence}',
            f'Set it to "warn" until the judge is calibrated. Start with: {how}',
        )
    for item in judged:
        if not item.safety and any("judge" in (expect.hard or ()) for expect in item.case.expects if expect.judge):
            origin = project.origin(item)
            yield origin.document.problem(
                (*origin.path, "expect", "hard"),
                f"{item.case.id}: the judge can be a hard check only once it is calibrated. {status.sentence}",
                f"Take judge out of `hard` until then. Start with: {how}",
            )
