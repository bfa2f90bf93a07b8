"""Finding the edits behind a red run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from proctor.api.projects import ProjectOrFolder, open_project
from proctor.errors import SetupError
from proctor.files.io import write_whole
from proctor.results.explanation import Explanation
from proctor.worker.loop import run_sync


def why(
    project: ProjectOrFolder = ".",
    cases: Sequence[str] = (),
    *,
    max_requests: int = 400,
    patch: Path | str | None = None,
    resume: bool = True,
    on_step: Callable[[str], None] | None = None,
) -> Explanation:
    """Find the edits, or the commits, behind the last red run, and add them to its record. Its verdict stays.

    Args:
        project: A project, or its folder.
        cases: The cases to explain. By default, those that made the run red.
        max_requests: The most live requests to models. A lower cap under [budget] holds too.
        patch: A file for the patch that undoes the causes. It is empty if none is found.
        resume: Use the trials that an earlier search of the same run has made.
        on_step: Called with a sentence as each step of the search begins.
    """
    from proctor.why.why import explain

    if max_requests < 0:
        raise SetupError.of(f"max_requests is {max_requests}.", "Give 0 or more.")
    names = [cases] if isinstance(cases, str) else cases
    work = explain(open_project(project), names, max_requests, resume=resume, tell=on_step or (lambda _: None))
    explanation, undoing = run_sync(work)
    if patch:
        write_whole(Path(patch), undoing)
    return explanation
