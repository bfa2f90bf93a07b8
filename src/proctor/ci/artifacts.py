"""`proctor ci artifacts`: gathers what is worth keeping of the run that a CI job has just made."""

import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import structs

from proctor.ci.answers import may_quote_requests
from proctor.ci.forge import current_forge
from proctor.ci.workflows.plan import ARTIFACTS
from proctor.errors import SetupError
from proctor.files.io import private_folder, write_whole
from proctor.project.project import Project
from proctor.report import junit, markdown
from proctor.results.run import Run
from proctor.store.trial_log import TrialLog


def lane_run(project: Project, lane: str | None) -> Run | None:
    """Return the newest run, of `lane` if one is named, unless it was made at another commit."""
    run = next((run for run in project.store.runs() if lane in (None, run.lane)), None)
    head = project.repository.resolve("HEAD") if project.repository else None
    return run if run and run.commit == head else None


def write_artifacts(project: Project, lane: str | None = None) -> list[Path]:
    """Write the run, its reports, and every trial of each case that went wrong. Without a run, write nothing."""
    folder = private_folder(project.root).parent / ARTIFACTS
    shutil.rmtree(folder, ignore_errors=True)
    run = lane_run(project, lane)
    if run is None:
        return []
    write_whole(folder / "run.json", msgspec.json.encode(run))
    write_whole(folder / "report.md", markdown.render(run, project.prefix).encode())
    write_whole(folder / "junit.xml", junit.render(run, project.prefix))
    if forge := current_forge():
        for name, content in forge.reports(run, project.prefix).items():
            write_whole(folder / name, content)
    # Held-out cases stay out of sight, and an artifact is open to all who can read the repository.
    keys = [key for key, case in run.cases.items() if (case.status != "passed" or case.errors) and not case.held_out]
    if keys:
        may_quote = may_quote_requests(project.config)
        # The reports are worth keeping even if the trials are damaged, or are not on this machine.
        with (
            suppress(SetupError),
            project.store.reader(run.id) as log,
            TrialLog(folder / "trials.db", write=True) as kept,
        ):
            for key in keys:
                for trial in log.trials(key):
                    kept.add(trial if may_quote else structs.replace(trial, requests=[]))
            kept.index()
    return sorted(folder.iterdir())
