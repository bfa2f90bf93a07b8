"""Hashes of what a run measures: the agent, its config and the cases.

A resumed run must find them all the same, and so must the shards of one run.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import structs

from proctor.cases import Selection
from proctor.cases.content import encode_stably
from proctor.ci.forge import current_forge
from proctor.files.io import digest
from proctor.files.layout import CONFIG, is_a_record
from proctor.git import TreeState
from proctor.project.local_files import files_under
from proctor.project.project import Project
from proctor.runner.request import RunRequest, what_is_measured
from proctor.user_code.imports import is_installed

_CODE = (".py", ".js", ".mjs", ".ts", ".j2", ".jinja", ".prompt")
_PROGRAMS = (*_CODE, ".cjs", ".tsx", ".go", ".rs", ".java", ".kt", ".cs", ".rb", ".php", ".sh")
_OUTPUTS = (".log", ".db", ".sqlite", ".pyc")


def code_files(root: Path) -> Iterator[Path]:
    """The files of a project in which the name of an environment variable shows that it may be read."""
    return (path for path in files_under(root) if path.suffix in _PROGRAMS)


def differing(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def _is_source(path: Path, root: Path) -> bool:
    # Of the files that git does not track, the others may well be the agent's own logs and outputs.
    if not path.is_relative_to(root) or is_installed(path):
        return False
    return path.suffix in _CODE or "prompt" in path.relative_to(root).as_posix().lower()


def is_dirty(project: Project, tree: TreeState | None) -> bool:
    """Whether the commit alone does not say what was measured."""
    if not tree or not project.repository:
        return False
    # A forge's job starts from a clean clone, so there an untracked file comes from its set-up or from a cache.
    untracked = [] if current_forge() else tree.untracked
    paths = (project.repository.root / path for path in tree.modified + untracked)
    return any(path.suffix != ".pyc" and not is_a_record(path, project.root) for path in paths)


def _files(root: Path, paths: Iterable[Path]) -> dict[str, str]:
    """The hash of each file that is part of the agent, whichever way a checkout has turned its line ends."""
    hashes = {}
    for path in paths:
        if path == root / CONFIG or path.suffix in _OUTPUTS or is_a_record(path, root):
            continue
        name = path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
        hashes[name] = digest(path.read_bytes().replace(b"\r\n", b"\n")) if path.is_file() else ""
    return hashes


def _cases_and_prompts(project: Project, selections: dict[str, Selection]) -> dict[str, str]:
    marks = "".join(f"{key}{item.hash}{item.case.pinned}{item.case.known_failure}" for key, item in selections.items())
    prompts = [project.prompt(agent) or "" for agent in sorted({item.agent for item in selections.values()})]
    return {"the cases": digest(marks.encode()), "a prompt": digest("\0".join(prompts).encode())}


def fingerprint(
    project: Project, selections: dict[str, Selection], tree: TreeState | None, sources: list[Path]
) -> dict[str, str]:
    """A hash of each thing that must not change before a run is resumed, under the name by which a refusal calls it."""
    root, paths, marks = project.root, set(sources), {}
    if project.repository and tree:
        paths |= {project.repository.root / name for name in tree.modified}
        others: Iterator[Path] = (project.repository.root / name for name in tree.untracked)
        marks["the commit"] = tree.commit or ""
    else:
        others = files_under(root)
    paths |= {path for path in others if _is_source(path, root)}
    # A run that a budget or a rate limit stopped is resumed once they have been raised.
    config = structs.replace(project.config, budget=None, prices=None, models=None, run=None)
    marks[CONFIG] = digest(encode_stably(config))
    return marks | _files(root, paths) | _cases_and_prompts(project, selections)


def shard_fingerprint(project: Project, request: RunRequest, sources: list[Path]) -> dict[str, str]:
    """The same for the shards of a run. Each machine has files of its own, so only imported code counts."""
    # The base is compared as a commit, since two machines may name it differently.
    options = structs.replace(what_is_measured(request), shard=None, base=None)
    suites = [
        (structs.replace(suite.settings, defaults=None), [item.key for item in suite.selections if item.case.smoke])
        for suite in project.suites.values()
    ]
    return {
        "the suites or options asked for": digest(encode_stably([options, suites])),
        CONFIG: digest(encode_stably(project.config)),
        **_cases_and_prompts(project, project.selections),
        **_files(project.root, (path for path in sources if path.is_relative_to(project.root))),
    }
