"""Puts together the script with which a job installs the project and Proctor."""

import re
import shlex
from functools import cached_property
from pathlib import PurePosixPath

from proctor.ci.install import source
from proctor.ci.install.node import node_install
from proctor.ci.install.python import python_install
from proctor.ci.install.shell_lines import from_root, in_folder
from proctor.ci.install.tree import Tree

NOTE = "Yours to edit, and kept. It must install Proctor and all that the agent imports."

_RENEWED = "  # renewed by `proctor ci init`"
_RENEWED_WORD = re.compile(rf"('[^'\n]*'|[^\s']+){re.escape(_RENEWED)}$", re.MULTILINE)
"""The last word of the marked line."""


class InstallScript:
    """`wheel_folder` is where a wheel of Proctor may be committed. `wants_wheel` asks for one in any case."""

    def __init__(self, tree: Tree, wheel_folder: str, *, wants_wheel: bool) -> None:
        self._tree = tree
        self._wants_wheel = wants_wheel
        self.wheel_folder = wheel_folder
        self.wheel_file = f"{wheel_folder}/{source.wheel_name()}"
        self.python = python_install(tree)
        self.node = node_install(tree)

    @cached_property
    def url(self) -> str | None:
        """The address from which CI installs Proctor, if it does not take it from the repository itself."""
        return None if self._wants_wheel or self._folder_in_repository else source.source_url()

    @cached_property
    def _folder_in_repository(self) -> str | None:
        folder = source.source_folder()
        name = self._tree.watch.graph.name_of(folder) if folder and not self._wants_wheel else None
        return name if name and self._tree.has(PurePosixPath(name, "pyproject.toml")) else None

    @cached_property
    def _proctor(self) -> str:
        """What to install, as one word of the shell."""
        agents = self._tree.project.config.agents.values()
        extras = "[mcp]" if any(agent.mcp for agent in agents) else ""
        if self.url:
            return shlex.quote(f"{source.DISTRIBUTION}{extras} @ {self.url}")
        return from_root((self._folder_in_repository or self.wheel_file) + extras)

    def lines(self) -> list[str]:
        """Write the script. If it makes a virtual environment, that is active at its end."""
        lines = list(self.python.lines)
        if not self.python.has_proctor:
            lines.append(f"{self.python.add_command} {self._proctor}{_RENEWED}")
        if self.python.environment:
            lines.append(f". {from_root(self.python.environment / 'bin/activate')}")
        if self.node:
            lines += self.node.lines
        if setup := self._tree.project.config.gate.setup:  # what builds the base commit must build the change too
            command = f"sh -c {shlex.quote(setup)}" if isinstance(setup, str) else shlex.join(setup)
            lines.append(in_folder(self._tree.home, command))
        return lines

    def renewed(self, workflow: str) -> str:
        """Point a script that was written earlier at this copy of Proctor, whose commands the workflow now has."""
        return _RENEWED_WORD.sub(lambda _: self._proctor + _RENEWED, workflow)

    def to_do(self) -> list[str]:
        steps = list(self.python.to_do)
        has_python_agent = any(agent.entry or agent.factory for agent in self._tree.project.config.agents.values())
        if has_python_agent and not self.python.lines:
            steps.append(
                "No requirements.txt or pyproject.toml was found, so the jobs install only Proctor. "
                "If the agent imports other packages, add them to the Install step."
            )
        if not self.python.has_proctor and self.url:
            steps.append(f"CI installs Proctor from {self.url}. If it cannot read that, run `proctor ci init --wheel`.")
        return steps
