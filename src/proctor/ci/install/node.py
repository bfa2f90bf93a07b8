"""Reads from a project's files how the dependencies of an agent in JavaScript are installed, and how it is built."""

import posixpath
import re
from pathlib import PurePosixPath

from msgspec import Struct

from proctor.ci.install.shell_lines import in_folder
from proctor.ci.install.tree import Tree, table, upwards
from proctor.files.layout import EVALS

_PYTHON_PROGRAM = re.compile(r"python[\d.]*|py|uvx?|poetry|pipx|.*\.py")
_NODE_PROGRAM = re.compile(r"node|np[mx]|pnpm|yarn")
_SCRIPT = re.compile(r"[^-].*\.[cm]?js")
_BY_LOCK_FILE = {
    "package-lock.json": ("npm", "npm ci"),
    "npm-shrinkwrap.json": ("npm", "npm ci"),
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
}
_WITHOUT_A_LOCK = ("npm", "npm install --no-package-lock")


class NodeInstall(Struct, frozen=True, kw_only=True):
    lines: list[str]
    packages: list[PurePosixPath]
    """The package.json of each program."""
    version_file: PurePosixPath | None
    """The file that says which version of Node the project wants."""


def node_install(tree: Tree) -> NodeInstall | None:
    """Plan the installation for the programs that may need Node. A web page beside a Python agent needs none."""
    lines: list[str] = []
    packages: list[PurePosixPath] = []
    needs_node = False
    for folder, words in tree.commands:
        program = PurePosixPath(words[0]).name
        if _PYTHON_PROGRAM.fullmatch(program):
            continue
        scripts = [PurePosixPath(posixpath.normpath(folder / word)) for word in words if _SCRIPT.fullmatch(word)]
        own = [script for script in scripts if not script.is_relative_to(tree.home / EVALS)]
        package = tree.nearest(own[0].parent if own else folder, "package.json")
        needs_node = needs_node or bool(package or _NODE_PROGRAM.fullmatch(program))
        if package:
            packages.append(package)
            is_built = not all(map(tree.has, scripts)) and not tree.project.config.gate.setup
            lines += _package_lines(tree, package, is_built=is_built)
    if not needs_node:
        return None
    start = packages[0].parent if packages else tree.home
    version_file = tree.nearest(start, ".nvmrc", ".node-version")
    if not version_file and packages and "node" in table(tree.data(packages[0]), "engines"):
        version_file = packages[0]
    return NodeInstall(lines=list(dict.fromkeys(lines)), packages=packages, version_file=version_file)


def _package_lines(tree: Tree, package: PurePosixPath, *, is_built: bool) -> list[str]:
    """`is_built` says that the command runs a file which git does not have."""
    folder, (manager, install) = package.parent, _WITHOUT_A_LOCK
    for above in upwards(package.parent):
        is_its_workspace = "workspaces" in tree.data(above / "package.json") or tree.has(above / "pnpm-workspace.yaml")
        locks = [name for name in _BY_LOCK_FILE if tree.has(above / name)]
        if locks and (above == package.parent or is_its_workspace):
            folder, (manager, install) = above, _BY_LOCK_FILE[locks[0]]
            break
    lines = [] if manager == "npm" else [f"command -v {manager} || npm install --global {manager}"]
    lines.append(in_folder(folder, install))
    if is_built and "build" in table(tree.data(package), "scripts"):
        lines.append(in_folder(package.parent, f"{manager} run build"))
    return lines
