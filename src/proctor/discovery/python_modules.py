"""A folder's Python files: which one an import means, and from where an agent must be imported."""

import ast
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

LIBRARIES = frozenset({
    "agents", "agno", "anthropic", "autogen_agentchat", "boto3", "crewai", "deepagents", "google", "groq", "langchain",
    "langchain_anthropic", "langchain_classic", "langchain_core", "langchain_google_genai", "langchain_openai",
    "langgraph", "langgraph_supervisor", "langgraph_swarm", "litellm", "llama_index", "mistralai", "ollama", "openai",
    "pydantic_ai", "smolagents", "strands", "together",
})  # fmt: skip
_IMPORT_LINE = re.compile(r"^[ \t]*(?:from|import)[ \t]+(?:[^\n(]*\([^)]*\)|[^\n]*)", re.MULTILINE)
API_PATH = re.compile(r"/chat/completions|/v1/messages|/v1/responses")
"""For code that asks a model through a plain HTTP client."""
_OPENS_A_FILE = re.compile(r"open|Path|connect|read_csv|read_json|listdir|\w+Loader")


def last_name(node: ast.expr) -> str:
    """The "create" of `client.messages.create`."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


@dataclass(eq=False)
class Module:
    file: PurePosixPath
    tree: ast.Module

    @cached_property
    def _calls_and_imports(self) -> list[ast.AST]:
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Call | ast.Import | ast.ImportFrom)]

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self._calls_and_imports if isinstance(node, ast.Call)]

    @cached_property
    def opened_paths(self) -> list[ast.expr]:
        """The expressions by which it may open a file."""
        return [call.args[0] for call in self.calls if call.args and _OPENS_A_FILE.fullmatch(last_name(call.func))]

    @cached_property
    def imports(self) -> list[tuple[str, int]]:
        """Each module that it may import, with the number of leading dots."""
        found = []
        for node in self._calls_and_imports:
            if isinstance(node, ast.Import):
                found += [(alias.name, 0) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names = [".".join(filter(None, [node.module, alias.name])) for alias in node.names]
                found += [(name, node.level) for name in (node.module or "", *names)]
        return list(dict.fromkeys(found))

    @property
    def packages(self) -> set[str]:
        return {name.partition(".")[0] for name, level in self.imports if not level}


class ImportPlan(NamedTuple):
    names: dict[Module, str]
    """The dotted name of a module, and of each that it imports."""
    roots: list[PurePosixPath]


class Modules:
    def __init__(self, folder: Path, files: Collection[PurePosixPath]) -> None:
        self.folder = folder
        self.files = {file for file in files if file.suffix == ".py"}
        # A library's own source, as in its repository or where it is copied in, has no agent of the app's.
        tops = [root / name for name in LIBRARIES for root in self._package_roots.get(name, ())]
        copies = {top for top in tops if top.name != "agents" or top / "run_context.py" in self.files}
        self.files = {file for file in self.files if copies.isdisjoint(file.parents)} if copies else self.files
        self._parsed: dict[PurePosixPath, Module | None] = {}
        self._imported: dict[Module, list[tuple[PurePosixPath, PurePosixPath]]] = {}
        self._located: dict[tuple[str, PurePosixPath], tuple[PurePosixPath, PurePosixPath] | None] = {}

    def parse(self, file: PurePosixPath) -> Module | None:
        """None for a file that this Python cannot read. The agent's own error would show once it is imported."""
        if file not in self._parsed:
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._parsed[file] = Module(file, ast.parse((self.folder / file).read_bytes()))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                self._parsed[file] = None
        return self._parsed[file]

    def near_a_model(self) -> list[PurePosixPath]:
        """The files that import a model's library or name its API, and those that may import one of them in turn."""
        importers: dict[str, list[PurePosixPath]] = defaultdict(list)
        found = set()
        for file in self.files:
            source = (self.folder / file).read_text("utf-8-sig", "replace")
            for word in set(re.findall(r"\w+", " ".join(_IMPORT_LINE.findall(source)))):
                importers[word].append(file)
            if API_PATH.search(source):
                found.add(file)
        words = [*LIBRARIES, *map(_module_name, found)]
        for word in words:  # it grows meanwhile
            new = set(importers.pop(word, ())) - found
            found |= new
            words += map(_module_name, new)
        return sorted(found)

    def find(self, name: str, level: int, importer: Module) -> Module | None:
        """The module that an import means, if it is one of the folder's."""
        if level:
            above = importer.file.parents
            file = self._file_at(above[level - 1], name) if level <= len(above) else None
        else:
            located = self._locate(name, importer.file.parent)
            file = located[1] if located else None
        return self.parse(file) if file else None

    def _file_at(self, root: PurePosixPath, name: str) -> PurePosixPath | None:
        path = root.joinpath(*name.split("."))
        options = [path / "__init__.py", *([path.with_name(f"{path.name}.py")] if name else [])]
        return next((file for file in options if file in self.files), None)

    def _is_package(self, folder: PurePosixPath) -> bool:
        return folder / "__init__.py" in self.files and folder.name.isidentifier() and folder.name != "src"

    def _hides_a_library(self, root: PurePosixPath, package: str) -> bool:
        """Whether importing from here would put one of the folder's modules in the place of a library."""
        file = self._file_at(root, package) if package in LIBRARIES else None
        module = self.parse(file) if file else None
        return bool(module and (package, 0) in module.imports) or bool(file and self._is_package(root))

    def _locate(self, name: str, start: PurePosixPath) -> tuple[PurePosixPath, PurePosixPath] | None:
        """The root from which an absolute import works, and its file."""
        package = name.partition(".")[0]
        # Only "agents" is a likely name for a package of the app's own.
        if package in sys.stdlib_module_names or (package in LIBRARIES and package != "agents"):
            return None
        if (name, start) not in self._located:
            above = sorted([start, *start.parents], key=self._is_package)
            roots = [root for folder in above for root in (folder, folder / "src")]
            if package not in LIBRARIES and len(elsewhere := self._package_roots.get(package, ())) == 1:
                roots += elsewhere
            found = ((root, self._file_at(root, name)) for root in roots)
            usable = ((root, file) for root, file in found if file and not self._hides_a_library(root, package))
            self._located[name, start] = next(usable, None)
        return self._located[name, start]

    @cached_property
    def _package_roots(self) -> dict[str, list[PurePosixPath]]:
        roots = defaultdict(list)
        for folder in (file.parent for file in self.files if file.name == "__init__.py"):
            if self._is_package(folder) and not self._is_package(folder.parent):
                roots[folder.name].append(folder.parent)
        return roots

    def _root_of(self, module: Module) -> PurePosixPath | None:
        """The folder from which a module's own imports work. None if that would be above the one that is searched."""
        depth = max((level for _, level in module.imports), default=0) or int(module.file.name == "__init__.py")
        options = list(module.file.parents)[depth:]
        options = [root for root in options if not self._hides_a_library(root, "agents")] or options
        used = {found[0] for found in self._absolute_imports(module)}
        by_its_imports = (root for root in options if root in used)
        by_its_package = (root for root in options if not self._is_package(root))
        return next(by_its_imports, None) or next(by_its_package, None)

    def _absolute_imports(self, module: Module) -> list[tuple[PurePosixPath, PurePosixPath]]:
        if module not in self._imported:
            located = (self._locate(name, module.file.parent) for name, level in module.imports if not level)
            self._imported[module] = list(filter(None, located))
        return self._imported[module]

    def import_plan(self, entry: Module) -> ImportPlan | None:
        """Say how to import a module, so that its own imports work and none is loaded under two names."""
        if (root := self._root_of(entry)) is None:
            return None
        roots_by_module = {entry: root}
        waiting = [entry]
        for module in waiting:  # it grows meanwhile
            root = roots_by_module[module]
            packages = [above / "__init__.py" for above in module.file.parents if root in above.parents]
            relative = [self.find(name, level, module) for name, level in module.imports if level]
            found = [(root, self.parse(file)) for file in packages if file in self.files]
            found += [(root, other) for other in relative if other and root in other.file.parents]
            found += [(its_root, self.parse(file)) for its_root, file in self._absolute_imports(module)]
            for its_root, other in found:
                if other and other not in roots_by_module:
                    roots_by_module[other] = its_root
                    waiting.append(other)
        names = {
            module: ".".join(module.file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            for module, root in roots_by_module.items()
        }
        return ImportPlan(names, list(dict.fromkeys(roots_by_module.values())))


def _module_name(file: PurePosixPath) -> str:
    return file.parent.name if file.stem == "__init__" else file.stem
