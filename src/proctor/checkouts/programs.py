"""The programs outside the repository that may have been built from the change, which both sides would then run."""

import os
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proctor.checkouts.redirect import Trees

_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin"}
# CI installs these anew for each job, and they run the checkout's files.
_RUNTIMES = re.compile(
    r"(python|pypy|pip)[\d.]*|uvx?|poetry|pdm|hatch|pixi|pipx|conda|(micro)?mamba|node|npm|npx|pnpm|yarn|corepack|bunx?"
    r"|deno|go|cargo|rustc|rustup|java|mvn|gradle|dotnet|ruby|bundle|php|perl|git|docker|mise|asdf|pyenv|(ba|z)?sh"
)
_PYTHON_LAUNCHER = re.compile(rb"#!.*\bsys\.argv\[0\] = ", re.DOTALL)
"""What an installer writes for a package's command. Its imports are redirected like any other Python's."""


@dataclass(frozen=True)
class OutsidePrograms:
    trees: Trees
    earliest: float
    """A time before which nothing was built from the change."""
    own_packages: Collection[str]

    def may_be_built_from_change(self, program: Path) -> bool:
        real = Path(os.path.realpath(program))
        is_redirected = real.is_relative_to(self.trees.temporary) or self.trees.counterpart(real)
        if is_redirected or str(real.parent) in _SYSTEM_FOLDERS or _RUNTIMES.fullmatch(program.name):
            return False
        if "node_modules" in real.parts:  # npm gives every file an old date
            inside = real.as_posix().rpartition("/node_modules/")[2]
            return any(inside.startswith(f"{name}/") for name in self.own_packages)
        with suppress(OSError):
            if real.is_file() and os.access(real, os.X_OK) and real.stat().st_mtime >= self.earliest:
                with real.open("rb") as file:
                    return not _PYTHON_LAUNCHER.match(file.read(1024))
        return False

    def put_launchers_on_path(self, environment: dict[str, str]) -> list[Path]:
        """Put a script before each such program on PATH. Whatever starts the program then reads its script."""
        entries, written = [], []
        for number, entry in enumerate(os.get_exec_path(environment)):
            folder, launchers = Path(entry), self.trees.temporary / "launchers" / str(number)
            is_searched = folder.is_absolute() and entry not in _SYSTEM_FOLDERS and os.access(folder, os.R_OK)
            programs = folder.iterdir() if is_searched and folder.is_dir() else iter(())
            for program in filter(self.may_be_built_from_change, programs):
                launchers.mkdir(parents=True, exist_ok=True)
                launcher = launchers / program.name
                launcher.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'))
                launcher.chmod(0o755)
                written.append(launcher)
            entries += [str(launchers), entry] if launchers.exists() else [entry]
        environment["PATH"] = os.pathsep.join(entries)
        return written


def doubt_about(program: Path) -> str:
    return f"ran {program.name} from outside the repository, which may be built from the change"
