"""The files that `panels` under [board] names."""

from collections.abc import Iterator
from pathlib import Path

from proctor.errors import Problem, SetupError
from proctor.files.io import read_text
from proctor.project.project import Project

MAX_BYTES = 2**20


def panel_text(root: Path, file: str) -> str:
    path = (root / file).resolve()
    # A change to the config must not be able to publish any file of the machine that builds the board.
    if not path.is_relative_to(root) or path.suffix.lower() not in (".md", ".markdown", ".json"):
        raise SetupError.of("A panel is a .md or .json file inside the project.", "Change panels under [board].", file)
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise SetupError.of(f"The file is over a panel's limit of {MAX_BYTES >> 20} MiB.", "Shorten it.", file)
    return read_text(path, file)


def panel_problems(project: Project) -> Iterator[Problem]:
    """These only warn, since a job may write a panel's file just before it exports the board."""
    for position, file in enumerate(project.config.board.panels):
        try:
            panel_text(project.root, file)
        except SetupError as error:
            [problem] = error.problems
            message = f"The panel {file} cannot be shown. {problem.message}"
            yield project.document.problem(("board", "panels", position), message, problem.fix, warning=True)
