"""Reads from a project's files how its Python dependencies are installed: with uv, Poetry or pip."""

import posixpath
import re
import shlex
import sys
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

from proctor.ci.install.shell_lines import PIP_INSTALL, in_folder
from proctor.ci.install.source import DISTRIBUTION
from proctor.ci.install.tree import Tree, table, upwards
from proctor.ci.workflows.simulation import as_list

_OLDEST_PYTHON = (3, 11)
_PROCTOR = re.compile(r"\s*proctor[-_.]evals(?![\w.-])", re.IGNORECASE)
_BOUND = re.compile(r"([<>]=?|[=~]=|[~^])\s*3\.(\d+)(\.\d+)?")
_REQUIREMENTS = ("requirements.txt", "requirements/base.txt")
_UNKNOWN_MANAGERS = ("Pipfile", "environment.yml", "environment.yaml", "pixi.toml", "pdm.lock")


class PythonInstall(Struct, frozen=True, kw_only=True):
    version: str
    lines: list[str] = []
    environment: PurePosixPath | None = None
    """The virtual environment that the lines make, if they do not install into the job's own Python."""
    add_command: str = PIP_INSTALL
    """How to add a package to the same environment."""
    has_proctor: bool = False
    """The project's own files install Proctor, and so decide its version."""
    to_do: list[str] = []


def python_install(tree: Tree) -> PythonInstall:
    """Plan the installation of the Python project that is nearest to the agent's code."""
    nearest = (next((one for one in upwards(start) if _is_project(tree, one)), None) for start in tree.code_folders)
    folders = list(dict.fromkeys(folder for folder in nearest if folder is not None))
    folder = folders[0] if folders else tree.home
    pinned = _pinned_version(tree, folder)
    is_usable = pinned is not None and pinned >= _OLDEST_PYTHON
    version = "{}.{}".format(*(pinned if pinned and is_usable else _nearest_allowed_version(tree, folder)))

    to_do = [
        f"The Install step leaves out the dependencies in {other}/. Add them if an agent needs them."
        for other in folders[1:]
        if other not in folder.parents
    ]
    if pinned and not is_usable:
        to_do.append(f"The jobs use Python {version}, since the one in .python-version is too old for Proctor.")
    if unknown := tree.nearest(folder, *_UNKNOWN_MANAGERS):
        to_do.append(f"The Install step does not read {unknown}. Add what it lacks from there.")
    if not folders:
        return PythonInstall(version=version, to_do=to_do)

    pyproject = tree.data(folder / "pyproject.toml")
    if (workspace := _uv_workspace(tree, folder)) is not None:
        return _with_uv(tree, folder, workspace, version, to_do)
    has_requirements = any(tree.has(folder / name) for name in _REQUIREMENTS)
    if tree.has(folder / "poetry.lock") or (table(pyproject, "tool", "poetry") and not has_requirements):
        return _with_poetry(tree, folder, version, to_do)
    if table(pyproject, "tool", "uv") and not has_requirements:
        return _with_uv(tree, folder, folder, version, to_do)
    return _with_pip(tree, folder, version, to_do)


def _is_project(tree: Tree, folder: PurePosixPath) -> bool:
    """A pyproject.toml that only has the settings of tools lists no dependencies."""
    if any(tree.has(folder / name) for name in (*_REQUIREMENTS, "setup.py", "uv.lock")):
        return True
    pyproject = tree.data(folder / "pyproject.toml")
    return bool(table(pyproject, "project") or table(pyproject, "tool", "poetry") or pyproject.get("build-system"))


def _pinned_version(tree: Tree, folder: PurePosixPath) -> tuple[int, int] | None:
    file = tree.nearest(folder, ".python-version")
    found = re.search(r"^[^#\d\n]*(\d+)\.(\d+)", tree.text(file), re.MULTILINE) if file else None
    return (int(found[1]), int(found[2])) if found else None


def _nearest_allowed_version(tree: Tree, folder: PurePosixPath) -> tuple[int, int]:
    """Return this Python's version, moved within the project's bounds. Proctor may be in an environment of its own."""
    pyproject = tree.data(folder / "pyproject.toml")
    of_poetry = table(pyproject, "tool", "poetry", "dependencies").get("python")
    minor = sys.version_info.minor
    for sign, bound, patch in _BOUND.findall(str(table(pyproject, "project").get("requires-python") or of_poetry)):
        if sign.startswith("<"):
            minor = min(minor, int(bound) - (sign == "<" and not patch.strip(".0")))
        else:
            minor = int(bound) if sign in ("==", "~") or (sign == "~=" and patch) else max(minor, int(bound))
    return max((3, minor), _OLDEST_PYTHON)


def _locked_packages(tree: Tree, lock: PurePosixPath) -> list[dict[str, Any]]:
    return [table(package) for package in as_list(tree.data(lock).get("package"))]


def _uv_workspace(tree: Tree, folder: PurePosixPath) -> PurePosixPath | None:
    """Find the folder of the uv.lock that covers the project: its own, or that of the workspace that it is in."""
    lock = tree.nearest(folder, "uv.lock")
    if lock is None:
        return None
    members = {
        table(package, "source").get(kind)
        for package in _locked_packages(tree, lock)
        for kind in ("editable", "virtual")
    }
    return lock.parent if lock.parent == folder or str(folder.relative_to(lock.parent)) in members else None


def _is_outside(folder: PurePosixPath, path: Any) -> bool:
    """Tell whether a path that a file in `folder` gives leads out of the repository, where CI has nothing."""
    if not isinstance(path, str):
        return False
    return bool(
        re.match(r"/|file:|[A-Za-z]:[/\\]|\.\.(/|$)", path if ":" in path else posixpath.normpath(folder / path))
    )


def _lists_proctor(*requirements: Any) -> bool:
    return any(_PROCTOR.match(str(one)) for listed in requirements for one in as_list(listed))


def _not_in_ci(file: PurePosixPath) -> str:
    return f"{file} takes Proctor from a path that CI will not have. Remove it there, or the Install step fails."


def _with_uv(
    tree: Tree, folder: PurePosixPath, workspace: PurePosixPath, version: str, to_do: list[str]
) -> PythonInstall:
    lock, pyproject = workspace / "uv.lock", tree.data(folder / "pyproject.toml")
    sources = [table(one, "source") for one in _locked_packages(tree, lock) if one.get("name") == DISTRIBUTION]
    paths = [source.get(kind) for source in sources for kind in ("path", "directory", "editable")]
    is_out_of_reach = any(_is_outside(workspace, path) for path in paths)
    # Checking the lock would mean reading the source of every package in it.
    options = f" --frozen --no-install-package {DISTRIBUTION}" if is_out_of_reach else " --locked" * tree.has(lock)
    lines = [f"{PIP_INSTALL} uv", in_folder(folder, f"uv sync{options} --python {version}")]
    if not tree.has(lock):
        lines.append(_discard(lock))
    is_listed = _lists_proctor(
        table(pyproject, "project").get("dependencies"),
        table(pyproject, "dependency-groups").get("dev"),
        table(pyproject, "tool", "uv").get("dev-dependencies"),
    )
    return PythonInstall(
        version=version,
        lines=lines,
        environment=workspace / ".venv",
        add_command=f"uv pip install --python {shlex.quote(str(workspace / '.venv'))}",
        has_proctor=is_listed and not is_out_of_reach,
        to_do=to_do,
    )


def _discard(lock: PurePosixPath) -> str:
    """The gate would take a lock file that the job itself wrote for a change of the dependencies."""
    return f"git clean --force --quiet -- {shlex.quote(str(lock))}"


def _with_poetry(tree: Tree, folder: PurePosixPath, version: str, to_do: list[str]) -> PythonInstall:
    lock, pyproject = folder / "poetry.lock", tree.data(folder / "pyproject.toml")
    poetry = table(pyproject, "tool", "poetry")
    # Poetry fails on a project that is only a list of dependencies, unless it is told so.
    module = re.sub(r"[-.]+", "_", str(table(pyproject, "project").get("name") or poetry.get("name"))).lower()
    is_package = "packages" in poetry or any(
        tree.has_folder(parent / module) or tree.has(parent / f"{module}.py") for parent in (folder, folder / "src")
    )
    install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction" + " --no-root" * (not is_package)
    lines = [f"{PIP_INSTALL} poetry", in_folder(folder, install)]
    if not tree.has(lock):
        lines.append(_discard(lock))

    groups = [group for group in map(table, table(poetry, "group").values()) if not group.get("optional")]
    is_listed = _lists_proctor(
        table(pyproject, "project").get("dependencies"),
        table(pyproject, "dependency-groups").get("dev"),
        *(listing.get("dependencies") for listing in (poetry, *groups)),
    )
    paths = [table(one, "source") for one in _locked_packages(tree, lock) if one.get("name") == DISTRIBUTION]
    if any(source.get("type") in ("directory", "file") and _is_outside(folder, source.get("url")) for source in paths):
        to_do, is_listed = [*to_do, _not_in_ci(folder / "pyproject.toml")], False
    return PythonInstall(
        version=version,
        lines=lines,
        environment=folder / ".venv",
        add_command=f"{shlex.quote(str(folder / '.venv/bin/python'))} -m pip install",
        has_proctor=is_listed,
        to_do=to_do,
    )


def _with_pip(tree: Tree, folder: PurePosixPath, version: str, to_do: list[str]) -> PythonInstall:
    pyproject = tree.data(folder / "pyproject.toml")
    file = next((name for name in _REQUIREMENTS if tree.has(folder / name)), None)
    listed = tree.text(folder / file).splitlines() if file else []
    if file and any(_PROCTOR.match(line) and "@ file:" in line for line in listed):
        to_do, listed = [*to_do, _not_in_ci(folder / file)], []

    lines = [in_folder(folder, f"{PIP_INSTALL} -r {file}")] if file else []
    if _can_be_built(tree, folder, pyproject):
        # An editable install is what lets the gate import the base commit's code in place of the change's.
        lines.append(in_folder(folder, f"{PIP_INSTALL} -e ."))
        listed += as_list(table(pyproject, "project").get("dependencies"))
    elif not file:  # pip cannot install the dependencies without the project itself
        lines += [f"{PIP_INSTALL} uv", in_folder(folder, "python -m uv pip install -r pyproject.toml")]
        listed += as_list(table(pyproject, "project").get("dependencies"))
    return PythonInstall(version=version, lines=lines, has_proctor=_lists_proctor(listed), to_do=to_do)


def _can_be_built(tree: Tree, folder: PurePosixPath, pyproject: dict[str, Any]) -> bool:
    """Left to guess, setuptools refuses a project with several folders at its top, and evals/ is one more."""
    backend = str(table(pyproject, "build-system").get("build-backend", "setuptools"))
    names_its_code = {"packages", "py-modules", "package-dir"} & table(pyproject, "tool", "setuptools").keys()
    if tree.has(folder / "setup.py") or not backend.startswith("setuptools"):
        return True
    is_described = "project" in pyproject or "build-system" in pyproject
    says_where = names_its_code or tree.has_folder(folder / "src") or "[options]" in tree.text(folder / "setup.cfg")
    return is_described and bool(says_where)
