"""Searches a folder for agents, names them, and picks those that the user asks for."""

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, count
from pathlib import Path, PurePosixPath

from proctor.discovery.found import FoundAgent
from proctor.discovery.node_agents import SUFFIXES, NodeCode
from proctor.discovery.python_agents import python_agents
from proctor.discovery.python_code import Code
from proctor.discovery.python_modules import Modules
from proctor.errors import SetupError, suggest
from proctor.files.layout import CONFIG
from proctor.git import Repository

MOST_FILES = 20_000
_MOST_BYTES = 2**20
"""A longer file is generated, or a bundle."""
_MANIFESTS = ("package.json", "langgraph.json")
_NOT_SOURCE = frozenset({"node_modules", "site-packages", "__pycache__", "dist", "build", "venv", "_files"})
_TESTS = re.compile(r"(^|/)(tests?|__tests__|e2e|evals?)/|(^|/)(test_[^/]*|conftest\.py)$|[._](test|spec)\.\w+$")
_EXAMPLES = re.compile(r"(^|/)(examples?|samples?|docs?|demos?|scripts|notebooks|benchmarks?|legacy)/")
_SAYS_NOTHING = frozenset({
    "", "agent", "agents", "answer", "app", "ask", "assistant", "backend", "build", "call", "chat", "cli", "compiled",
    "core", "create", "get", "graph", "handle", "index", "init", "lib", "main", "make", "message", "py", "query",
    "respond", "root", "run", "smoke", "src", "the", "turn", "workflow",
})  # fmt: skip


class Search:
    """One look at a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._taken: set[str] = set()

    @cached_property
    def files(self) -> list[PurePosixPath]:
        """The source files that git would commit, but for other projects' and those that are installed or built."""
        repository = Repository.around(self.folder) if self.folder.is_dir() else None
        listed = repository.working_files() if repository else list(self._walk())
        names = [
            name.removeprefix(repository.prefix if repository else "")
            for name in listed
            if not repository or name.startswith(repository.prefix)
        ]
        apart = tuple(
            name.removesuffix(mark) for name in names for mark in ("pyvenv.cfg", CONFIG) if name.endswith(f"/{mark}")
        )
        files = []
        for file in (PurePosixPath(name) for name in names if not name.startswith(apart)):
            is_source = file.suffix in (".py", *SUFFIXES) or file.name in _MANIFESTS
            if is_source and not any(map(_is_left_out, file.parts)) and self._can_read(file):
                files.append(file)
        if len(files) > MOST_FILES:
            message = f"There are over {MOST_FILES:,} source files in {self.folder}, too many to search."
            raise SetupError.of(message, "Run `proctor init` in the agent's own folder.")
        return files

    def _walk(self) -> Iterator[str]:
        for seen, (folder, inner, names) in enumerate(os.walk(self.folder)):
            if seen > MOST_FILES:
                message = f"There are over {MOST_FILES:,} folders in {self.folder}, too many to search."
                raise SetupError.of(message, "Run `proctor init` in the agent's own folder.")
            inner[:] = [] if "pyvenv.cfg" in names else [name for name in inner if not _is_left_out(name)]
            yield from (Path(folder, name).relative_to(self.folder).as_posix() for name in names)

    def _can_read(self, file: PurePosixPath) -> bool:
        path = self.folder / file
        return path.is_file() and path.stat().st_size <= _MOST_BYTES and os.access(path, os.R_OK)

    @cached_property
    def _app_files(self) -> list[PurePosixPath]:
        return [file for file in self.files if not _TESTS.search(str(file))]

    @cached_property
    def agents(self) -> list[FoundAgent]:
        """All that were found, the likeliest first. Examples count only where nothing else can be run."""
        code = Code(Modules(self.folder, self._app_files))
        served = [
            agent
            for wanted in self._served_graphs()
            if PurePosixPath(wanted[0]) in code.modules.files
            for agent in python_agents(code, wanted)
        ]
        # Where an app says which graphs it serves, the rest of its code is their parts.
        apps = {file.parent for file in self._app_files if file.name == "langgraph.json"} if served else set()
        found = served + [agent for agent in python_agents(code) if apps.isdisjoint(PurePosixPath(agent.file).parents)]
        found += NodeCode(self.folder, self._app_files).agents()
        own = [agent for agent in found if not _EXAMPLES.search(agent.file)]
        found = own if any(not agent.obstacle for agent in own) else found
        found = list({agent.place: agent for agent in found}.values())
        found.sort(key=lambda agent: (bool(agent.obstacle), not agent.tools, agent.place))
        self._name(found)
        return found

    def _served_graphs(self) -> Iterator[tuple[str, str]]:
        for manifest in (file for file in self._app_files if file.name == "langgraph.json"):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for graph in json.loads((self.folder / manifest).read_bytes())["graphs"].values():
                    file, _, name = (graph["path"] if isinstance(graph, dict) else graph).partition(":")
                    yield posixpath.normpath(manifest.parent / file), name

    def _name(self, agents: list[FoundAgent]) -> None:
        """Name each after the nearest word that says something: of its variable, its file or a folder."""
        options = [_names_for(agent, self.folder.name) for agent in agents]
        firsts, taken = Counter(names[0] for names in options), self._taken
        for agent, (first, *others) in zip(agents, options, strict=True):
            longer = (
                [other if first in other else f"{other}-{first}" for other in others[:-1]] if firsts[first] > 1 else []
            )
            numbered = (f"{first}-{number}" for number in count(2))
            agent.name = next(name for name in chain(longer, [first], numbered) if name not in taken)
            taken.add(agent.name)

    def pick(self, wanted: str) -> FoundAgent:
        """The agent with this name or place. A Python name may be one that the search passed over."""
        file, _, attribute = wanted.partition(":")
        as_module = f"/{file.replace('.', '/')}.py"
        files = [
            str(each) for each in self.files if str(each) == posixpath.normpath(file) or f"/{each}".endswith(as_module)
        ]
        matches = [agent for agent in self.agents if agent.name == wanted]
        matches = matches or [
            agent for agent in self.agents if agent.file in files and attribute in ("", agent.attribute)
        ]
        if not matches and attribute:
            code = Code(Modules(self.folder, self.files))
            matches = [
                agent for each in files if each.endswith(".py") for agent in python_agents(code, (each, attribute))
            ]
            self._name(matches)
        if len(matches) > 1:
            raise SetupError.of(
                f'"{wanted}" fits several agents.', f"Give one of {', '.join(agent.place for agent in matches)}."
            )
        if not matches:
            fix = suggest(wanted, [agent.name for agent in self.agents], "agents")
            raise SetupError.of(
                f'No agent "{wanted}" was found.',
                f"{fix} Any other is given as FILE:NAME: a framework's agent, or a function that takes text.",
            )
        return matches[0]


def _is_left_out(name: str) -> bool:
    return name.startswith(".") or name in _NOT_SOURCE


def _names_for(agent: FoundAgent, folder: str) -> list[str]:
    file = PurePosixPath(agent.file)
    names = []
    for text in (*agent.attribute.split("."), file.stem, *reversed(file.parent.parts), folder):
        words = re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
        if said := [word for word in words if word not in _SAYS_NOTHING and not word.isdigit()]:
            names.append("-".join(said))
    return list(dict.fromkeys(names)) or ["agent"]
