"""Importing a project's own code, always as it is on disk now."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from functools import reduce
from importlib import import_module, invalidate_caches, machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from proctor.errors import SetupError, describe, suggest
from proctor.files.io import digest
from proctor.files.layout import FILES
from proctor.user_code.working_prompts import working_prompts

_loaded: dict[str, tuple[Path, str]] = {}
"""The file and content hash of each project module that was imported, by name."""


class _SourceLoader(machinery.SourceFileLoader):
    """Cached bytecode can outlive an edit made within a second, and writing it would dirty the user's tree."""

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        _loaded[fullname] = Path(self.path), digest(source)
        return compile(source, self.path, "exec", dont_inherit=True)


_make_finder = machinery.FileFinder.path_hook(
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES), (_SourceLoader, machinery.SOURCE_SUFFIXES)
)
_PROCTOR = Path(__file__).parents[1]


def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python, to an installed package or to Proctor, and so to no project."""
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return True
    return path.is_relative_to(_PROCTOR) or path.is_relative_to(Path(os.__file__).parent)


def _forget_stale(folders: list[Path]) -> None:
    """One process may open several projects, or the same one after an edit, as a notebook does."""
    for file, content in _loaded.values():
        if not any(map(file.is_relative_to, folders)) or not file.exists() or digest(file.read_bytes()) != content:
            break
    else:
        return
    for name in _loaded:
        sys.modules.pop(name, None)
        while (name := name.rpartition(".")[0]) and not getattr(sys.modules.get(name), "__file__", None):
            sys.modules.pop(name, None)
    _loaded.clear()


@contextmanager
def inside(root: Path, python_path: Sequence[str] = ()) -> Iterator[None]:
    """Work in a project's root, with its modules importable, and those of the folders in `python_path`."""
    added = [Path(os.path.normpath(root / name)) for name in python_path]
    own = [root, *added]

    def finder(folder: str) -> Any:
        if not any(map(Path(folder).is_relative_to, own)) or is_installed(Path(folder)):
            raise ImportError
        return _make_finder(folder)

    folders = [str(path) for path in dict.fromkeys([*added, root, root / "src", root / FILES]) if path.is_dir()]
    for folder in [folder for folder in sys.path_importer_cache if folder.startswith(tuple(map(str, own)))]:
        del sys.path_importer_cache[folder]
    invalidate_caches()
    _forget_stale(own)
    sys.path[:0] = folders
    sys.path_hooks.insert(0, finder)
    try:
        with chdir(root), working_prompts():
            yield
    finally:
        sys.path_hooks.remove(finder)
        for folder in folders:
            with suppress(ValueError):
                sys.path.remove(folder)


def _failure(error: BaseException, what: str) -> BaseException:
    import traceback

    from proctor.models.faults import provider_fault
    from proctor.user_code.missing import what_is_missing

    if fault := provider_fault(error):  # such as a client made at import, with no key
        return fault
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
    own = [(Path(file), line) for file, line in frames if Path(file).is_relative_to(Path.cwd())]
    file, line = next(
        ((f.relative_to(Path.cwd()).as_posix(), n) for f, n in own[::-1] if not is_installed(f)), ("", None)
    )
    if missing := what_is_missing(error):
        return SetupError.of(f"Cannot import {what}. {missing.message}", missing.fix, file, line)
    fix = "It must be able to run as it is imported, with the project's root as the working folder."
    if isinstance(error, ModuleNotFoundError):
        fix = f"Install the agent's dependencies beside Proctor, for {sys.executable}. If it is your own module, "
        fix += "add its folder to `python_path` under [run]."
    return SetupError.of(f"Cannot import {what}: {describe(error)}", fix, file, line)


def load_reference(reference: str) -> Any:
    """The object that "module:attribute" names. Call it `inside` a project."""
    module_name, _, attribute = reference.partition(":")
    if not module_name or not attribute:
        raise SetupError.of(f'"{reference}" does not name anything.', 'Write it as "module:attribute".')
    try:
        module = import_module(module_name.removesuffix(".py").replace("/", "."))
    except (Exception, SystemExit) as error:
        raise _failure(error, f'"{reference}"') from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise SetupError.of(f'The module "{module_name}" has no "{attribute}".', suggest(attribute, public)) from None


def run_file(path: Path, file: str) -> ModuleType:
    name = "_proctor_suite_" + digest(file.encode())
    loader = _SourceLoader(name, str(path))
    spec = util.spec_from_file_location(name, path, loader=loader)
    assert spec
    sys.modules[name] = module = util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise _failure(error, file) from error
    return module


def loaded_sources() -> list[Path]:
    """The files of the project's modules that have been imported: the agent's own code."""
    return sorted({file for file, _ in _loaded.values()})
