"""Reviews candidates, for the terminal and the scoreboard: list, edit, drop or keep. Each step is saved at once."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from proctor.curate import editing
from proctor.curate.candidates import Candidate, Candidates, ExpectedLabel
from proctor.curate.faults import CandidateFault, find_faults
from proctor.curate.keeping import add_to_suites
from proctor.errors import SetupError, suggest
from proctor.files.locking import sole_editor
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import Run
from proctor.runner.request import RunRequest
from proctor.runner.run import run_suites
from proctor.worker.loop import run_sync

logger = logging.getLogger(__name__)


class Waiting(Struct):
    """A candidate that waits for review, with its faults."""

    candidate: Candidate
    faults: list[CandidateFault]

    @property
    def text(self) -> str:
        """The case as YAML, to show or to edit."""
        return self.candidate.text


def waiting(project: Project, suite: str | None = None) -> list[Waiting]:
    """List the candidates that wait for review, each with its faults against the suites as they are on disk now."""
    everyone = Candidates(project).all()
    chosen = [candidate for candidate in everyone if suite in (None, candidate.suite)]
    if suite and not chosen and suite not in project.suites:
        known = {*project.suites, *(candidate.suite for candidate in everyone)}
        raise SetupError.of(f'There is no suite "{suite}".', suggest(suite, known, "suites"))
    faults = find_faults(Project(project.root), chosen)
    return [Waiting(candidate, faults[candidate.name]) for candidate in chosen]


def look_at(project: Project, name: str) -> Waiting:
    """Return one candidate, with its faults against the suites but not against other candidates."""
    [candidate] = Candidates(project).named([name])
    return Waiting(candidate, find_faults(Project(project.root), [candidate])[candidate.name])


def _change(project: Project, name: str, edited: Callable[[Candidate], Candidate]) -> Candidate:
    store = Candidates(project)
    with sole_editor(project.root):
        [candidate] = map(edited, store.named([name]))
        store.save([candidate])
    return candidate


def edit(project: Project, name: str, case: str | dict[str, Any]) -> Candidate:
    """Replace a candidate's case, given as YAML text or as a mapping. It goes on waiting."""
    if isinstance(case, str):
        return _change(project, name, lambda candidate: editing.with_text(candidate, case))
    return _change(project, name, lambda candidate: editing.with_case(candidate, case))


def add_checks(project: Project, name: str, checks: dict[str, Any]) -> Candidate:
    """Set keys of a candidate's `expect`. None removes one."""
    return _change(project, name, lambda candidate: editing.with_checks(candidate, checks))


def relabel(project: Project, name: str, label: ExpectedLabel) -> Candidate:
    """Set the label that a candidate expects."""
    return _change(project, name, lambda candidate: editing.with_label(candidate, label))


def drop(project: Project, names: Sequence[str]) -> list[Candidate]:
    """Set candidates aside. `sample` and `generate` will not offer them again."""
    store = Candidates(project)
    with sole_editor(project.root):
        chosen = store.named(names)
        for candidate in chosen:
            store.move(candidate, "dropped")
    return chosen


def keep(project: Project, names: Sequence[str]) -> list[str]:
    """Add candidates to their suites, and return the new cases' names. If lint would refuse one, none is added."""
    with sole_editor(project.root):
        return [kept.case_name for kept in add_to_suites(project.root, Candidates(project).named(names))]


def run_kept(project: Project, on_progress: OnProgress | None = None) -> Run | None:
    """Run one trial of each kept case that has had none, so that a case which cannot pass shows at once."""
    project, store = Project(project.root), Candidates(project)
    kept = store.all("kept")
    if not kept:
        return None
    project.require_readable()
    present = [candidate for candidate in kept if candidate.case_name in project.selections]
    logger.info("Running %d kept cases; %d more are no longer in a suite", len(present), len(kept) - len(present))
    run = None
    if present:
        suites = tuple({candidate.suite for candidate in present})
        request = RunRequest(suites=suites, only=tuple(candidate.case_name for candidate in present), runs=1)
        run = run_sync(run_suites(project, request, on_progress))
    for candidate in kept:
        case = run.cases.get(candidate.case_name) if run else None
        if candidate not in present or (case and case.runs > case.errors):
            store.forget(candidate, "kept")
    return run
