"""Making, opening, checking and listing a project."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from proctor.cases import Selection, schema
from proctor.errors import Problem, SetupError
from proctor.project import listing
from proctor.project.listing import ListedSuite
from proctor.project.project import Project, find_root
from proctor.worker.loop import run_sync

if TYPE_CHECKING:
    import proctor.discovery.found
    import proctor.project.scaffold
else:
    from proctor.api.deferred import proctor

ProjectOrFolder = Project | Path | str


class CaseInFile(Struct, frozen=True):
    """A case as one suite runs it, and where that suite's file has it."""

    key: str
    """Its key in `Run.cases`."""
    title: str
    """Its id, or its full name if the suite includes it from another."""
    line: int
    keywords: frozenset[str]
    """Its kind, its tags, and "smoke" and "safety" where they apply."""
    suite: str
    suite_size: int
    sweep_only: bool
    """The suite is marked `when: sweep`, so it runs only if it is named."""


def init(folder: Path | str = ".") -> list[Path]:
    """Write the starter project into `folder`, and return its files. Nothing that exists is replaced."""
    return [Path(file) for file in new_project(folder, starter=True).files]


def find_agents(folder: Path | str = ".") -> "list[proctor.discovery.found.FoundAgent]":
    """List the agents in a folder and its subfolders. Their source is read, and nothing is imported or run."""
    from proctor.discovery.search import Search

    return Search(Path(folder)).agents


def new_project(
    folder: Path | str = ".",
    agents: Sequence[str] = (),
    *,
    starter: bool = False,
    choose: "proctor.project.scaffold.Choose | None" = None,
) -> "proctor.project.scaffold.NewProject":
    """Write the config, a first suite and lanes for the agent in a folder, or the starter if it has none.

    Where there are several, name some in `agents`, or give a function that picks from them. Nothing is replaced.
    """
    from proctor.project import scaffold

    return scaffold.new_project(Path(folder), agents, starter=starter, choose=choose)


def open_project(project: ProjectOrFolder = ".", *, in_process: bool = False) -> Project:
    """Open the project at or above a folder. A project that is open already is not read again.

    With `in_process`, every command runs the project's code in this process and not in workers.
    """
    opened = project if isinstance(project, Project) else Project(project)
    if in_process and not opened.in_process:
        opened = copy(opened)
        opened.in_process = True
    return opened


def find_project(folder: Path | str = ".") -> Project | None:
    """Open the project at or above a folder, or return None if there is none."""
    try:
        root = find_root(Path(folder))
    except SetupError:
        return None
    return Project(root)


async def lint_async(project: ProjectOrFolder = ".") -> list[Problem]:
    """Do what `lint` does, on the caller's event loop."""
    from proctor.runner.session import lint_project

    try:
        return await lint_project(open_project(project))
    except SetupError as error:
        return list(error.problems)


def lint(project: ProjectOrFolder = ".") -> list[Problem]:
    """Return every error and warning that can be found without calling a model."""
    return run_sync(lint_async(project))


def list_suites(project: ProjectOrFolder, names: Sequence[str] = ()) -> list[ListedSuite]:
    """List the named suites, or all of them, with their cases."""
    return listing.list_suites(open_project(project), names)


def cases_in_file(project: ProjectOrFolder, file: str) -> list[CaseInFile]:
    """List the cases of one suite file, given by its path from the project's root, such as "evals/orders.yaml".

    Cases that a suite includes from another are listed with its first file. Raises `SetupError` if this file cannot
    be read, whatever the state of the others.
    """
    project = open_project(project)
    if errors := [problem for problem in project.loader.problems if problem.file == file and not problem.warning]:
        raise SetupError(*errors)
    found = []
    for name, suite in project.suites.items():
        files = [read.document.file for read in project.loader.files[name]]
        if file not in files:
            continue
        for selection in suite.selections:
            origin, is_own = project.origin(selection), selection.home == name
            if file != (origin.document.file if is_own else files[0]):
                continue
            line = origin.document.line(origin.path) if is_own else None
            found.append(
                CaseInFile(
                    key=selection.key,
                    title=selection.case.id if is_own else selection.name,
                    line=line or 1,
                    keywords=_keywords(selection),
                    suite=name,
                    suite_size=len(suite.selections),
                    sweep_only=suite.settings.when == "sweep",
                )
            )
    return found


def _keywords(selection: Selection) -> frozenset[str]:
    case = selection.case
    words = [case.kind, *(case.tags or ())]
    if case.smoke:
        words.append("smoke")
    if selection.safety:
        words.append("safety")
    return frozenset(word for word in words if word)


def suite_schema() -> dict[str, Any]:
    """Return the JSON Schema of a suite file, for editors."""
    return schema.suite_schema()
