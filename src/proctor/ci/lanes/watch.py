"""Decides which files a lane watches. Paths are from the repository's root, and nothing is imported to find them."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from proctor.files.layout import CONFIG, EVALS, HISTORY, LABELS
from proctor.project.ci_settings import Lane
from proctor.project.project import Project
from proctor.user_code.import_graph import ImportGraph

WHOLE_REPOSITORY = "/"
"""What a lane watches unless it says otherwise. No search of an agent's code finds all the files that it reads."""

_AGENT_REFERENCE_KEYS = ("entry", "factory", "tools", "deps", "input", "output")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GENERATED = re.compile(r"(?:^|/)(?:__pycache__|\.proctor)/")


def glob_regex(pattern: str) -> str:
    """Translate a glob to a regular expression. One star stays within a folder, and two do not.

    This is not gitignore's dialect: "**.md" matches at any depth, as in GitHub's filters, and brackets are literal.
    """
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in re.split(r"(\*\*/?|[*?])", pattern))


def _matches_any(patterns: list[re.Pattern[str]], path: str) -> bool:
    return any(pattern.fullmatch(path) for pattern in patterns)


class Watch:
    """The files whose change makes a project's lanes run.

    `extra_files` are paths that count although they may be gone from the disk, such as those that a change deletes.
    `versions` are read in place of what the disk has at their paths.
    """

    def __init__(self, project: Project, extra_files: Collection[str] = (), versions: Mapping[str, bytes] = {}) -> None:
        self.project = project
        self.prefix = project.prefix
        self.graph = ImportGraph(
            project.root, project.repository, extra_files, project.config.run.python_path, versions
        )

    def watched(self, lanes: Iterable[Lane], paths: Collection[str]) -> set[str]:
        """Return those of `paths` that any lane lists, and the config, suites, prompts and code, which always count."""
        found = {path for path in paths if self.is_config_or_eval(path) or path in self.prompts or path in self.sources}
        for lane in lanes:
            found |= self.listed(lane, paths)
        records = (f"{self.prefix}{HISTORY}/", f"{self.prefix}{LABELS}/")
        return {path for path in found if not path.startswith(records) and not _GENERATED.search(path)}

    def listed(self, lane: Lane, paths: Iterable[str]) -> set[str]:
        """Return those of `paths` that the lane's `watch` setting, or its default, covers."""
        globs = lane.watch or []
        wanted = [glob for glob in globs if not glob.startswith("!")] or [WHOLE_REPOSITORY]
        included = [self.pattern(glob) for glob in wanted]
        excluded = [self.pattern(glob[1:]) for glob in globs if glob.startswith("!")]
        return {path for path in paths if _matches_any(included, path) and not _matches_any(excluded, path)}

    def pattern(self, glob: str) -> re.Pattern[str]:
        """Compile a file, folder or glob that is from the project's root, or after a "/", from the repository's."""
        glob = glob.replace("\\", "/")
        path = posixpath.normpath(glob.lstrip("/") if glob.startswith("/") else self.prefix + glob)
        return re.compile(".*" if path == "." else f"{glob_regex(path)}(?:/.*)?", re.DOTALL)

    def is_config_or_eval(self, path: str) -> bool:
        """Tell whether `path` is the project's proctor.toml, or lies under its evals folder."""
        return path == self.prefix + CONFIG or path.startswith(f"{self.prefix}{EVALS}/")

    @cached_property
    def prompts(self) -> set[str]:
        """The prompt files of the agents and the judge."""
        config = self.project.config
        names = [*(agent.prompt for agent in config.agents.values()), config.judge.prompt]
        paths: list[Path] = []
        for name in filter(None, names):
            path = self.project.root / name
            paths += [Path(os.path.normpath(path)), path.resolve()]  # a link and its target both decide the text
        return set(filter(None, map(self.graph.name_of, paths)))

    @cached_property
    def agent_entry_points(self) -> list[str]:
        """The files that the settings of agents, their servers and providers name."""
        config = self.project.config
        agents = list(config.agents.values())
        servers = [server for agent in agents for server in agent.mcp.values()]

        references = [getattr(agent, key) for agent in agents for key in _AGENT_REFERENCE_KEYS]
        references += [server.entry for server in servers]
        references += [provider.function for provider in config.providers.values()]

        # Any word of a command may be a file, and the word after -m is a module.
        commands = [agent.command for agent in agents] + [server.command for server in servers]
        words = [word for command in commands for word in command or ()]
        references += [f"{module}.__main__" for flag, module in pairwise(words) if flag == "-m"]
        return self.graph.named_files(references=[one for one in references if isinstance(one, str)], paths=words)

    @cached_property
    def agent_sources(self) -> set[str]:
        """Those files, and all that they import."""
        return self.graph.with_imports(self.agent_entry_points)

    @cached_property
    def suite_sources(self) -> set[str]:
        """The Python files under evals, and all that they import, such as fixtures, checks or the agent itself."""
        own = [path for path in self.graph.files if path.endswith(".py") and self.is_config_or_eval(path)]
        return self.graph.reachable_files(paths=[path.removeprefix(self.prefix) for path in own])

    @cached_property
    def sources(self) -> set[str]:
        """All the code that a run may use: the agents' and the suites'."""
        return self.agent_sources | self.suite_sources
