"""Keeping a Python process that runs in a checkout away from the working tree.

A worker imports this module. Any other Python gets a copy of it as `sitecustomize`, so it imports only the standard
library, and runs on Python 3.8.
"""

from __future__ import annotations

import filecmp
import json
import os
import re
import site
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import machinery, util
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlparse

FOLDER_PREFIX = "proctor-base-"
STARTUP = "startup"
"""The folder, beside the checkout, that holds the copy of this file and its settings."""
INSTALLED = "installed"
"""The folder, beside the checkout, that `setup` installs to."""
SETTINGS = "settings.json"
DOUBTS = "doubts.txt"
PROGRAMS = "programs.txt"
"""It lists the programs that were started by their absolute paths."""
IN_SETUP = "PROCTOR_IN_SETUP"

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_NOT_COPIED = {".git", ".proctor", *_PACKAGE_FOLDERS}
_WRITES = os.O_WRONLY | os.O_RDWR
_WRITTEN_ARGUMENTS = {
    "open": (0,),
    "os.link": (1,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.rmdir": (0,),
    "os.symlink": (1,),
    "os.truncate": (0,),
    "shutil.rmtree": (0,),
}


def is_under(path: Path, folder: Path) -> bool:
    return path.parts[: len(folder.parts)] == folder.parts


def is_virtual_environment(folder: Path) -> bool:
    return os.path.lexists(folder / "pyvenv.cfg") or os.path.lexists(folder / "conda-meta")


def is_dotenv(name: str) -> bool:
    return name.startswith((".env.", ".envrc")) or name.endswith(".env")


def _real(path: Any) -> Path:
    return Path(os.path.realpath(os.fsdecode(path)))


def _note(path: Path, line: str) -> None:
    with suppress(OSError), path.open("a", encoding="utf-8", errors="replace") as file:
        file.write(line + "\n")


class Trees:
    """A working tree and its checkout. `proctor` is Proctor's own package, which never moves."""

    def __init__(self, working_tree: Path, checkout: Path, proctor: Path) -> None:
        self.working_tree = _real(working_tree)
        self.checkout = _real(checkout)
        self.proctor = proctor
        self.temporary = self.checkout.parent if self.checkout.parent.name.startswith(FOLDER_PREFIX) else self.checkout
        ends = r"""\s:;,"'"""
        self._mention = re.compile(rf"(?<![\w.~-]){re.escape(str(self.working_tree))}(?:[/\\][^{ends}]*|(?![^{ends}]))")

    def counterpart(self, path: Path) -> Path | None:
        """The checkout's version of a path of the working tree. None for any other, and for installed packages."""
        if not is_under(path, self.working_tree) or is_under(path, self.temporary) or is_under(path, self.proctor):
            return None
        inside = path.relative_to(self.working_tree)
        folders = [self.working_tree / folder for folder in (inside, *inside.parents) if folder.parts]
        if _NOT_COPIED.intersection(inside.parts) or any(map(is_virtual_environment, folders)):
            return None
        return self.checkout / inside

    def moved_path(self, name: str) -> str:
        path = Path(os.path.normpath(name))
        if path.is_absolute() and not is_under(path, self.working_tree) and "\0" not in name:
            path = _real(name)  # it may get there through a link
        counterpart = self.counterpart(path)
        if counterpart is None:
            return name
        return str(counterpart) + (os.sep if name.endswith(os.sep) else "")

    def moved(self, text: str) -> str:
        """`text` with each path into the working tree sent to the checkout, as in "--config=/repository/a.toml"."""
        mentioned = self._mention.sub(lambda match: self.moved_path(match[0]), text)
        return self.moved_path(text) if mentioned == text else mentioned

    def is_source_of(self, distribution: Path) -> bool:
        """Whether the package with this .dist-info folder was installed from the working tree."""
        try:
            url = urlparse(json.loads((distribution / "direct_url.json").read_bytes())["url"])
        except (OSError, ValueError, KeyError, TypeError):
            return False
        path = unquote(url.path[1:] if sys.platform == "win32" else url.path)
        return url.scheme == "file" and self.counterpart(_real(path)) is not None


class ImportRedirect:
    """Sends every import that would reach the working tree, as an editable install's do, to the checkout."""

    redirects_to_checkout = True  # this file may be loaded twice, so the class cannot be told by its identity

    def __init__(self, trees: Trees, on_installed_copy: Callable[[str], None] | None = None) -> None:
        self.trees = trees
        self._on_installed_copy = on_installed_copy

    def install(self) -> None:
        sys.path[:] = [self.trees.moved_path(entry) if isinstance(entry, str) else entry for entry in sys.path]
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        if name == "proctor" and is_under(self.trees.proctor, self.trees.working_tree):
            return util.spec_from_file_location(name, self.trees.proctor / "__init__.py")
        for finder in list(sys.meta_path):
            if hasattr(finder, "find_spec") and not hasattr(finder, "redirects_to_checkout"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return self._moved(spec)
        return None

    def _moved(self, spec: machinery.ModuleSpec) -> machinery.ModuleSpec:
        if spec.origin and "site-packages" in spec.origin:
            is_copy = spec.name.partition(".")[0] in self.installed_copies
            if is_copy and self._on_installed_copy and not is_under(Path(spec.origin), self.trees.temporary):
                self._on_installed_copy(spec.name)
            return spec
        found_folders = list(spec.submodule_search_locations or ())
        folders = [self.trees.moved_path(folder) for folder in found_folders]
        if not spec.has_location or not spec.origin:
            if folders != found_folders:
                spec.submodule_search_locations = folders
            return spec
        origin = self.trees.moved_path(spec.origin)
        if origin == spec.origin:
            return spec
        moved = util.spec_from_file_location(spec.name, origin, submodule_search_locations=folders or None)
        if moved is None or not Path(origin).exists():
            raise ModuleNotFoundError(f"the base commit has no module {spec.name}", name=spec.name)
        return moved

    @cached_property
    def installed_copies(self) -> set[str]:
        """Top-level modules that were installed from the working tree as copies, and so are the change's."""
        names: set[str] = set()
        for entry in sys.path:
            for distribution in filter(self.trees.is_source_of, Path(entry).glob("*.dist-info")):
                with suppress(OSError):
                    record = (distribution / "RECORD").read_bytes().decode(errors="replace")
                    names.update(re.findall(r"^\w+", record, re.MULTILINE))
        return {name for name in names if name != "proctor" and not name.startswith(("__editable__", "_editable_"))}


class ReadWatch:
    """An audit hook that reports when this process reaches past the checkout to the change's files."""

    def __init__(self, trees: Trees, report: Callable[[str], None]) -> None:
        self.trees = trees
        self._report = report
        self._seen: set[str] = set()

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        try:
            if event == "open":
                if not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
                    self._check_path(arguments[0])
            elif event in ("os.listdir", "os.scandir", "ctypes.dlopen"):
                self._check_path(arguments[0])
            elif event == "sqlite3.connect":
                name = os.fsdecode(arguments[0])
                self._check_path(unquote(urlparse(name).path) if name.startswith("file:") else name)
            elif event == "subprocess.Popen":
                self._check_command(*arguments[1:])
        except (OSError, ValueError, TypeError):
            pass  # the call that is being watched will raise its own error

    def _check_path(self, given: Any) -> None:
        if not isinstance(given, (str, bytes, os.PathLike)):
            return
        name = os.fsdecode(given)
        if name in self._seen or "site-packages" in name:
            return
        self._seen.add(name)  # first, since the comparison below comes back here
        path = _real(name)
        own = self.trees.counterpart(path)
        if own is None or is_dotenv(path.name) or "__pycache__" in path.parts:
            return
        if path.is_dir() and own.is_dir():
            differs = not all(os.path.lexists(path / child.name) for child in own.iterdir())
        elif path.is_file() and own.is_file():
            # This reads the checkout's copy too, so one that may be built from the change counts as used.
            differs = not filecmp.cmp(path, own, shallow=False)
        else:
            differs = path.is_file() or own.exists()
        if differs:
            self._report(
                f"read the change's {path.relative_to(self.trees.working_tree).as_posix()} by an absolute path"
            )

    def _check_command(self, command: Any, folder: Any, environment: Mapping[str, str] | None) -> None:
        words = [os.fsdecode(word) for word in (command if isinstance(command, (list, tuple)) else [command])]
        if folder is not None and self.trees.counterpart(_real(folder)):
            self._report(f"ran {Path(words[0]).name} in the working tree")
        for word in filter(os.path.isabs, words):
            self._check_path(word)
        if Path(words[0]).is_absolute():
            _note(self.trees.temporary / STARTUP / PROGRAMS, words[0])
        startup = str(self.trees.temporary / STARTUP)
        search_path = (os.environ if environment is None else environment).get("PYTHONPATH", "")
        ignores_it = len(words) > 1 and re.fullmatch(r"-[A-Za-z]*[IE][A-Za-z]*", words[1])
        if ignores_it or startup not in search_path:
            folders = [""] if os.sep in words[0] else os.get_exec_path(environment)
            programs = (Path(parent, words[0]).absolute() for parent in folders)
            program = next(filter(os.path.isfile, programs), None)
            if program and self._imports_working_tree(program):
                self._report(f"ran {program.name} without its PYTHONPATH, so it may have imported the change's code")

    def _imports_working_tree(self, program: Path) -> bool:
        """Whether a program is a Python, or a Python script, that has the working tree installed."""
        if is_under(program, self.trees.temporary):
            return False
        if not program.name.startswith("python"):
            with program.open("rb") as file:
                if not re.match(rb"#!.*python", file.read(256)):
                    return False
        for packages in program.parent.parent.glob("lib/python*/*-packages"):
            if any(map(self.trees.is_source_of, packages.glob("*.dist-info"))):
                return True
            texts = (os.fsdecode(file.read_bytes()) for file in packages.glob("*.pth"))
            if any(self.trees.moved(text) != text for text in texts):
                return True
        return False


def _refuse_writes(trees: Trees) -> None:
    """Stop `setup` from changing the working tree, or this Python's own packages, through this process."""
    protected = [trees.working_tree, *map(_real, [*site.getsitepackages(), site.getusersitepackages()])]

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WRITTEN_ARGUMENTS or (event == "open" and not arguments[2] & _WRITES):
            return
        for position in _WRITTEN_ARGUMENTS[event]:
            if isinstance(arguments[position], int):
                continue
            given = Path(os.fsdecode(arguments[position]))
            path = _real(given.parent) / given.name
            if not is_under(path, trees.temporary) and any(is_under(path, folder) for folder in protected):
                raise PermissionError(f"[gate] setup may not change {path}, which is outside the base's checkout")

    sys.addaudithook(audit)


def _prefer_installed_by_setup(trees: Trees) -> None:
    packages = trees.temporary / INSTALLED / "lib" / f"python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    if not packages.is_dir() or is_under(Path(sys.prefix), trees.temporary):
        return
    before = list(sys.path)
    site.addsitedir(str(packages))
    added = [entry for entry in sys.path if entry not in before]
    first = next((index for index, entry in enumerate(before) if Path(entry).name in _PACKAGE_FOLDERS), len(before))
    sys.path[:] = before[:first] + added + before[first:]


def _run_own_sitecustomize(startup: Path) -> None:
    """Run the `sitecustomize` that this file would otherwise hide."""
    spec = machinery.PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if Path(entry) != startup])
    if spec and spec.loader:
        sys.modules["_proctor_sitecustomize"] = sys.modules["sitecustomize"]
        sys.modules["sitecustomize"] = module = util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _start(startup: Path) -> None:
    settings = json.loads((startup / SETTINGS).read_bytes())
    trees = Trees(*map(Path, settings["trees"]))

    def report(doubt: str) -> None:
        _note(startup / DOUBTS, doubt)

    def report_copy(module: str) -> None:
        report(f'imported "{module}" from an installed copy of the change')

    installed: list[Any] = [finder for finder in sys.meta_path if hasattr(finder, "redirects_to_checkout")]
    if installed:
        redirect = installed[0]
    else:
        redirect = ImportRedirect(trees, report_copy if settings["is_base"] else None)
        _prefer_installed_by_setup(trees)
        sys.addaudithook(ReadWatch(trees, report))
        if IN_SETUP in os.environ:
            _refuse_writes(trees)
    redirect.install()
    if __name__ == "sitecustomize":
        try:
            _run_own_sitecustomize(startup)
        finally:
            redirect.install()  # ahead of whatever that added


if Path(__file__).name == "sitecustomize.py":
    _start(Path(__file__).parent)
