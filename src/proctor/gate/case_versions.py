"""Comparing the base commit's version of a case with the change's. Both come from catalogs."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import Any

from msgspec import structs

from proctor.cases import Case, Expect, Selection
from proctor.cases.catalog import name_in
from proctor.cases.content import asked_digest
from proctor.cases.suite import given
from proctor.checks.expect import CALL_OPTIONS, CHECKS, check_names, threshold_of
from proctor.checks.tool_names import tool_mentions, with_tool_names
from proctor.ci.lanes.watch import Watch
from proctor.files.layout import EVALS, FILES, is_a_record
from proctor.gate.base_commit import Base
from proctor.gate.manifest import Manifest
from proctor.gate.renamed_code import RenamedCode
from proctor.project.project import Project
from proctor.user_code.restoring import with_earlier_definitions

PROSE = (".md", ".rst")
_PART_OF_A_PATH = re.compile(r"""(?<=["'`/])[\w.-]+(?=["'`/])""")


def tools_named(case: Case) -> Iterator[str]:
    """Each place where a case names a tool, in order."""
    for expect in case.expects:
        yield from (mention.tool for mention in tool_mentions(expect))
    yield from case.stubs or ()


def with_tools_renamed(case: Case, names: Mapping[str, str], arguments: Mapping[str, Mapping[str, str]]) -> Case:
    def checks(expect: Expect | None) -> Expect | None:
        return expect and with_tool_names(expect, names, arguments)

    if not names and not arguments:
        return case
    turns = case.turns and [structs.replace(turn, expect=checks(turn.expect)) for turn in case.turns]
    stubs = case.stubs and {names.get(tool, tool): result for tool, result in case.stubs.items()}
    return structs.replace(case, expect=checks(case.expect), turns=turns, stubs=stubs)


def moved_cases(base: Manifest, ours: Manifest) -> dict[str, str]:
    """From a case's key on the base to its key now: where it has the same content, or else the same id and input."""

    def id_and_input(item: Selection) -> str:
        return f"{item.case.id} {asked_digest(structs.replace(item.case, stubs=None))}"

    moved: dict[str, str] = {}
    for mark in (attrgetter("hash"), id_and_input):
        arrived: dict[str, list[str]] = defaultdict(list)
        for key in sorted(ours.cases.keys() - base.cases.keys() - set(moved.values()), reverse=True):
            arrived[mark(ours.cases[key])].append(key)
        for key in sorted(base.cases.keys() - ours.cases.keys() - moved.keys()) if arrived else ():
            if keys := arrived[mark(base.cases[key])]:
                moved[key] = keys.pop()
    return moved


def likely_renames(base: Manifest, ours: Manifest) -> dict[str, str]:
    """The tools whose old name has left every case, each time for the same name, which no case had before."""
    successors: dict[str, set[str]] = {}
    moved = moved_cases(base, ours)
    for key, before in base.cases.items():
        if (item := ours.cases.get(moved.get(key, key))) and item.hash != before.hash:
            then, now = list(tools_named(before.case)), list(tools_named(item.case))
            for old, new in zip(then, now, strict=True) if len(then) == len(now) else ():
                successors.setdefault(old, set()).add(new)
    if not successors:
        return {}
    named_then, named_now = (
        {tool for item in side.cases.values() for tool in tools_named(item.case)} for side in (base, ours)
    )
    renames = {old: min(new) for old, new in successors.items() if len(new) == 1}
    return {old: new for old, new in renames.items() if old not in named_now and new not in named_then}


def asks_the_same(before: Case, now: Case) -> bool:
    """Whether the agent is given the same, and by a fixture of the same name."""
    return asked_digest(before) == asked_digest(now) and name_in(before.fixture or "") == name_in(now.fixture or "")


def _includes(now: Any, before: Any) -> bool:
    if isinstance(now, list) and isinstance(before, list):
        return all(item in now for item in before)
    if isinstance(now, dict) and isinstance(before, dict):
        return all(key in now and now[key] == value for key, value in before.items())
    return False


def _keeps(before: Expect, now: Expect) -> bool:
    then_given, now_given = given(before), given(now)
    for name in check_names(before):
        threshold, new_threshold = (threshold_of(expect, name, safety=False) for expect in (before, now))
        if name not in now_given or (new_threshold or 0) < (threshold or 0):
            return False
        # Under a lowered threshold, an easy item that is added makes up for a hard one that fails.
        may_grow = CHECKS[name].adds_to_defaults and new_threshold in (None, 1)
        if now_given[name] != then_given[name] and not (may_grow and _includes(now_given[name], then_given[name])):
            return False
    return not before.call_sequences or all(getattr(before, option) == getattr(now, option) for option in CALL_OPTIONS)


def keeps_every_check(before: Case, now: Case) -> bool:
    """Whether each check of `before` is in `now`, at least as strict. The two must ask the same."""
    turns = zip(before.turns or (), now.turns or (), strict=True)
    pairs = [(before.expect, now.expect), *((old.expect, new.expect) for old, new in turns)]
    return all(old is None or (new is not None and _keeps(old, new)) for old, new in pairs)


class CodeChanges:
    """Which of the code behind the base's cases a change has touched. Paths are from the repository's root."""

    def __init__(self, project: Project, base: Base, manifest: Manifest) -> None:
        self._project = project
        self._base = base
        self._base_config = manifest.config
        self._files = manifest.catalog.code_files
        self._watch = Watch(project, base.changed)
        self._reached: dict[str, set[str]] = {}
        self._differs: dict[str, bool] = {}

    @cached_property
    def _code_on_base(self) -> dict[str, bytes]:
        """The base's version of each changed Python file that it has."""
        changed = (path for path in self._base.changed if path.endswith(".py"))
        return self._base.repository.contents(self._base.commit, changed)

    @cached_property
    def _watch_on_base(self) -> Watch:
        return Watch(self._project, self._base.changed, self._code_on_base)

    @cached_property
    def _agent_sources(self) -> set[str]:
        """The cases' own code does not become the agent's because the change has the agent import it."""
        on_base = self._watch_on_base
        of_the_cases = on_base.graph.reachable_files(paths=self._files.values()) - on_base.agent_sources
        return (self._watch.agent_sources - of_the_cases) | self._agent_sources_gone

    @cached_property
    def _agent_sources_gone(self) -> set[str]:
        """The modules of the base's agents that the change moves or deletes."""
        graph, agents = self._watch_on_base.graph, self._base_config.agents.values()
        entries = [entry for agent in agents if isinstance(entry := agent.entry or agent.factory, str)]
        sources = graph.with_imports(graph.named_files(references=entries)) & self._code_on_base.keys()
        return {path for path in sources if not (self._base.repository.root / path).exists()}

    @cached_property
    def _changed(self) -> set[str]:
        """The changed files, but for those with code of the cases that only follow a rename or a move in the agent."""
        graph, before, now = self._watch.graph, self._code_on_base, {}
        of_the_cases = graph.reachable_files(paths=self._files.values()) & before.keys()
        if not of_the_cases:
            return self._base.changed
        for path in (path for path in self._base.changed if path.endswith(".py")):
            with suppress(OSError):  # the change deletes it
                now[path] = graph.source_of(path)
        named_by_cases = {name_in(code).partition(":")[2] for code in self._files}
        renamed = RenamedCode(before, now, self._agent_sources - self._agent_sources_gone, named_by_cases)
        return self._base.changed - {
            path for path in of_the_cases & now.keys() if renamed.explains(before[path], now[path])
        }

    def _own_file(self, code: str) -> str:
        return posixpath.normpath(self._project.prefix + self._files.get(code, ""))

    def _changed_for(self, code: str) -> set[str]:
        """The changed files that a check or a fixture imports or is in, and that are no part of an agent."""
        file = self._files.get(code, "")
        if file not in self._reached:
            reached = self._watch.graph.reachable_files(paths=[file]) & self._changed
            self._reached[file] = reached - self._agent_sources if reached else reached
        return self._reached[file]

    def _means_something_else(self, path: str) -> bool:
        """Whether a Python file differs from the base's in more than comments and layout."""
        if path not in self._differs:
            try:
                then, now = self._code_on_base[path], self._watch.graph.source_of(path)
                self._differs[path] = ast.dump(ast.parse(then)) != ast.dump(ast.parse(now))
            except (KeyError, OSError, SyntaxError, ValueError):
                self._differs[path] = True
        return self._differs[path]

    def is_edited(self, code: str, now: Collection[str | None]) -> bool:
        """Whether its own file makes a check or a fixture other than any that the case has `now`."""
        return code not in now and self._own_file(code) in self._changed

    def helper_is_edited(self, code: str) -> bool:
        """Whether a module that only cases use, and that this code imports, was edited."""
        return any(map(self._means_something_else, self._changed_for(code) - {self._own_file(code)}))

    def may_be_affected(self, code: str) -> bool:
        """The same for anything that it is likely to read: its own file, its helpers, or data beside the cases."""
        return bool(self._changed_for(code)) or self._data_is_changed

    @cached_property
    def _data_is_changed(self) -> bool:
        folder = f"{self._project.prefix}{FILES}/"
        return any(path.startswith(folder) and not path.endswith(".py") for path in self.of_the_cases)

    @cached_property
    def edits_the_agents_prose(self) -> bool:
        """Whether a prompt has changed, or a document whose name or folder the agent's code has in a path."""
        prose = {path for path in self._base.changed if path.endswith(PROSE)}
        names = {part for path in prose for part in path.removeprefix(self._project.prefix).split("/")}
        for file in self._agent_sources if prose else ():
            with suppress(OSError):  # the change deletes it
                if names.intersection(_PART_OF_A_PATH.findall(self._watch.graph.source_of(file).decode("latin-1"))):
                    return True
        return not prose.isdisjoint(self._watch.prompts)

    @cached_property
    def of_the_cases(self) -> set[str]:
        """The changed files that belong to the cases and not to the agent."""
        project, root = self._project, self._base.repository.root
        in_evals = {
            path
            for path in self._changed
            if path.startswith(f"{project.prefix}{EVALS}/") and not is_a_record(root / path, project.root)
        }
        imported = {path for code in self._files for path in self._changed_for(code)}
        moved = self._agent_sources_gone.intersection(map(self._own_file, self._files))  # the base's cases name these
        return ((in_evals | imported) - self._agent_sources - self._watch.prompts) | moved

    @cached_property
    def modules_with_the_bases_code(self) -> dict[str, bytes]:
        """The agent's changed modules that hold a fixture or a check, each with the base's version of those alone."""
        names: dict[str, set[str]] = {}
        for code in self._files:
            if (path := self._own_file(code)) in self._code_on_base and path in self._agent_sources & self._changed:
                names.setdefault(path, set()).add(name_in(code).partition(":")[2])
        modules = {}
        for path, own in names.items():
            with suppress(
                OSError, SyntaxError, ValueError
            ):  # then the base's cases cannot be loaded, which is an error
                now, before = self._watch.graph.source_of(path), self._code_on_base[path]
                modules[path] = with_earlier_definitions(now, before, own, self._names_used_beside(path))
        return modules

    def _names_used_beside(self, path: str) -> set[str]:
        """The words of the agents' settings, and of their other files that mention this module, on the base."""
        module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
        others = (file for file in self._watch_on_base.agent_sources - {path} if file.endswith(".py"))
        texts = [self._watch_on_base.graph.source_of(file).decode(errors="replace") for file in others]
        texts.append(repr(self._project.config.agents))
        return {word for text in texts if module in text for word in re.findall(r"\w+", text)}
