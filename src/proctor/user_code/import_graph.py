"""Finds the files of a repository that some entry points import, directly or indirectly.

The source is parsed and never run, so this is safe on code that is broken or not trusted. It errs towards finding
too much: an import counts wherever it stands, and a name counts in every folder from which Python might load it.
"""

import ast
import posixpath
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from proctor.files.layout import FILES
from proctor.git import Repository
from proctor.user_code.imports import is_installed


class _Import(NamedTuple):
    module: str
    level: int = 0
    """The number of leading dots in a relative import."""


def _imports_in(source: bytes) -> Iterator[_Import]:
    """List each module that the code may import, inside functions too."""
    try:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield _Import(alias.name)
            elif isinstance(node, ast.ImportFrom):
                # The name in `from package import name` may be a module too.
                for alias in node.names:
                    yield _Import(f"{node.module}.{alias.name}" if node.module else alias.name, node.level)
            elif isinstance(node, ast.Call) and node.args:
                is_import = ast.unparse(node.func).endswith(("import_module", "__import__"))
                if is_import and isinstance(node.args[0], ast.Constant):
                    yield _Import(str(node.args[0].value))
    except (SyntaxError, ValueError, RecursionError):
        return  # The error is reported when the code is really imported.


class ImportGraph:
    """The imports between the files of the repository that holds a project.

    Paths that it returns are from the repository's root, or without a repository, from the project's.
    `extra_files` are paths that count although they may be gone from the disk, such as those that a change deletes.
    `versions` are read in place of what the disk has at their paths.
    """

    def __init__(
        self,
        project_root: Path,
        repository: Repository | None,
        extra_files: Collection[str] = (),
        python_path: Collection[str] = (),
        versions: Mapping[str, bytes] = {},
    ) -> None:
        self.root = repository.root if repository else project_root
        self._prefix = repository.prefix if repository else ""
        folders = (posixpath.normpath(self._prefix + folder or ".") for folder in (*python_path, "", "src", FILES))
        self._import_roots = ["" if folder == "." else f"{folder}/" for folder in folders]
        self._repository = repository
        self._extra_files = extra_files
        self._versions = versions
        self._edges: dict[str, list[str]] = {}

    @cached_property
    def files(self) -> set[str]:
        """Every file that git would commit, and the extra ones."""
        if self._repository:
            return {*self._repository.working_files(), *self._extra_files}
        return {path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if path.is_file()}

    def name_of(self, path: Path) -> str | None:
        """Turn an absolute path into one from the repository's root, or None if it lies outside."""
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None

    def reachable_files(self, *, references: Iterable[str] = (), paths: Iterable[str] = ()) -> set[str]:
        """Return the files that `named_files` does, and all that they import, however indirectly."""
        return self.with_imports(self.named_files(references=references, paths=paths))

    def named_files(self, *, references: Iterable[str] = (), paths: Iterable[str] = ()) -> list[str]:
        """List the files that some settings name.

        `references` are written as in proctor.toml: "shop.bot:answer", "bot.py:answer" or "shop.bot". `paths` are from
        the project's root. One that names no file of the repository is ignored.
        """
        references = list(references)
        named = (posixpath.normpath(self._prefix + text) for text in (*paths, *references))
        files = [path for path in named if path in self.files]
        for reference in references:
            module = reference.partition(":")[0].removesuffix(".py").replace("/", ".")
            files += self._resolve_absolute(module)
        return files

    def with_imports(self, files: Iterable[str]) -> set[str]:
        waiting = list(files)
        found: set[str] = set()
        while waiting:
            file = waiting.pop()
            if file not in found:
                found.add(file)
                if file not in self._edges:
                    self._edges[file] = list(self._direct_dependencies(file))
                waiting += self._edges[file]
        return found

    def source_of(self, file: str) -> bytes:
        return self._versions[file] if file in self._versions else (self.root / file).read_bytes()

    def _direct_dependencies(self, file: str) -> Iterator[str]:
        """List the files that `file` imports itself, and its target if it is a symbolic link."""
        path = self.root / file
        if not path.is_file() and file not in self._versions:
            return
        if target := self.name_of(path.resolve()):
            yield target
        if not file.endswith(".py"):
            return
        for module, level in _imports_in(self.source_of(file)):
            if level:
                package = "".join(f"{part}/" for part in file.split("/")[:-level])
                yield from self._module_files(module, [package])
                yield from self.files.intersection([f"{package}__init__.py"])
            else:
                yield from self._resolve_absolute(module)

    def _resolve_absolute(self, module: str) -> list[str]:
        """Find a module in the project, or failing that, anywhere in the repository."""
        in_project = self._module_files(module, self._import_roots)
        return in_project or self._module_files(module, self._possible_roots(module.partition(".")[0]))

    def _module_files(self, module: str, folders: list[str]) -> list[str]:
        """List the files under `folders` that importing `module` would run: its own, and its parent packages'."""
        parts = module.split(".")
        stems = ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
        names = [stem + ending for stem in stems for ending in (".py", "/__init__.py")]
        return [folder + name for folder in folders for name in names if folder + name in self.files]

    def _possible_roots(self, name: str) -> list[str]:
        """List the folders from which the top-level module `name` might be imported.

        An install or an edit to sys.path can make a root of any folder that is not itself a package.
        """
        if name in sys.stdlib_module_names or name == "proctor":
            return []
        return [
            folder
            for folder in self._folders_by_module.get(name, ())
            if f"{folder}__init__.py" not in self.files and not is_installed(self.root / folder)
        ]

    @cached_property
    def _folders_by_module(self) -> dict[str, set[str]]:
        """For each name that might be a top-level module, the folders that have it."""
        folders: dict[str, set[str]] = {}
        for file in self.files:
            if file.endswith(".py"):
                folder = ""
                for part in file.removesuffix(".py").split("/"):
                    folders.setdefault(part, set()).add(folder)
                    folder += f"{part}/"
        return folders
