"""The project's files as a clean clone will have them. Paths are from the repository's root."""

import posixpath
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from proctor.ci.lanes.watch import Watch
from proctor.ci.workflows.simulation import as_mapping
from proctor.files.documents import TomlDocument, parse_json
from proctor.files.io import read_text
from proctor.files.layout import EVALS
from proctor.project.project import Project


class Tree:
    """A file that git ignores is not in it: a lock file that CI will not get is of no use."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.watch = Watch(project)
        self.root = self.watch.graph.root
        self.home = PurePosixPath(project.prefix)
        """The project's folder."""

    def has(self, path: PurePosixPath) -> bool:
        return str(path) in self.watch.graph.files and (self.root / path).is_file()

    def has_folder(self, path: PurePosixPath) -> bool:
        return any(file.startswith(f"{path}/") for file in self.watch.graph.files)

    def text(self, path: PurePosixPath) -> str:
        """Read a file, or return "" if there is none."""
        return read_text(self.root / path, str(path)) if self.has(path) else ""

    def data(self, path: PurePosixPath) -> dict[str, Any]:
        """Parse a JSON or TOML file, or return {} if there is none."""
        if not (text := self.text(path)):
            return {}
        return as_mapping(parse_json(text, str(path)) if path.suffix == ".json" else TomlDocument(str(path), text).data)

    def nearest(self, folder: PurePosixPath, *names: str) -> PurePosixPath | None:
        """Find a file with one of `names`, in `folder` or else above it."""
        return next((path for above in upwards(folder) for name in names if self.has(path := above / name)), None)

    @property
    def has_submodules(self) -> bool:
        return self.has(PurePosixPath(".gitmodules"))

    @property
    def uses_lfs(self) -> bool:
        files = (PurePosixPath(file) for file in self.watch.graph.files if file.endswith(".gitattributes"))
        return any("filter=lfs" in self.text(file) for file in files)

    @cached_property
    def commands(self) -> list[tuple[PurePosixPath, list[str]]]:
        """The folder and the words of each program that is an agent or an agent's MCP server."""
        found = []
        for agent in self.project.config.agents.values():
            if agent.command:
                folder = self.watch.graph.name_of((self.project.root / (agent.folder or "")).resolve())
                found.append((PurePosixPath(folder or self.home), agent.command))
            found += [(self.home, server.command) for server in agent.mcp.values() if server.command]
        return found

    @cached_property
    def code_folders(self) -> list[PurePosixPath]:
        """Where to look for the files that say what to install: by the agents' code first, then by the config."""
        entries = [PurePosixPath(file).parent for file in sorted(self.watch.agent_entry_points)]
        # A module under evals/ only leads to the agent, which is then on the import path.
        own = [folder for folder in entries if not folder.is_relative_to(self.home / EVALS)]
        paths = [posixpath.normpath(self.home / folder) for folder in self.project.config.run.python_path]
        imported = [PurePosixPath(path) for path in paths if not path.startswith("..")]
        return list(dict.fromkeys([*own, *imported, *(folder for folder, _ in self.commands), self.home]))


def upwards(folder: PurePosixPath) -> Iterable[PurePosixPath]:
    return (folder, *folder.parents)


def table(data: Any, *keys: str) -> dict[str, Any]:
    """Return the mapping at `keys` of a parsed file, or {} if it has none there."""
    for key in keys:
        data = as_mapping(data).get(key)
    return as_mapping(data)
